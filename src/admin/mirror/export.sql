
CREATE FUNCTION topics_data.export_handler() RETURNS fdw_handler
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_export_handler';
COMMENT ON FUNCTION topics_data.export_handler IS 'Serves topics.export';
REVOKE ALL ON FUNCTION topics_data.export_handler FROM PUBLIC;

CREATE FOREIGN DATA WRAPPER pg_topics_export HANDLER topics_data.export_handler;
COMMENT ON FOREIGN DATA WRAPPER pg_topics_export IS 'Answers topics.mirror() on another server';
CREATE SERVER pg_topics_export FOREIGN DATA WRAPPER pg_topics_export;
COMMENT ON SERVER pg_topics_export IS 'The server of topics.export';
CREATE FOREIGN TABLE topics.export (request jsonb, fields jsonb, batches bytea)
SERVER pg_topics_export;
COMMENT ON FOREIGN TABLE topics.export IS 'What a mirror reads of a topic, for the topic''s owner';
GRANT SELECT ON topics.export TO PUBLIC;

-- The rest read the catalog with their caller's privileges, and so show others nothing.

CREATE FUNCTION topics_data.instance() RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT md5(concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_database()))
$$;
COMMENT ON FUNCTION topics_data.instance IS 'Tells this database of this running server from any other';

CREATE FUNCTION topics_data.positions_digest(id int) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(sum(hashtextextended(c::text, 0)), 0) FROM (
        SELECT DISTINCT ON (partition, lane) partition, lane, version, next_offset, done, metadata
        FROM topics_data.stored_cursor WHERE group_id = id
        ORDER BY partition DESC, lane DESC, version DESC) c);
END
$$;
COMMENT ON FUNCTION topics_data.positions_digest IS 'Changes whenever a position of the group does';

CREATE FUNCTION topics_data.export_topic(topic int, request jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A standby shows the past.
    as_of timestamptz := CASE WHEN pg_is_in_recovery()
        THEN least(now(), coalesce(pg_last_xact_replay_timestamp(), 'epoch')) ELSE now() END;
BEGIN
    RETURN QUERY
    SELECT to_jsonb(s) || jsonb_build_object(
        'created_at', t.created_at, 'partitions', t.partitions, 'key_type', t.key_type,
        'value_type', t.value_type, 'config', topics_data.plain_settings(t.config),
        'start_offsets', t.start_offsets, 'lost_below', t.lost_below,
        'erasures', coalesce(t.erasures, 0),
        'resizes', ARRAY(SELECT to_jsonb(r) - 'topic_id' FROM topics_data.stored_resize r
                         WHERE r.topic_id = topic ORDER BY r.epoch),
        'as_of', as_of, 'instance', topics_data.instance(),
        'oldest_transaction', pg_snapshot_xmin(pg_current_snapshot())::text::bigint)
    FROM topics_data.stored_topic t, (
        SELECT max(position + 1) FILTER (WHERE compacted_at IS NOT NULL OR no_dead_rows) AS rewritten_to,
               -- Of the segments that the mirror has not left behind.
               max(compacted_at) FILTER (WHERE next > (request ->> 'position')::bigint) AS compacted_at,
               least(min(sealed_at) FILTER (WHERE compacted_at IS NULL), as_of) AS uncompacted_since
        FROM (SELECT *, lead(position) OVER (ORDER BY position) AS next FROM topics_data.stored_segment
              WHERE topic_id = topic AND unlinked_at IS NULL) segments) s
    WHERE t.id = topic;
END
$$;
COMMENT ON FUNCTION topics_data.export_topic IS 'A topic''s definition and history, for a mirror';

CREATE FUNCTION topics_data.export_groups(topic int, request jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT jsonb_build_object(
        'name', g.name, 'owner', pg_get_userbyid(g.owner), 'config', topics_data.plain_settings(g.config),
        'lanes', g.lanes, 'paused', g.paused, 'declared', g.declared, 'digest',
        concat_ws(' ', extract(epoch FROM g.created_at), g.lanes, topics_data.positions_digest(g.id)))
    FROM topics_data.stored_consumer_group g WHERE g.topic_id = topic ORDER BY g.name;
END
$$;
COMMENT ON FUNCTION topics_data.export_groups IS 'A topic''s groups, for a mirror';

CREATE FUNCTION topics_data.export_positions(topic int, request jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    g record;
BEGIN
    SELECT id, lanes INTO g FROM topics_data.stored_consumer_group
    WHERE topic_id = topic AND name = request ->> 'group';

    RETURN QUERY
    SELECT jsonb_strip_nulls(to_jsonb(c)) - '{group_id,member_id,lease}'::text[]
        || jsonb_build_object('done', c.done || ARRAY(
            SELECT unnest(ARRAY[g.lanes, r.lane, r.from_offset, r.end_offset])
            FROM topics_data.stored_done_range r
            WHERE (r.group_id, r.partition, r.lane) = (g.id, c.partition, c.lane)
              AND r.from_offset >= c.done_rows_from))
    FROM (SELECT DISTINCT ON (partition, lane) * FROM topics_data.stored_cursor
          WHERE group_id = g.id AND lane < g.lanes AND partition < 10000  -- not for redriven records
          ORDER BY partition DESC, lane DESC, version DESC) c;
END
$$;
COMMENT ON FUNCTION topics_data.export_positions IS 'A group''s positions with all their done ranges, for a mirror';

CREATE FUNCTION topics_data.export_producers(topic int, request jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    since bigint := request ->> 'since';
    -- An age is right only for an id that is not too far back.
    oldest int := CASE
        WHEN since > 0 AND pg_snapshot_xmax(pg_current_snapshot())::text::bigint - since BETWEEN 0 AND 1e9
        THEN age(since::text::xid8::xid) END;
BEGIN
    RETURN QUERY
    SELECT jsonb_build_object('named', jsonb_agg(to_jsonb(p) - 'n')) FROM (
        SELECT *, row_number() OVER () AS n FROM (
            SELECT DISTINCT ON (name) name, sequence, sent_by FROM topics_data.stored_producer
            WHERE topic_id = topic AND (oldest IS NULL OR age(xmin) <= oldest)
            ORDER BY name DESC, version DESC) newest) p
    GROUP BY n / 200;

    RETURN QUERY
    SELECT jsonb_build_object('kafka', jsonb_agg(to_jsonb(p) - 'n')) FROM (
        SELECT *, row_number() OVER () AS n FROM (
            SELECT DISTINCT ON (producer_id, partition) producer_id, partition, epoch, written_at, batches
            FROM topics_data.stored_kafka_producer
            WHERE topic_id = topic AND (oldest IS NULL OR age(xmin) <= oldest)
            ORDER BY producer_id DESC, partition DESC, version DESC) newest) p
    GROUP BY n / 200;
END
$$;
COMMENT ON FUNCTION topics_data.export_producers IS 'The producers'' sequences that have changed, for a mirror';
