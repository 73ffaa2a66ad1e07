
-- The functions behind these views return no rows for what their caller may not see.

CREATE FUNCTION topics_data.topic_status(topic_id int)
RETURNS TABLE (partitions int, relation regclass, key_type regtype, value_type regtype, config jsonb,
               last_write timestamptz)
LANGUAGE c STABLE STRICT ROWS 1 AS 'MODULE_PATHNAME', 'topics_topic_status';
COMMENT ON FUNCTION topics_data.topic_status IS 'A row of topics.list';

CREATE FUNCTION topics_data.partition_status(topic_id int)
RETURNS TABLE (partition int, start_offset bigint, high_watermark bigint,
               blocked_since timestamptz, end_offset bigint, xid xid, pid int, writable boolean,
               transactional_id text)
LANGUAGE c STABLE STRICT ROWS 8 AS 'MODULE_PATHNAME', 'topics_partition_status';
COMMENT ON FUNCTION topics_data.partition_status IS 'A topic''s rows of topics.partitions';

CREATE VIEW topics_report.node_list AS
SELECT t.name AS topic, s.partitions, s.relation, s.config,
       (SELECT pg_catalog.sum(pg_catalog.pg_total_relation_size(c.oid))::bigint
        FROM topics_data.segment g
        JOIN pg_catalog.pg_class c
          ON c.relname = pg_catalog.format('segment_%s', g.id)::name
         AND c.relnamespace = (SELECT n.oid FROM pg_catalog.pg_namespace n
                               WHERE n.nspname = 'topics_data')
        WHERE g.topic_id = t.id AND g.unlinked_at IS NULL) AS bytes,
       s.key_type, s.value_type,
       (SELECT c.relowner::regrole FROM pg_catalog.pg_class c WHERE c.oid = s.relation) AS owner,
       s.last_write
FROM topics_data.topic t, topics_data.topic_status(t.id) s;
COMMENT ON VIEW topics_report.node_list IS 'This node''s part of topics.list';

CREATE VIEW topics_report.node_partitions AS
SELECT t.name AS topic, s.partition, s.start_offset, s.high_watermark, s.end_offset,
       coalesce('Kafka transaction ' OPERATOR(pg_catalog.||) pg_catalog.quote_literal(s.transactional_id),
                topics_data.describe_transaction(s.xid, s.pid)) AS blocked_by,
       s.pid AS blocking_pid, s.writable, s.blocked_since
FROM topics_data.topic t, topics_data.partition_status(t.id) s;
COMMENT ON VIEW topics_report.node_partitions IS 'This node''s part of topics.partitions';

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

GRANT SELECT ON topics_report.node_list, topics_report.node_partitions, topics.resizes TO PUBLIC;
