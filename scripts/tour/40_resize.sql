\echo '== Inspect. How evenly do these keys spread, and what would 6 partitions move?'
\echo
SELECT * FROM topics.skew('events');
SELECT left(key, 30) AS key, partition, records, bar FROM topics.hot_keys('events', top => 3);
SELECT keys, moved_keys, moved_fraction, expected_fraction FROM topics.remap_impact('events', 6);

\set ECHO none
\o /dev/null
SELECT topics.create_topic(topic, 6), topics.create_group(topic, 'shipping')
FROM unnest('{orders,kafka_orders}'::text[]) AS topic;
SELECT topics.produce(topic, key, value)
FROM unnest('{orders,kafka_orders}'::text[]) AS topic,
     (VALUES ('order-1', 'CREATED'), ('order-2', 'CREATED'), ('order-1', 'PAID')) AS v (key, value);

-- Eight workers that get a partition each, once they have all polled a few times.
CREATE PROCEDURE start_workers(topic text) LANGUAGE sql AS $$
    SELECT FROM generate_series(0, 23) AS n, topics.poll(topic, 'shipping', 'worker-' || n % 8)
$$;
CREATE FUNCTION worker_on(topic text, p int) RETURNS text LANGUAGE sql AS $$
    SELECT member FROM topics.members m WHERE m.topic = worker_on.topic AND partitions = ARRAY[p]
$$;
\o
\set ECHO queries
\echo '== Resize. Two topics of 6 partitions hold the same three unread records.'
\echo '== Going to 8 would move order-1 away from them.'
\echo
SELECT partition, key, value FROM topic.orders;
SELECT * FROM topics.remap_risk('orders', 8);

\echo '== The way Kafka does it: one worker gets SHIPPED while another has yet to handle PAID.'
\echo
\o /dev/null
SELECT topics.resize('kafka_orders', 8, preserve_order => false);
SELECT topics.produce('kafka_orders', 'order-1', 'SHIPPED');
CALL start_workers('kafka_orders');
\o
SELECT partition, key, value FROM topics.poll('kafka_orders', 'shipping', worker_on('kafka_orders', 6));

\echo '== By default, partition 6 waits for partition 4.'
\echo
\o /dev/null
SELECT topics.resize('orders', 8);
SELECT topics.produce('orders', 'order-1', 'SHIPPED');
CALL start_workers('orders');
\o
SELECT count(*) AS delivered FROM topics.poll('orders', 'shipping', worker_on('orders', 6));
SELECT partition, lag, waiting_for FROM topics.lag WHERE topic = 'orders' AND lag > 0;

\echo '== Once the earlier records are acknowledged, SHIPPED follows.'
\echo
SELECT partition, key, value, topics.ack(receipt)
FROM topics.poll('orders', 'shipping', worker_on('orders', 4));
SELECT partition, key, value FROM topics.poll('orders', 'shipping', worker_on('orders', 6));
