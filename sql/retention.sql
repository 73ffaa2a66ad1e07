-- Only CALL maintains topics here, so that every step shows.
SET pg_topics.maintenance = off;

CREATE FUNCTION fill(topic text, records int, ts timestamptz DEFAULT NULL) RETURNS bigint
LANGUAGE sql AS $$
    SELECT count(topics.produce(topic, 'k' || n, md5(n::text) || md5((-n)::text), ts => ts))
    FROM generate_series(1, records) n
$$;
CREATE VIEW offsets AS SELECT topic, partition, start_offset, high_watermark FROM topics.partitions;
CREATE VIEW states AS
    SELECT topic, state, count(*) FROM topics.segments GROUP BY topic, state ORDER BY topic, state;

-- By default nothing goes.
SELECT topics.create_topic('t');
SELECT fill('t', 10);
SELECT topics.roll('t');
SELECT fill('t', 10);
CALL topics.maintain();
SELECT * FROM offsets;

-- delete_records can cut a batch, and never moves back.
SELECT topics.delete_records('t', 0, 4);
SELECT topics.delete_records('t', 0, 2);
SELECT min("offset"), count(*) FROM topic.t;
BEGIN;
SELECT topics.delete_records('t', 0, 15);
ROLLBACK;
SELECT * FROM offsets;

-- A segment that lies wholly below the start is dropped.
SELECT topics.delete_records('t', 0, 10);
CALL topics.maintain('t');
SELECT * FROM states;
SELECT topics.delete_records('t', 0, -1);
SELECT * FROM topics.append('t', 'k', 'offsets carry on');

SELECT topics.delete_records('t', 0, 22);
SELECT topics.delete_records('t', 0, -2);
SELECT topics.delete_records('t', 1, 0);
SELECT topics.delete_records('t', 0, NULL);
CALL topics.maintain('nowhere');
BEGIN;
CALL topics.maintain('t');
ROLLBACK;
DO $$ BEGIN CALL topics.maintain('t'); END $$;

-- Only the owner may do either.
CREATE ROLE regress_retention_user;
GRANT SELECT, INSERT ON topic.t TO regress_retention_user;
SELECT topics.configure('t', '{"retention": "0"}');
SET ROLE regress_retention_user;
SELECT topics.delete_records('t', 0, -1);
CALL topics.maintain('t');
CALL topics.maintain();
RESET ROLE;
SELECT * FROM offsets;
SELECT topics.drop_topic('t');
DROP ROLE regress_retention_user;

-- A size limit needs no other setting, and keeps at least the newest megabyte.
SELECT topics.create_topic('sized', 3, config => '{"retention_bytes": "1MB"}');
DO $$
BEGIN
    FOR i IN 1..40 LOOP
        PERFORM fill('sized', 1000);
        COMMIT;
        CALL topics.maintain('sized');
    END LOOP;
END $$;
SELECT sum(bytes) >= 1048576 AS keeps_enough, sum(bytes) <= 1048576 + max(bytes) AS not_too_much
FROM topics.segments;
SELECT bool_and(start_offset > 0) AS expired, sum(high_watermark) AS written,
       sum(high_watermark - start_offset) = (SELECT count(*) FROM topic.sized) AS all_readable
FROM offsets;
SELECT topics.drop_topic('sized');

-- Age goes by the server's clock, so old timestamps expire nothing early...
SELECT topics.create_topic('aged', config => '{"retention": "1 hour"}');
SELECT fill('aged', 5, '2001-01-01');
SELECT topics.roll('aged');
SELECT fill('aged', 5, '2999-01-01');
CALL topics.maintain();
SELECT * FROM offsets;

-- ...and future ones pin nothing.  The active segment expires too.
SELECT topics.configure('aged', '{"retention": "10 ms"}');
SELECT pg_sleep(0.02);
CALL topics.maintain();
SELECT * FROM offsets;
SELECT * FROM states;
SELECT topics.offset_for_time('aged', 0, '2000-01-01');
SELECT * FROM topics.append('aged', 'k', 'offsets never restart');
SELECT topics.drop_topic('aged');

-- A topic that is only compacted ignores the limits.
SELECT topics.create_topic('kept', config => '{"cleanup": "compact", "retention": "0", "retention_bytes": 0}');
SELECT fill('kept', 5);
SELECT topics.roll('kept');
CALL topics.maintain();
SELECT * FROM offsets;
SELECT topics.configure('kept', '{"cleanup": "compact,delete"}');
CALL topics.maintain();
SELECT * FROM offsets;
SELECT topics.drop_topic('kept');

-- retain_unread waits for the slowest group, and says so.
SELECT topics.create_topic('held', config => '{"retention": "0", "retain_unread": true}');
SELECT topics.create_group('held', 'fast'), topics.create_group('held', 'slow');
SELECT fill('held', 10);
SELECT topics.roll('held');
SELECT fill('held', 10);
SELECT count(*) FROM topics.consume('held', 'fast');
SELECT count(*) FROM topics.consume('held', 'slow', 12);
CALL topics.maintain();
SELECT * FROM offsets;
SELECT problem FROM topics.maintenance;
SELECT count(*) FROM topics.consume('held', 'slow');
CALL topics.maintain();
SELECT * FROM offsets;
SELECT problem FROM topics.maintenance;
SELECT topics.drop_topic('held');

-- Groups at 10 when everything below 50 goes.
SELECT topics.create_topic('lost');
SELECT topics.create_group('lost', name, config => jsonb_build_object('out_of_range', name))
FROM unnest('{error,earliest,latest}'::text[]) name;
SELECT fill('lost', 60);
SELECT name, count(*) FROM unnest('{error,earliest,latest}'::text[]) name, topics.consume('lost', name, 10)
GROUP BY name ORDER BY name;
SELECT topics.delete_records('lost', 0, 50);
SELECT group_name, committed_offset, lag FROM topics.lag ORDER BY 1;
SELECT count(*) FROM topics.consume('lost', 'error');
\echo :LAST_ERROR_SQLSTATE
SELECT min("offset"), count(*) FROM topics.consume('lost', 'earliest');
SELECT min("offset"), count(*) FROM topics.consume('lost', 'latest');

-- Then all expires and one more record comes.
SELECT topics.configure('lost', '{"retention": "0"}');
CALL topics.maintain();
SELECT fill('lost', 1);
SELECT count(*) FROM topics.consume('lost', 'error');
SELECT "offset" FROM topics.consume('lost', 'earliest');
SELECT "offset" FROM topics.consume('lost', 'latest');
SELECT topics.drop_topic('lost');

-- A gap that expires unread is no loss, and holds nothing back.
SELECT topics.create_topic('gap', config => '{"cleanup": "compact", "tombstone_retention": "0"}');
SELECT fill('gap', 3);
SELECT count(*) FROM topics.consume('gap', 'g');
SELECT topics.produce('gap', 'k1', NULL);
SELECT topics.roll('gap');
CALL topics.maintain();
SELECT topics.configure('gap', '{"cleanup": "delete", "retention": "0", "retain_unread": true}');
CALL topics.maintain();
SELECT * FROM offsets;
SELECT fill('gap', 1);
SELECT "offset" FROM topics.consume('gap', 'g');
