# Rounds of load, a crash, recovery and checks.
package TopicsCrash;

use strict;
use warnings;

use Exporter 'import';
use Time::HiRes qw(sleep);
use TopicsLoad;
use TopicsTest qw(connect_to crash start_node wait_until);

our @EXPORT_OK = qw(crash_rounds);

my $ROUNDS_PER_DATABASE = 7;

# Waits for a process of which the condition holds.
sub find_process
{
	my ($db, $condition) = @_;

	return wait_until("a process has $condition",
		sub { $db->selectrow_array("SELECT pid FROM pg_stat_activity a WHERE $condition") });
}

# Stops a statement at its change of a catalog table, when its new segment exists.
sub stall
{
	my ($node, $db, $table, $statement) = @_;

	$db->do("BEGIN; LOCK topics_data.$table IN SHARE MODE");
	return find_process(connect_to($node->connstr($db->{pg_db})),
		"query LIKE '%$statement%' AND pid IN "
		  . "(SELECT pid FROM pg_locks WHERE NOT granted AND relation = 'topics_data.$table'::regclass)");
}

# Each returns the process to kill, or nothing for an immediate shutdown.
my @FAULTS = (
	[ 'a producer is killed', sub { find_process($_[1], q{application_name = 'producer_a'}) } ],
	[ 'a consumer is killed', sub { find_process($_[1], q{application_name = 'consumer_1'}) } ],
	[ 'immediate shutdown', sub { undef } ],
	[
		'the maintenance worker is killed',
		sub { find_process($_[1], q{backend_type = 'pg_topics maintenance'}) }
	],
	[ 'a roll is killed', sub { stall(@_, 'segment', 'topics.r') } ],
	[ 'a resize is killed', sub { stall(@_, 'resize', 'topics.resize') } ],
	[
		'a compaction is killed',
		sub { find_process($_[1], q{backend_type = 'pg_topics compaction' AND backend_xid IS NOT NULL}) }
	]);

# crash_rounds(COUNT): one test a round.  Any 14 in a row have each fault with each kind of commit.
sub crash_rounds
{
	my ($rounds) = @_;

	# The WAL writer would soon make asynchronous commits durable.
	my $node = start_node('crash', 'restart_after_crash = on', 'wal_writer_delay = 10s');
	my ($load, $database);

	srand($ENV{PG_TOPICS_SEED} // 1);
	for my $round (0 .. $rounds - 1)
	{
		my ($fault, $choose_victim) = @{ $FAULTS[ $round % @FAULTS ] };
		my $durable = $round % 2;

		if ($round % $ROUNDS_PER_DATABASE == 0)
		{
			$node->safe_psql('postgres', "DROP DATABASE $database WITH (FORCE)") if $database;
			$database = "round_$round";
			$node->safe_psql('postgres', "CREATE DATABASE $database TEMPLATE postgres");
			$load = TopicsLoad->new($node->connstr($database));
		}

		$load->start(durable => $durable);
		$load->await_progress;
		sleep rand 0.3;
		wait_until(
			'the server has crashed',
			sub {
				my $db = connect_to($node->connstr($database));

				return crash($node, scalar $choose_victim->($node, $db));
			});
		$load->await_progress;
		$load->stop;
		$load->check("$fault, synchronous_commit " . ($durable ? 'on' : 'off')) or last;
	}
	$node->stop;
	return;
}

1;
