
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
               member text, waiting_for int[])
LANGUAGE c STABLE STRICT ROWS 8 AS 'MODULE_PATHNAME', 'topics_lag_status';
COMMENT ON FUNCTION topics_data.lag_status IS 'A group''s rows of topics.lag';

CREATE FUNCTION topics_data.lane_status(group_id int)
RETURNS TABLE (partition int, lane int, state text, next_offset bigint, record_offset bigint,
               oldest_unread timestamptz, member text, xid xid, pid int, attempts int,
               last_error text, retry_at timestamptz, waiting_for int[])
LANGUAGE c STABLE STRICT ROWS 8 AS 'MODULE_PATHNAME', 'topics_lane_status';
COMMENT ON FUNCTION topics_data.lane_status IS 'A group''s rows of topics.lanes';

CREATE VIEW topics.groups AS
SELECT t.name AS topic, g.name AS group_name, g.owner, g.lanes, g.paused, g.members, g.protocol,
       g.config
FROM topics_data.topic t, topics_data.group_status(t.id) g;
COMMENT ON VIEW topics.groups IS 'The consumer groups that you may use, with their settings';

CREATE VIEW topics.members AS
SELECT t.name AS topic, g.name AS group_name, s.*
FROM topics_data.topic t, topics_data.group_status(t.id) g, topics_data.member_status(g.id) s;
COMMENT ON VIEW topics.members IS 'Each group''s members and the partitions that they have lanes in';

CREATE VIEW topics.lag AS
SELECT t.name AS topic, g.name AS group_name, s.*
FROM topics_data.topic t, topics_data.group_status(t.id) g, topics_data.lag_status(g.id) s;
COMMENT ON VIEW topics.lag IS 'How far each group is behind in each partition, in records and in time';

CREATE VIEW topics.lanes AS
SELECT t.name AS topic, g.name AS group_name, s.partition, s.lane, s.state, s.next_offset,
       s.record_offset, s.oldest_unread, s.member,
       topics_data.describe_transaction(s.xid, s.pid) AS locked_by, s.pid AS locking_pid,
       s.attempts, s.last_error, s.retry_at, s.waiting_for
FROM topics_data.topic t, topics_data.group_status(t.id) g, topics_data.lane_status(g.id) s;
COMMENT ON VIEW topics.lanes IS 'Each lane: the record that it is at, who holds it, and why it waits';

GRANT SELECT ON topics.groups, topics.members, topics.lag, topics.lanes TO PUBLIC;
