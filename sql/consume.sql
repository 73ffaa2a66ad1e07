-- Consumer groups inside the database.
SET timezone = 'UTC';
SET datestyle = 'ISO';
SELECT topics.create_topic('orders', 2);
SELECT count(topics.produce('orders', NULL, 'n' || i, partition => i % 2, ts => date '2024-01-01' + i))
FROM generate_series(0, 5) AS i;
CREATE VIEW progress AS
SELECT group_name, partition, committed_offset, lag, oldest_unread IS NOT NULL AS has_unread
FROM topics.lag WHERE topic = 'orders' ORDER BY 1, 2;

-- The first call makes the group, which starts at the earliest record.
SELECT partition, "offset", value FROM topics.consume('orders', 'search') ORDER BY 1, 2;
SELECT count(*) FROM topics.consume('orders', 'search');

-- Groups are independent.  A committed offset is the next one to read.
SELECT topics.create_group('orders', 'billing');
SELECT topics.create_group('orders', 'alerts', 'latest');
SELECT topics.produce('orders', NULL, 'n6', partition => 0, ts => '2024-01-07');
SELECT * FROM progress;
SELECT value FROM topics.consume('orders', 'alerts');
SELECT topics.create_group('orders', 'alerts');
SELECT topics.create_group('orders', 'alerts', if_not_exists => true);

-- The position moves with the transaction and its savepoints.
CREATE TABLE invoice (value text);
BEGIN;
INSERT INTO invoice SELECT value FROM topics.consume('orders', 'billing');
ROLLBACK;
BEGIN;
INSERT INTO invoice SELECT value FROM topics.consume('orders', 'billing', 2);
SAVEPOINT one;
INSERT INTO invoice SELECT value FROM topics.consume('orders', 'billing', 2);
ROLLBACK TO one;
INSERT INTO invoice SELECT value FROM topics.consume('orders', 'billing');
COMMIT;
SELECT string_agg(value, ' ' ORDER BY value) FROM invoice;

-- wait tells whether there is something to consume, and consumes nothing.
SELECT topics.wait('orders', 'billing', '10 ms');
SELECT topics.wait('orders', 'search', '5 min'), topics.wait('orders', 'search', '0');

-- seek moves a group to either end or to a time, in one partition or all.
SELECT * FROM topics.seek('orders', 'search', 'earliest') ORDER BY 1;
SELECT * FROM topics.seek('orders', 'search', 'LATEST', 1);
SELECT * FROM topics.seek('orders', 'search', timestamptz '2024-01-04') ORDER BY 1;
SELECT * FROM topics.seek('orders', 'search', '2024-01-05') ORDER BY 1;
SELECT value FROM topics.consume('orders', 'search') ORDER BY 1;
SELECT * FROM topics.seek('orders', 'search', 'beginning');

-- commit_offset is for those who use read.
SELECT topics.commit_offset('orders', 'search', 0, 3);
SELECT "offset", value FROM topics.consume('orders', 'search');
SELECT topics.commit_offset('orders', 'search', 0, 5);
SELECT topics.commit_offset('orders', 'search', 0, -1);

-- A dropped group is forgotten.
SELECT topics.drop_group('orders', 'billing');
SELECT DISTINCT group_name FROM progress ORDER BY 1;
SELECT count(*) FROM topics.consume('orders', 'billing');

-- max_records leaves the rest for the next call.
SELECT topics.create_topic('jobs');
SELECT count(topics.produce('jobs', NULL, i::text)) FROM generate_series(1, 105) AS i;
SELECT count(*), min(value::int), max(value::int) FROM topics.consume('jobs', 'worker', 100);
SELECT count(*), min(value::int), max(value::int) FROM topics.consume('jobs', 'worker', 100);
SELECT * FROM topics.consume('jobs', 'worker', 0);
SELECT * FROM topics.consume('jobs', 'worker', -1);
SELECT * FROM topics.consume('jobs', 'worker', NULL);

-- Every record that consume returns is consumed, whatever the query keeps.
SELECT value FROM topics.consume('jobs', 'picky', 100) WHERE value = '7';
SELECT committed_offset FROM topics.lag WHERE group_name = 'picky';

-- So a LIMIT, which would lose records, is refused.
SELECT value FROM topics.consume('jobs', 'picky') LIMIT 1;
\set VERBOSITY sqlstate
SELECT value FROM topics.consume_bytes('jobs', 'picky') ORDER BY 1 FETCH FIRST 1 ROW ONLY;
SELECT topics.consume('jobs', 'picky') LIMIT 1;
INSERT INTO invoice SELECT value FROM topics.consume('jobs', 'picky') LIMIT 1;
\set VERBOSITY default
SELECT committed_offset FROM topics.lag WHERE group_name = 'picky';

-- A busy partition does not starve the others.
SELECT topics.create_topic('uneven', 3);
SELECT count(topics.produce('uneven', NULL, 'v', partition => greatest(i - 998, 0)))
FROM generate_series(1, 1000) AS i;
CREATE TABLE served (partition int);
DO $$
BEGIN
    FOR i IN 1..3 LOOP
        INSERT INTO served SELECT partition FROM topics.consume('uneven', 'worker', 1);
        COMMIT;
    END LOOP;
END $$;
SELECT partition FROM served ORDER BY 1;

-- One statement can move records from topic to topic, exactly once.
SELECT topics.create_topic('shouted');
SELECT count(topics.produce('shouted', key, upper(value))) FROM topics.consume('orders', 'relay');
SELECT string_agg(value, ' ' ORDER BY value) FROM topics.read('shouted', 0);
