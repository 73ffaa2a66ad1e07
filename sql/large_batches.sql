-- A batch too large for a page is stored in chunks.
\set VERBOSITY sqlstate
SET pg_topics.maintenance = off;
SELECT topics.create_topic('big', 2, config => '{"compression": "none", "max_record_bytes": "8MB"}');
SELECT relation AS segment FROM topics.segments WHERE topic = 'big' \gset
CREATE FUNCTION payload(size int) RETURNS text LANGUAGE sql
	AS $$ SELECT left(string_agg(md5(size || '/' || i), ''), size) FROM generate_series(0, size / 32) i $$;
CREATE VIEW tally AS
	SELECT count(*) AS records, count(*) FILTER (WHERE value = payload(key::int)) AS intact,
		(SELECT count(*) FROM topics.verify('big')) AS problems
	FROM topic.big;

-- Every size around one page, and some far beyond it.
SELECT count(topics.append('big', size::text, payload(size), partition => size % 2))
FROM (SELECT generate_series(7900, 8250) UNION ALL VALUES (16300), (100000), (3000001)) sizes (size);
TABLE tally;

-- The chunks of an aborted batch have the same offset as those of the next.
BEGIN;
SELECT topics.append('big', 'lost', repeat('x', 50000), partition => 0);
ROLLBACK;
BEGIN;
SAVEPOINT s;
SELECT topics.append('big', 'lost', repeat('y', 60000), partition => 0);
ROLLBACK TO s;
SELECT topics.append('big', '40000', payload(40000), partition => 0);
COMMIT;
TABLE tally;

-- Nothing rests on their place, their order or their transaction.
VACUUM (FULL, FREEZE) :segment;
TABLE tally;
UPDATE pg_class SET relkind = 'r', relhasrules = false WHERE oid = :'segment'::regclass;  -- so that SQL can damage it
CREATE TABLE kept AS TABLE :segment;
TRUNCATE :segment;
INSERT INTO :segment SELECT * FROM kept WHERE partition >= 0;
INSERT INTO :segment SELECT * FROM kept WHERE partition < 0 ORDER BY md5(batch);
TABLE tally;

-- Damage to a batch's first chunk is named, and never passed on.
CREATE PROCEDURE replace_chunk(replacement text) LANGUAGE plpgsql AS $$
DECLARE
	segment regclass := (SELECT relation FROM topics.segments WHERE topic = 'big');
	chosen text := $w$ (partition, last_offset, substr(batch, 1, 4)) = (-1, 178, '\x00000000') $w$;
BEGIN
	EXECUTE format('TRUNCATE %1$s;
		INSERT INTO %1$s SELECT * FROM kept WHERE NOT %2$s;
		INSERT INTO %1$s (partition, last_offset, batch) SELECT -1, 178, %3$s FROM kept WHERE %2$s',
		segment, chosen, replacement);
END $$;
SELECT format('CALL replace_chunk(%L)', replacement),
	'SELECT partition, "offset", problem FROM topics.verify(''big'')',
	'SELECT count(*) FROM topics.read(''big'', 0, 178)'
FROM unnest(ARRAY[
	'unnest(ARRAY[]::bytea[])',
	'unnest(ARRAY[batch, batch])',
	'overlay(batch PLACING ''\xffffff00'' FROM 1)',
	'overlay(batch PLACING ''\x00000001'' FROM 1)',
	'''\x00''',
	'batch']) replacement \gexec

-- Chunks fill their pages, and few pages are kept spare.
SELECT topics.create_topic('dense', config => '{"compression": "none"}');
SELECT count(topics.produce('dense', NULL, repeat('x', 8500))) FROM generate_series(1, 1500);
SELECT bytes < 1.1 * 1500 * 8500 AS small FROM topics.list WHERE topic = 'dense';
