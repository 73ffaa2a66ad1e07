-- Creating, configuring and dropping topics.

SELECT topics.create_topic('orders', 6);
SELECT topics.create_topic('events', value_type => 'jsonb', config => '{"compression": "zstd"}');
SELECT topic, partitions, relation, config ->> 'compression' AS compression
FROM topics.list ORDER BY topic;

-- Each has a table, with the topic's own types.
SELECT attname, atttypid::regtype FROM pg_attribute
WHERE attrelid = 'topic.events'::regclass AND attnum > 0 ORDER BY attnum;

SELECT topics.create_topic('orders', 3);
SELECT topics.create_topic('orders', 3, if_not_exists => true);
SELECT partitions FROM topics.list WHERE topic = 'orders';

-- Creation is transactional, and the creator can produce at once.
BEGIN;
SELECT topics.create_topic('draft');
SELECT topics.produce('draft', 'k', 'lost');
ROLLBACK;
SELECT count(*) FROM topics.list WHERE topic = 'draft';
BEGIN;
SELECT topics.create_topic('draft');
SELECT topics.produce('draft', 'k', 'kept');
COMMIT;
SELECT "offset", value FROM topics.read('draft', 0);

-- Names are Kafka's.  Long ones get a shorter table, and stay distinct.
CREATE TABLE names (name) AS
VALUES (repeat('n', 63)), (repeat('n', 64)), (repeat('n', 63) || 'x'), (repeat('n', 249)),
       ('Orders'), ('a-b'), ('a.b.c'), ('select'), ('1');
SELECT count(topics.create_topic(name)) FROM names;
SELECT count(topics.produce(name, NULL, name)) FROM names;
SELECT left(name, 8) AS name, length(name), array_agg(value) = ARRAY[name] AS has_only_its_record
FROM names, topics.read(name, 0) GROUP BY names.name ORDER BY 1, 2;
SELECT count(DISTINCT relation) FROM topics.list JOIN names ON topic = name;
SELECT count(topics.drop_topic(name)) FROM names;

SELECT topics.create_topic('o''x');
SELECT topics.create_topic('%s');
SELECT topics.create_topic('');
SELECT topics.create_topic('..');
SELECT topics.create_topic(NULL);
\set VERBOSITY sqlstate
SELECT topics.create_topic(repeat('n', 250));
\set VERBOSITY default

SELECT topics.create_topic('bad', 0);
SELECT topics.create_topic('bad', 10001);
SELECT topics.create_topic('bad', key_type => 'jsonb');
SELECT topics.create_topic('bad', value_type => 'int');

-- Configuration.  A JSON null restores the default.
SELECT topics.configure('orders', '{"compression": "NONE", "max_record_bytes": "2 kB"}');
SELECT config ->> 'compression' AS compression, config ->> 'max_record_bytes' AS max_record_bytes
FROM topics.list WHERE topic = 'orders';
SELECT topics.produce('orders', 'order-1', repeat('x', 3000));
SELECT topics.configure('orders', '{"max_record_bytes": null}');
SELECT topics.produce('orders', 'order-1', repeat('x', 3000));

SELECT topics.configure('orders', '{"compresion": "lz4"}');
SELECT topics.configure('orders', '{"compression": "brotli"}');
SELECT topics.configure('orders', '{"max_record_bytes": "65MB"}');
SELECT topics.configure('orders', '{"retention": "soon"}');
SELECT topics.configure('orders', '{"retention": "6M"}');
SELECT topics.configure('orders', '{"retention": "1Y 6 M"}');
SELECT topics.configure('orders', '{"retention": "86,400,000 ms"}');
SELECT topics.configure('orders', '{"retention": "1 day 12"}');
SELECT topics.configure('orders', jsonb_build_object('retention', plain))
FROM unnest('{6 MONTHS, 6mon, P6M, 30m, 1h30m, 1.5 days, 1 day 12:00:00, "1 day, 2 hours"}'::text[]) AS plain;
SELECT topics.configure('orders', '{"retention": null}');
SELECT topics.configure('orders', '{"partitioner": "crc32"}');
SELECT topics.configure('orders', '["compression"]');

-- The partitioner is chosen at creation.
SELECT topics.create_topic('from_librdkafka', 12, config => '{"partitioner": "crc32"}');
SELECT topics.produce('from_librdkafka', '100:48069', 'v');

-- Dropping takes the records, the segments and the groups.
SELECT count(*) FROM topics.consume('orders', 'search');
SELECT count(topics.drop_topic(topic)) FROM (SELECT topic FROM topics.list ORDER BY 1) AS every;
SELECT (SELECT count(*) FROM topics.lag) AS cursors,
       (SELECT count(*) FROM pg_class WHERE relname ~ '^segment_\d+$') AS segments,
       (SELECT count(*) FROM pg_class WHERE relnamespace = 'topic'::regnamespace) AS tables;
SELECT topics.drop_topic('orders');
SELECT topics.drop_topic('orders', if_exists => true);

-- A topic of the same name starts afresh.
SELECT topics.create_topic('orders', 6);
SELECT * FROM topics.append('orders', 'order-1', 'NEW');
SELECT "offset", value FROM topics.consume('orders', 'search');

-- A transaction cannot drop a topic that it has produced to.
BEGIN;
SELECT topics.produce('orders', 'order-1', 'PAID');
SELECT topics.drop_topic('orders');
ROLLBACK;

-- A drop that rolls back loses nothing.
BEGIN;
SELECT topics.drop_topic('orders');
ROLLBACK;
SELECT * FROM topics.append('orders', 'order-1', 'PAID');
