SET pg_topics.maintenance = off;

SELECT topics.metrics() = '' AS empty;
SELECT topics.create_topic('orders', 2);
SELECT topics.produce('orders', 'k' || n, 'v', partition => n % 2, ts => '2999-01-01') FROM generate_series(1, 3) n;
SELECT topics.roll('orders');
SELECT count(*) FROM topics.consume('orders', E'a "b"\\\nc', 1);
SELECT topics.commit_offset('orders', E'a "b"\\\nc', p, p) FROM generate_series(0, 1) p;
CALL topics.maintain();

SELECT topic, segment, state, relation, partitions, start_offsets,
       bytes > 0 AS has_size, sealed_at IS NOT NULL AS sealed
FROM topics.segments;
SELECT topic, last_run IS NOT NULL AS has_run, next_run, late, problem FROM topics.maintenance;

-- Sizes vary with the server's version.
\pset format unaligned
SELECT regexp_replace(topics.metrics(), '^(pg_topics_topic_bytes\S*) \d+', '\1 N', 'gn') AS metrics;
\pset format aligned

-- A stranger sees nothing.
CREATE ROLE regress_monitoring_user;
SET ROLE regress_monitoring_user;
SELECT (SELECT count(*) FROM topics.segments) AS segments,
       (SELECT count(*) FROM topics.maintenance) AS maintenance, topics.metrics() = '' AS no_metrics;
SELECT * FROM topics.verify('orders');
RESET ROLE;
GRANT SELECT ON topic.orders TO regress_monitoring_user;
SET ROLE regress_monitoring_user;
SELECT count(*) AS segments, topics.metrics() <> '' AS metrics FROM topics.segments;
SELECT * FROM topics.verify('orders');
RESET ROLE;
SELECT topics.drop_topic('orders');
DROP ROLE regress_monitoring_user;

-- verify names each kind of damage.
SELECT topics.create_topic('d', value_type => 'json');
SELECT topics.append('d', 'k', n::text) FROM generate_series(0, 5) n;
SELECT topics.roll('d');
SELECT relation AS segment FROM topics.segments WHERE state = 'sealed' \gset
SELECT * FROM topics.verify('d');

BEGIN;
SELECT topics.append('d', 'k', '"its own open rows are fine"');
SELECT * FROM topics.verify('d');
ROLLBACK;

-- The reader would not notice an UPDATE, so rewrite the table.
ALTER TABLE :segment
    ALTER batch TYPE bytea USING CASE last_offset
        WHEN 1 THEN set_byte(batch, length(batch) - 2, 0) WHEN 3 THEN '' ELSE batch END,
    ALTER max_timestamp TYPE bigint USING CASE last_offset WHEN 2 THEN 0 ELSE max_timestamp END,
    ALTER last_offset TYPE bigint USING CASE last_offset WHEN 5 THEN 60 ELSE last_offset END;
INSERT INTO :segment SELECT p, last_offset, max_timestamp, NULL, lateness, strays, batch
FROM :segment, unnest('{0,7}'::int[]) p WHERE last_offset = 4;
SELECT * FROM topics.verify('d');

-- Retention gets past damage.
SELECT topics.configure('d', '{"retention_bytes": 0}');
CALL topics.maintain('d');
SELECT * FROM topics.verify('d');
SELECT state FROM topics.segments;

-- A row that the index was not told of.
SELECT topics.append('d', 'k', '6');
SELECT relation AS segment FROM topics.segments \gset
UPDATE pg_index SET indisready = false WHERE indrelid = :'segment'::regclass;
INSERT INTO :segment SELECT partition, 7, max_timestamp, NULL, lateness, strays, batch FROM :segment;
UPDATE pg_index SET indisready = true WHERE indrelid = :'segment'::regclass;
SELECT * FROM topics.verify('d');
REINDEX TABLE :segment;
SELECT * FROM topics.verify('d');
