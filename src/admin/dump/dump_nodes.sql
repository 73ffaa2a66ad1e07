
-- A dump has a distributed topic as one ordinary topic, which any server can restore.

CREATE FUNCTION topics_data.dump_of_node() RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT to_jsonb(d)::text FROM topics_data.dump_catalog(true) WITH ORDINALITY d
    UNION ALL
    SELECT jsonb_build_object('topic', t.name, 'kind', 'ends', 'fields',
        (SELECT jsonb_object_agg(partition, end_offset) FROM topics_data.partition_status(t.id)))::text
    FROM topics_data.topic t WHERE t.owners IS NOT NULL;
END
$$;
COMMENT ON FUNCTION topics_data.dump_of_node IS 'This node''s rows of a dump of the distributed topics, and where its partitions end';

CREATE FUNCTION topics_data.fail_dump(topic_name text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE 'a partition of topic "%" has moved to another node during the dump', topic_name
    USING ERRCODE = 'serialization_failure', HINT = 'Dump again.';
END
$$;
COMMENT ON FUNCTION topics_data.fail_dump IS 'Raises the error for nodes that disagree on a topic''s owners';

CREATE FUNCTION topics_data.merge_dumps(OUT topic text, OUT kind text, OUT fields jsonb, OUT node int,
    OUT segment bigint, OUT erasing_topic int, OUT partitions bigint[])
RETURNS SETOF record LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH subject AS (
        SELECT name AS topic, partitions, owners FROM topics_data.topic WHERE owners IS NOT NULL
    ), part AS MATERIALIZED (
        SELECT n.node, r.*
        FROM (SELECT DISTINCT topics_data.nodes_of(owners) FROM subject) AS n (node),
             topics_data.ask_node(n.node, 'SELECT topics_data.dump_of_node()', '{}') a,
             jsonb_to_record(a::jsonb) AS r (topic text COLLATE "C", kind text, fields jsonb, segment bigint,
                                             erasing_topic int, ordinality bigint)
        WHERE r.topic IN (SELECT topic FROM subject)
    ), owned AS MATERIALIZED (
        -- Each node says which partitions it owns under its own snapshot.
        SELECT b.topic, b.node, p, coalesce((b.fields -> 'start_offsets' ->> p)::bigint, 0) AS start_offset,
               coalesce((b.fields -> 'lost_below' ->> p)::bigint, 0) AS lost_below,
               (e.fields ->> p::text)::bigint AS end_offset
        FROM part b JOIN part e ON (e.topic, e.node, e.kind) = (b.topic, b.node, 'ends'),
             generate_series(0, jsonb_array_length(b.fields -> 'owners') - 1) p
        WHERE b.kind = 'begin' AND (b.fields -> 'owners' ->> p)::int = b.node
    ), owner AS MATERIALIZED (
        SELECT topic, node, array_agg(p::bigint) AS partitions FROM owned GROUP BY 1, 2
    ), segment AS MATERIALIZED (
        -- All nodes' segments form one log, in the order of their sealing, which is that of expiry.
        SELECT *, row_number() OVER (PARTITION BY topic ORDER BY sealed_at, node, ordinality) AS position,
               count(*) OVER (PARTITION BY topic) AS last_position
        FROM (SELECT s.*, max(coalesce((s.fields ->> 'sealed_at')::timestamptz, 'infinity'))
                          OVER (PARTITION BY topic, node ORDER BY ordinality) AS sealed_at
              FROM part s JOIN owner USING (topic, node) WHERE kind = 'segment') s
    ), start AS (
        -- In another node's segment a partition is empty, and starts where it next has records.
        SELECT topic, position, jsonb_agg(coalesce(start_offset, end_offset) ORDER BY p) AS offsets
        FROM (SELECT s.topic, s.position, o.p, o.end_offset,
                     min(coalesce((s.fields -> 'start_offsets' ->> o.p)::bigint, 0)) FILTER (WHERE s.node = o.node)
                     OVER (PARTITION BY s.topic, o.p ORDER BY s.position DESC) AS start_offset
              FROM segment s JOIN owned o USING (topic)) s
        GROUP BY 1, 2
    ), grp AS MATERIALIZED (
        SELECT topic, node, fields ->> 'name' AS name, (fields ->> 'lanes')::int AS lanes, fields,
               node = min(node) OVER same AS is_kept,
               max((fields ->> 'generation')::int) OVER same AS generation
        FROM part WHERE kind = 'group' WINDOW same AS (PARTITION BY topic, fields ->> 'name')
    ), restart AS MATERIALIZED (
        -- An owner may lack a group, or have yet to change its lanes.  All lanes then start together.
        SELECT g.topic, g.name, o.node, o.p, g.lanes, coalesce((
            SELECT min(coalesce((
                SELECT (e ->> 'next_offset')::bigint FROM part r, jsonb_array_elements(r.fields -> 'rows') e
                WHERE (r.topic, r.node, r.kind, r.fields ->> 'group') = (o.topic, o.node, 'cursor', g.name)
                  AND e @> jsonb_build_object('partition', o.p, 'lane', lane)
                ORDER BY e -> 'version' DESC LIMIT 1), 0))
            FROM generate_series(0, own.lanes - 1) lane), o.start_offset) AS next_offset
        FROM grp g JOIN owned o USING (topic)
        LEFT JOIN grp own ON (own.topic, own.node, own.name) = (g.topic, o.node, g.name)
        WHERE g.is_kept AND own.lanes IS DISTINCT FROM g.lanes
    )
    SELECT topic, kind, fields, node, segment, erasing_topic, partitions FROM (
        SELECT t.topic, 1, 0, 'begin', (
            SELECT (array_agg(b.fields ORDER BY b.node))[1] - '{owners,privileges_sent}'::text[]
                   || jsonb_build_object('erasures', max((b.fields ->> 'erasures')::bigint),
                                         'erasing_since', min((b.fields ->> 'erasing_since')::timestamptz))
            FROM part b WHERE b.topic = t.topic AND b.kind = 'begin') || o.offsets,
            NULL::int, NULL::bigint, NULL::int, NULL::bigint[]
        FROM subject t LEFT JOIN (
            SELECT topic, count(*) AS claims, count(DISTINCT p) FILTER (WHERE end_offset IS NOT NULL) AS found,
                   jsonb_build_object('start_offsets', jsonb_agg(start_offset ORDER BY p),
                                      'lost_below', jsonb_agg(lost_below ORDER BY p)) AS offsets
            FROM owned GROUP BY 1) o USING (topic)
        WHERE CASE WHEN o.claims = t.partitions AND o.found = t.partitions THEN true
                   ELSE topics_data.fail_dump(t.topic) END
        UNION ALL
        -- What maintenance has noted of a segment holds only among its own node's.
        SELECT topic, 2, 2 * position, 'segment',
               fields - '{bytes,marked_at,marked_offsets,compacted_at,tombstones_since,no_dead_rows}'::text[]
               || jsonb_build_object('position', position, 'start_offsets', offsets, 'sealed_at',
                   CASE WHEN position < last_position THEN least(sealed_at, clock_timestamp()) END),
               NULL, NULL, NULL, NULL
        FROM segment JOIN start USING (topic, position)
        UNION ALL
        SELECT s.topic, 2, 2 * s.position + 1, 'batches', NULL, s.node, b.segment, b.erasing_topic, o.partitions
        FROM segment s JOIN owner o USING (topic, node)
        JOIN part b ON (b.topic, b.node, b.ordinality) = (s.topic, s.node, s.ordinality + 1)
        UNION ALL
        SELECT topic, 3, 0, 'group', fields || jsonb_build_object('generation', generation), NULL, NULL, NULL, NULL
        FROM grp WHERE is_kept
        UNION ALL
        SELECT topic, 4, 0, 'cursor', jsonb_build_object('group', name, 'rows', jsonb_agg(jsonb_build_object(
                   'partition', p, 'lane', lane, 'version', 1, 'next_offset', next_offset, 'served_at', now(),
                   'delivered_to', 0, 'suspect_offset', 0, 'attempts', 0, 'member_id', 0, 'lease', 0))),
               NULL, NULL, NULL, NULL
        FROM restart, generate_series(0, lanes - 1) lane WHERE next_offset > 0 GROUP BY topic, name, p
        UNION ALL
        -- A row about a partition comes from its owner, a waiting record from any node, and the rest
        -- from the coordinator.  Redriven lanes have their partition plus 10000.  Members, times and
        -- timelines are each node's own.
        SELECT r.topic, 4, 0, r.kind, jsonb_set(r.fields, '{rows}', kept.rows), NULL, NULL, NULL, NULL
        FROM part r LEFT JOIN owner o USING (topic, node), LATERAL (
            SELECT jsonb_agg(e) AS rows FROM jsonb_array_elements(r.fields -> 'rows') e
            WHERE CASE WHEN e ? 'partition' THEN (e ->> 'partition')::int % 10000 = ANY (o.partitions)
                       ELSE r.node = 0 OR r.kind = 'scheduled' END) kept
        WHERE kept.rows IS NOT NULL AND r.kind NOT IN ('roster', 'heartbeat', 'write_span', 'timeline')
          AND NOT (r.kind IN ('cursor', 'done_range') AND (r.topic, r.node, r.fields ->> 'group') IN (
              SELECT topic, node, name FROM restart))
        UNION ALL
        SELECT topic, 5, 0, 'end', NULL, NULL, NULL, NULL, NULL FROM subject
    ) AS r (topic, stage, place, kind, fields, node, segment, erasing_topic, partitions)
    ORDER BY topic, stage, place, kind
$$;
COMMENT ON FUNCTION topics_data.merge_dumps IS 'The rows of a dump of the distributed topics, with a node''s segment where its batches belong';

CREATE FUNCTION topics_data.dump_distributed(OUT topic text, OUT kind text, OUT fields jsonb, OUT node int,
    OUT segment bigint, OUT erasing_topic int, OUT partitions bigint[])
RETURNS SETOF record LANGUAGE c STABLE ROWS 10 AS 'MODULE_PATHNAME', 'topics_dump_distributed';
COMMENT ON FUNCTION topics_data.dump_distributed IS 'merge_dumps, for any role that may dump';

CREATE FUNCTION topics_data.dump_node_batches(node int, segment bigint, erasing_topic int, partitions bigint[])
RETURNS SETOF bytea LANGUAGE c STABLE ROWS 10 AS 'MODULE_PATHNAME', 'topics_dump_node_batches';
COMMENT ON FUNCTION topics_data.dump_node_batches IS 'dump_batches on a node, for those partitions; one null for a null segment';

CREATE FUNCTION topics_data.keep_partitions(packed bytea, partitions bigint[]) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'topics_keep_partitions';
COMMENT ON FUNCTION topics_data.keep_partitions IS 'Packed rows, less those of other partitions';

REVOKE ALL ON FUNCTION topics_data.dump_of_node, topics_data.merge_dumps, topics_data.keep_partitions FROM PUBLIC;
