# The extension can be dropped and created again, with and without preload.
use strict;
use warnings;

use Test::More;
use TopicsTest qw(start_node);

my $schemas = q{SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'topic%'};

for my $preload ('', 'pg_topics')
{
	my $node = start_node("preload_$preload", "shared_preload_libraries = '$preload'");

	is($node->safe_psql('postgres', "DROP EXTENSION pg_topics; $schemas"),
		0, "dropping leaves no schema (preload '$preload')");
	is($node->safe_psql('postgres', "CREATE EXTENSION pg_topics; $schemas"),
		4, "it can be created again (preload '$preload')");
	$node->stop;
}

done_testing();
