-- The _bytes functions take and return any bytes.
SELECT topics.create_topic('blobs', key_type => 'bytea', value_type => 'bytea');

SELECT topics.produce('blobs', 'text', 'fine');
SELECT topics.produce_bytes('blobs', '\x00fffe80', '\x00fffe80', '{"h": {"base64": "AP/+gA=="}}');
SELECT * FROM topics.append_bytes('blobs', '', NULL);
SELECT topics.produce('blobs', 'text', 'fine again');
SELECT "offset", key, value, value IS NULL AS tombstone, headers FROM topics.read_bytes('blobs', 0);

-- A text function says which record is not text, and what to use instead.
SELECT key, value FROM topics.read('blobs', 0);
SELECT key, value FROM topics.consume('blobs', 'search');

-- The failed call moved no cursor, and the group can get past the record.
SELECT "offset", key, value FROM topics.consume('blobs', 'search', 1);
SELECT "offset", key, value FROM topics.consume_bytes('blobs', 'search', 1);
SELECT "offset", key, value FROM topics.consume('blobs', 'search');

-- Bytes and text with the same content go to the same partition.
SELECT topics.create_topic('orders', 6, value_type => 'jsonb');
SELECT topics.produce('orders', 'order-1', '1'), topics.produce_bytes('orders', 'order-1', '2');

-- A topic's types are checked on the way in, whichever function is used.
SELECT topics.produce_bytes('orders', '\xff', '{}');
SELECT topics.produce_bytes('orders', '\x6100', '{}');
SELECT topics.produce_bytes('orders', 'order-1', '{"unfinished": ');
SELECT topics.append_bytes('orders', 'order-1', '\x22ff22');
SELECT key, value FROM topics.read('orders', 4);
