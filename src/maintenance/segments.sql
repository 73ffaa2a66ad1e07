
-- What a dropped topic has left behind has a null topic.  Monitors and the database's owner see it.
CREATE VIEW topics_report.node_segments WITH (security_barrier) AS
SELECT t.name COLLATE "default" AS topic,
       s.id AS segment,
       CASE WHEN s.staged_by IS NOT NULL THEN 'staged'
            WHEN s.unlinked_at IS NOT NULL THEN 'unlinked'
            WHEN s.sealed_at IS NULL THEN 'active'
            WHEN s.compacted_at IS NOT NULL THEN 'compacted'
            ELSE 'sealed' END AS state,
       c.oid::pg_catalog.regclass AS relation,
       coalesce(s.bytes, pg_catalog.pg_total_relation_size(c.oid)) AS bytes,
       s.partitions,
       s.start_offsets || pg_catalog.array_fill(0::bigint,
           ARRAY[greatest(s.partitions - pg_catalog.cardinality(s.start_offsets), 0)]) AS start_offsets,
       s.created_at,
       s.sealed_at,
       s.compacted_at,
       CASE WHEN s.staged_by IS NULL THEN s.unlinked_at END AS unlinked_at
FROM topics_data.segment s
LEFT JOIN topics_data.topic t ON t.id = s.topic_id
LEFT JOIN pg_catalog.pg_class c
    ON c.relname = ('segment_' || s.id)::pg_catalog.name
    AND c.relnamespace = 'topics_data'::pg_catalog.regnamespace
LEFT JOIN pg_catalog.pg_class topic_table
    ON topic_table.relname = t.relation::pg_catalog.name
    AND topic_table.relnamespace = 'topic'::pg_catalog.regnamespace
WHERE CASE WHEN pg_catalog.pg_has_role('pg_monitor', 'USAGE') THEN true
           WHEN t.id IS NULL THEN pg_catalog.pg_has_role('pg_database_owner', 'USAGE')
           ELSE pg_catalog.has_table_privilege(topic_table.oid, 'SELECT, INSERT')
                OR pg_catalog.pg_has_role(topic_table.relowner, 'USAGE') END
ORDER BY t.name, s.position, s.id;
COMMENT ON VIEW topics_report.node_segments IS 'This node''s part of topics.segments';
GRANT SELECT ON topics_report.node_segments TO PUBLIC;
