# What a crash may not take back, though synchronous_commit is off.
use strict;
use warnings;

use Test::More;
use TopicsTest qw(connect_to crash start_node);

# Nothing else may flush the WAL.
my $node = start_node(
	'crash', 'synchronous_commit = off', 'wal_writer_delay = 10s', 'bgwriter_lru_maxpages = 0',
	'autovacuum = off', 'pg_topics.maintenance = off');

sub run
{
	return $node->safe_psql('postgres', shift);
}

run(q{SELECT topics.create_topic('t')});

my %ways_to_see = (
	read => q{SELECT count(*) FROM topics.read('t', 0)},
	'a table scan' => q{SELECT max("offset") FROM topic.t},
	consume => q{SELECT count(*) FROM topics.consume('t', 'g')},
	'the high watermark' => q{SELECT high_watermark FROM topics.partitions});

for my $way (sort keys %ways_to_see)
{
	run('CHECKPOINT');
	run(qq{SELECT topics.produce('t', 'k', '$way')});
	run($ways_to_see{$way});
	crash($node);
	is(run(qq{SELECT count(*) FROM topic.t WHERE value = '$way'}), 1, "what $way showed survives");
}

my $send = q{SELECT topics.produce('t', 'k', 'retried', producer => 'p', sequence => 0)};

run('CHECKPOINT');
run($send);
is(run("SET synchronous_commit = on; $send"), '', 'a retry is a repeat');
crash($node);
is(run(q{SELECT count(*) FROM topic.t WHERE value = 'retried'}),
	1, 'a durable repeat makes the first attempt durable');

my $end = run('SELECT end_offset FROM topics.partitions');
my $open = connect_to($node->connstr('postgres'));

run(q{BEGIN; SELECT topics.produce('t', 'k', 'prepared'); PREPARE TRANSACTION 'p'});
$open->do(q{BEGIN; SELECT topics.append('t', 'k', 'never committed')});
run(q{SET synchronous_commit = on; SELECT topics.produce('t', 'k', 'behind')});
crash($node);

my $tail = qq{SELECT string_agg(("offset" - $end) || ' ' || value, ', ') FROM topics.read('t', 0, $end)};

is(run($tail), '', 'a prepared transaction still holds readers back');
run(q{SELECT topics.produce('t', 'k', 'after'); COMMIT PREPARED 'p'});
is(run($tail), '0 prepared, 2 behind, 3 after', 'and keeps its offset');

done_testing();
