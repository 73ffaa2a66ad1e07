-- Reading a partition by offset and by time.
SET timezone = 'UTC';
SET datestyle = 'ISO';
SELECT topics.create_topic('numbers', 2);
SELECT count(topics.produce('numbers', NULL, 'n' || i, partition => 0)) FROM generate_series(0, 19999) AS i;

SELECT "offset", value FROM topics.read('numbers', 0, max_records => 3);
SELECT "offset", value FROM topics.read('numbers', 0, 12345, 2);
SELECT count(*) AS by_default FROM topics.read('numbers', 0);

-- Reading removes nothing, and any offset is a good place to start.
SELECT count(*) AS right_record
FROM generate_series(0, 19999, 7) AS i, topics.read('numbers', 0, i, 1)
WHERE "offset" = i AND value = 'n' || i;

-- At the end there is nothing yet, even after a wait.
SELECT count(*) FROM topics.read('numbers', 0, 20000);
SELECT count(*) FROM topics.read('numbers', 1, wait => '10 ms');
SELECT count(*) FROM topics.read('numbers', 0, 19999, wait => '5 min');
SELECT partition, start_offset, high_watermark, end_offset, blocked_by
FROM topics.partitions WHERE topic = 'numbers' ORDER BY partition;

-- Offsets carry on across segments, also in partitions that a segment lacks.
SELECT FROM topics.roll('numbers');
SELECT * FROM topics.append('numbers', NULL, 'second segment', partition => 1);
SELECT FROM topics.roll('numbers');
SELECT FROM topics.roll('numbers');
SELECT * FROM topics.append('numbers', NULL, 'third segment', partition => 0);
SELECT "offset", value FROM topics.read('numbers', 0, 19999);

-- A roll may share a transaction with records, and may roll back.
BEGIN;
SELECT topics.produce('numbers', NULL, 'before roll', partition => 1);
SELECT "offset" FROM topics.append('numbers', NULL, 'appended', partition => 1);
SELECT FROM topics.roll('numbers');
SELECT topics.produce('numbers', NULL, 'after roll', partition => 1);
COMMIT;
BEGIN;
SELECT FROM topics.roll('numbers');
ROLLBACK;
SELECT topics.produce('numbers', NULL, 'last', partition => 1);
SELECT "offset", value FROM topics.read('numbers', 1);

-- A transaction does not read its own appended records.
BEGIN;
SELECT "offset" FROM topics.append('numbers', NULL, 'mine', partition => 1);
SELECT count(*) FROM topics.read('numbers', 1, 5);
SELECT high_watermark, end_offset FROM topics.partitions WHERE topic = 'numbers' AND partition = 1;
ROLLBACK;

-- offset_for_time gives the first offset at or after a time, in whatever
-- order the timestamps came; past them all, the high watermark.
SELECT topics.create_topic('readings');
SELECT topics.offset_for_time('readings', 0, '2024-01-01');
SELECT count(topics.produce('readings', NULL, 'v', ts => date '2024-01-01' + day))
FROM unnest(ARRAY[1, 4, 2]) AS day;
SELECT FROM topics.roll('readings');
SELECT topics.produce('readings', NULL, 'v', ts => '2024-01-01');
SELECT topics.produce('readings', NULL, 'v', ts => '2024-01-09');
SELECT topics.produce('readings', NULL, 'v', ts => '2024-01-07');
SELECT "offset", ts FROM topics.read('readings', 0);
SELECT ts, topics.offset_for_time('readings', 0, ts)
FROM unnest('{-infinity, 2024-01-01, 2024-01-02, 2024-01-02 00:00:00.001, 2024-01-05, 2024-01-06,
              2024-01-09, 2024-01-10, infinity}'::timestamptz[]) AS ts;

-- The same against a plain search, over many batches, segments and rollbacks.
SELECT topics.create_topic('jitter');
DO $$
BEGIN
    FOR batch IN 0..299 LOOP
        PERFORM topics.append('jitter', NULL, 'v', ts => to_timestamp(batch * 10 + (batch * 7919 + i * 31) % 97))
        FROM generate_series(1, 1 + batch % 2) AS i;
        PERFORM topics.produce('jitter', NULL, 'v', ts => to_timestamp(batch * 10 - (batch * i * 13) % 500))
        FROM generate_series(1, batch % 5) AS i;
        IF batch % 70 = 69 THEN PERFORM topics.roll('jitter'); END IF;
        IF batch % 11 = 0 THEN ROLLBACK; ELSE COMMIT; END IF;
    END LOOP;
END $$;
CREATE TABLE jitter AS SELECT * FROM topics.read('jitter', 0, max_records => 10000);
SELECT count(*) AS searches,
       count(*) FILTER (WHERE topics.offset_for_time('jitter', 0, to_timestamp(second)) = coalesce(
           (SELECT min("offset") FROM jitter WHERE ts >= to_timestamp(second)),
           (SELECT max("offset") + 1 FROM jitter))) AS agreeing
FROM generate_series(-10, 3200, 3) AS second;

-- Rewriting a segment changes nothing.
SELECT format('VACUUM (FULL, FREEZE) %s', oid::regclass) AS rewrite
FROM pg_class WHERE relname ~ '^segment_\d+$' ORDER BY oid DESC LIMIT 1 \gset
:rewrite;
SELECT count(*) AS changed
FROM topics.read('jitter', 0, max_records => 10000) AS now FULL JOIN jitter USING ("offset", ts)
WHERE now.value IS DISTINCT FROM jitter.value;
