# Clients that keep working through faults, and the checks that they lost nothing.
#
# Each client is a process that connects again after any error, and writes what
# the server told it to a journal.  The journals outlast stop() and start().
package TopicsLoad;

use strict;
use warnings;

use DBI;
use POSIX ();
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);
use TopicsTest qw(connect_to wait_until);

my @PRODUCERS = qw(a b c);
my $MOST_PARTITIONS = 6;

# What a fault or the administrator may cause.  Any other SQLSTATE fails the check.
my $EXPECTED_ERROR = qr/^(08...|57P0.|57000|57014|40001|25006|22000|S1000|S8006|)$/;

my %CLIENTS = (
	(map { ("producer_$_" => \&produce) } @PRODUCERS),
	consumer_1 => \&consume,
	consumer_2 => \&consume,
	member => \&poll,
	tailer => \&tail,
	administrator => \&administer);

my @running;

END
{
	kill 'KILL', @running if @running;
}

# new(CONNINFO, OPTION => VALUE...) makes the topics and tables.  The options are
#   chores     statements that the administrator runs in turn; "?" is a partition count
#   read_from  where the tailing reader connects, if elsewhere
#   tolerate   a pattern of further SQLSTATEs to allow
sub new
{
	my ($class, $conninfo, %options) = @_;
	my $self = bless {
		conninfo => $conninfo,
		directory => PostgreSQL::Test::Utils::tempdir(),
		chores => [
			q{SELECT topics.roll('events')}, q{SELECT topics.resize('events', ?)},
			q{SELECT topics.roll('state')}
		],
		%options
	}, $class;

	connect_to($conninfo)->do(
		q{SELECT topics.create_topic('events', 3);
		SELECT topics.create_topic('state', 2, config => '{"cleanup": "compact"}');
		SELECT topics.create_group('events', 'exact', config => '{"lanes": 2}');
		SELECT topics.create_group('events', 'members');
		CREATE TABLE ledger (producer text, sequence bigint);
		CREATE TABLE effects (id bigserial, partition int, "offset" bigint, key text, value text)});
	return $self;
}

sub note_down
{
	my ($self, $journal, @rows) = @_;

	open my $file, '>>', "$self->{directory}/$journal" or die "could not open $journal: $!";
	syswrite $file, join '', map { join("\t", @$_) . "\n" } @rows;
	close $file;
	return;
}

sub journal
{
	my ($self, $journal) = @_;
	my $path = "$self->{directory}/$journal";

	return -e $path ? map { [ split /\t/ ] } slurp_file($path) =~ /(.*)\n/g : ();
}

# A value is "PRODUCER SEQUENCE PADDING".  This is the SQL for its first two words.
sub label
{
	my ($value) = @_;
	return "substring($value FROM '^\\S+ \\d+')";
}

# One transaction, which is sent again until it is acknowledged.
sub produce
{
	my ($self, $db, $name) = @_;
	my $producer = substr $name, -1;
	my $first = $self->{next} //= 1 + (($self->journal($name))[-1] // [-1])->[0];
	my $last = $first + int rand 4;

	# Without durable commits, acknowledged ones may be gone.
	if (!$self->{durable} && !$db->{private_resumed}++)
	{
		$self->{next} = $db->selectrow_array(
			q{SELECT coalesce(topics.last_sequence('events', ?) + 1, 0)}, undef, $producer);
		return;
	}

	$db->begin_work;
	for my $sequence ($first .. $last)
	{
		my $function = rand() < 0.15 ? 'append' : 'produce';
		my $key = $producer . $sequence % 5;
		my $padding = rand() < 0.02 ? unpack 'H*', pack 'N*', map { rand 2**32 } 1 .. 4000 : '';

		$db->do(q{SAVEPOINT s; SELECT topics.append('events', 'x', 'x 0'); ROLLBACK TO s})
		  if rand() < 0.05;
		$db->do(
			qq{INSERT INTO ledger SELECT \$3, \$4
			WHERE topics.$function('events', \$1, \$2::text, producer => \$3, sequence => \$4) IS NOT NULL
			RETURNING topics.produce('state', \$1, sequence::text)},
			undef, $key, "$producer $sequence $padding", $producer, $sequence);
	}
	if (rand() < 0.05)
	{
		$db->rollback;
		return;
	}
	$db->do('COMMIT');
	$db->{AutoCommit} = 1;
	$self->note_down($name, [$last]);
	$self->{next} = $last + 1;
	return;
}

sub consume
{
	my ($self, $db) = @_;

	return 0 + $db->do(
		q{INSERT INTO effects (partition, "offset", key, value)
		SELECT partition, "offset", key, } . label('value') . q{ FROM topics.consume('events', 'exact', 50)});
}

sub poll
{
	my ($self, $db) = @_;
	my $rows = $db->selectall_arrayref(
		'SELECT receipt, ' . label('value') . q{ FROM topics.poll('events', 'members', 'm', 200)});

	return 0 if !@$rows;
	$self->note_down('member', map { [ $_->[1] ] } @$rows);
	$db->do('SELECT topics.ack_all(?)', undef, [ map { $_->[0] } @$rows ]);
	return scalar @$rows;
}

# Keeps its own position, and the timeline with it.
sub tail
{
	my ($self, $db) = @_;
	my $positions = $self->{positions} //=
	  { map { $_->[0] => [ $_->[1] + 1, $_->[3] ] } $self->journal('tailer') };
	my $partitions = $db->selectcol_arrayref(
		q{SELECT partition FROM topics.partitions WHERE topic = 'events'});
	my $count = 0;

	for my $partition (@$partitions)
	{
		my $rows = $db->selectall_arrayref(
			'SELECT partition, "offset", ' . label('value') . q{, topics.timeline()
			FROM topics.read('events', $1, topics.check_position('events', $1, $2, $3))},
			undef, $partition, @{ $positions->{$partition} // [] }[ 0, 1 ]);

		next if !@$rows;
		$self->note_down('tailer', @$rows);
		$positions->{$partition} = [ $rows->[-1][1] + 1, $rows->[-1][3] ];
		$count += @$rows;
	}
	return $count;
}

sub administer
{
	my ($self, $db) = @_;
	my $chores = $self->{chores};
	my $chore = $chores->[ $self->{turn}++ % @$chores ];

	$db->do($chore =~ s/\?/1 + int rand $MOST_PARTITIONS/er);
	$self->note_down('administrator', [ $self->{turn} ]);
	sleep 0.03;
	return;
}

sub run_client
{
	my ($self, $name) = @_;
	my $conninfo = $name eq 'tailer' && $self->{read_from} || $self->{conninfo};
	my $parent = getppid;
	my $db;

	while (!-e "$self->{directory}/stop" && getppid == $parent)
	{
		my $worked = eval {
			$db //= connect_to("$conninfo application_name=$name"
				  . ($self->{durable} ? '' : " options='-c synchronous_commit=off'"));
			$CLIENTS{$name}->($self, $db, $name);
			1;
		};

		if (!$worked)
		{
			my $error = $@ =~ s/\s+/ /gr;

			$self->note_down('errors', [ $name, $DBI::state || '', $error ])
			  if $db && ($error !~ /^DBD::Pg/ || $DBI::state !~ $EXPECTED_ERROR)
			  && !($self->{tolerate} && $DBI::state =~ $self->{tolerate});
			undef $db;
		}
		sleep($worked ? 0.005 : 0.03);
	}
	return;
}

# start(durable => 0) has the clients commit with synchronous_commit off.
sub start
{
	my ($self, %options) = @_;

	$self->{durable} = $options{durable} // 1;
	unlink "$self->{directory}/stop";
	for my $name (sort keys %CLIENTS)
	{
		my $seed = int rand 2**31;
		my $pid = fork // die "could not fork: $!";

		if ($pid == 0)
		{
			local @SIG{qw(__DIE__ INT TERM)} = ('DEFAULT') x 3;
			srand $seed;
			eval { $self->run_client($name); 1 } or print STDERR "$name: $@";

			# The parent's END blocks would stop its servers.
			POSIX::_exit(0);
		}
		push @running, $pid;
	}
	return;
}

# Returns once every producer, both kinds of reader and the administrator have got further.
sub await_progress
{
	my ($self) = @_;
	my $size = sub { -s "$self->{directory}/$_[0]" || 0 };
	my %before =
	  map { $_ => $size->($_) } (map { "producer_$_" } @PRODUCERS), qw(member tailer administrator);

	wait_until(
		'the clients get further',
		sub {
			$size->('errors') || !grep { $size->($_) == $before{$_} } keys %before;
		});
	return;
}

sub stop
{
	my ($self) = @_;

	append_to_file("$self->{directory}/stop", '');
	waitpid shift @running, 0 while @running;
	return;
}

sub load_journal
{
	my ($db, $table, $columns, @rows) = @_;

	$db->do("CREATE TEMP TABLE $table ($columns); COPY $table FROM STDIN");
	$db->pg_putcopydata(join("\t", @$_) . "\n") for @rows;
	$db->pg_putcopyend;
	return;
}

sub difference
{
	my ($left, $right) = @_;
	return "(($left) EXCEPT ALL ($right)) UNION ALL (($right) EXCEPT ALL ($left))";
}

# Each of these finds what breaks its rule.  The first set holds in any snapshot.
my %STORED_RULES = (
	'records commit with their business rows' => difference(
		'SELECT producer, sequence FROM log', 'SELECT producer, sequence FROM ledger'),
	'each sequence number is stored once' => q{
		SELECT producer FROM log GROUP BY producer
		HAVING count(*) <> max(sequence) + 1 OR count(*) <> count(DISTINCT sequence)
			OR max(sequence) IS DISTINCT FROM topics.last_sequence('events', producer)},
	'each record has exactly one effect' => difference(
		'SELECT partition, "offset", value FROM log',
		'SELECT partition, "offset", value FROM effects'),
	'effects are in each key\'s order' => q{
		SELECT * FROM (SELECT value, split_part(value, ' ', 2)::bigint
			- lag(split_part(value, ' ', 2)::bigint) OVER (PARTITION BY key ORDER BY id) AS step
			FROM effects) AS steps WHERE step <> 5},
	'compaction keeps each key\'s last value' => difference(
		'SELECT DISTINCT ON (key) key, value::bigint FROM topic.state ORDER BY key, "offset" DESC',
		'SELECT key, max(sequence) FROM log GROUP BY key'),
	'verify finds nothing' =>
	  q{SELECT * FROM topics.verify('events') UNION ALL SELECT * FROM topics.verify('state')});

my %JOURNAL_RULES = (
	'every acknowledged durable commit is there' => q{
		SELECT * FROM acknowledged a
		WHERE NOT EXISTS (SELECT FROM log WHERE (producer, sequence) = (a.producer, a.sequence))},
	'the tailing reader saw the log as it is' =>
	  difference('SELECT partition, "offset", value FROM log', 'SELECT partition, "offset", value FROM tailed'),
	'the member got every record, and no other' =>
	  difference('SELECT value FROM log', 'SELECT DISTINCT value FROM polled'));

sub broken_rules
{
	my ($db, %rules) = @_;
	my @broken;

	$db->do('CREATE TEMP TABLE log AS SELECT partition, "offset", key, ' . label('value') . q{ AS value,
		split_part(value, ' ', 1) AS producer, split_part(value, ' ', 2)::bigint AS sequence
		FROM topic.events});
	push @broken, 'the log is empty' if !$db->selectrow_array('SELECT count(*) FROM log');
	for my $rule (sort keys %rules)
	{
		my $rows = $db->selectcol_arrayref("SELECT r::text FROM ($rules{$rule}) AS r LIMIT 5");

		push @broken, "$rule: @$rows" if @$rows;
	}
	return @broken;
}

# check_copy(CONNINFO, NAME): one test, that a backup or the like is whole in itself.
sub check_copy
{
	my ($self, $conninfo, $name) = @_;
	my $db = connect_to($conninfo);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	1 while $self->consume($db);
	return is(join("\n", broken_rules($db, %STORED_RULES)), '', $name);
}

# check(NAME): one test, after stop(), that also holds the server to all that it told the clients.
sub check
{
	my ($self, $name) = @_;
	my $db = connect_to($self->{conninfo});

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	local $self->{positions} = undef;
	1 while $self->consume($db) + $self->poll($db) + $self->tail($db);
	load_journal($db, 'tailed', 'partition int, "offset" bigint, value text, timeline int',
		$self->journal('tailer'));
	load_journal($db, 'polled', 'value text', $self->journal('member'));
	load_journal(
		$db, 'acknowledged', 'producer text, sequence bigint',
		map { [ $_, ($self->journal("producer_$_"))[-1][0] ] } $self->{durable} ? @PRODUCERS : ());

	my @problems = (broken_rules($db, %STORED_RULES, %JOURNAL_RULES), map { "@$_" } $self->journal('errors'));

	# Durable producers take over from what is there now.
	$self->note_down("producer_$_",
		[ $db->selectrow_array(q{SELECT topics.last_sequence('events', ?)}, undef, $_) ])
	  for @PRODUCERS;
	splice @problems, 10 if @problems > 10;
	return is(join("\n", @problems), '', $name);
}

1;
