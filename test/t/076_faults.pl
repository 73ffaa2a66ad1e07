# A write that finds no room aborts cleanly, and a corrupt batch is an error that names it.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use TopicsTest qw(connect_to error_of start_node);

my $node = start_node('faults', 'pg_topics.maintenance = off');
my $db = connect_to($node->connstr('postgres'));
my $contents = q{SELECT string_agg("offset" || ' ' || value, ', ') FROM topic.t};

sub produce_megabytes
{
	my ($megabytes) = @_;
	return "SELECT count(topics.produce('t', 'k', repeat('x', 1024))) FROM generate_series(1, $megabytes * 1024)";
}

$db->do(q{SELECT topics.create_topic('t', config => '{"compression": "none"}'); CREATE TABLE business (n int)});

$db->do(q{SET work_mem = '1MB'; SET temp_file_limit = '2MB'});
like(error_of($db, 'INSERT INTO business VALUES (1); ' . produce_megabytes(5)),
	qr/^53400/, 'the spill file counts towards temp_file_limit');
$db->do(q{BEGIN; SELECT topics.produce('t', 'k', 'before'); SAVEPOINT s});
like(error_of($db, produce_megabytes(5)), qr/^53400/, 'inside a savepoint too');
$db->do(q{ROLLBACK TO s; SELECT topics.produce('t', 'k', 'after'); COMMIT; RESET temp_file_limit});
is($db->selectrow_array($contents), '0 before, 1 after', 'the rest of that transaction commits');

SKIP:
{
	# Just over a WAL file, which the backend must still be able to write.
	skip 'prlimit is needed to limit the size of files', 5
	  if !run_log([ 'prlimit', '--pid', $db->{pg_pid}, '--fsize=' . 17 * 2**20 ]);

	like(error_of($db, 'INSERT INTO business VALUES (1); ' . produce_megabytes(20)),
		qr/could not write produced records to a temporary file/, 'no room for the spill file');
	$db->do(q{SET work_mem = '64MB'});
	like(error_of($db, 'INSERT INTO business VALUES (1); ' . produce_megabytes(20)),
		qr/could not extend file/, 'no room for the segment, in the middle of a commit');
	is($db->selectrow_array('SELECT count(*) FROM business'), 0, 'the business rows went with the records');

	$db = connect_to($node->connstr('postgres'));
	$db->do(q{SELECT topics.produce('t', 'k', 'with room')});
	is($db->selectrow_array($contents), '0 before, 1 after, 2 with room', 'the topic goes on');
	is($db->selectrow_array(q{SELECT count(*) FROM topics.verify('t')}), 0, 'and is sound');
}
is($db->selectrow_array('SELECT count(*) FROM pg_ls_tmpdir()'), 0, 'no spill file is left');

for my $compression (qw(none lz4 zstd))
{
	$db->do($_)
	  for qq{SELECT topics.create_topic('$compression', config => '{"compression": "$compression"}')},
	  qq{SELECT topics.produce('$compression', 'k' || n, repeat('v', 50), '{"h": "v"}') FROM generate_series(1, 5) n},
	  qq{SELECT topics.produce('$compression', 'k', 'sound')};

	my $segment = $db->selectrow_array(qq{SELECT relation FROM topics.segments WHERE topic = '$compression'});
	my $length = $db->selectrow_array("SELECT length(batch) FROM $segment WHERE last_offset = 4");
	my $read = qq{SELECT string_agg(r::text, ' ') FROM topics.read('$compression', 0) r};
	my $sound = $db->selectrow_array($read);
	my $named = qr/^XX001 .*corrupt batch ending at offset 4 in partition 0 of topic "$compression".*\Q$segment/s;
	my $damage = sub {
		$db->do(
			"TRUNCATE $segment; INSERT INTO $segment
			SELECT partition, last_offset, max_timestamp, checkpoint, lateness, strays,
				CASE last_offset WHEN 4 THEN $_[0] ELSE batch END FROM original");
	};
	my @unnoticed;

	# SQL can change a segment only once it is an ordinary table.
	$db->do("UPDATE pg_class SET relkind = 'r', relhasrules = false WHERE oid = '$segment'::regclass");
	$db->do("DROP TABLE IF EXISTS original; CREATE TABLE original AS TABLE $segment");
	for my $change (
		'NULL', q{batch || '\x00'},
		map { ("substr(batch, 1, $_)", "set_byte(batch, $_, get_byte(batch, $_) # (1 << $_ % 8))") }
		0 .. $length - 1)
	{
		$damage->($change);

		my $error = error_of($db, $read);

		push @unnoticed, "$change: $error"
		  if $error eq 'no error' ? $db->selectrow_array($read) ne $sound : $error !~ $named;
	}
	is(join("\n", @unnoticed), '', "$compression: no damage gives a wrong record or another error");

	like(error_of($db, $_), $named, "$compression: $_")
	  for "SELECT * FROM topic.$compression", "SELECT topics.consume('$compression', 'g')",
	  "SELECT topics.poll('$compression', 'g', 'm')", "SELECT * FROM topics.hot_keys('$compression')";
	is($db->selectrow_array(qq{SELECT "offset" FROM topics.verify('$compression')}), 4, "$compression: verify finds it");
	$db->do(qq{SELECT topics.create_group('$compression', 'g'); SELECT topics.commit_offset('$compression', 'g', 0, 5)});
	is($db->selectrow_array(qq{SELECT value FROM topics.consume('$compression', 'g')}),
		'sound', "$compression: a group can be moved past it");
}

done_testing();
