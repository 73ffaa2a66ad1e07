-- Only CALL maintains topics here, so that every step shows.
SET pg_topics.maintenance = off;
\pset null (null)

CREATE VIEW states AS
    SELECT topic, state, count(*) FROM topics.segments GROUP BY topic, state ORDER BY topic, state;

-- The latest record of each key survives, whole and at its own offset.
SELECT topics.create_topic('c', config => '{"cleanup": "compact"}');
INSERT INTO topic.c (key, value, headers, ts) VALUES
    ('a', '1', NULL, '2020-01-01 00:00Z'), ('b', '1', '{"h": "x"}', '2020-01-02 00:00Z'),
    ('a', '2', NULL, '2020-01-03 00:00Z'), ('', 'empty key', NULL, '2020-01-04 00:00Z'),
    ('empty', 'x', NULL, '2020-01-05 00:00Z'), ('gone', 'x', NULL, '2020-01-06 00:00Z');
SELECT topics.roll('c');
INSERT INTO topic.c (key, value, ts) VALUES
    ('a', '3', '2020-01-07 00:00Z'), ('empty', '', '2020-01-08 00:00Z'), ('gone', NULL, '2020-01-09 00:00Z');
SELECT topics.create_group('c', 'g');
SELECT count(*) FROM topics.consume('c', 'g', 2);

-- The active segment takes no part.
CALL topics.maintain('c');
SELECT "offset", key, value FROM topic.c;
SELECT topics.roll('c');
CALL topics.maintain('c');
SELECT "offset", key, value, headers, to_char(ts AT TIME ZONE 'UTC', 'YYYY-MM-DD') AS day FROM topic.c;
SELECT * FROM states;

-- Reading, lag and times pass over the holes.
SELECT "offset" FROM topics.read('c', 0, 4, 2);
SELECT committed_offset, lag FROM topics.lag;
SELECT day, topics.offset_for_time('c', 0, make_timestamptz(2020, 1, day, 0, 0, 0, 'UTC'))
FROM unnest('{1,3,5,9,10}'::int[]) day;

-- Only a NULL value is a tombstone.  The high watermark stays when it goes.
SELECT topics.configure('c', '{"tombstone_retention": "0"}');
CALL topics.maintain('c');
SELECT "offset", key, value FROM topics.consume('c', 'g');
SELECT start_offset, high_watermark FROM topics.partitions;
SELECT lag FROM topics.lag;
SELECT * FROM topics.append('c', 'a', '4');

SELECT topics.produce('c', NULL, 'no key');

-- compaction_lag keeps recent segments out of it.
SELECT topics.configure('c', '{"compaction_lag": "1 hour"}');
SELECT topics.roll('c');
CALL topics.maintain('c');
SELECT value FROM topic.c WHERE key = 'a';
SELECT topics.configure('c', '{"compaction_lag": null}');
CALL topics.maintain('c');
SELECT value FROM topic.c WHERE key = 'a';
SELECT * FROM topics.verify('c');
SELECT topics.drop_topic('c');

-- A key is followed when a resize moves it, so its tombstone revives nothing.
SELECT topics.create_topic('moved', 6, config => '{"cleanup": "compact", "tombstone_retention": "0"}');
SELECT topics.produce('moved', 'order-1', 'old');
SELECT topics.resize('moved', 8);
SELECT topics.produce('moved', 'order-1', NULL);
SELECT topics.roll('moved');
CALL topics.maintain();
SELECT count(*) FROM topic.moved;

-- A key that is put in several partitions keeps a value in each.
SELECT topics.produce('moved', 'order-1', 'in ' || p, partition => p) FROM unnest('{6,0,1,0}'::int[]) p;
SELECT topics.resize('moved', 6);
SELECT topics.produce('moved', 'order-1', 'later in 1', partition => 1);
SELECT topics.roll('moved');
CALL topics.maintain();
SELECT partition, "offset", value FROM topic.moved ORDER BY 1, 2;
SELECT * FROM topics.verify('moved');
SELECT topics.drop_topic('moved');

-- Records without a key, from before the topic was compacted, all stay.  Small segments merge.
SELECT topics.create_topic('merged');
DO $$
BEGIN
    FOR i IN 1..10 LOOP
        PERFORM topics.produce('merged', NULL, i::text);
        COMMIT;
        PERFORM topics.roll('merged');
        COMMIT;
    END LOOP;
END $$;
SELECT topics.configure('merged', '{"cleanup": "compact"}');
CALL topics.maintain();
SELECT * FROM states;
SELECT string_agg(value, ' ' ORDER BY "offset") FROM topic.merged;
SELECT topics.drop_topic('merged');

-- Far more keys than fit in memory, and enough for many to share a 32-bit hash.
SET maintenance_work_mem = '1MB';
SELECT topics.create_topic('many', config => '{"cleanup": "compact"}');
SELECT count(topics.produce('many', 'key-' || n, 'first')) FROM generate_series(1, 400000) n;
SELECT topics.roll('many');
CALL topics.maintain();
SELECT count(topics.produce('many', 'key-' || n, 'second')) FROM generate_series(1, 400000, 2) n;
SELECT topics.roll('many');
CALL topics.maintain();
SELECT value, count(*), sum(substr(key, 5)::int % 2) AS odd FROM topic.many GROUP BY value ORDER BY value;
SELECT topics.drop_topic('many');

-- More records than one round can judge.
SELECT topics.create_topic('long', config => '{"cleanup": "compact"}');
DO $$
BEGIN
    FOR i IN 1..3 LOOP
        PERFORM topics.produce_batch('long', array_agg((n % 1000)::text), array_agg(i::text))
        FROM generate_series(1, 600000) n;
        COMMIT;
        PERFORM topics.roll('long');
        COMMIT;
    END LOOP;
END $$;
CALL topics.maintain();
SELECT value, count(*), min("offset") FROM topic.long GROUP BY value;
