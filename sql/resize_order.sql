-- Resizing a topic moves keys to other partitions, and keeps each key in order.
\set VERBOSITY terse
SELECT topics.create_topic('orders', 6);
SELECT topics.create_group('orders', 'shipping');
SELECT topics.produce('orders', 'order-1', 'CREATED');
SELECT topics.produce('orders', 'order-2', 'CREATED');
SELECT topics.produce('orders', 'order-1', 'PAID');

-- Going to 8 partitions would move order-1, which "shipping" has not read yet.
SELECT * FROM topics.remap_keys('orders', 8);
SELECT * FROM topics.remap_risk('orders', 8);

SELECT topics.resize('orders', 8);
SELECT topics.produce('orders', 'order-1', 'SHIPPED');
SELECT partition, "offset", value, epoch FROM topics.key_history('orders', 'order-1');
SELECT * FROM topics.split_keys('orders');

-- Partition 6 waits for partition 4.
SELECT partition, lag, waiting_for FROM topics.lag WHERE topic = 'orders' AND lag > 0 ORDER BY 1;

-- Eight workers join, and get a partition each.  This names the one who has a given partition.
SELECT count(*) > 0 AS polled
FROM generate_series(0, 23) n, topics.poll('orders', 'shipping', 'worker-' || n % 8);
CREATE FUNCTION worker(topic text, p int) RETURNS text
RETURN (SELECT member FROM topics.members m
        WHERE m.topic = worker.topic AND m.partitions = ARRAY[p]);

-- Nobody gets SHIPPED until the worker on partition 4 has finished PAID.
SELECT key, value FROM topics.poll('orders', 'shipping', worker('orders', 6));
SELECT key, value, topics.ack(receipt) FROM topics.poll('orders', 'shipping', worker('orders', 4), 1);
SELECT key, value FROM topics.poll('orders', 'shipping', worker('orders', 6));
SELECT key, value, topics.ack(receipt) FROM topics.poll('orders', 'shipping', worker('orders', 4), 1);
SELECT key, value FROM topics.poll('orders', 'shipping', worker('orders', 6));

-- The same story with Kafka's behaviour.
SELECT topics.create_topic('kafka_orders', 6);
SELECT topics.produce('kafka_orders', key, value)
FROM (VALUES ('order-1', 'CREATED'), ('order-2', 'CREATED'), ('order-1', 'PAID')) v (key, value);
SELECT topics.resize('kafka_orders', 8, preserve_order => false);
SELECT topics.produce('kafka_orders', 'order-1', 'SHIPPED');
SELECT count(*) > 0 AS polled
FROM generate_series(0, 23) n, topics.poll('kafka_orders', 'shipping', 'worker-' || n % 8);

-- The order ships while its payment is still unread.
SELECT key, value FROM topics.poll('kafka_orders', 'shipping', worker('kafka_orders', 6));
SELECT partition, lag, waiting_for FROM topics.lag
WHERE topic = 'kafka_orders' AND lag > 0 ORDER BY 1;

-- Shrinking keeps the order too, for a group that starts only now.
SELECT topics.resize('orders', 2);
SELECT topics.produce('orders', 'order-1', 'DELIVERED');
CREATE TABLE audit (n serial, partition int, key text, value text);
DO $$
BEGIN
    LOOP
        INSERT INTO audit (partition, key, value)
        SELECT partition, key, value FROM topics.consume('orders', 'audit', 1);
        EXIT WHEN NOT FOUND;
    END LOOP;
END
$$;
SELECT partition, value FROM audit WHERE key = 'order-1' ORDER BY n;

-- The surplus partitions take no writes, and their offsets carry on when the topic grows again.
SELECT topics.produce('orders', 'order-1', 'LOST', partition => 4);
SELECT topics.resize('orders', 6);
SELECT * FROM topics.append('orders', 'order-1', 'RETURNED');

-- A count out of range is an error, and the same count changes nothing.
SELECT topics.resize('orders', 0);
SELECT topics.resize('orders', -1);
SELECT topics.resize('orders', 10001);
SELECT topics.resize('orders', NULL);
SELECT topics.resize('orders', 6);

-- A resize is part of its transaction, which must not have produced to the topic.
BEGIN;
SELECT topics.resize('orders', 9);
ROLLBACK;
BEGIN;
SELECT topics.produce('orders', 'order-1', 'REFUNDED');
SELECT topics.resize('orders', 9);
ROLLBACK;

SELECT topic, epoch, from_partitions, to_partitions, preserve_order, expected_fraction,
       first_offsets
FROM topics.resizes;
