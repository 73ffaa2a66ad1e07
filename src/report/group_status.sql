
-- The functions behind these views return no rows for what their caller may not see.

CREATE FUNCTION topics_data.group_status(topic_id int)
RETURNS TABLE (id int, name text, owner regrole, lanes int, paused boolean, members int,
               protocol text, config jsonb)
LANGUAGE c STABLE STRICT ROWS 2 AS 'MODULE_PATHNAME', 'topics_group_status';
COMMENT ON FUNCTION topics_data.group_status IS 'A topic''s rows of topics.groups';

CREATE FUNCTION topics_data.member_status(group_id int)
RETURNS TABLE (member text, partitions int[], last_seen timestamptz, lanes int, state text)
LANGUAGE c STABLE STRICT ROWS 2 AS 'MODULE_PATHNAME', 'topics_member_status';
COMMENT ON FUNCTION topics_data.member_status IS 'A group''s rows of topics.members';

CREATE FUNCTION topics_data.lag_status(group_id int)
RETURNS TABLE (partition int, committed_offset bigint, lag bigint, oldest_unread timestamptz,
               member text, may_wait boolean, lost_records bigint)
LANGUAGE c STABLE STRICT ROWS 8 AS 'MODULE_PATHNAME', 'topics_lag_status';
COMMENT ON FUNCTION topics_data.lag_status IS 'A group''s rows of topics.lag';

CREATE FUNCTION topics_data.lane_status(group_id int)
RETURNS TABLE (partition int, lane int, state text, next_offset bigint, record_offset bigint,
               oldest_unread timestamptz, member text, xid xid, pid int, attempts int,
               last_error text, retry_at timestamptz, waits boolean, served_at timestamptz,
               resets bigint, skipped_records bigint, last_reset timestamptz)
LANGUAGE c STABLE STRICT ROWS 8 AS 'MODULE_PATHNAME', 'topics_lane_status';
COMMENT ON FUNCTION topics_data.lane_status IS 'A group''s rows of topics.lanes';

-- The next two can cost more than the rest of their views, so each has a function of its own,
-- which runs only for a query that asks for its column.

CREATE FUNCTION topics_data.dead_letter_count(group_id int)
RETURNS SETOF bigint
LANGUAGE c STABLE STRICT ROWS 1 AS 'MODULE_PATHNAME', 'topics_dead_letter_count';
COMMENT ON FUNCTION topics_data.dead_letter_count IS 'How many records a group has given up on';

CREATE FUNCTION topics_data.waiting_for(group_id int, partition int, first_lane int, last_lane int)
RETURNS SETOF int[]
LANGUAGE c STABLE STRICT ROWS 1 AS 'MODULE_PATHNAME', 'topics_waiting_for';
COMMENT ON FUNCTION topics_data.waiting_for IS
    'The partitions whose records from before a resize hold up some lanes, if any do';

CREATE FUNCTION topics_data.subscription_status(group_id int)
RETURNS TABLE (handler text, state text, problem text)
LANGUAGE c STABLE STRICT ROWS 1 AS 'MODULE_PATHNAME', 'topics_subscription_status';
COMMENT ON FUNCTION topics_data.subscription_status IS 'A group''s handler, and whether it is running';

CREATE VIEW topics_report.node_groups AS
SELECT t.name AS topic, g.name AS group_name, g.owner, g.lanes, g.paused, g.members, g.protocol,
       g.config, (SELECT topics_data.dead_letter_count(g.id)) AS dead_letters,
       s.handler, s.state AS handler_state, s.problem AS handler_problem
FROM topics_data.topic t, topics_data.group_status(t.id) g
LEFT JOIN LATERAL topics_data.subscription_status(g.id) s ON true;
COMMENT ON VIEW topics_report.node_groups IS 'This node''s part of topics.groups';

CREATE VIEW topics_report.node_members AS
SELECT t.name AS topic, g.name AS group_name, s.*
FROM topics_data.topic t, topics_data.group_status(t.id) g, topics_data.member_status(g.id) s;
COMMENT ON VIEW topics_report.node_members IS 'This node''s part of topics.members';

CREATE VIEW topics_report.node_lag AS
SELECT t.name AS topic, g.name AS group_name, s.partition, s.committed_offset, s.lag,
       s.oldest_unread, s.member,
       CASE WHEN s.may_wait THEN
           (SELECT topics_data.waiting_for(g.id, s.partition, 0, g.lanes - 1)) END AS waiting_for,
       s.lost_records
FROM topics_data.topic t, topics_data.group_status(t.id) g, topics_data.lag_status(g.id) s;
COMMENT ON VIEW topics_report.node_lag IS 'This node''s part of topics.lag';

CREATE VIEW topics_report.node_lanes AS
SELECT t.name AS topic, g.name AS group_name, s.partition, s.lane, s.state, s.next_offset,
       s.record_offset, s.oldest_unread, s.member,
       topics_data.describe_transaction(s.xid, s.pid) AS locked_by, s.pid AS locking_pid,
       s.attempts, s.last_error, s.retry_at,
       CASE WHEN s.waits THEN
           (SELECT topics_data.waiting_for(g.id, s.partition, s.lane, s.lane)) END AS waiting_for,
       coalesce(s.served_at, (SELECT c.created_at FROM topics_data.consumer_group c
                              WHERE c.id = g.id)) AS last_progress,
       s.resets, s.skipped_records, s.last_reset
FROM topics_data.topic t, topics_data.group_status(t.id) g, topics_data.lane_status(g.id) s;
COMMENT ON VIEW topics_report.node_lanes IS 'This node''s part of topics.lanes';

GRANT SELECT ON topics_report.node_groups, topics_report.node_members, topics_report.node_lag,
    topics_report.node_lanes TO PUBLIC;
