# A transaction that has produced and sits idle delays nobody, except those
# who change its topic's shape or retry under its producer's name.

setup
{
	SELECT topics.create_topic('t');
	CREATE TABLE unrelated (i int);
}
teardown
{
	SELECT topics.drop_topic('t', if_exists => true);
	DROP TABLE unrelated;
}

session idle
setup				{ BEGIN; }
step idle_produce	{ SELECT topics.produce('t', 'k', 'idle'); }
step idle_named		{ SELECT topics.produce('t', 'k', 'idle', producer => 'p', sequence => 0); }
step idle_elsewhere	{ SAVEPOINT s; SELECT topics.append('t', 'k', 'undone'); ROLLBACK TO s; INSERT INTO unrelated VALUES (1); }
step idle_lock_sealed
{
	DO $$ BEGIN
		EXECUTE format('ALTER TABLE topics_data.segment_%s SET TABLESPACE pg_default',
			(SELECT id FROM topics_data.segment WHERE sealed_at IS NOT NULL));
	END $$;
}
step idle_commit	{ COMMIT; }
step idle_rollback	{ ROLLBACK; }

session busy
step produce		{ SELECT topics.produce('t', 'k', 'produced'); }
step append			{ SELECT "offset" FROM topics.append('t', 'k', 'appended'); }
step other_name		{ SELECT topics.produce('t', 'k', 'other', producer => 'q', sequence => 0); }
step retry			{ SELECT topics.produce('t', 'k', 'retry', producer => 'p', sequence => 0); }
step consume		{ SELECT "offset", value FROM topics.consume('t', 'g'); }
step seek			{ SELECT new_offset FROM topics.seek('t', 'g', 'earliest'); }
step roll			{ SELECT FROM topics.roll('t'); }
step configure		{ SELECT topics.configure('t', jsonb_build_object('compression', 'zstd')); }

permutation idle_produce produce append consume roll configure seek idle_commit consume
permutation idle_elsewhere produce consume idle_commit

# A retry learns the fate of the first attempt.
permutation idle_named other_name retry idle_commit consume
permutation idle_named retry idle_rollback consume

# Nor does a lock on a sealed segment, as VACUUM FULL takes, delay a producer.
permutation produce roll idle_lock_sealed append idle_commit consume
