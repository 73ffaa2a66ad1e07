-- The rows of a large result are read as the query asks for them.  They are the same rows.
\set VERBOSITY sqlstate
SET work_mem = '64kB';
SELECT topics.create_topic('mixed', 2, config => '{"cleanup": "compact"}');
SELECT count(topics.produce('mixed', 'k' || n % 2500,
	(SELECT string_agg(md5(n || '/' || i), '') FROM generate_series(1, CASE WHEN n % 97 = 0 THEN 900 ELSE 3 END) i),
	CASE WHEN n % 7 = 0 THEN jsonb_build_object('n', n::text) END))
FROM generate_series(1, 3000) n;

-- The first segment gets holes, and the second has none.
SELECT FROM topics.roll('mixed');
CALL topics.maintain('mixed');
SELECT count(topics.produce('mixed', 'k' || n, repeat(md5(n::text), 10))) FROM generate_series(1, 1000) n;
CREATE TABLE expected AS SELECT * FROM topic.mixed;
SELECT count(*), sum(length(value)) AS bytes FROM expected;

CREATE TABLE got (LIKE expected, arrival serial);
CREATE FUNCTION compare(OUT missing bigint, OUT extra bigint, OUT key_out_of_order bigint) LANGUAGE sql AS $$
	WITH taken AS (DELETE FROM got RETURNING *),
	records AS (SELECT partition, "offset", key, value, headers, ts FROM taken)
	SELECT (SELECT count(*) FROM (TABLE expected EXCEPT ALL TABLE records) d),
		(SELECT count(*) FROM (TABLE records EXCEPT ALL TABLE expected) d),
		(SELECT count(*) FROM taken a JOIN taken b USING (key)
			WHERE a.arrival < b.arrival AND a."offset" > b."offset")
$$;

INSERT INTO got SELECT * FROM topics.read('mixed', 0, NULL, 10000);
INSERT INTO got SELECT * FROM topics.read('mixed', 1, NULL, 10000);
SELECT * FROM compare();

-- Calls that end inside a batch lose nothing, and repeat nothing.
SELECT 'INSERT INTO got SELECT * FROM topics.consume(''mixed'', ''g'', 1201)' FROM generate_series(1, 4) \gexec
SELECT * FROM compare();

SELECT topics.create_group('mixed', 'lanes', config => '{"lanes": 5}');
INSERT INTO got SELECT * FROM topics.consume('mixed', 'lanes', 10000);
SELECT * FROM compare();

-- Each row has its own attempt and receipt.
SELECT count(*) FROM topics.poll('mixed', 'p', 'w', 700);
CREATE TABLE delivered AS SELECT * FROM topics.poll('mixed', 'p', 'w', 10000);
SELECT attempt, count(DISTINCT receipt) FROM delivered GROUP BY 1 ORDER BY 1;
SELECT topics.ack_all(array_agg(receipt)) FROM delivered WHERE "offset" % 2 = 0;
INSERT INTO got SELECT partition, "offset", key, value, headers, ts FROM delivered WHERE "offset" % 2 = 0;
TRUNCATE delivered;
INSERT INTO delivered SELECT * FROM topics.poll('mixed', 'p', 'w', 10000);
SELECT topics.ack_all(array_agg(receipt)) FROM delivered;
INSERT INTO got SELECT partition, "offset", key, value, headers, ts FROM delivered;
SELECT missing, extra FROM compare();
SELECT sum(lag) FROM topics.lag WHERE group_name = 'p';

-- A second pass over the rows does not consume again.
SET enable_material = off;
SELECT pass, count(c.key) FROM generate_series(1, 2) pass
LEFT JOIN topics.consume('mixed', 'twice', 3000) c ON c."offset" > -pass GROUP BY 1 ORDER BY 1;
SELECT sum(lag) FROM topics.lag WHERE group_name = 'twice';
RESET enable_material;

-- An open cursor keeps its rows across a savepoint, their removal and the commit.
BEGIN;
DECLARE c NO SCROLL CURSOR WITH HOLD FOR SELECT partition, "offset", length(value) FROM topics.read('mixed', 1, NULL, 10000);
SAVEPOINT s;
MOVE 500 IN c;
RELEASE s;
SELECT FROM topics.delete_records('mixed', 1, 1500);
SAVEPOINT s;
MOVE 500 IN c;
ROLLBACK TO s;
COMMIT;
MOVE ALL IN c;
\echo :ROW_COUNT
CLOSE c;

-- A late record that is not text fails the call, and nothing is consumed.
SELECT topics.create_topic('binary', value_type => 'bytea');
SELECT count(topics.produce_bytes('binary', NULL, CASE WHEN n = 900 THEN '\xff' ELSE repeat('x', 2000)::bytea END))
FROM generate_series(1, 1000) n;
SELECT count(*) FROM topics.consume('binary', 'g', 1000);

-- That holds for one who stops early, or would catch the error later and commit.
DO $$ DECLARE r record; BEGIN SELECT * INTO r FROM topics.consume('binary', 'g', 1000); END $$;
WITH i AS (INSERT INTO got (key) SELECT 'some' WHERE EXISTS (SELECT FROM topics.read('binary', 0, NULL, 1000)))
SELECT;
CREATE FUNCTION fetch_until_error(scroll text, OUT fetched int) LANGUAGE plpgsql AS $$
DECLARE
	c refcursor := 'c';
	r record;
BEGIN
	EXECUTE format($q$DECLARE c %s CURSOR FOR SELECT * FROM topics.consume('binary', 'g', 1000)$q$, scroll);
	FOR i IN 0..1000 LOOP
		fetched := i;
		BEGIN
			FETCH c INTO r;
		EXCEPTION WHEN character_not_in_repertoire THEN
			RETURN;
		END;
	END LOOP;
END $$;
SELECT fetch_until_error('NO SCROLL');
SELECT fetch_until_error('SCROLL');
SELECT count(*) FROM topics.consume_bytes('binary', 'g', 1000);

-- Between fetches it holds nothing of a segment, and goes on where it was.
BEGIN;
DECLARE c CURSOR FOR SELECT "offset", length(value) FROM topics.read('binary', 0, NULL, 800);
MOVE 500 IN c;
FETCH c;
SELECT count(*) AS locks FROM pg_locks
WHERE pid = pg_backend_pid() AND relation::regclass::text LIKE 'topics\_data.segment\_%';
MOVE 297 IN c;
FETCH ALL c;
COMMIT;

-- Row by row, through batches that are not compressed.
SELECT topics.create_topic('raw', config => '{"compression": "none"}');
SELECT count(topics.produce('raw', n::text, repeat(n::text, CASE WHEN n % 50 = 0 THEN 9000 ELSE 200 END)))
FROM generate_series(0, 999) n;
DO $$
DECLARE
	c CURSOR FOR SELECT * FROM topics.read('raw', 0, NULL, 1000);
	seen int := 0;
BEGIN
	FOR r IN c LOOP
		ASSERT r."offset" = seen AND replace(r.value, seen::text, '') = '';
		seen := seen + 1;
	END LOOP;
	ASSERT seen = 1000;
END $$;

-- No temporary file is needed.
SET temp_file_limit = 0;
SELECT sum(length(value)) FROM topics.read_bytes('binary', 0, NULL, 1000);
