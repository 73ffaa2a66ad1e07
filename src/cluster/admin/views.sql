
-- Each view topics_report.node_X shows what this node has.  Here it becomes topics.X, which has
-- those rows for ordinary topics, and puts every node's together for distributed ones.

CREATE FUNCTION topics_data.node_rows(view text, topic_name text, OUT node int, OUT fields json)
RETURNS SETOF record LANGUAGE c STABLE STRICT ROWS 8 AS 'MODULE_PATHNAME', 'topics_node_rows';
COMMENT ON FUNCTION topics_data.node_rows IS 'A distributed topic''s rows in a view, from each node that answers';

CREATE VIEW topics_report.distributed AS
SELECT name, id, owners FROM topics_data.topic WHERE owners IS NOT NULL;
COMMENT ON VIEW topics_report.distributed IS 'The distributed topics';

CREATE VIEW topics.list AS
SELECT * FROM topics_report.node_list
WHERE topic <> ALL (ARRAY(SELECT name FROM topics_report.distributed))
UNION ALL
SELECT t.name, l.partitions, l.relation, l.config,
       (SELECT sum((fields ->> 'bytes')::bigint)::bigint FROM topics_data.node_rows('list', t.name)),
       l.key_type, l.value_type, l.owner,
       (SELECT max((fields ->> 'last_write')::timestamptz) FROM topics_data.node_rows('list', t.name))
FROM topics_report.distributed t
JOIN topics_report.node_list l ON l.topic = t.name;
COMMENT ON VIEW topics.list IS 'The topics that you may use, with their settings and size on disk';

-- A partition whose owner does not answer keeps its row.  As a move commits, two may answer.
CREATE VIEW topics_report.distributed_partitions AS
SELECT t.name AS topic, p.*
FROM topics_report.distributed t
CROSS JOIN topics_data.topic_status(t.id)  -- no row unless the caller may see the topic
CROSS JOIN LATERAL (
    SELECT DISTINCT ON (o.number) o.number::int - 1 AS partition, r.start_offset, r.high_watermark,
           r.end_offset, r.blocked_by, r.blocking_pid, r.blocked_since,
           topics_data.node_name(o.node::int) AS node
    FROM unnest(t.owners) WITH ORDINALITY AS o (node, number)
    LEFT JOIN (topics_data.node_rows('partitions', t.name) n
               CROSS JOIN json_populate_record(NULL::topics_report.node_partitions, n.fields) r)
        ON r.partition = o.number - 1
    ORDER BY o.number, r.end_offset DESC) p;
COMMENT ON VIEW topics_report.distributed_partitions IS 'What the owners say of their partitions';

CREATE VIEW topics.partitions AS
SELECT * FROM topics_report.node_partitions
WHERE topic <> ALL (ARRAY(SELECT name FROM topics_report.distributed))
UNION ALL
SELECT topic, partition, start_offset, high_watermark, end_offset,
       CASE WHEN end_offset IS NULL THEN 'node ' || node || ', which does not answer' ELSE blocked_by END,
       blocking_pid, true, blocked_since
FROM topics_report.distributed_partitions;
COMMENT ON VIEW topics.partitions IS
    'Each partition''s offsets, and the open transaction that its readers wait for, if any';

CREATE VIEW topics_report.reach AS
SELECT topic, partition, node, end_offset IS NULL AS unreachable FROM topics_report.distributed_partitions;
COMMENT ON VIEW topics_report.reach IS 'Whether the owner of each partition answers';

CREATE VIEW topics.groups AS
SELECT * FROM topics_report.node_groups
WHERE topic <> ALL (ARRAY(SELECT name FROM topics_report.distributed))
UNION ALL
SELECT t.name, g.*
FROM topics_report.distributed t, LATERAL (
    SELECT DISTINCT ON (r.group_name) r.group_name, r.owner, r.lanes, r.paused,
           (sum(r.members) OVER nodes)::int, max(r.protocol) OVER nodes, r.config,
           (sum(r.dead_letters) OVER nodes)::bigint, r.handler, r.handler_state,
           'on node ' || topics_data.node_name(n.node) || ': ' || r.handler_problem
    FROM topics_data.node_rows('groups', t.name) n,
         json_populate_record(NULL::topics_report.node_groups, n.fields) r
    WINDOW nodes AS (PARTITION BY r.group_name)
    ORDER BY r.group_name, n.node <> ALL (t.owners), r.handler_problem IS NULL, n.node) g;
COMMENT ON VIEW topics.groups IS 'The consumer groups that you may use, with their settings';

CREATE VIEW topics.members AS
SELECT * FROM topics_report.node_members
WHERE topic <> ALL (ARRAY(SELECT name FROM topics_report.distributed))
UNION ALL
SELECT t.name, r.group_name, r.member, r.partitions, r.last_seen, r.lanes, r.state
FROM topics_report.distributed t, topics_data.node_rows('members', t.name) n,
     json_populate_record(NULL::topics_report.node_members, n.fields) r;
COMMENT ON VIEW topics.members IS 'Each group''s members and the partitions that they have lanes in';

-- A group that its first use has made on some nodes has read nothing on the others.
CREATE VIEW topics.lag AS
SELECT * FROM topics_report.node_lag
WHERE topic <> ALL (ARRAY(SELECT name FROM topics_report.distributed))
UNION ALL
SELECT t.name, l.*
FROM topics_report.distributed t, LATERAL (
    SELECT DISTINCT ON (g.group_name, p.partition) g.group_name, p.partition,
           coalesce(r.committed_offset, p.start_offset), coalesce(r.lag, p.high_watermark - p.start_offset),
           r.oldest_unread, r.member, r.waiting_for, coalesce(r.lost_records, 0 * p.start_offset)
    FROM (SELECT DISTINCT fields ->> 'group_name' AS group_name FROM topics_data.node_rows('groups', t.name)) g
    CROSS JOIN (SELECT * FROM topics_report.distributed_partitions WHERE topic = t.name OFFSET 0) p
    LEFT JOIN (topics_data.node_rows('lag', t.name) n
               CROSS JOIN json_populate_record(NULL::topics_report.node_lag, n.fields) r)
        ON r.group_name = g.group_name AND r.partition = p.partition
    ORDER BY g.group_name, p.partition, r.committed_offset DESC) l;
COMMENT ON VIEW topics.lag IS 'How far each group is behind in each partition, in records and in time';

CREATE VIEW topics.lanes AS
SELECT * FROM topics_report.node_lanes
WHERE topic <> ALL (ARRAY(SELECT name FROM topics_report.distributed))
UNION ALL
SELECT t.name, r.group_name, r.partition, r.lane, r.state, r.next_offset, r.record_offset, r.oldest_unread,
       r.member, r.locked_by, r.locking_pid, r.attempts, r.last_error, r.retry_at, r.waiting_for,
       r.last_progress, r.resets, r.skipped_records, r.last_reset
FROM topics_report.distributed t, topics_data.node_rows('lanes', t.name) n,
     json_populate_record(NULL::topics_report.node_lanes, n.fields) r;
COMMENT ON VIEW topics.lanes IS 'Each lane: the record that it is at, who holds it, and why it waits';

-- Another node's segment is no table here.
CREATE VIEW topics.segments AS
SELECT * FROM topics_report.node_segments
UNION ALL
SELECT t.name COLLATE "default", r.segment, r.state, NULL, r.bytes, r.partitions, r.start_offsets,
       r.created_at, r.sealed_at, r.compacted_at, r.unlinked_at
FROM topics_report.distributed t, topics_data.node_rows('segments', t.name) n,
     jsonb_populate_record(NULL::topics_report.node_segments, n.fields::jsonb - 'relation') r
WHERE n.node <> topics_data.local_node();
COMMENT ON VIEW topics.segments IS 'The tables that hold each topic''s records, oldest first';

CREATE VIEW topics.maintenance AS
SELECT * FROM topics_report.node_maintenance
WHERE (topic = ANY (ARRAY(SELECT name FROM topics_report.distributed))) IS NOT TRUE
UNION ALL
SELECT t.name COLLATE "default", min(r.last_run), min(r.next_run), max(r.late),
       string_agg('on node ' || topics_data.node_name(n.node) || ': ' || r.problem, '; '), bool_or(r.erasing)
FROM topics_report.distributed t, topics_data.node_rows('maintenance', t.name) n,
     json_populate_record(NULL::topics_report.node_maintenance, n.fields) r
GROUP BY 1;
COMMENT ON VIEW topics.maintenance IS 'When each topic was last maintained, how late that is, and why';

CREATE VIEW topics.kafka_partitioners AS
SELECT * FROM topics_report.node_kafka_partitioners
WHERE topic <> ALL (ARRAY(SELECT name FROM topics_report.distributed))
UNION ALL
SELECT t.name, r.partitioner, r.matches, min(r.first_seen_at), max(r.last_seen_at)
FROM topics_report.distributed t, topics_data.node_rows('kafka_partitioners', t.name) n,
     json_populate_record(NULL::topics_report.node_kafka_partitioners, n.fields) r
GROUP BY 1, 2, 3;
COMMENT ON VIEW topics.kafka_partitioners IS 'The partitioners that fit the keys of Kafka producers';

CREATE VIEW topics.scheduled AS
SELECT * FROM topics_report.node_scheduled
UNION ALL
SELECT t.name, r.id, r.key, r.deliver_at
FROM topics_report.distributed t, topics_data.node_rows('scheduled', t.name) n,
     json_populate_record(NULL::topics_report.node_scheduled, n.fields) r
WHERE n.node <> topics_data.local_node();
COMMENT ON VIEW topics.scheduled IS 'The records that wait for their time, in the topics that you may read';

CREATE VIEW topics_report.overdue AS
SELECT * FROM topics_report.node_overdue
WHERE topic <> ALL (ARRAY(SELECT name FROM topics_report.distributed))
UNION ALL
SELECT t.name, sum(r.records)::bigint, min(r.due_at)
FROM topics_report.distributed t, topics_data.node_rows('overdue', t.name) n,
     json_populate_record(NULL::topics_report.node_overdue, n.fields) r
GROUP BY 1;
COMMENT ON VIEW topics_report.overdue IS 'The scheduled records that are past their time';

GRANT SELECT ON topics.list, topics.partitions, topics.groups, topics.members, topics.lag, topics.lanes,
    topics.segments, topics.maintenance, topics.kafka_partitioners, topics.scheduled,
    topics_report.reach, topics_report.overdue TO PUBLIC;
