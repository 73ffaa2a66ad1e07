# What the TAP tests share.
package TopicsTest;

use strict;
use warnings;

use Exporter 'import';
use PostgreSQL::Test::Cluster;

our @EXPORT_OK = qw(start_node);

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

1;
