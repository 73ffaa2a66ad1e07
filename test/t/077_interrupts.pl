# Waits and long loops answer cancel and statement_timeout.
use strict;
use warnings;

use DBD::Pg qw(:async);
use List::Util qw(max);
use PostgreSQL::Test::Utils;
use Test::More;
use TopicsTest qw(await_wait_event connect_to error_of start_node wait_until);

my $node = start_node('interrupts', 'pg_topics.maintenance = off', 'jit = off', 'max_wal_size = 1GB');
my ($db, $other) = map { connect_to($node->connstr('postgres')) } 1 .. 2;

sub cancel
{
	$node->safe_psql('postgres', "SELECT pg_cancel_backend($db->{pg_pid})");
	wait_until('the statement ends', sub { $db->pg_ready });
	return eval { $db->pg_result; 'no error' } // $db->state;
}

$db->do(q{SELECT topics.create_topic('t'); SELECT topics.create_group('t', 'g')});
$db->do(q{SELECT topics.poll('t', 'members', 'm')});
$other->do(q{BEGIN; SELECT topics.produce('t', 'k', 'v', producer => 'p', sequence => 0)});

for my $wait (
	[ q{read('t', 0, wait => '5 min')}, 'Extension' ],
	[ q{wait('t', 'g', '5 min')}, 'Extension' ],
	[ q{poll('t', 'members', 'm', wait => '5 min')}, 'Extension' ],
	[ q{produce('t', 'k', 'v', producer => 'p', sequence => 0)}, 'transactionid' ],
	[ q{resize('t', 2)}, 'virtualxid' ],
	[ q{set_types('t', 'bytea', 'bytea')}, 'virtualxid' ],
	[ q{drop_topic('t')}, 'virtualxid' ])
{
	my ($call, $event) = @$wait;

	# A poll does not wait when its heartbeat is due.
	$db->do(q{SELECT topics.heartbeat('t', 'members', 'm')});
	$db->do("SELECT topics.$call", { pg_async => PG_ASYNC });
	await_wait_event($node, $db, $event);
	is(cancel(), '57014', "cancel: $call");
	like(error_of($db, "SET statement_timeout = 20; SELECT topics.$call"),
		qr/^57014 .*statement timeout/, "timeout: $call");
}
$other->do('ROLLBACK');

my $schedstat = "/proc/$db->{pg_pid}/schedstat";

if (!-r $schedstat)
{
	note 'the loops are not tested, as the CPU time of a process is not to be had';
	done_testing();
	exit;
}

# Milliseconds of CPU time, which other work on the machine does not stretch, and the error.
sub cost_of
{
	my ($sql, $timeout) = @_;

	$db->do("SET statement_timeout = $timeout");

	my ($before) = split ' ', slurp_file($schedstat);
	my $error = error_of($db, $sql);
	my ($after) = split ' ', slurp_file($schedstat);

	wait_until('the timeout is off',
		sub { error_of($db, 'ROLLBACK') . error_of($db, 'RESET statement_timeout') eq 'no error' x 2 });
	return (($after - $before) / 1e6, $error);
}

my $RECORDS = 1_500_000;
my $fill = qq{SELECT count(topics.produce('%s', n::text, n::text)) FROM (SELECT generate_series(1, $RECORDS) AS n) AS s};

$db->do(q{SELECT topics.create_topic('big'); SELECT topics.create_group('big', 'g', config => '{"lanes": 4}')});
$db->do(sprintf $fill, 'big');
$db->do(qq{CREATE TABLE input AS SELECT array_agg(n::text) AS items FROM generate_series(1, $RECORDS) AS n;
	ALTER TABLE input ALTER items SET STORAGE external; UPDATE input SET items = items || '{}'::text[]});

for my $loop (
	q{SELECT topics.produce_batch('t', items, items) FROM input},
	q{SELECT topics.produce_batch('t', items, items), topics.append('t', 'k', 'v') FROM input},
	qq{SELECT count(*) FROM topics.read('big', 0, 0, $RECORDS)},
	qq{SELECT count(*) FROM topics.consume('big', 'g', $RECORDS)},
	qq{SELECT count(*) FROM topics.poll('big', 'g', 'm', $RECORDS / 4)},
	q{SELECT count(*) FROM topic.big WHERE value = 'none'},
	q{SELECT count(*) FROM topic.big WHERE key = 'none'},
	q{SELECT count(*) FROM topics.key_history('big', 'none')},
	q{SELECT count(*) FROM topics.remap_impact('big', 7)},
	q{SELECT count(*) FROM topics.remap_keys('big', 7)},
	q{SELECT count(*) FROM topics.remap_risk('big', 7)},
	q{SELECT count(*) FROM topics.hot_keys('big')},
	q{SELECT count(*) FROM topics.skew('big', 7)},
	q{SELECT count(*) FROM topics.split_keys('big')},
	q{SELECT count(*) FROM topics.advise_partitions('big', 4)},
	q{SELECT count(*) FROM topics.verify('big')},
	q{SELECT topics.set_types('big', 'text', 'jsonb')})
{
	my ($whole, $error) = cost_of("BEGIN; $loop", 0);
	my $overrun = 0;

	for my $timeout (map { 1 + int $whole * $_ } 0.05, 0.5)
	{
		$overrun = max($overrun, (cost_of("BEGIN; $loop", $timeout))[0] - $timeout);
	}
	note sprintf '%d ms in all, and %d ms past a timeout', $whole, $overrun;
	is($error, 'no error', "runs: $loop");
	cmp_ok($overrun, '<', max(20, $whole / 3), 'and stops soon after a timeout');
}

$db->do(q{SELECT topics.configure('big', '{"cleanup": "compact"}'); SELECT topics.roll('big')});

my ($stopped, $error) = cost_of(q{CALL topics.maintain('big')}, 30);

like($error, qr/^57014/, 'a compaction times out');
cmp_ok($stopped, '<', (cost_of(q{CALL topics.maintain('big')}, 0))[0] / 2, 'well before its end');

# PostgreSQL stops the statement's timer before a commit, so only a cancel can end one.
$db->do('BEGIN; ' . sprintf $fill, 't');
$other->do(sprintf 'BEGIN; ALTER TABLE %s SET TABLESPACE pg_default',
	$other->selectrow_array(q{SELECT relation FROM topics.segments WHERE topic = 't'}));
$db->do('COMMIT', { pg_async => PG_ASYNC });
await_wait_event($node, $db, 'relation');
is(cancel(), '57014', 'cancel: a commit that is writing its records');
$other->do('ROLLBACK');
is($db->selectrow_array('SELECT count(*) FROM topic.t'), 0, 'and none of them is there');

done_testing();
