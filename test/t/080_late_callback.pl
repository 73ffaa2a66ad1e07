# A library that was loaded before ours has its pre-commit callback run after ours.
use strict;
use warnings;

use DBD::Pg qw(:async);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use TopicsTest qw(connect_to error_of start_node wait_until);

my $library = PostgreSQL::Test::Utils::tempdir() . '/late_callback.so';
my ($headers) = run_command([ $ENV{PG_CONFIG} // 'pg_config', '--includedir-server' ]);

system_or_bail(qw(cc -shared -fPIC -D_GNU_SOURCE -Isrc -I), $headers, '-o', $library,
	'test/modules/late_callback/late_callback.c');

my $node = start_node('late', "shared_preload_libraries = '$library'");
my $admin = connect_to($node->connstr('postgres'));

sub value { return scalar $admin->selectrow_array($_[0]) }

# A new session, which has not loaded pg_topics unless it is told to.
sub session
{
	my ($load) = @_;
	my $db = connect_to($node->connstr('postgres'));

	$db->do(q{LOAD 'pg_topics'}) if $load;
	return $db;
}

# Makes the topic anew, runs the function, and returns the values that the topic then holds.
sub stored_by
{
	my ($function) = @_;

	$admin->do(q{SELECT topics.create_topic('t')});
	$function->();

	my $stored = value(q{SELECT string_agg(value, ',' ORDER BY "offset") FROM topic.t});

	$admin->do('DROP FOREIGN TABLE topic.t CASCADE');
	return $stored;
}

# A statement that has the callback run this SQL, for one transaction.
sub late { return "DO \$set\$BEGIN SET LOCAL late_callback.sql = \$late\$$_[0]\$late\$; END\$set\$" }

$admin->do('CREATE TABLE log (id int PRIMARY KEY)');

my $produce = q{SELECT topics.produce('t', 'k', 'late')};
my %forms = (
	'produce' => [ $produce, 'late' ],
	'INSERT' => [ q{INSERT INTO topic.t (value) VALUES ('a'), ('b')}, 'a,b' ],
	'append' => [ q{SELECT 1 / ("offset" >= 0)::int FROM topics.append('t', 'k', 'late')}, 'late' ],
	'a loop over a cursor' => [ "DO \$\$DECLARE r record; BEGIN FOR r IN $produce LOOP END LOOP; END\$\$", 'late' ],
	'savepoints' => [
		q{DO $$BEGIN
			BEGIN PERFORM topics.produce('t', 'k', repeat('x', 5000)) FROM generate_series(1, 1000); RAISE 'undo';
			EXCEPTION WHEN raise_exception THEN END;
			BEGIN PERFORM topics.produce('t', 'k', 'kept'); EXCEPTION WHEN raise_exception THEN END;
		END$$}, 'kept'
	]);

for my $load (1, 0)
{
	my $when = $load ? 'once we are loaded' : 'if the callback loads us';

	for my $form (sort keys %forms)
	{
		my ($sql, $expected) = @{ $forms{$form} };

		is(stored_by(sub { session($load)->do(late($sql)) }), $expected, "$form, $when");
	}
	is( stored_by(
			sub {
				session($load)->do('BEGIN; ' . late($produce) . q{; PREPARE TRANSACTION 'p'});
				is(value('SELECT count(*) FROM topic.t'), 0, 'a prepared record is not yet to be seen');
				$admin->do(q{COMMIT PREPARED 'p'});
			}),
		'late',
		"PREPARE, $when");
	is(stored_by(sub { session($load)->do('DO $do$BEGIN ' . late($produce) . '; COMMIT; END$do$') }),
		'late', "COMMIT in a procedure, $when");
	is( stored_by(
			sub {
				session($load)->do(late(q{SELECT topics.produce('t', 'k', n::text, producer => 'p', sequence => n)
					FROM generate_series(0, 2) n; SELECT topics.roll('t')}));
				is(value(q{SELECT topics.last_sequence('t', 'p')}), 2, 'the sequence is stored');
				is(value('SELECT count(*) FROM topics.segments'), 2, 'and the roll is done');
			}),
		'0,1,2',
		"a named producer, $when");
}

is(stored_by(sub { session(1)->do(late($produce) . q{; SELECT topics.produce('t', 'k', 'own')}) }),
	'own,late', "late records follow the transaction's own");
like(
	stored_by(
		sub {
			$admin->do(q{SELECT topics.capture('log', 't')});
			session(0)->do(late('INSERT INTO log VALUES (1)'));
		}),
	qr/"new":\{"id":1\}/,
	'a late write to a captured table');
stored_by(
	sub {
		like(error_of(session(1), 'BEGIN; ' . late(q{SELECT topics.roll('t')}) . q{; PREPARE TRANSACTION 'p'}),
			qr/^0A000 .*rolled a topic/, 'a late roll cannot be prepared either');
	});

# The statement that loads the library must not take itself for a callback.
for my $first ($produce, "DO \$\$DECLARE r record; BEGIN FOR r IN $produce LOOP END LOOP; END\$\$")
{
	stored_by(
		sub {
			my $db = session(0);

			$db->do("BEGIN; $first");
			is($db->selectrow_array('SELECT count(*) FROM topics.pending()'), 1, "a session's first record is buffered");
			$db->do('COMMIT');
		});
}

# A commit that must be durable waits for the synchronous standby, and there is none.
$admin->do(q{SELECT topics.create_topic('t'); SELECT topics.produce_batch('t', NULL, '{a,b,c}')});

my $db = session(1);
my $poll = q{SELECT topics.poll('t', 'g', 'm', max_records => 1)};

$db->do($poll);
$admin->do(q{ALTER SYSTEM SET synchronous_standby_names = 'absent'});
$node->reload;

sub waits_for_standby
{
	my ($sql) = @_;

	$db->do($sql, { pg_async => PG_ASYNC });
	wait_until(
		'the commit waits or returns',
		sub {
			$db->pg_ready || value("SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = $db->{pg_pid}");
		});

	my $waits = !$db->pg_ready;

	$admin->do("SELECT pg_cancel_backend($db->{pg_pid})") if $waits;
	$db->pg_result;
	return $waits;
}

wait_until('commits wait for the standby', sub { waits_for_standby('UPDATE log SET id = id') });
ok(!waits_for_standby("$poll; SELECT 1 / (pg_current_xact_id_if_assigned() IS NOT NULL)::int"),
	'a poll that has written commits without waiting');
ok(waits_for_standby(late('INSERT INTO log VALUES (2)') . "; $poll"), 'but not once a later callback writes');

unlike(slurp_file($node->logfile), qr/WARNING: ++(?!canceling wait)/, 'nothing leaks');

done_testing();
