# PostgreSQL's own maintenance commands may run on segments and the catalog under load.
use strict;
use warnings;

use Test::More;
use TopicsLoad;
use TopicsTest qw(connect_to error_of start_node);

my $node = start_node('rewrite', 'deadlock_timeout = 100ms');
my $conninfo = $node->connstr('postgres');
my $db = connect_to($conninfo);
my $load = TopicsLoad->new($conninfo, chores => ['SELECT pg_sleep(0.1)']);

# The catalog, and each topic's first and last segment.
my $tables = q{
	SELECT indrelid::regclass, relname FROM pg_index JOIN pg_class c ON c.oid = indexrelid
	WHERE indrelid::regclass::text ~ '^topics_data\.stored_(topic|segment|consumer_group|cursor|producer|roster)$'
		AND relname LIKE '%pkey'
		OR indrelid IN (SELECT relation FROM topics.segments WHERE state = 'active'
			UNION (SELECT relation FROM topics.segments WHERE topic = 'events' ORDER BY segment LIMIT 1))};

is(scalar(grep { $_->[0] =~ /stored_/ } @{ $db->selectall_arrayref($tables) }), 6, "the catalog's storage is found");
$load->start;
for my $command ('VACUUM (FULL, FREEZE) %1$s', 'CLUSTER %1$s USING %2$s', 'REINDEX TABLE %1$s',
	'REINDEX TABLE CONCURRENTLY %1$s', 'VACUUM (FREEZE) %1$s')
{
	my @errors;

	for (1 .. 3)
	{
		$load->await_progress;
		push @errors, grep { $_ ne 'no error' }
		  map { error_of($db, sprintf $command, @$_) } @{ $db->selectall_arrayref($tables) };
	}
	is("@errors", '', $command =~ s/ %.*//r);
	$db->do($_) for q{SELECT topics.roll('events')}, q{SELECT topics.roll('state')};
}
$load->await_progress;
$load->stop;
$load->check('the clients notice nothing');

done_testing();
