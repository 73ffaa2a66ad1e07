# Callers of consume in one group get different partitions, and never wait.

setup
{
	SELECT topics.create_topic('t', 2);
	SELECT topics.create_group('t', 'g');
	SELECT topics.produce('t', NULL, 'first', partition => 0);
}
teardown { SELECT topics.drop_topic('t'); }

session a
step a_begin	{ BEGIN; }
step a_begin_rr	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step a_consume	{ SELECT partition, value FROM topics.consume('t', 'g'); }
step a_new		{ SELECT partition, value FROM topics.consume('t', 'new'); }
step a_commit	{ COMMIT; }
step a_rollback	{ ROLLBACK; }

session b
step send_both	{ SELECT topics.produce('t', NULL, 'second', partition => p) FROM generate_series(0, 1) AS p; }
step b_consume	{ SELECT partition, value FROM topics.consume('t', 'g') ORDER BY partition, "offset"; }
step b_new		{ SELECT partition, value FROM topics.consume('t', 'new'); }
step b_seek		{ SELECT * FROM topics.seek('t', 'g', 'earliest', 0); }

permutation a_begin a_consume send_both b_consume a_commit b_consume
permutation a_begin a_consume b_consume a_rollback b_consume

# Another group is not held up.  Two first calls make one group.
permutation a_begin a_consume b_new a_commit
permutation a_begin a_new b_new a_commit b_new
permutation a_begin a_new b_new a_rollback b_new

# A cursor that is newer than the snapshot is a serialization failure.
permutation a_begin_rr b_consume a_consume a_rollback

# A seek waits for the consumer, and then wins.
permutation a_begin a_consume b_seek a_commit a_consume
