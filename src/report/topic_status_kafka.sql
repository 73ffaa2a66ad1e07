
CREATE VIEW topics_report.node_kafka_partitioners WITH (security_barrier) AS
SELECT t.name AS topic, k.partitioner,
       k.partitioner = coalesce(pg_catalog.lower(t.config ->> 'partitioner'), 'murmur2') AS matches,
       k.first_seen_at, k.last_seen_at
FROM topics_data.topic t
CROSS JOIN topics_data.topic_status(t.id)  -- no row unless the caller may see the topic
JOIN topics_data.kafka_partitioner k ON k.topic_id = t.id AND k.partitioner <> 'unknown'
ORDER BY t.name, k.partitioner;
COMMENT ON VIEW topics_report.node_kafka_partitioners IS 'This node''s part of topics.kafka_partitioners';

GRANT SELECT ON topics_report.node_kafka_partitioners TO PUBLIC;
