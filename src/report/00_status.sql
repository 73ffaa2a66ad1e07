
-- Each of these functions returns nothing for what its caller may not see.

CREATE FUNCTION topics_data.topic_status(topic_id int)
RETURNS TABLE (partitions int, relation regclass, key_type regtype, value_type regtype, config jsonb)
LANGUAGE c STABLE STRICT ROWS 1 AS 'MODULE_PATHNAME', 'topics_topic_status';
COMMENT ON FUNCTION topics_data.topic_status IS 'A row of topics.list';

CREATE FUNCTION topics_data.partition_status(topic_id int)
RETURNS TABLE (partition int, start_offset bigint, high_watermark bigint, end_offset bigint,
               xid xid, pid int, writable boolean)
LANGUAGE c STABLE STRICT ROWS 8 AS 'MODULE_PATHNAME', 'topics_partition_status';
COMMENT ON FUNCTION topics_data.partition_status IS 'A topic''s rows of topics.partitions';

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

CREATE FUNCTION topics_data.describe_transaction(xid xid, pid int)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
SELECT CASE
    WHEN pid IS NOT NULL THEN pg_catalog.format('process %s', pid)
    WHEN xid IS NOT NULL THEN coalesce(
        (SELECT pg_catalog.format('prepared transaction %L', p.gid)
         FROM pg_catalog.pg_prepared_xacts p WHERE p.transaction = xid),
        pg_catalog.format('transaction %s', xid))
END
$$;
COMMENT ON FUNCTION topics_data.describe_transaction IS 'Names an open transaction for a view';

CREATE VIEW topics.list AS
SELECT t.name AS topic, s.partitions, s.relation, s.config,
       (SELECT pg_catalog.sum(pg_catalog.pg_total_relation_size(c.oid))::bigint
        FROM topics_data.segment g
        JOIN pg_catalog.pg_class c
          ON c.relname = pg_catalog.format('segment_%s', g.id)::name
         AND c.relnamespace = (SELECT n.oid FROM pg_catalog.pg_namespace n
                               WHERE n.nspname = 'topics_data')
        WHERE g.topic_id = t.id AND g.unlinked_at IS NULL) AS bytes,
       s.key_type, s.value_type,
       (SELECT c.relowner::regrole FROM pg_catalog.pg_class c WHERE c.oid = s.relation) AS owner
FROM topics_data.topic t, topics_data.topic_status(t.id) s;
COMMENT ON VIEW topics.list IS 'The topics that you may use, with their settings and size on disk';

CREATE VIEW topics.partitions AS
SELECT t.name AS topic, s.partition, s.start_offset, s.high_watermark, s.end_offset,
       topics_data.describe_transaction(s.xid, s.pid) AS blocked_by, s.pid AS blocking_pid,
       s.writable
FROM topics_data.topic t, topics_data.partition_status(t.id) s;
COMMENT ON VIEW topics.partitions IS
    'Each partition''s offsets, and the open transaction that its readers wait for, if any';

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

GRANT SELECT ON topics.list, topics.partitions, topics.groups, topics.members, topics.lag,
    topics.lanes TO PUBLIC;
