-- Writing records.
SET timezone = 'UTC';
SET datestyle = 'ISO';
SELECT topics.create_topic('orders', 6);

-- produce returns the partition.  The record gets its offset at commit.
BEGIN;
SELECT topics.produce('orders', 'order-1', 'NEW');
SELECT topics.produce('orders', 'order-2', 'NEW');
SELECT topics.produce('orders', 'order-1', 'PAID');
SELECT topic, partition, key, value FROM topics.pending();
SELECT count(*) AS readable FROM topics.read('orders', 4);
COMMIT;
SELECT count(*) AS pending FROM topics.pending();
SELECT partition, "offset", key, value FROM topics.read('orders', 4);

-- A rollback leaves nothing, not even a gap.
BEGIN;
SELECT topics.produce('orders', 'order-1', 'CANCELLED');
ROLLBACK;

-- append writes at once, and so can return the offset.
SELECT * FROM topics.append('orders', 'order-1', 'SHIPPED');

-- Mixed with produce, it keeps the order of the calls.
BEGIN;
SELECT topics.produce('orders', 'order-1', 'first');
SELECT * FROM topics.append('orders', 'order-1', 'second');
SELECT topics.produce('orders', 'order-1', 'third');
COMMIT;
SELECT "offset", value FROM topics.read('orders', 4);

-- An explicit partition overrides the key.  Each partition counts from 0.
SELECT topics.create_topic('pair', 2);
SELECT count(topics.produce('pair', 'same key', letter || i, partition => partition))
FROM (SELECT * FROM generate_series(0, 2) AS i, (VALUES ('a', 0), ('b', 1)) AS v (letter, partition)
      ORDER BY i, letter) AS interleaved;
SELECT partition, "offset", value FROM generate_series(0, 1) AS p, topics.read('pair', p);

-- produce_batch takes arrays.  A null value is a tombstone; null and empty differ.
SELECT topics.create_topic('single');
SELECT topics.produce_batch('single', ARRAY['a', '', NULL, 'a'], ARRAY['1', '', '3', NULL]);
SELECT topics.produce_batch('single', '{}', '{}');
SELECT topics.produce('single', 'b', NULL);
SELECT "offset", quote_nullable(key) AS key, quote_nullable(value) AS value
FROM topics.read('single', 0);
SELECT topics.produce_batch('single', ARRAY['a', 'b'], ARRAY['1']);

-- Values may be json or jsonb too.  A json topic keeps the text as it came.
SELECT topics.create_topic('documents', value_type => 'json');
SELECT topics.produce('documents', 'text', '{"b":1,  "a":2}');
SELECT topics.produce('documents', 'json', '{"b":1,  "a":2}'::json);
SELECT topics.produce('documents', 'jsonb', '{"b":1,  "a":2}'::jsonb);
SELECT key, value FROM topics.read('documents', 0);

-- Untyped parameters resolve, as drivers send them.
PREPARE send AS SELECT topics.produce($1, $2, $3, $4, $5, $6, $7, $8);
SELECT parameter_types FROM pg_prepared_statements WHERE name = 'send';

-- Timestamps keep milliseconds, and default to the present.
SELECT topics.create_topic('times');
SELECT count(topics.produce('times', NULL, 'given', ts => ts))
FROM unnest('{2024-05-01 12:00:00.123999, 1969-12-31 23:59:59.9995, 0001-01-01, 9999-12-31}'::timestamptz[]) AS ts;
SELECT ts FROM topics.read('times', 0);
SELECT date_trunc('milliseconds', now()) AS before \gset
SELECT topics.produce('times', NULL, 'default');
SELECT topics.configure('times', '{"timestamp_type": "append"}');
SELECT topics.produce('times', NULL, 'overridden', ts => '2001-01-01');
SELECT value, ts BETWEEN :'before' AND now() AS is_recent FROM topics.read('times', 0, 4);

-- Empty keys share a partition.  Null keys stick to one for a batch, and spread.
SELECT topics.create_topic('clicks', 4);
SELECT count(DISTINCT topics.produce('clicks', '', 'v')) AS partitions FROM generate_series(1, 100000);
SELECT count(DISTINCT topics.produce('clicks', NULL, 'v')) AS partitions FROM generate_series(1, 5);
SELECT count(DISTINCT topics.produce('clicks', NULL, repeat('v', 100))) AS partitions
FROM generate_series(1, 100000);

SELECT topics.create_topic('spread', 4);
DO $$
BEGIN
    FOR i IN 1..400 LOOP
        PERFORM topics.produce('spread', NULL, 'v');
        COMMIT;
    END LOOP;
END $$;
SELECT partition, high_watermark BETWEEN 50 AND 150 AS has_its_share
FROM topics.partitions WHERE topic = 'spread' ORDER BY partition;

-- Every codec returns what went in: small, large, repetitive and random.
CREATE TABLE samples AS
SELECT row_number() OVER () - 1 AS "offset", value
FROM (SELECT repeat('ab', i) FROM generate_series(0, 2000) AS i
      UNION ALL SELECT repeat('x', 1000000)
      UNION ALL SELECT string_agg(md5(i::text), '') FROM generate_series(1, 20000) AS i
      UNION ALL SELECT 'last') AS sample (value);
CREATE TABLE codecs (codec) AS VALUES ('none'), ('lz4'), ('zstd');
SELECT count(topics.create_topic(codec, config => jsonb_build_object('compression', codec))) FROM codecs;
SELECT topics.produce_batch(codec, array_agg(NULL::text), array_agg(value ORDER BY "offset"))
FROM codecs, samples GROUP BY codec;
SELECT codec, count(*) AS intact
FROM codecs, topics.read(codec, 0, max_records => 10000) JOIN samples USING ("offset", value)
GROUP BY codec ORDER BY codec;
SELECT topic, bytes < (SELECT bytes / 2 FROM topics.list WHERE topic = 'none') AS is_compressed
FROM topics.list WHERE topic IN ('lz4', 'zstd') ORDER BY topic;

-- The largest record that a topic can be allowed to take.
SELECT topics.create_topic('large', config => '{"max_record_bytes": "64MB"}');
SELECT topics.produce('large', NULL, repeat('x', size))
FROM unnest(ARRAY[1, 64 * 1024 * 1024 - 100, 1]) AS size;
SELECT "offset", octet_length(value) FROM topics.read_bytes('large', 0);

-- A deferred trigger can produce, and a deferred constraint can still undo it.
SELECT topics.create_topic('audit');
CREATE TABLE account (id int UNIQUE DEFERRABLE INITIALLY DEFERRED);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM topics.produce('audit', NEW.id::text, 'opened');
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER audit AFTER INSERT ON account
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION audit();
INSERT INTO account VALUES (1);
INSERT INTO account VALUES (2), (1);
SELECT key, value FROM topics.read('audit', 0);
