# What failovers lose, and how a reader with a position of its own finds out.
use strict;
use warnings;

use DBD::Pg qw(:async);
use Test::More;
use TopicsTest qw(await_wait_event connect_to error_of start_node start_standby wait_until);

sub run
{
	my ($node, $sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

sub produce
{
	my ($node, $topic, $count) = @_;
	return run($node, "SELECT topics.produce('$topic', NULL, 'v', partition => 0) FROM generate_series(1, $count)");
}

sub disconnect
{
	my ($standby) = @_;

	run($standby, q{ALTER SYSTEM SET primary_conninfo = ''});
	$standby->restart;
	return;
}

my $first = start_node('first');

run($first, q{SELECT topics.create_topic(name, 2) FROM unnest('{t,idle,raced}'::text[]) AS name});
produce($first, $_, 5) for qw(t idle raced);
is(run($first, q{SELECT topics.timeline(), topics.timeline_end('t', 0, 1)}), '1|', 'before any failover');

my $second = start_standby('second', $first);
my $follower = start_standby('follower', $second);

$first->wait_for_catchup($second);
disconnect($second);

# All this is lost.
produce($first, $_, 3) for qw(t idle);
run($first, q{SELECT topics.consume('t', 'g'); SELECT topics.resize('t', 3)});
$first->stop('immediate');

my $waiting = connect_to($follower->connstr('postgres'));

$waiting->do(q{SELECT FROM topics.read('t', 0, topics.check_position('t', 0, 8, 1), wait => '5 min')},
	{ pg_async => PG_ASYNC });
await_wait_event($follower, $waiting, 'Extension');
$second->promote;

my $db = connect_to($second->connstr('postgres'));

is(run($second, q{SELECT topics.timeline(), topics.timeline_end('t', 0, 1)}), '2|5', 'the cut is known at once');
produce($second, 't', 10);
is(run($second, q{SELECT topics.timeline_end('t', 0, 1)}), 5, 'and after the log has grown past it');
is(run($second, q{SELECT topics.check_position('t', 0, 5, 1)}), 5, 'a position at the cut is safe');
like(
	error_of($db, q{SELECT topics.check_position('t', 0, 6, 1)}),
	qr/^TP004 .*cut partition 0 of topic "t" below offset 6.*from offset 5 on/s,
	'one past it is not');
like(error_of($db, q{SELECT topics.check_position('t', 2, 1, 1)}), qr/^TP004/, 'nor one in a lost partition');
is(run($second, q{SELECT topics.check_position('t', 0, 15, 2)}), 15, 'a position on this timeline is safe');
is(run($second, q{SELECT topics.check_position('t', 0, NULL, NULL)}), '', 'as is none');
like(error_of($db, "SELECT topics.check_position('t', $_)"), qr/^22023/, "refused: $_")
  for '-1, 0, 1', '0, 0, 0', '0, 0, NULL';
is(run($second, q{SELECT count(*) FROM topics.consume('t', 'g')}), 15, "a group's cursor went back with the log");

wait_until('the reader returns', sub { $waiting->pg_ready });
is(0 + $waiting->pg_result, 0, 'a wait on a standby does not reach into the new timeline');

# The first writers on a timeline may roll back, or commit out of order.
$db->do(q{BEGIN; SELECT topics.append('raced', NULL, 'v', partition => 0); ROLLBACK});
$db->do(q{BEGIN; SAVEPOINT s; SELECT topics.append('raced', NULL, 'v', partition => 0); ROLLBACK TO s;
	SELECT topics.append('raced', NULL, 'v', partition => 0); COMMIT});
is(run($second, q{SELECT topics.timeline_end('raced', 0, 1)}), 5, 'rollbacks do not hide the cut');

wait_until('the follower has it all', sub { run($follower, 'SELECT count(*) FROM topic.raced') == 6 });
is(run($follower, q{SELECT topics.timeline(), topics.timeline_end('t', 0, 1)}), '2|5', 'a standby knows it too');
disconnect($follower);
produce($second, 't', 1);
$second->stop('immediate');
$follower->promote;

$db = connect_to($follower->connstr('postgres'));
$db->do(q{BEGIN; SELECT topics.append('raced', NULL, 'v', partition => 0)});
produce($follower, $_, 10) for qw(t idle raced);
$db->do('COMMIT');
is( run($follower,
		q{SELECT topic, topics.timeline_end(topic, 0, 1), topics.timeline_end(topic, 0, 2)
		FROM topics.list ORDER BY 1}),
	"idle|5|5\nraced|5|6\nt|5|15",
	'two failovers, with writers racing after the second');
like(error_of($db, q{SELECT topics.check_position('t', 0, 0, 4)}),
	qr/^TP004 .*not in this server's history/, 'an unknown timeline is not safe');

# A commit that gave up waiting for the synchronous standby is visible, but not safe.
my $send = q{SELECT topics.produce('t', 'k', 'v', producer => 'p', sequence => 0)};

run($follower, q{ALTER SYSTEM SET synchronous_standby_names = 'absent'});
$follower->restart;
$db = connect_to($follower->connstr('postgres'));
for my $attempt ('a first attempt', 'its repeat')
{
	$db->do($send, { pg_async => PG_ASYNC });
	wait_until(
		'the commit waits or returns',
		sub {
			$db->pg_ready || run($follower, q{SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'});
		});
	ok(!$db->pg_ready, "$attempt waits for the synchronous standby");
	is(run($follower, q{SELECT count(*) FROM topics.read('t', 0, 25)}), 0, 'and readers wait with it')
	  if $attempt =~ /first/;
	run($follower, "SELECT pg_cancel_backend($db->{pg_pid})");
	$db->pg_result;
}

done_testing();
