
CREATE TABLE topics_data.dump (
    topic text,
    kind text,
    fields jsonb,
    batches bytea,
    CONSTRAINT loaded_by_trigger CHECK (false)
);
COMMENT ON TABLE topics_data.dump IS 'Always empty; dumps carry the records and groups of all topics under its name';

-- Without this, a publication of all tables would make a cleaner's DELETE fail.
ALTER TABLE topics_data.dump REPLICA IDENTITY FULL;

-- A dump would repeat the control file's comment, which only a superuser could then load.
COMMENT ON EXTENSION pg_topics IS NULL;

-- pg_dump may read no view, so these two read the storage.  They run as its role.
CREATE FUNCTION topics_data.dump_table(name text, owner_column text, OUT owner_id int, OUT rows jsonb)
RETURNS SETOF record LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT id, jsonb_agg(r) FROM ('
        '  SELECT %2$I AS id, jsonb_strip_nulls(to_jsonb(s)) - %2$L AS r,'
        '      sum(pg_column_size(s)) OVER (PARTITION BY %2$I ROWS UNBOUNDED PRECEDING) / 100000 AS part'
        '  FROM topics_data.%1$I s) r GROUP BY id, part',
        'stored_' || name, owner_column);
END
$$;
COMMENT ON FUNCTION topics_data.dump_table IS
    'A catalog table''s rows for each topic or group, in arrays of a modest size';

CREATE FUNCTION topics_data.dump_catalog(distributed boolean DEFAULT false, OUT topic text, OUT kind text,
    OUT fields jsonb, OUT segment bigint, OUT erasing_topic int)
RETURNS SETOF record LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashagg = off AS $$
    SELECT t.name, r.kind, r.fields, r.segment, CASE WHEN t.erasing_since IS NOT NULL THEN t.id END
    FROM topics_data.stored_topic t
    JOIN (
        SELECT id, 1, 0, 'begin', to_jsonb(b) - '{id,name,relation,restoring}'::text[], NULL::bigint
        FROM topics_data.stored_topic b
        UNION ALL
        SELECT s.topic_id, 2, 2 * s.position + r.step, r.kind, r.fields, r.segment
        FROM topics_data.stored_segment s,
        LATERAL (VALUES (0, 'segment', jsonb_strip_nulls(to_jsonb(s)) - '{topic_id,id}'::text[], NULL),
                        (1, 'batches', NULL, s.id)) AS r (step, kind, fields, segment)
        WHERE s.unlinked_at IS NULL
        UNION ALL
        SELECT g.topic_id, 3, g.id, 'group', to_jsonb(g) - '{id,topic_id}'::text[] || jsonb_build_object(
            'owner', (SELECT rolname FROM pg_roles WHERE oid = g.owner)), NULL
        FROM topics_data.stored_consumer_group g
        UNION ALL
        SELECT coalesce(g.topic_id, r.owner_id), 4, g.id, c.name,
               jsonb_build_object('group', g.name, 'rows', r.rows), NULL
        FROM (SELECT * FROM topics_data.catalog_tables() WHERE belongs_to IS NOT NULL) c
        CROSS JOIN topics_data.dump_table(c.name, c.belongs_to) r
        LEFT JOIN topics_data.stored_consumer_group g ON c.belongs_to = 'group_id' AND g.id = r.owner_id
        WHERE c.belongs_to = 'topic_id' OR g.id IS NOT NULL
        UNION ALL
        -- A restored subscription is to wait until the rest of the database is there.
        SELECT g.topic_id, 4, g.id, 'restore_hold', jsonb_build_object('group', g.name, 'rows',
            jsonb_build_array(jsonb_build_object('objects', (SELECT topics_data.count_late_objects())))), NULL
        FROM topics_data.stored_consumer_group g
        WHERE g.config ? 'handler' AND g.id NOT IN (SELECT group_id FROM topics_data.stored_restore_hold)
        UNION ALL
        SELECT id, 5, 0, 'end', NULL, NULL FROM topics_data.stored_topic
    ) AS r (topic_id, stage, place, kind, fields, segment) ON r.topic_id = t.id
    WHERE t.restoring IS NOT TRUE AND (t.owners IS NOT NULL) = distributed
    ORDER BY t.name, r.stage, r.place, r.kind
$$;
COMMENT ON FUNCTION topics_data.dump_catalog IS 'The rows of a dump in order, with a segment''s id where its batches belong';

CREATE FUNCTION topics_data.dump_batches(segment bigint, erasing_topic int DEFAULT NULL)
RETURNS SETOF bytea LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'topics_dump_batches';
COMMENT ON FUNCTION topics_data.dump_batches IS 'A segment''s committed rows, packed, less that topic''s erased records; one null for a null id';

CREATE FUNCTION topics_data.load_dump() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_load_dump';
COMMENT ON FUNCTION topics_data.load_dump IS 'Puts a row of a dump where it belongs';
