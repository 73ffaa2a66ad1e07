# Failovers under Patroni with synchronous replication lose and double nothing.
use strict;
use warnings;

use File::Spec;
use JSON::PP qw(encode_json);
use POSIX ();
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);
use TopicsLoad;
use TopicsTest qw(connect_to wait_until);

for my $program (qw(etcd patroni))
{
	plan skip_all => "$program is not installed; scripts/test --all installs it"
	  if !grep { -x "$_/$program" } File::Spec->path;
}

my $directory = PostgreSQL::Test::Utils::tempdir_short();
my @members = qw(one two three);
my %port = map { $_ => PostgreSQL::Test::Cluster::get_free_port() } 'etcd', 'peer', map { ($_, "$_ api") } @members;
my %pid;

sub spawn
{
	my ($name, @command) = @_;

	$pid{$name} = fork // die "could not fork: $!";
	return if $pid{$name};
	open STDOUT, '>>', "$PostgreSQL::Test::Utils::log_path/patroni_$name.log" or POSIX::_exit(1);
	POSIX::dup2(1, 2);
	exec @command or POSIX::_exit(1);
}

# As if its machine had lost power.
sub knock_out
{
	my ($name) = @_;

	kill 'KILL', $pid{$name};
	waitpid delete $pid{$name}, 0;
	run_log([ qw(pg_ctl stop -m immediate -D), "$directory/$name" ]) if $name ne 'etcd';
	return;
}

END
{
	local $? = $?;
	knock_out($_) for keys %pid;
}

sub start_member
{
	my ($name) = @_;
	my $settings = {
		scope => 'topics',
		name => $name,
		restapi => { map { $_ => "127.0.0.1:$port{\"$name api\"}" } qw(listen connect_address) },
		etcd3 => { host => "127.0.0.1:$port{etcd}" },
		watchdog => { mode => 'off' },
		bootstrap => {
			initdb => [ 'no-sync', 'no-locale', 'data-checksums', { encoding => 'UTF8' }, { auth => 'trust' } ],
			dcs => {
				ttl => 20,
				loop_wait => 1,
				retry_timeout => 9,
				synchronous_mode => JSON::PP::true,
				synchronous_mode_strict => JSON::PP::true,
				postgresql => { use_pg_rewind => JSON::PP::true }
			}
		},
		postgresql => {
			(map { $_ => "127.0.0.1:$port{$name}" } qw(listen connect_address)),
			data_dir => "$directory/$name",
			bin_dir => $ENV{PG_TOPICS_BINDIR},
			pgpass => "$directory/$name.pgpass",
			basebackup => [ { checkpoint => 'fast' } ],
			authentication => { map { $_ => { username => $_ } } qw(superuser replication) },
			parameters => { unix_socket_directories => $directory, shared_buffers => '32MB', fsync => 'off' }
		}
	};

	unlink "$directory/$name.yml";
	append_to_file("$directory/$name.yml", encode_json($settings));
	spawn($name, 'patroni', "$directory/$name.yml");
	return;
}

my $conninfo = sprintf 'host=%s port=%s user=superuser dbname=postgres target_session_attrs=read-write',
  join(',', ('127.0.0.1') x @members), join(',', @port{@members});

# The primary's name, once both standbys stream from it and one is synchronous.
sub await_health
{
	return wait_until(
		'the cluster is healthy',
		sub {
			sleep 0.2;

			my $port = eval {
				connect_to($conninfo)->selectrow_array(
					q{SELECT current_setting('port') FROM pg_stat_replication WHERE state = 'streaming'
					HAVING count(*) = 2 AND bool_or(sync_state = 'sync')});
			};
			return $port && (grep { $port{$_} == $port } @members)[0];
		});
}

my ($clients, $peers) = map { "http://127.0.0.1:$port{$_}" } qw(etcd peer);

spawn(
	'etcd', 'etcd', "--data-dir=$directory/etcd", "--initial-cluster=default=$peers",
	"--listen-client-urls=$clients", "--advertise-client-urls=$clients",
	"--listen-peer-urls=$peers", "--initial-advertise-peer-urls=$peers");
start_member($_) for @members;
await_health();
connect_to($conninfo)->do('CREATE EXTENSION pg_topics');

my $load = TopicsLoad->new($conninfo);

for my $timeline (2, 3)
{
	my $primary = await_health();

	$load->start;
	$load->await_progress for 1 .. 30;
	knock_out($primary);
	wait_until('there is a new primary', sub { sleep 0.2; eval { connect_to($conninfo) } });
	$load->await_progress for 1 .. 10;
	start_member($primary);
	isnt(await_health(), $primary, "$primary has rejoined as a standby");
	$load->stop;
	is(connect_to($conninfo)->selectrow_array('SELECT topics.timeline()'), $timeline, "timeline $timeline");
	$load->check('nothing that was acknowledged or read is lost or doubled');
}

done_testing();
