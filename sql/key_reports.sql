-- The reports on keys.
\set VERBOSITY terse
\pset null '(null)'

SELECT * FROM topics.remap('{order-1,order-2,order-3,order-4,customer-42}', 6, 8);
SELECT * FROM topics.remap(ARRAY['user-42', '', NULL], 3, 6);
SELECT * FROM topics.remap('{100:48069}', 12, 15, 'CRC32');

-- The moved fraction approaches 75% from 6 to 8, and 50% from 3 to 6.
SELECT topics.create_topic('six', 6), topics.create_topic('three', 3);
SELECT count(topics.produce('six', md5(i::text), 'v')),
       count(topics.produce('three', md5(i::text), 'v'))
FROM generate_series(1, 20000) i;
\x on
SELECT * FROM topics.remap_impact('six', 8);
\x off
SELECT moved_fraction, expected_fraction FROM topics.remap_impact('three', 6);
SELECT moved_fraction, expected_fraction FROM topics.remap_impact('six', 6);
SELECT * FROM topics.advise_partitions('six', 4);

-- An empty topic.
SELECT topics.create_topic('empty', 2);
SELECT * FROM topics.remap_impact('empty', 3);
SELECT * FROM topics.skew('empty');
SELECT * FROM topics.hot_keys('empty');
SELECT * FROM topics.advise_partitions('empty', 3);
SELECT partitions, idle_consumers, note FROM topics.advise_partitions('empty', 2147483647);

-- A hot key, which cooled at noon.  Timestamps need not be in order.
SELECT topics.create_topic('clicks', 4);
SELECT count(topics.produce('clicks', CASE WHEN i % 2 = 0 THEN 'bot' ELSE 'user-' || i % 7 END, 'v',
                            ts => '2030-01-01 12:00Z'::timestamptz +
                                  CASE WHEN i % 2 = 0 AND i > 10 THEN -i ELSE i END * interval '1s'))
FROM generate_series(1, 140) i;
SELECT * FROM topics.skew('clicks');
SELECT * FROM topics.skew('clicks', 3);
SELECT * FROM topics.skew('clicks', since => '2030-01-01 12:00Z');
SELECT * FROM topics.hot_keys('clicks', 3);
SELECT * FROM topics.hot_keys('clicks', 2, '2030-01-01 12:00Z');
SELECT count(*) FROM topics.hot_keys('clicks', since => 'infinity');
SELECT count(*) FROM topics.hot_keys('clicks', since => '-infinity');

-- Binary, empty and null keys.  Text that looks like hexadecimal stays apart from those bytes.
SELECT topics.create_topic('odd', 12, 'bytea', 'bytea');
SELECT count(topics.produce_bytes('odd', key, '\xff'))
FROM unnest(ARRAY['\x00fffe80', '\x00fffe80', '', '\x5c783030', '\x00', '\x610a', '\xc3a9', NULL]::bytea[]) key;
SELECT * FROM topics.remap_keys('odd', 5);
SELECT * FROM topics.remap_impact('odd', 5);
SELECT * FROM topics.hot_keys('odd', 1);
SELECT "offset", key, value FROM topics.key_history_bytes('odd', '\x00fffe80');
SELECT partition, key, value FROM topics.key_history_bytes('odd', '');
SELECT * FROM topics.key_history('odd', '');

-- The topic's own partitioner counts.
SELECT topics.create_topic('crc', 12, config => '{"partitioner": "crc32"}');
SELECT topics.produce('crc', '100:48069', 'v');
SELECT * FROM topics.remap_keys('crc', 15);
SELECT partition, value FROM topics.key_history('crc', '100:48069');

-- Strays are records that the hash did not place, so a resize does not move them.
SELECT topics.create_topic('mixed', 6);
SELECT topics.produce('mixed', key, value, partition => partition)
FROM (VALUES ('order-1', 'hashed', NULL), ('order-1', 'named', 0), ('order-2', 'hashed', NULL),
             ('order-3', 'hashed', NULL), ('pinned', 'named', 5),
             ('order-5', 'hashed', NULL), ('order-5', 'crc32', topics.partition_for('order-5', 6, 'crc32'))
     ) v (key, value, partition);
SELECT * FROM topics.remap_keys('mixed', 8);
SELECT * FROM topics.remap_impact('mixed', 8);
SELECT topics.resize('mixed', 8);
SELECT topics.produce('mixed', 'order-' || i, 'later') FROM generate_series(1, 3) i;
SELECT * FROM topics.split_keys('mixed');
SELECT partition, value, epoch FROM topics.key_history('mixed', 'order-1');

-- Records from before a resize count under the partition that their key has now.
SELECT * FROM topics.remap_keys('mixed', 6) WHERE key = 'order-3';
SELECT partition, records FROM topics.skew('mixed') WHERE records > 0;

-- Risk follows each group's cursors, lanes and acknowledgements.
SELECT topics.create_topic('orders', 6);
SELECT count(topics.produce('orders', 'order-' || i % 4, i::text)) FROM generate_series(1, 12) i;
SELECT topics.create_group('orders', 'behind'), topics.create_group('orders', 'done', 'latest'),
       topics.create_group('orders', 'laned', config => '{"lanes": 4}');
SELECT count(topics.ack(receipt)) FROM unnest(ARRAY(SELECT d FROM topics.poll('orders', 'laned', 'ann') d))
WHERE key = 'order-3' OR value IN ('5', '9');
SELECT * FROM topics.remap_risk('orders', 8);
SELECT * FROM topics.remap_waits('orders', 12);
SELECT count(*) FROM topics.remap_risk('orders', 6);

-- With the current count, it shows what earlier resizes still hold.
SELECT topics.resize('orders', 12);
SELECT * FROM topics.remap_risk('orders', 12);

-- A long list of partitions is cut short.
SELECT topics.create_topic('wide', 20), topics.create_group('wide', 'behind');
SELECT count(topics.produce('wide', 'key-' || i, 'v')) FROM generate_series(1, 200) i;
SELECT * FROM topics.remap_risk('wide', 21) LIMIT 1;

-- Bad arguments fail even when there is nothing to report.
SELECT * FROM topics.remap(NULL, 1, 2);
SELECT * FROM topics.remap('{}', 0, 2);
SELECT * FROM topics.remap('{}', 1, 2, 'md5');
SELECT * FROM topics.remap_keys('missing', 2);
SELECT * FROM topics.remap_keys(NULL, 2);
SELECT * FROM topics.remap_keys('empty', NULL);
SELECT * FROM topics.remap_impact('empty', 10001);
SELECT * FROM topics.remap_risk('empty', 0);
SELECT * FROM topics.skew('empty', -1);
SELECT * FROM topics.hot_keys('empty', 0);
SELECT * FROM topics.hot_keys('empty', NULL);
SELECT * FROM topics.advise_partitions('empty', 0);
SELECT * FROM topics.key_history('empty', NULL);

-- Every report needs SELECT, and a reader sees only its own groups.
CREATE ROLE regress_key_reader;
CREATE ROLE regress_key_writer;
GRANT SELECT ON topic.orders TO regress_key_reader;
GRANT INSERT ON topic.orders TO regress_key_writer;
SET ROLE regress_key_writer;
SELECT * FROM topics.remap_keys('orders', 8);
SELECT * FROM topics.remap_impact('orders', 8);
SELECT * FROM topics.remap_risk('orders', 8);
SELECT * FROM topics.remap_waits('orders', 8);
SELECT * FROM topics.skew('orders');
SELECT * FROM topics.hot_keys('orders');
SELECT * FROM topics.advise_partitions('orders', 8);
SELECT * FROM topics.split_keys('orders');
SELECT * FROM topics.key_history('orders', 'order-1');
SET ROLE regress_key_reader;
SET search_path = '';
SELECT topics.create_group('orders', 'mine');
SELECT DISTINCT group_name FROM topics.remap_risk('orders', 8);
SELECT DISTINCT group_name FROM topics.remap_waits('orders', 8);
SELECT (SELECT keys FROM topics.remap_impact('orders', 8)),
       (SELECT count(*) FROM topics.hot_keys('orders')) AS hot,
       (SELECT count(*) FROM topics.advise_partitions('orders', 8)) AS candidates,
       (SELECT count(*) FROM topics.split_keys('orders')) AS split;
SELECT topic, epoch FROM topics.resizes;
RESET ROLE;
RESET search_path;
DROP OWNED BY regress_key_reader, regress_key_writer;
DROP ROLE regress_key_reader, regress_key_writer;

-- A report can be run for each topic of a query, and left unfinished.
SELECT t, i.keys FROM unnest('{six,empty,clicks}'::text[]) t, topics.remap_impact(t, 8) i;
SET work_mem = '64kB';
SELECT count(*) FROM (SELECT topics_report.key_counts('six') LIMIT 5) s;

-- Anyone can call the reports' parts, so each checks its arguments and its caller.
SELECT topics_report.key_counts(NULL);
SELECT topics_report.report_subject('six', NULL, NULL);
SELECT topics_report.partition_loads('six', NULL, NULL);
SELECT topics_report.partition_loads('six', '{0}', NULL);
SELECT topics_report.partition_loads('six', '{NULL}', NULL);
SELECT topics_report.partition_loads('six', array_fill(1, '{10,10}'), NULL);
CREATE ROLE regress_key_stranger;
SET ROLE regress_key_stranger;
SELECT topics_report.report_subject('six');
SELECT topics_report.key_counts('six');
SELECT topics_report.partition_loads('six', '{1}', NULL);
RESET ROLE;
DROP ROLE regress_key_stranger;
