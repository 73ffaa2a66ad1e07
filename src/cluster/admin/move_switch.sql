
-- What each node does in a move's switch.  move.sql calls these, with "p" as the partition.

CREATE FUNCTION topics_data.lock_for_move(topic_name text, what text, timeout_ms int) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_lock_for_move';
COMMENT ON FUNCTION topics_data.lock_for_move IS 'Locks a topic''s layout, and perhaps its consumers, groups, placement or table';

CREATE FUNCTION topics_data.roll_for_move(topic_name text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_roll_for_move';
COMMENT ON FUNCTION topics_data.roll_for_move IS 'Rolls at once, even in a transaction that will be prepared';

CREATE FUNCTION topics_data.request_maintenance(topic_name text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_request_maintenance';
COMMENT ON FUNCTION topics_data.request_maintenance IS 'Asks for a pass over a topic';

CREATE FUNCTION topics_data.force_lanes(topic_name text, group_name text, lanes int) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_force_lanes';
COMMENT ON FUNCTION topics_data.force_lanes IS 'Puts so many lanes in force, or the configured number';

CREATE FUNCTION topics_data.adopt_group(topic_name text, fields jsonb) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_adopt_group';
COMMENT ON FUNCTION topics_data.adopt_group IS 'Makes a group that another node has, if it is missing here';

CREATE FUNCTION topics_data.with_offset(offsets bigint[], p int, new_offset bigint) RETURNS bigint[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ($1 || array_fill(0::bigint, ARRAY[$2]))[:$2] || $3 || $1[$2 + 2:]
$$;
COMMENT ON FUNCTION topics_data.with_offset IS 'An array by partition, with one element replaced';

-- The second partition is that of redriven records; see group/position_store.h.
CREATE FUNCTION topics_data.newest_positions(topic int, p int) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT to_jsonb(c) FROM topics_data.consumer_group g, generate_series(0, g.lanes - 1) l, unnest(ARRAY[p, p + 10000]) q,
    LATERAL (SELECT * FROM topics_data.stored_cursor WHERE (group_id, partition, lane) = (g.id, q, l)
             ORDER BY version DESC LIMIT 1) c
    WHERE g.topic_id = topic;
END
$$;
COMMENT ON FUNCTION topics_data.newest_positions IS 'Every group''s positions in a partition';

-- Deleting positions would take as long as they have versions, so each gets one more.
CREATE FUNCTION topics_data.replace_positions(topic int, p int, positions jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    groups int[] := ARRAY(SELECT id FROM topics_data.consumer_group WHERE topic_id = topic);
BEGIN
    DELETE FROM topics_data.done_range WHERE group_id = ANY (groups) AND partition IN (p, p + 10000);
    DELETE FROM topics_data.redriven WHERE group_id = ANY (groups) AND partition = p;
    UPDATE topics_data.consumer_group SET generation = generation + 1 WHERE topic_id = topic;
    INSERT INTO topics_data.cursor
    SELECT r.*
    FROM (SELECT group_id, partition, lane, fields FROM jsonb_array_elements(positions) fields,
          jsonb_to_record(fields) AS (group_id int, partition int, lane int)) n
    FULL JOIN (SELECT o.* FROM topics_data.newest_positions(topic, p) fields,
               jsonb_to_record(fields) AS o (group_id int, partition int, lane int, version bigint, lease int)) o
        USING (group_id, partition, lane),
    jsonb_populate_record(NULL::topics_data.stored_cursor,
        jsonb_build_object('group_id', group_id, 'partition', partition, 'lane', lane, 'next_offset', -1,
                           'served_at', now(), 'delivered_to', 0, 'suspect_offset', 0, 'attempts', 0)
        || coalesce(n.fields, '{}')
        || jsonb_build_object('version', coalesce(o.version, 0) + 1, 'member_id', 0,
                              'lease', (coalesce(o.lease, 0) + 1::bigint)::bit(32)::int)) r;
END
$$;
COMMENT ON FUNCTION topics_data.replace_positions IS 'Sets a partition''s positions, unsets its others, and voids its receipts';

CREATE FUNCTION topics_data.lanes_in_force(topic_name text) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_object_agg(g.name, g.lanes), '{}')
    FROM topics_data.consumer_group g JOIN topics_data.topic t ON t.id = g.topic_id WHERE t.name = $1
$$;
COMMENT ON FUNCTION topics_data.lanes_in_force IS 'The number of lanes of each of a topic''s groups';

CREATE FUNCTION topics_data.match_lanes(topic_name text, theirs jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT topics_data.force_lanes($1, key, ($2 -> key)::int)
    FROM jsonb_each(topics_data.lanes_in_force($1)) WHERE value IS DISTINCT FROM $2 -> key
$$;
COMMENT ON FUNCTION topics_data.match_lanes IS 'Gives each group the lanes that it has, or will get, on a move''s target';

CREATE FUNCTION topics_data.describe_partition(topic_name text, p int) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET bytea_output = hex AS $$
BEGIN
    RETURN (SELECT jsonb_build_object(
        'start_offset', coalesce(t.start_offsets[p + 1], 0),
        'lost_below', coalesce(t.lost_below[p + 1], 0),
        'active_from', (SELECT max(start_offsets[p + 1]) FROM topics_data.segment
                        WHERE topic_id = t.id AND unlinked_at IS NULL),
        'epoch', coalesce(t.epoch_bases[p + 1], 0) + topics.timeline(),
        'spans', ARRAY(SELECT jsonb_build_object('first_write', first_write, 'last_write', last_write,
                                                 'complete', complete, 'end_offset', end_offsets[p + 1])
                       FROM (SELECT *, lag(end_offsets[p + 1]) OVER (ORDER BY number) AS from_offset
                             FROM topics_data.write_span WHERE topic_id = t.id) s
                       WHERE end_offsets[p + 1] > coalesce(from_offset, 0)),
        'groups', ARRAY(SELECT to_jsonb(g) - 'secret' || jsonb_build_object('owner', pg_get_userbyid(g.owner))
                        FROM topics_data.stored_consumer_group g WHERE g.topic_id = t.id ORDER BY g.name),
        'cursor', ARRAY(SELECT topics_data.newest_positions(t.id, p)),
        'done_range', ARRAY(SELECT to_jsonb(d) FROM topics_data.stored_done_range d
                            WHERE d.group_id = ANY (ids) AND d.partition IN (p, p + 10000)),
        'redriven', ARRAY(SELECT to_jsonb(r) FROM topics_data.stored_redriven r
                          WHERE r.group_id = ANY (ids) AND r.partition = p),
        'kafka', ARRAY(SELECT to_jsonb(k) FROM (
                           SELECT DISTINCT ON (producer_id) * FROM topics_data.stored_kafka_producer
                           WHERE topic_id = t.id AND partition = p ORDER BY producer_id, version DESC) k))
    FROM topics_data.topic t,
    LATERAL (SELECT array_agg(id) FROM topics_data.consumer_group WHERE topic_id = t.id) AS groups (ids)
    WHERE t.name = topic_name);
END
$$;
COMMENT ON FUNCTION topics_data.describe_partition IS 'All that moves with a partition, but for its batches';

CREATE FUNCTION topics_data.with_local_groups(topic int, state jsonb, table_name text) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT coalesce(jsonb_agg(r || jsonb_build_object('group_id', g.id)), '[]')
    FROM jsonb_array_elements($2 -> $3) r
    JOIN jsonb_to_recordset($2 -> 'groups') AS theirs (id int, name text) ON theirs.id = (r -> 'group_id')::int
    JOIN topics_data.consumer_group g ON g.topic_id = $1 AND g.name = theirs.name
$$;
COMMENT ON FUNCTION topics_data.with_local_groups IS 'Rows from describe_partition, with this node''s ids of groups';

CREATE FUNCTION topics_data.attach_groups(topic_name text, topic int, p int, state jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    PERFORM topics_data.adopt_group(topic_name, g) FROM jsonb_array_elements(state -> 'groups') g;
    PERFORM topics_data.lock_for_move(topic_name, 'groups', 1);
    IF EXISTS (SELECT FROM jsonb_to_recordset(state -> 'groups') AS theirs (name text, lanes int)
               JOIN topics_data.consumer_group g ON g.topic_id = topic AND g.name = theirs.name
               WHERE g.lanes <> theirs.lanes) THEN
        RAISE 'a group of topic "%" was made during a move', topic_name USING ERRCODE = 'serialization_failure';
    END IF;

    -- A group that the source lacks starts at the earliest record, as its first use there would.
    PERFORM topics_data.replace_positions(topic, p, topics_data.with_local_groups(topic, state, 'cursor') || to_jsonb(ARRAY(
        SELECT jsonb_build_object('group_id', g.id, 'partition', p, 'lane', lane, 'next_offset', state -> 'start_offset')
        FROM topics_data.consumer_group g, generate_series(0, g.lanes - 1) lane
        WHERE g.topic_id = topic AND (state -> 'start_offset')::bigint > 0
          AND g.name NOT IN (SELECT theirs ->> 'name' FROM jsonb_array_elements(state -> 'groups') theirs))));
    INSERT INTO topics_data.done_range SELECT * FROM jsonb_populate_recordset(
        NULL::topics_data.stored_done_range, topics_data.with_local_groups(topic, state, 'done_range'));
    INSERT INTO topics_data.redriven SELECT * FROM jsonb_populate_recordset(
        NULL::topics_data.stored_redriven, topics_data.with_local_groups(topic, state, 'redriven'));
END
$$;
COMMENT ON FUNCTION topics_data.attach_groups IS 'Takes over the positions in a partition that has arrived';

/*
 * Retention goes from the first segment on, so the staged ones go between ours in order of expiry.
 * They have no offsets of other partitions, and ours have none of this one.  All get positions
 * above the old ones, so that maintenance which is under way does not pass over any.
 */
CREATE FUNCTION topics_data.attach_segments(topic int, p int, move int, end_offset bigint) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH listed AS (
        SELECT id, position, start_offsets, staged_by IS NOT NULL AS staged,
               coalesce(CASE WHEN marked_offsets = lead(start_offsets) OVER (PARTITION BY staged_by ORDER BY position)
                             THEN marked_at END, sealed_at, 'infinity') AS written_by
        FROM topics_data.segment WHERE topic_id = $1 AND (unlinked_at IS NULL OR staged_by = $3)
    ), timed AS (
        SELECT *, max(written_by) OVER (PARTITION BY staged ORDER BY position) AS expiry FROM listed
    ), merged AS (
        SELECT id, row_number() OVER (ORDER BY expiry, staged, position) AS number,
               min(position) FILTER (WHERE staged) OVER following AS first_offset,
               min(position) FILTER (WHERE NOT staged) OVER following AS next_of_ours
        FROM timed WINDOW following AS (ORDER BY expiry DESC, staged DESC, position DESC)
    )
    UPDATE topics_data.segment s
    SET position = m.number + (SELECT max(position) + 1 FROM listed WHERE NOT staged),
        start_offsets = topics_data.with_offset(ours.start_offsets, $2, coalesce(m.first_offset, $4)),
        staged_by = NULL, unlinked_at = NULL
    FROM merged m JOIN listed ours ON ours.position = m.next_of_ours AND NOT ours.staged
    WHERE s.topic_id = $1 AND s.id = m.id
$$;
COMMENT ON FUNCTION topics_data.attach_segments IS 'Makes a move''s staged segments part of the log';

-- The spans of both nodes are merged by time.  The last keeps its number, as maintenance adds the next.
CREATE FUNCTION topics_data.attach_spans(topic int, p int, spans jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH ours AS (
        DELETE FROM topics_data.write_span WHERE topic_id = $1 AND $3 <> '[]' RETURNING *
    ), merged AS (
        SELECT *, count(*) OVER () - row_number() OVER by_time AS age, max(number) OVER () AS last_number,
               max(number) OVER by_time AS last_of_ours, max(end_offset) OVER by_time AS reached
        FROM (SELECT first_write, last_write, complete, NULL::bigint AS end_offset, number FROM ours
              UNION ALL
              SELECT *, NULL FROM jsonb_to_recordset($3)
                  AS (first_write timestamptz, last_write timestamptz, complete boolean, end_offset bigint)) s
        WINDOW by_time AS (ORDER BY last_write, number, end_offset)
    )
    INSERT INTO topics_data.write_span (topic_id, number, first_write, last_write, complete, end_offsets)
    SELECT $1, coalesce(m.last_number, -1) - m.age, m.first_write, m.last_write, m.complete,
           topics_data.with_offset(ours.end_offsets, $2, coalesce(m.reached, 0))
    FROM merged m LEFT JOIN ours ON ours.number = m.last_of_ours
$$;
COMMENT ON FUNCTION topics_data.attach_spans IS 'Takes over when the records of a partition that has arrived were written';

CREATE FUNCTION topics_data.attach_partition(topic_name text, p int, move int, copied bigint, state jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    topic int := (SELECT id FROM topics_data.topic WHERE name = topic_name);
    end_offset bigint := greatest(copied, (state ->> 'start_offset')::bigint, (state ->> 'active_from')::bigint);
BEGIN
    PERFORM topics_data.attach_groups(topic_name, topic, p, state);
    IF NOT topics_data.import_producers(topic, state || '{"named": []}') THEN
        RAISE 'another node has sent bad sequences for topic "%"', topic_name
        USING ERRCODE = 'data_corrupted', HINT = 'Install the same version of pg_topics on every node.';
    END IF;
    PERFORM topics_data.attach_spans(topic, p, state -> 'spans');

    -- The tail cache goes by the active segment, so a new one makes it forget the partition.
    PERFORM topics_data.roll_for_move(topic_name);
    PERFORM topics_data.attach_segments(topic, p, move, end_offset);
    UPDATE topics_data.topic t
    SET start_offsets = topics_data.with_offset(start_offsets, p, (state ->> 'start_offset')::bigint),
        lost_below = topics_data.with_offset(lost_below, p, (state ->> 'lost_below')::bigint)
    WHERE id = topic;

    -- No failover that this node has had cut anything of what has arrived.
    UPDATE topics_data.timeline SET start_offsets = topics_data.with_offset(start_offsets, p, end_offset)
    WHERE topic_id = topic;
END
$$;
COMMENT ON FUNCTION topics_data.attach_partition IS 'The target''s part of a switch, which set_owner must follow';

CREATE FUNCTION topics_data.detach_partition(topic_name text, p int) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    topic int := (SELECT id FROM topics_data.topic WHERE name = topic_name);
BEGIN
    PERFORM topics_data.replace_positions(topic, p, '[]');
    DELETE FROM topics_data.erased WHERE topic_id = topic AND partition = p;
    UPDATE topics_data.write_span SET end_offsets = topics_data.with_offset(end_offsets, p, 0) WHERE topic_id = topic;

    -- New positions tell a compaction under way that it has counted records which are gone.
    PERFORM topics_data.roll_for_move(topic_name);
    UPDATE topics_data.segment s
    SET position = n.position, start_offsets = topics_data.with_offset(start_offsets, p, 0),
        marked_offsets = CASE WHEN marked_offsets IS NOT NULL THEN topics_data.with_offset(marked_offsets, p, 0) END,
        leftovers_since = coalesce(leftovers_since, CASE WHEN n.has_rows THEN clock_timestamp() END)
    FROM (SELECT id, max(position) OVER () + 1 + row_number() OVER (ORDER BY position) AS position,
                 lead(start_offsets[p + 1]) OVER (ORDER BY position) > coalesce(start_offsets[p + 1], 0) AS has_rows
          FROM topics_data.segment WHERE topic_id = topic AND unlinked_at IS NULL) n
    WHERE s.topic_id = topic AND s.id = n.id;
    UPDATE topics_data.topic t
    SET start_offsets = topics_data.with_offset(start_offsets, p, 0), lost_below = topics_data.with_offset(lost_below, p, 0)
    WHERE id = topic;
END
$$;
COMMENT ON FUNCTION topics_data.detach_partition IS 'The source''s part of a switch, which set_owner must follow';

CREATE FUNCTION topics_data.set_owner(topic_name text, p int, node int, epoch_base bigint) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE topics_data.topic SET epoch_bases = topics_data.with_offset(epoch_bases, $2, $4) WHERE name = $1;
    SELECT topics_data.set_owners($1, topics_data.with_offset(owners, $2, $3)) FROM topics_data.topic WHERE name = $1;
$$;
COMMENT ON FUNCTION topics_data.set_owner IS 'Changes one partition in this node''s map';

REVOKE ALL ON FUNCTION topics_data.lock_for_move, topics_data.roll_for_move, topics_data.request_maintenance,
    topics_data.force_lanes, topics_data.adopt_group, topics_data.with_offset, topics_data.newest_positions,
    topics_data.replace_positions, topics_data.lanes_in_force, topics_data.match_lanes,
    topics_data.describe_partition, topics_data.with_local_groups, topics_data.attach_groups,
    topics_data.attach_segments, topics_data.attach_spans, topics_data.attach_partition,
    topics_data.detach_partition, topics_data.set_owner FROM PUBLIC;
