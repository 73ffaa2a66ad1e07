SET pg_topics.maintenance = off;

SELECT topics.metrics() NOT LIKE '%topic=%' AS empty;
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

-- Sizes vary with the server's version, and times with its speed.
\pset format unaligned
SELECT regexp_replace(replace(topics.metrics(), current_database(), 'D'),
    '^(pg_topics_\w+_(?:bytes|seconds))(?=\{)(.*\}) [\d.]+$', '\1\2 N', 'gn') AS metrics;
\pset format aligned

-- A stranger sees nothing.
CREATE ROLE regress_monitoring_user;
SET ROLE regress_monitoring_user;
SELECT (SELECT count(*) FROM topics.segments) AS segments,
       (SELECT count(*) FROM topics.maintenance) AS maintenance, topics.metrics() NOT LIKE '%topic=%' AS no_metrics;
SELECT * FROM topics.verify('orders');
RESET ROLE;
GRANT SELECT ON topic.orders TO regress_monitoring_user;
SET ROLE regress_monitoring_user;
SELECT count(*) AS segments, topics.metrics() LIKE '%topic=%' AS metrics FROM topics.segments;
SELECT * FROM topics.verify('orders');
RESET ROLE;
REVOKE SELECT ON topic.orders FROM regress_monitoring_user;

-- A monitor sees every topic and group, but no text that quotes a record.
SELECT topics.create_group('orders', 'picky', config => '{"filter": "$.value != \"secret 1\""}');
SELECT topics.nack(receipt, '1 hour', 'secret 2') FROM topics.poll('orders', 'picky', 'm', 1);
CREATE VIEW all_state AS
SELECT 'list' AS view, v::text FROM topics.list v UNION ALL
SELECT 'partitions', v::text FROM topics.partitions v UNION ALL
SELECT 'segments', v::text FROM topics.segments v UNION ALL
SELECT 'maintenance', v::text FROM topics.maintenance v UNION ALL
SELECT 'groups', v::text FROM topics.groups v UNION ALL
SELECT 'members', v::text FROM topics.members v UNION ALL
SELECT 'lag', v::text FROM topics.lag v UNION ALL
SELECT 'lanes', v::text FROM topics.lanes v;
CREATE VIEW summary AS
SELECT view, count(*) AS rows, count(*) FILTER (WHERE v LIKE '%secret%') AS secrets
FROM all_state GROUP BY 1 ORDER BY 1;
GRANT SELECT ON summary TO PUBLIC;
TABLE summary;
GRANT pg_monitor TO regress_monitoring_user;
SET ROLE regress_monitoring_user;
TABLE summary;
RESET ROLE;

-- One who may also read the topic gets no report on the keys of others' groups.
GRANT SELECT ON topic.orders TO regress_monitoring_user;
SET ROLE regress_monitoring_user;
SELECT count(*) FROM topics.remap_risk('orders', 3);
RESET ROLE;
SELECT topics.drop_topic('orders');

-- Lag obeys the filter.
SELECT topics.create_topic('f');
SELECT topics.create_group('f', 'all'), topics.create_group('f', 'sevens', config => '{"filter": "$.key == \"k7\""}');
SELECT count(topics.produce('f', 'k' || n % 10, 'v')) FROM generate_series(1, 50) n;
SELECT count(topics.produce('f', 'k' || n % 10, 'v')) FROM generate_series(1, 50) n;
SELECT group_name, lag, record_offset FROM topics.lag JOIN topics.lanes USING (group_name) ORDER BY 1;
SELECT topics.drop_topic('f');

-- Batches that inflate a thousandfold are counted by their headers, after the first few.
-- The idle lane would otherwise have every one of them inflated, and be "caught up".
SELECT topics.create_topic('z', config => '{"compression": "zstd", "max_record_bytes": "8MB"}');
SELECT topics.create_group('z', 'g', config => '{"lanes": 2}');
SELECT count(topics.append('z', 'k', repeat('x', 6000000))) FROM generate_series(1, 10);
SELECT lag FROM topics.lag;
SELECT state, record_offset FROM topics.lanes ORDER BY 2;
SELECT topics.drop_topic('z');

-- No lock on a topic or a segment outlasts its rows.
SELECT count(*) FROM generate_series(1, 20) n,
    topics.create_topic('many' || n) t, topics.create_group('many' || n || t::text, 'g') g,
    topics.produce('many' || n || g::text, 'k', 'v') p;
BEGIN;
SELECT regexp_count(topics.metrics(), 'group_lag\{[^}]*\} 1') AS groups_behind;
SELECT count(*) AS locks FROM pg_locks JOIN pg_class c ON c.oid = relation
WHERE pid = pg_backend_pid() AND relname ~ '^(many|segment_)\d';
COMMIT;
SELECT count(topics.drop_topic('many' || n)) FROM generate_series(1, 20) n;
CALL topics.maintain();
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
UPDATE pg_class SET relkind = 'r', relhasrules = false WHERE oid = :'segment'::regclass;  -- so that SQL can damage it
ALTER TABLE :segment
    ALTER batch TYPE bytea USING CASE last_offset
        WHEN 1 THEN set_byte(batch, length(batch) - 2, 0) WHEN 3 THEN '' ELSE batch END,
    ALTER max_timestamp TYPE bigint USING CASE last_offset WHEN 2 THEN 0 ELSE max_timestamp END,
    ALTER last_offset TYPE bigint USING CASE last_offset WHEN 5 THEN 60 ELSE last_offset END;

-- A monitor learns that maintenance failed, but not the error's text.
SELECT topics.configure('d', '{"cleanup": "compact"}');
\set VERBOSITY sqlstate
CALL topics.maintain('d');
\set VERBOSITY default
SELECT problem LIKE 'corrupt batch%' AS quotes_the_error FROM topics.maintenance;
SET ROLE pg_monitor;
SELECT problem FROM topics.maintenance;
RESET ROLE;
SELECT topics.configure('d', '{"cleanup": null}');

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
UPDATE pg_class SET relkind = 'r', relhasrules = false WHERE oid = :'segment'::regclass;  -- so that SQL can damage it
UPDATE pg_index SET indisready = false WHERE indrelid = :'segment'::regclass;
INSERT INTO :segment SELECT partition, 7, max_timestamp, NULL, lateness, strays, batch FROM :segment;
UPDATE pg_index SET indisready = true WHERE indrelid = :'segment'::regclass;
SELECT * FROM topics.verify('d');
REINDEX TABLE :segment;
SELECT * FROM topics.verify('d');
