# pg_upgrade carries topics to a later PostgreSQL.
use strict;
use warnings;

use File::Basename qw(dirname);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use TopicsLoad;
use TopicsState qw(check_state make_state);
use TopicsTest qw(connect_to start_node);

my $new_bin = $ENV{PG_TOPICS_UPGRADE_BINDIR}
  or plan skip_all => 'set UPGRADE_PG_CONFIG to the pg_config of a later PostgreSQL';

my $preload = q{shared_preload_libraries = 'pg_topics'};
my $old = start_node('old', $preload);
my $state = make_state($old->connstr('postgres'));
my $load = TopicsLoad->new($old->connstr('postgres'));

my $checksums = `pg_controldata ${\ $old->data_dir}` =~ /checksum version:\s*[1-9]/;
my $new = PostgreSQL::Test::Cluster->new('new', install_path => dirname($new_bin));

$new->init(extra => [ '--encoding=UTF8', '--no-locale',
	$checksums ? '--data-checksums' : $new->pg_version >= 18 ? '--no-data-checksums' : () ]);
$new->append_conf('postgresql.conf', $preload);

# Minor releases from November 2026 on keep versions of columns, which earlier ones reject.
my $has_versions = q{SELECT count(*) FROM pg_proc WHERE proname = 'binary_upgrade_set_next_attribute_versions'};

$new->start;
plan skip_all => 'pg_upgrade cannot go to a minor release from before this one\'s'
  if $old->safe_psql('postgres', $has_versions) > $new->safe_psql('postgres', $has_versions);
$new->stop;

# An old snapshot keeps the segments that compaction unlinks from being dropped.
my $holder = connect_to($old->connstr('postgres'));

$holder->do('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$load->start;
$load->await_progress for 1 .. 10;
$load->stop;
$old->poll_query_until('postgres', q{SELECT count(*) > 0 FROM topics.segments WHERE state = 'unlinked'})
  or die 'no segment was unlinked';
$old->stop;

chdir $new->basedir or die "could not change directory: $!";
ok( run_log([
		"$new_bin/pg_upgrade", '--no-sync', '--socketdir', $new->host,
		'--old-bindir', $ENV{PG_TOPICS_BINDIR}, '--old-datadir', $old->data_dir, '--old-port', $old->port,
		'--new-bindir', $new_bin, '--new-datadir', $new->data_dir, '--new-port', $new->port
	]),
	'pg_upgrade from ' . $old->pg_version . ' to ' . $new->pg_version)
  or die(join '', map { substr slurp_file($_), -1000 } glob $new->data_dir . '/pg_upgrade_output.d/*/log/*dump*');
chdir '/';
$new->start;

check_state($new->connstr('postgres'), $state, 'upgraded');
$load->{conninfo} = $new->connstr('postgres');
$load->start;
$load->await_progress for 1 .. 10;
$load->stop;
$load->check('the clients go on where they were');
ok($new->poll_query_until('postgres', q{SELECT count(*) = 0 FROM topics.segments WHERE state = 'unlinked'}),
	'unlinked segments are dropped');

my $dump = $new->basedir . '/dump';

$new->command_ok([ qw(pg_dump --no-sync -Fc -d postgres -f), $dump ], 'the upgraded database is dumped');
$new->safe_psql('postgres', 'CREATE DATABASE restored');
$new->command_ok([ qw(pg_restore --exit-on-error -j2 -d restored), $dump ], 'and restored');
$load->check_copy($new->connstr('restored'), 'whole');

done_testing();
