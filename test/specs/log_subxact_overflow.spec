# Once any session has more than 64 subtransactions, snapshots cannot tell a
# rolled-back savepoint from its open parent.  It must not stop readers.

setup
{
	SELECT topics.create_topic('t');
	CREATE TABLE filler (i int);
}
teardown
{
	SELECT topics.drop_topic('t');
	DROP TABLE filler;
}

session crowd
step overflow
{
	BEGIN;
	DO $$
	BEGIN
		FOR i IN 1..100 LOOP
			BEGIN
				INSERT INTO filler VALUES (i);
			EXCEPTION WHEN division_by_zero THEN
			END;
		END LOOP;
	END $$;
}
teardown		{ ROLLBACK; }

session a
step a_append	{ BEGIN; SAVEPOINT s; SELECT "offset" FROM topics.append('t', 'k', 'a'); }
step a_undo		{ ROLLBACK TO s; }
step a_release	{ RELEASE s; }
step a_commit	{ COMMIT; }

session b
step b_send		{ SELECT topics.produce('t', 'k', 'b'); }
step read		{ SELECT "offset", value FROM topics.read('t', 0); }
step ends		{ SELECT high_watermark FROM topics.partitions; }

permutation overflow a_append b_send a_undo read ends a_commit

# A released savepoint is still undecided.
permutation overflow a_append b_send a_release read ends a_commit read
