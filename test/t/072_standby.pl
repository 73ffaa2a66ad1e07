# A standby serves readers and refuses writers.
use strict;
use warnings;

use DBD::Pg qw(:async);
use Test::More;
use TopicsLoad;
use TopicsTest qw(await_wait_event connect_to crash error_of start_node start_standby wait_until);

my $primary = start_node('primary', 'autovacuum = off');

$primary->safe_psql(
	'postgres', q{SELECT topics.create_topic('t');
	SELECT topics.produce('t', 'k', 'first');
	SELECT topics.create_group('t', 'g');
	CREATE TABLE churn AS SELECT generate_series(1, 100)});

my $standby = start_standby('standby', $primary, 'max_standby_streaming_delay = -1');
my $db = connect_to($standby->connstr('postgres'));

for my $query (
	'SELECT * FROM topic.t', q{SELECT * FROM topics.read('t', 0)},
	q{SELECT * FROM topics.skew('t')}, q{SELECT * FROM topics.hot_keys('t')},
	q{SELECT * FROM topics.remap_impact('t', 3)}, q{SELECT topics.offset_for_time('t', 0, now())},
	q{SELECT * FROM topics.verify('t')}, 'SELECT * FROM topics.partitions',
	'SELECT * FROM topics.lag', 'SELECT * FROM topics.lanes',
	'SELECT * FROM topics.groups', 'SELECT topic, partitions, config FROM topics.list',
	'SELECT segment, state FROM topics.segments')
{
	is($standby->safe_psql('postgres', $query), $primary->safe_psql('postgres', $query), $query);
}

for my $write (
	(map { "SELECT topics.$_" } (
		q{produce('t', 'k', 'v')}, q{append('t', 'k', 'v')},
		q{produce_batch('t', '{k}', '{v}')}, q{consume('t', 'g')},
		q{poll('t', 'g', 'm')}, q{heartbeat('t', 'g', 'm')},
		q{leave('t', 'g', 'm')}, q{seek('t', 'g', 'latest')},
		q{commit_offset('t', 'g', 0, 1)}, q{skip('t', 'g', 0, 0)},
		q{pause('t', 'g')}, q{create_group('t', 'h')},
		q{drop_group('t', 'g')}, q{create_topic('u')},
		q{configure('t', '{}')}, q{resize('t', 2)},
		q{roll('t')}, q{delete_records('t', 0, 1)},
		q{set_types('t', 'bytea', 'bytea')}, q{drop_topic('t')})),
	q{INSERT INTO topic.t (value) VALUES ('v')},
	q{CALL topics.maintain()})
{
	like(error_of($db, $write), qr/^25006 .*(read-only|recovery)/, "refused: $write");
}

# The number of records that a waiting read returns once the primary has run the statement.
sub wait_through
{
	my ($from, $statement) = @_;

	$db->do(qq{SELECT FROM topics.read('t', 0, $from, wait => '5 min')}, { pg_async => PG_ASYNC });
	await_wait_event($standby, $db, 'Extension');
	$primary->safe_psql('postgres', $statement);
	wait_until('the reader returns', sub { $db->pg_ready });
	return 0 + $db->pg_result;
}

is(wait_through(1, q{SELECT topics.produce('t', 'k', 'second')}), 1, 'a wait ends when a record is replayed');
is(wait_through(2, 'DELETE FROM churn; VACUUM churn'), 0, 'a wait that holds up replay gives way');

# The standby takes a crashed writer for running as long as an older transaction is.
{
	my $open = connect_to($primary->connstr('postgres'));

	$primary->safe_psql('postgres', q{BEGIN; INSERT INTO churn VALUES (1); PREPARE TRANSACTION 'old'});
	$open->do(q{BEGIN; SELECT topics.append('t', 'k', 'never committed')});
	$primary->safe_psql('postgres', q{SELECT topics.produce('t', 'k', 'third')});
	crash($primary);
	$primary->safe_psql('postgres', q{SELECT topics.produce('t', 'k', 'fourth')});
	ok( $standby->poll_query_until(
			'postgres', q{SELECT string_agg(value, ',') FROM topics.read('t', 0, 2)}, 'third,fourth'),
		"readers get past a crashed writer's row");
	$primary->safe_psql('postgres', q{ROLLBACK PREPARED 'old'});
}

# Without feedback, the primary may drop a segment that a reader is about to open: 40001.
my $load = TopicsLoad->new($primary->connstr('postgres'), read_from => $standby->connstr('postgres'));

$primary->wait_for_catchup($standby);
$load->start;
$load->await_progress for 1 .. 20;
$load->stop;
$load->check('a reader on the standby skips nothing under load');

done_testing();
