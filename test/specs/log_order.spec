# Offsets follow the order of commits, and append is ordered at its call.

setup
{
	SELECT topics.create_topic('t');
	CREATE TABLE account AS SELECT 0 AS balance;
}
teardown
{
	SELECT topics.drop_topic('t');
	DROP TABLE account;
}

session a
setup			{ BEGIN; }
step a_produce	{ SELECT topics.produce_batch('t', NULL, ARRAY['a1', 'a2']); }
step a_append	{ SELECT "offset" FROM topics.append('t', 'k', 'a appended'); }
step a_update	{ UPDATE account SET balance = balance + 1 RETURNING topics.produce('t', 'k', 'balance ' || balance); }
step a_commit	{ COMMIT; }

session b
step b_begin	{ BEGIN; }
step b_begin_rr	{ BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_produce	{ SELECT topics.produce_batch('t', NULL, ARRAY['b1', 'b2']); }
step b_update	{ UPDATE account SET balance = balance + 10 RETURNING topics.produce('t', 'k', 'balance ' || balance); }
step b_commit	{ COMMIT; }

session reader
step roll		{ SELECT FROM topics.roll('t'); }
step read		{ SELECT "offset", value FROM topics.read('t', 0); }

# The first to commit has the lower offsets, whoever produced first.
permutation b_begin a_produce b_produce b_commit a_commit read

# Two updates of one row are published in the order in which they happened.
permutation b_begin b_produce a_update b_update a_commit b_commit read

# An appended record keeps its place ahead of an earlier commit.
permutation a_append b_produce a_produce a_commit read

# A writer whose snapshot predates a commit and a roll still lands after them.
permutation b_begin_rr b_produce a_produce a_commit roll b_commit read
