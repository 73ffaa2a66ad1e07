# Records appear together with the rows of their transaction, or not at all.

setup
{
	SELECT topics.create_topic('t');
	SELECT topics.create_topic('other');
	SELECT topics.create_group('t', 'g');
	CREATE TABLE orders (id text);
	CREATE FUNCTION after_pause(name text) RETURNS text LANGUAGE sql
		AS 'SELECT pg_advisory_xact_lock_shared(1); SELECT name';
}
teardown
{
	SELECT topics.drop_topic('t'), topics.drop_topic('other');
	DROP TABLE orders;
	DROP FUNCTION after_pause;
}

session writer
step write
{
	BEGIN;
	INSERT INTO orders VALUES ('order-1');
	SELECT topics.produce('t', 'order-1', 'NEW'), topics.produce('other', 'order-1', 'NEW');
}
step commit		{ COMMIT; }
step rollback	{ ROLLBACK; }
step pause		{ SELECT pg_advisory_lock(1); }
step resume		{ SELECT pg_advisory_unlock(1); }

session reader
step look
{
	SELECT (SELECT count(*) FROM orders) AS orders,
		   (SELECT count(*) FROM topics.read('t', 0)) AS t,
		   (SELECT count(*) FROM topics.read('other', 0)) AS other;
}
step join		{ SELECT key, id FROM topics.consume(after_pause('t'), 'g') LEFT JOIN orders ON id = key; }

session skewed
step skew_begin	{ BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM orders; }
step skew_write	{ INSERT INTO orders VALUES ('skewed'); SELECT topics.produce('t', 'skewed', 'v'); }
step skew_commit { COMMIT; }

session rival
step rival_write { BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO orders SELECT count(*) FROM orders; }
step rival_commit { COMMIT; }

permutation write look commit look
permutation write rollback look

# consume reads with its statement's snapshot.  With a fresher one it would
# take the record while the join missed the order.
permutation pause write join commit resume join

# A commit that fails after its records were written leaves none.
permutation skew_begin rival_write skew_write rival_commit skew_commit write commit look join
