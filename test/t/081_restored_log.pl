# Readers and writers of a log that a restore or a promotion has cut.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use TopicsTest qw(connect_to error_of start_node start_standby);

my $primary = start_node('primary');
my $send = q{SELECT topics.produce('t', 'k', 'v', partition => 0) FROM generate_series(1, 3)};

$primary->safe_psql('postgres', "SELECT topics.create_topic('t', 2); $send");

my $standby = start_standby('standby', $primary);

$primary->backup('early');
$primary->safe_psql('postgres', $send);

my $restored = PostgreSQL::Test::Cluster->new('restored');

$restored->init_from_backup($primary, 'early');
$restored->start;

my $db = connect_to($restored->connstr('postgres'));

is($db->selectrow_array('SELECT topics.timeline()'), 1, 'without recovery.signal, the timeline stays');
is($db->selectrow_array(q{SELECT topics.check_position('t', 0, 3, 1)}), 3, "a position at the backup's end passes");
like(error_of($db, "SELECT topics.check_position('t', $_, 1)"), qr/^TP004 .*past the end/, "but not $_")
  for '0, 4', '0, 6', '1, 1', '2, 1';
$db->do(q{SELECT topics.roll('t')});
is($db->selectrow_array(q{SELECT topics.check_position('t', 0, 3, 1)}), 3, 'an empty segment keeps the end');
is($standby->safe_psql('postgres', q{SELECT topics.check_position('t', 0, 100, 1)}),
	100, 'a standby may only be behind');

# Each of these finds no start of the new timeline, and stores one.
$primary->wait_for_catchup($standby);
$standby->promote;

my @writers = map { connect_to($standby->connstr('postgres')) } 0, 1;

$writers[$_]->do("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT topics.append('t', 'k', 'v', partition => $_);
	SELECT topics.timeline_end('t', 0, 1)") for 0, 1;
is( $standby->safe_psql('postgres',
		q{SELECT count(*) FROM pg_locks WHERE mode = 'SIReadLock' AND relation::regclass::text ~ 'timeline'}),
	0, "the timelines' starts are read without predicate locks");
is(error_of($_, 'COMMIT'), 'no error', 'a first SERIALIZABLE append commits') for @writers;
is($standby->safe_psql('postgres', q{SELECT topics.timeline_end('t', 0, 1), topics.timeline_end('t', 1, 1)}),
	'6|0', 'and the cut is known');

done_testing();
