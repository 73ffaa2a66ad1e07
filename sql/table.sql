-- A topic is a table: SELECT, INSERT, COPY and set_types.
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SELECT topics.create_topic('orders', 3, value_type => 'jsonb');

-- INSERT produces.  The offset comes with the commit.
INSERT INTO topic.orders (key, value, headers, ts)
VALUES ('order-1', '{"status": "NEW"}', '{"by": "web"}', '2026-01-01 10:00:00.123456'),
       ('order-2', '{"status": "NEW"}', '{}', '2026-01-01 11:00')
RETURNING *;
SELECT topics.roll('orders');
INSERT INTO topic.orders (key, value, ts) VALUES ('order-1', '{"status": "PAID"}', '2026-01-02')
ON CONFLICT DO NOTHING;
INSERT INTO topic.orders (partition, key, value, ts) VALUES (2, NULL, NULL, '2026-01-03');
SELECT * FROM topic.orders;
SELECT value->>'status' FROM topic.orders WHERE key = 'order-1';
SELECT orders, tableoid::regclass FROM topic.orders WHERE key IS NULL;

-- A transaction does not see its own records, so this ends.
BEGIN;
INSERT INTO topic.orders (key, value) SELECT key, value FROM topic.orders;
SELECT count(*) FROM topic.orders;
ROLLBACK;

-- What is pushed down, and what that prunes.
EXPLAIN (COSTS OFF) SELECT * FROM topic.orders WHERE key = 'order-1' AND value ? 'status';
EXPLAIN (COSTS OFF) SELECT * FROM topic.orders WHERE ts >= date '2026-01-02';
EXPLAIN (COSTS OFF) SELECT * FROM topic.orders WHERE partition IN (1, 7) AND 1 <= "offset";
EXPLAIN (COSTS OFF, VERBOSE) SELECT key FROM topic.orders WHERE headers IS NULL AND "offset" = 0;
EXPLAIN (COSTS OFF) SELECT * FROM topic.orders WHERE key = random()::text OR partition = 1;

-- A key that names another partition turns pruning off there, and only there.
INSERT INTO topic.orders (partition, key, value, ts) VALUES (2, 'order-1', '"stray"', '2026-01-04');
EXPLAIN (COSTS OFF) SELECT * FROM topic.orders WHERE key = 'order-1';
SELECT topics.resize('orders', 5);
INSERT INTO topic.orders (key, value, ts) VALUES ('order-1', '"resized"', '2026-01-05');
SELECT partition, value FROM topic.orders WHERE key = 'order-1';

-- The log's order needs no sort, in either direction.
SELECT topics.create_topic('numbers', 4), topics.create_topic('single');
INSERT INTO topic.numbers (partition, key, value, ts)
SELECT n % 4, 'k' || n % 1000, n, timestamptz '2026-01-01' + n * interval '1 s'
FROM generate_series(0, 39999) n;
INSERT INTO topic.single (value) SELECT generate_series(1, 100);
EXPLAIN (COSTS OFF) SELECT * FROM topic.numbers ORDER BY partition DESC, "offset" LIMIT 1;
EXPLAIN (COSTS OFF) SELECT * FROM topic.numbers WHERE partition = 1 ORDER BY "offset" DESC LIMIT 2;
SELECT * FROM topic.numbers WHERE partition = 1 ORDER BY "offset" DESC LIMIT 2;
EXPLAIN (COSTS OFF) SELECT * FROM topic.numbers ORDER BY "offset" LIMIT 1;

-- With one partition, offsets alone are in order, until a resize.
PREPARE latest AS SELECT "offset", value FROM topic.single ORDER BY "offset" DESC LIMIT 2;
EXPLAIN (COSTS OFF) EXECUTE latest;
SELECT topics.resize('single', 2);
INSERT INTO topic.single (partition, value) SELECT 1, generate_series(1001, 1101);
EXPLAIN (COSTS OFF) EXECUTE latest;

CREATE FUNCTION scan_of(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN jsonb_path_query_first(plan, 'strict $.** ? (@."Node Type" == "Foreign Scan")');
END $$;

-- LIMIT stops early, and a join looks records up.
SELECT scan_of(query)->'Batches Read' AS batches, scan_of(query)->>'Pushed Down' AS pushed
FROM (VALUES ('SELECT * FROM topic.numbers LIMIT 3'),
             ('SELECT max("offset") FROM topic.numbers WHERE partition = 3'),
             ('SELECT * FROM topic.numbers WHERE partition = 0 AND "offset" IN (1, 2, 9999)'),
             ('SELECT * FROM (VALUES (1, 5), (2, 9000)) v (partition, "offset")
               JOIN topic.numbers USING (partition, "offset")')) q (query);

-- Estimates come from offsets, and for keys from ANALYZE.
ANALYZE topic.numbers;
SELECT condition, (s->>'Plan Rows')::numeric / (s->>'Actual Rows')::numeric BETWEEN 0.7 AND 1.4 AS close
FROM unnest(ARRAY['true', 'partition = 2', '"offset" < 100', 'key = ''k7''',
                  'ts BETWEEN ''2026-01-01 01:00'' AND ''2026-01-01 06:00''']) condition,
     scan_of('SELECT * FROM topic.numbers WHERE ' || condition) s;

-- Commands for the whole database pass topics by.
VACUUM ANALYZE;
SELECT topics.create_topic('empty');
ANALYZE topic.empty;

-- Workers share out the partitions.
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
EXPLAIN (COSTS OFF) SELECT count(*), sum(value::int) FROM topic.numbers;
SELECT count(*), sum(value::int) FROM topic.numbers;
RESET parallel_setup_cost;
RESET min_parallel_table_scan_size;

-- Cursors scroll, and outlive their transaction.
BEGIN;
DECLARE c SCROLL CURSOR WITH HOLD FOR SELECT value FROM topic.numbers WHERE partition = 2 AND "offset" < 3;
FETCH 2 c;
COMMIT;
FETCH BACKWARD 1 c;
CLOSE c;

-- CSV gives the records, and so the partitions, that produce does.
SELECT topics.create_topic('copied', 6), topics.create_topic('produced', 6);
\copy topic.copied (key, value, headers, partition, ts) FROM stdin (FORMAT csv, HEADER)
key,value,headers,partition,ts
order-1,"say ""hi"", twice",,,2026-01-01 00:00:01
"","",{},,2026-01-01T02:00:02+02
clé,,"{""a"": ""b""}",,2026-01-01 00:00:03.0009
order-1,"two
lines",,5,"Jan 1, 2026 00:00:04"
,keyless,,0,2026-01-01 00:00:05
\.
SELECT topics.produce('produced', key, value, headers::jsonb, partition, ts::timestamptz)
FROM (VALUES ('order-1', 'say "hi", twice', NULL, NULL, '2026-01-01 00:00:01'),
             ('', '', NULL, NULL, '2026-01-01 00:00:02'),
             ('clé', NULL, '{"a": "b"}', NULL, '2026-01-01 00:00:03'),
             ('order-1', E'two\nlines', NULL, 5, '2026-01-01 00:00:04'),
             (NULL, 'keyless', NULL, 0, '2026-01-01 00:00:05')) v (key, value, headers, partition, ts);
SELECT (SELECT array_agg(c::text) FROM topic.copied c) =
       (SELECT array_agg(p::text) FROM topic.produced p) AS same, count(*) FROM topic.copied;

-- One bad line, and nothing is stored.
COPY topic.copied (key, partition) FROM stdin;
good	1
bad	6
\.
COPY topic.copied FROM stdin;
0	0	k	v	\N	\N
\.
INSERT INTO topic.copied (partition) VALUES (-1);
INSERT INTO topic.copied (headers) VALUES ('[1]');
INSERT INTO topic.copied (ts) VALUES ('infinity');
INSERT INTO topic.copied (ts) VALUES (to_timestamp(1700000000000));
BEGIN;
INSERT INTO topic.copied (ts) VALUES ('0001-01-01 UTC'), ('9999-12-31 23:59:59.999 UTC');
ROLLBACK;
INSERT INTO topic.copied (key) VALUES ('k') ON CONFLICT (key) DO NOTHING;
SELECT count(*) FROM topic.copied;

-- The commit sets an append time, so RETURNING cannot show it.
SELECT topics.create_topic('stamped', config => '{"timestamp_type": "append"}');
INSERT INTO topic.stamped (value, ts) VALUES ('v', '2000-01-01') RETURNING partition, ts;

UPDATE topic.orders SET value = NULL;
DELETE FROM topic.orders WHERE false;
TRUNCATE topic.orders;
BEGIN READ ONLY;
INSERT INTO topic.orders (key) VALUES ('k');
ROLLBACK;

-- set_types checks what is retained.
SELECT topics.create_topic('raw', key_type => 'bytea', value_type => 'bytea');
INSERT INTO topic.raw (key, value) VALUES ('\x00ff', 'not json'), ('k', '"\\u0000"'), ('k', '{"a":1}');
SELECT key, value FROM topic.raw WHERE key = '\x00ff';
SELECT topics.set_types('raw', 'text', 'text');
SELECT topics.set_types('raw', value_type => 'json');
SELECT topics.set_types('raw', value_type => 'text');
SELECT topics.delete_records('raw', 0, 1);
SELECT topics.set_types('raw', 'text', 'jsonb');
SELECT topics.set_types('raw', 'text', 'json');
SELECT topics.delete_records('raw', 0, 2);
SELECT topics.set_types('raw', 'text', 'jsonb');
SELECT pg_typeof(key), key, value->'a' FROM topic.raw;
SELECT topics.produce('raw', 'k', 'not json');
SELECT topics.set_types('raw', 'jsonb');
SELECT topics.set_types('raw', value_type => 'int');
BEGIN;
INSERT INTO topic.raw (key) VALUES ('pending');
SELECT topics.set_types('raw', 'bytea');
ROLLBACK;
CREATE VIEW raw_values AS SELECT value FROM topic.raw;
SELECT topics.set_types('raw', 'bytea');
\set VERBOSITY sqlstate
SELECT topics.set_types('raw', value_type => 'text');
SELECT pg_typeof(key), pg_typeof(value) FROM topic.raw;
