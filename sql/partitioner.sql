-- Keys go to the partitions that Kafka's clients pick.

-- murmur2 is the Java client's hash.
SELECT key, topics.murmur2(key), topics.murmur2(key) = expected AS as_in_kafka
FROM (VALUES ('21', -973932308), ('foobar', -790332482), ('abc', 479470107),
             ('a-little-bit-long-string', -985981536),
             ('a-little-bit-longer-string', -1486304829),
             ('lkjh234lh9fiuh90y23oiuhsafujhadof229phr9h19h89h8', -58897971),
             ('0', 971027396), ('1', -1993445489), ('128', -326012175),
             ('100:48069', 1009543857), ('kafka', x'd067cf64'::int),
             ('giberish123456789', x'8f552b0c'::int), ('1234', x'9fc97b14'::int),
             ('234', x'e7c009ca'::int), ('34', x'873930da'::int), ('4', x'5a4b5ca1'::int),
             ('', x'106e08d9'::int)) AS vector (key, expected);

SELECT key, topics.partition_for(key, 6)
FROM unnest(ARRAY['order-1', 'order-2', 'order-3', 'order-4', 'customer-42']) AS key;

-- The clients disagree: librdkafka uses crc32 and Sarama fnv1a.
SELECT key, partitions,
       topics.partition_for(key, partitions) AS murmur2,
       topics.partition_for(key, partitions, 'crc32') AS crc32,
       topics.partition_for(key, partitions, 'FNV1a') AS fnv1a
FROM (VALUES ('100:48069', 12), ('TT0124', 15), ('', 12)) AS example (key, partitions);

-- Known hashes, modulo every number of partitions.  0x80000000 has no absolute value in an int.
SELECT partitioner, key,
       bool_and(topics.partition_for(key, n, partitioner) = ('x' || hash)::bit(32)::bigint % n)
FROM (VALUES ('crc32', '23456', 'b1b451d7'), ('crc32', 'hejsan', 'd077037e'),
             ('murmur2', '23456', '058d780f'), ('murmur2', 'hejsan', '5ec19395'),
             ('fnv1a', '23456', '27e6f469'), ('fnv1a', 'hejsan', '17b1e27a'),
             ('fnv1a', 'kafka', '0d33c4e1'), ('fnv1a', '', '7ee3623b'),
             ('fnv1a', '1468509572224', '80000000')) AS vector (partitioner, key, hash),
     generate_series(1, 10000) AS n
GROUP BY 1, 2 ORDER BY 1, 2;

-- Java's serializers write numbers big-endian and a UUID as its text.
SELECT topics.partition_for(int4send(42), 12) AS "Integer",
       topics.partition_for(int8send(42), 12) AS "Long",
       topics.partition_for('42', 12) AS "String",
       topics.partition_for('123e4567-e89b-12d3-a456-426614174000', 12) AS "UUID";

-- Text is hashed as its UTF-8 bytes, however it is stored.
CREATE TABLE stored AS SELECT repeat(U&'gr\00FC\00DF', n) AS key FROM unnest('{1, 100000}'::int[]) AS n;
SELECT topics.murmur2(key) = topics.murmur2(convert_to(key, 'UTF8')) AS same FROM stored;

-- An untyped literal or parameter is text, even if it looks like bytea.
SELECT topics.murmur2('\x41') = topics.murmur2('\x41'::text) AS literal_is_text;
PREPARE place AS SELECT topics.partition_for($1, $2, $3), topics.murmur2($4);
SELECT parameter_types FROM pg_prepared_statements WHERE name = 'place';
SELECT topics.partition_for(key => 'order-1', partitioner => 'murmur2', partitions => 8);

-- A null key has no partition of its own.
SELECT topics.murmur2(NULL) IS NULL AS no_hash, topics.partition_for(NULL, 6) IS NULL AS no_partition;

-- The functions can serve in an index.
CREATE INDEX ON stored (topics.partition_for(key, 6));

SELECT topics.partition_for('a', 0);
SELECT topics.partition_for('a', 10001);
SELECT topics.partition_for('a', 6, 'md5');
