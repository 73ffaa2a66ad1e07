
CREATE VIEW topics.resizes WITH (security_barrier) AS
SELECT t.name AS topic, r.epoch + 1 AS epoch, r.from_partitions, r.to_partitions,
       r.preserve_order,
       topics_report.expected_fraction(r.from_partitions, r.to_partitions) AS expected_fraction,
       r.end_offsets AS first_offsets, r.resized_at
FROM topics_data.topic t
CROSS JOIN topics_data.topic_status(t.id)  -- no row unless the caller may see the topic
JOIN topics_data.resize r ON r.topic_id = t.id
ORDER BY t.name, r.epoch;
COMMENT ON VIEW topics.resizes IS 'Every resize, with the epoch that it began';
GRANT SELECT ON topics.resizes TO PUBLIC;
