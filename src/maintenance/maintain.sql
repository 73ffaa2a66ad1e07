
CREATE PROCEDURE topics.maintain(topic text DEFAULT NULL)
AS 'MODULE_PATHNAME', 'topics_maintain' LANGUAGE C;
COMMENT ON PROCEDURE topics.maintain IS
    'Rolls, expires and compacts one topic now, or all that the caller owns';

CREATE FUNCTION topics.delete_records(topic text, partition int, before_offset bigint)
RETURNS bigint
AS 'MODULE_PATHNAME', 'topics_delete_records' LANGUAGE C;
COMMENT ON FUNCTION topics.delete_records IS
    'Moves a partition''s start offset forward and returns it; -1 deletes all records';

CREATE FUNCTION topics_data.maintenance_status()
RETURNS TABLE (topic text, last_run timestamptz, next_run timestamptz, late interval, problem text)
AS 'MODULE_PATHNAME', 'topics_maintenance_status' LANGUAGE C;
COMMENT ON FUNCTION topics_data.maintenance_status IS 'The rows of topics.maintenance';

CREATE VIEW topics_report.node_maintenance AS
SELECT s.*, EXISTS (SELECT FROM topics_data.topic t
                    WHERE t.name = s.topic AND t.erasing_since IS NOT NULL) AS erasing
FROM topics_data.maintenance_status() s;
COMMENT ON VIEW topics_report.node_maintenance IS 'This node''s part of topics.maintenance';
GRANT SELECT ON topics_report.node_maintenance TO PUBLIC;
