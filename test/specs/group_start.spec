# A group that starts at 'latest' gets exactly what its snapshot does not show.

setup
{
	SELECT topics.create_topic('t');
	SELECT topics.create_group('t', 'old');
	SELECT topics.produce('t', NULL, 'before');
}
teardown { SELECT topics.drop_topic('t'); }

session a
step a_repeatable	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step a_serializable	{ BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1 AS snapshot; }
step a_latest		{ SELECT topics.create_group('t', 'new', 'latest'); }
step a_now			{ SELECT topics.create_group('t', 'new', clock_timestamp() + interval '1 s'); }
step a_seek			{ SELECT * FROM topics.seek('t', 'old', 'latest'); }
step a_statement	{ SELECT topics.create_group('t', 'new', 'latest') FROM pg_advisory_xact_lock(1); }
step a_commit		{ COMMIT; }
step get_new		{ SELECT value FROM topics.consume('t', 'new'); }
step get_old		{ SELECT value FROM topics.consume('t', 'old'); }

session b
step b_produce	{ SELECT topics.produce('t', NULL, 'committed'); }
step b_begin	{ BEGIN; SELECT pg_advisory_xact_lock(1); }
step b_append	{ SELECT "offset" FROM topics.append('t', NULL, 'undecided'); }
step b_consume	{ SELECT value FROM topics.consume('t', 'old'); }
step b_commit	{ COMMIT; }
step b_rollback	{ ROLLBACK; }

session c
step c_produce	{ SELECT topics.produce('t', NULL, 'other'); }

permutation a_repeatable b_produce a_latest a_commit get_new
permutation a_serializable b_produce a_now a_commit get_new
permutation a_repeatable b_produce a_seek a_commit get_old

# One statement has a snapshot too.
permutation b_begin a_statement b_produce b_commit get_new

# The snapshot shows a record that lies beyond one which it does not show.
permutation b_begin b_append c_produce a_repeatable b_commit b_produce a_latest a_commit get_new
permutation b_begin b_append c_produce a_latest b_rollback b_produce get_new

# What a consumer gets while the seek waits for it does not come again.
permutation b_begin b_consume a_seek c_produce b_consume b_commit b_produce get_old
