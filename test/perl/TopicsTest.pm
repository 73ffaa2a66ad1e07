# What the TAP tests share.
package TopicsTest;

use strict;
use warnings;

use DBI;
use Exporter 'import';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(await_wait_event connect_to crash error_of start_node start_standby wait_until);

# start_node(NAME, LINE...): a running server with these lines in its configuration.
# Its database "postgres" has the extension, and it can feed a standby.
sub start_node
{
	my ($name, @settings) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init(allows_streaming => 1, extra => [ '--encoding=UTF8', '--no-locale' ]);
	$node->append_conf(
		'postgresql.conf', join "\n",
		'max_connections = 50', 'max_prepared_transactions = 20',
		'shared_buffers = 32MB', 'log_statement = none', @settings);
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION pg_topics');
	return $node;
}

# start_standby(NAME, UPSTREAM, LINE...): a running standby that streams from that server.
sub start_standby
{
	my ($name, $upstream, @settings) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$upstream->backup($name);
	$node->init_from_backup($upstream, $name, has_streaming => 1);
	$node->append_conf('postgresql.conf', join "\n", 'wal_retrieve_retry_interval = 50ms', @settings);
	$node->start;
	return $node;
}

# connect_to(CONNINFO): a DBI handle in autocommit, which dies on an error.
sub connect_to
{
	my ($conninfo) = @_;

	# DBD::Pg would read quotes around the database's name as part of it.
	return DBI->connect('dbi:Pg:' . $conninfo =~ s/dbname='(\w+)'/dbname=$1/r,
		'', '', { RaiseError => 1, PrintError => 0, PrintWarn => 0, Warn => 0, AutoInactiveDestroy => 1 });
}

# error_of(HANDLE, SQL): "SQLSTATE message", or "no error".
sub error_of
{
	my ($db, $sql) = @_;

	return eval { $db->do($sql); 1 } ? 'no error' : $db->state . ' ' . $db->errstr;
}

# wait_until(WHAT, FUNCTION): the function's first true result.
sub wait_until
{
	my ($what, $function) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while (time < $deadline)
	{
		my $result = $function->();

		return $result if $result;
		sleep 0.003;
	}
	die "timed out waiting until $what";
}

# await_wait_event(NODE, HANDLE, EVENT): returns once that connection waits for the event.
sub await_wait_event
{
	my ($node, $db, $event) = @_;

	$node->poll_query_until('postgres',
		"SELECT wait_event = '$event' FROM pg_stat_activity WHERE pid = $db->{pg_pid}")
	  or die "timed out waiting for the wait event $event";
	return;
}

# crash(NODE, PID): kills one of its processes, which needs restart_after_crash, or without a
# PID shuts it down at once.  True once it has recovered; false if the process had just exited.
sub crash
{
	my ($node, $pid) = @_;
	my $log_size = -s $node->logfile;
	my $logged = sub { slurp_file($node->logfile, $log_size) =~ $_[0] ? 1 : 0 };

	if (!defined $pid)
	{
		$node->stop('immediate');
		return $node->start;
	}
	kill 'KILL', $pid;
	wait_until('the process is gone', sub { !kill 0, $pid });

	# By the time that it answers, the postmaster has logged how its child ended.
	$node->psql('postgres', 'SELECT');
	return $logged->(qr/terminated by signal 9/)
	  && wait_until('the server has recovered', sub { $logged->(qr/ready to accept connections/) });
}

1;
