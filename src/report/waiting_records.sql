
-- The last condition is on the topic's table, as a role that may only write or monitor sees no keys.
CREATE VIEW topics_report.node_scheduled WITH (security_barrier) AS
SELECT t.name AS topic, s.id, topics.show_key(s.key) AS key, s.deliver_at
FROM topics_data.topic t
CROSS JOIN topics_data.topic_status(t.id) status
JOIN topics_data.scheduled s ON s.topic_id = t.id
WHERE pg_catalog.has_table_privilege(status.relation, 'SELECT');
COMMENT ON VIEW topics_report.node_scheduled IS 'This node''s part of topics.scheduled';
GRANT SELECT ON topics_report.node_scheduled TO PUBLIC;

CREATE FUNCTION topics_data.overdue_status(topic text)
RETURNS TABLE (records bigint, due_at timestamptz)
LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'topics_overdue_status';
COMMENT ON FUNCTION topics_data.overdue_status IS
    'How many of a topic''s scheduled records are past their time, and the time of the first';

CREATE VIEW topics_report.node_overdue AS
SELECT t.name AS topic, o.* FROM topics_data.topic t, topics_data.overdue_status(t.name) o;
COMMENT ON VIEW topics_report.node_overdue IS 'This node''s scheduled records that are past their time';
GRANT SELECT ON topics_report.node_overdue TO PUBLIC;
