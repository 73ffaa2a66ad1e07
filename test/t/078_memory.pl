# A backend's memory stays flat, within a statement and across transactions.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use TopicsTest qw(connect_to start_node);

my $CALLS = ($ENV{PG_TOPICS_TEST_ALL} // '') eq 'true' ? 1_000_000 : 20_000;

# A leak of the smallest allocation at each call is four times this, at either size.
my $SLACK = 4 * $CALLS;

my $node = start_node('memory', 'work_mem = 64kB', 'synchronous_commit = off', 'jit = off');
my $db = connect_to($node->connstr('postgres'));

$db->do(
	q{SELECT topics.create_topic('t', 2, config => '{"compression": "zstd"}');
	SELECT topics.create_topic('fixed');
	SELECT topics.produce('fixed', 'k', repeat('v', 300), '{"h": "v"}') FROM generate_series(1, 3);
	SELECT topics.create_topic('queue');
	SELECT topics.create_group('fixed', 'g');
	CREATE TABLE plain (n int);
	CREATE FUNCTION used() RETURNS bigint LANGUAGE sql
		RETURN (SELECT sum(used_bytes) FROM pg_backend_memory_contexts)});

# Memory that the compression libraries take is in no context.
sub resident
{
	my $status = "/proc/$db->{pg_pid}/status";
	return -r $status && slurp_file($status) =~ /RssAnon:\s*(\d+)/ ? $1 * 1024 : 0;
}

# What the memory contexts and the process gain while a statement is repeated.
sub growth
{
	my ($body) = @_;
	my $warm_up = 2000;
	my $before = resident();

	$db->do(
		qq{CREATE OR REPLACE PROCEDURE repeat_calls(INOUT growth bigint) LANGUAGE plpgsql AS \$\$
		DECLARE
			last bigint;
		BEGIN
			FOR n IN 1 .. $warm_up + $CALLS LOOP
				$body;
				IF n IN (1, $warm_up, $warm_up + $CALLS) THEN
					SELECT u, u - last INTO last, growth FROM used() AS u;
				END IF;
			END LOOP;
		END \$\$});
	return ($db->selectrow_array('CALL repeat_calls(NULL)'), resident() - $before);
}

sub check_growth
{
	my ($name, $body, $allowance) = @_;
	my ($used, $resident) = growth($body);

	$allowance //= 0;
	cmp_ok($used, '<', $allowance + $SLACK, $name);
	cmp_ok($resident, '<', 2 * $allowance + 16 * 2**20, "$name: resident memory");
	return;
}

check_growth("in one transaction: $_", "PERFORM topics.$_")
  for q{produce('t', n::text, jsonb_build_object('n', n), '{"h": "v"}')},
  q{append('t', n::text, 'v')},
  q{read('fixed', 0)},
  q{offset_for_time('fixed', 0, now())},
  q{consume('fixed', 'g')},
  q{last_sequence('t', 'p')};

check_growth('a table scan', q{PERFORM FROM topic.fixed WHERE key = 'k'});

# PostgreSQL itself keeps a few bytes for each commit until the procedure ends.
my ($commits) = growth('INSERT INTO plain VALUES (n); COMMIT');

check_growth('a named producer',
	q{PERFORM topics.produce('t', 'k', repeat('v', 300), producer => 'p', sequence => n - 1); COMMIT},
	$commits);
check_growth('a rollback', q{PERFORM topics.produce('t', 'k', 'v'); ROLLBACK});
check_growth(
	'consume, poll and ack',
	q{PERFORM topics.produce('queue', 'k', 'v'); COMMIT;
	PERFORM topics.consume('queue', 'g');
	PERFORM topics.ack(receipt) FROM topics.poll('queue', 'members', 'm')},
	$commits);

done_testing();
