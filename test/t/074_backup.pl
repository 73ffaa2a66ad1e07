# Dumps, base backups and template databases carry topics whole.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use TopicsLoad;
use TopicsState qw(check_state make_state);
use TopicsTest qw(start_node);

my $directory = PostgreSQL::Test::Utils::tempdir();
my $node = start_node('source', 'archive_mode = on', "archive_command = 'cp %p $directory/%f'");
my $source = $node->connstr('postgres');

local @ENV{qw(PGHOST PGPORT)} = ($node->host, $node->port);

sub new_database
{
	my ($name) = @_;

	$node->safe_psql('postgres', "CREATE DATABASE $name");
	return $node->connstr($name);
}

$node->safe_psql('postgres', 'CREATE ROLE keeper LOGIN; ALTER DATABASE postgres OWNER TO keeper');

my $state = make_state($source);
my $load = TopicsLoad->new($source);

$node->safe_psql('postgres', 'GRANT SELECT ON ledger, effects, effects_id_seq, handled, handled_id_seq TO keeper');
$load->start;
$load->await_progress for 1 .. 5;

# All of these are taken under load.
my @dump = qw(pg_dump --no-sync --username keeper --dbname postgres);

command_ok([ @dump, '--file', "$directory/plain" ], "the database's owner dumps: plain");
command_ok([ @dump, '-Fc', '--file', "$directory/custom" ], 'custom');
command_ok([ @dump, '-Fd', '-j3', '--file', "$directory/parallel" ], 'parallel');
$node->backup('base');
$load->await_progress;

my $count_records = 'SELECT count(*) FROM topic.events';
my $before_point = $node->safe_psql('postgres', $count_records);

$node->safe_psql('postgres', q{SELECT pg_create_restore_point('point')});
$load->await_progress for 1 .. 3;
$load->stop;
$load->check('backups do not disturb the load');

my @restore = qw(pg_restore --exit-on-error --dbname);
my %restores = (
	plain => [ [ qw(psql -Xq -v ON_ERROR_STOP=1 -d plain -f), "$directory/plain" ] ],
	custom => [ [ @restore, 'custom', '--single-transaction', "$directory/custom" ] ],
	parallel => [ [ @restore, 'parallel', '-j4', "$directory/parallel" ] ],
	clean => [
		[ @restore, 'clean', "$directory/custom" ],
		[ @restore, 'clean', '--clean', '--if-exists', "$directory/custom" ]
	]);

for my $name (sort keys %restores)
{
	my $copy = new_database($name);

	command_ok($_, "$name: restored") for @{ $restores{$name} };
	$load->check_copy($copy, "$name: the busy topics are whole");
	check_state($copy, $state, $name);
}

# By now the segments are not those of the dump.  As with tables, --clean drops no newer topic.
$node->safe_psql('plain', q{SELECT topics.drop_topic('new')});
command_ok([ @restore, 'plain', '--clean', '--if-exists', "$directory/custom" ],
	'--clean over a database that has moved on');
check_state($node->connstr('plain'), $state, 'moved on');

$node->safe_psql('template1', 'CREATE DATABASE copied TEMPLATE postgres');
$load->check_copy($node->connstr('copied'), 'template: the busy topics are whole');
check_state($node->connstr('copied'), $state, 'template');

my $last_file = $node->safe_psql('postgres', 'SELECT pg_walfile_name(pg_switch_wal())');
my $recovered = PostgreSQL::Test::Cluster->new('recovered');

$node->poll_query_until('postgres', "SELECT last_archived_wal >= '$last_file' FROM pg_stat_archiver")
  or die 'the WAL was not archived';
$recovered->init_from_backup($node, 'base');
$recovered->append_conf(
	'postgresql.conf', join "\n",
	'archive_mode = off', "restore_command = 'cp $directory/%f %p'",
	q{recovery_target_name = 'point'}, 'recovery_target_action = promote');
$recovered->set_recovery_mode;
$recovered->start;
$recovered->poll_query_until('postgres', 'SELECT NOT pg_is_in_recovery()') or die 'recovery did not end';

my $at_point = $recovered->safe_psql('postgres', $count_records);

ok($before_point <= $at_point && $at_point < $node->safe_psql('postgres', $count_records),
	'point-in-time recovery stops at its point');
$load->check_copy($recovered->connstr('postgres'), 'point in time: the busy topics are whole');
check_state($recovered->connstr('postgres'), $state, 'point in time');
$recovered->stop;

done_testing();
