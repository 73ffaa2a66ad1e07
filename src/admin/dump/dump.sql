
CREATE TABLE topics_data.dump (
    topic text,
    kind text,
    fields jsonb,
    batches bytea,
    CONSTRAINT loaded_by_trigger CHECK (false)
);
COMMENT ON TABLE topics_data.dump IS 'Always empty; dumps carry the records and groups of all topics under its name';

-- pg_dump may read no view, so these two read the storage.  They run as its role.
CREATE FUNCTION topics_data.dump_table(name text, owner_column text, owner_id int) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT jsonb_agg(r) FROM ('
        '  SELECT jsonb_strip_nulls(to_jsonb(s)) - %2$L AS r,'
        '      sum(pg_column_size(s)) OVER (ROWS UNBOUNDED PRECEDING) / 100000 AS part'
        '  FROM topics_data.%1$I s WHERE %2$I = $1) r GROUP BY part',
        'stored_' || name, owner_column) USING owner_id;
END
$$;
COMMENT ON FUNCTION topics_data.dump_table IS 'A topic''s or group''s rows of a catalog table, in arrays of a modest size';

CREATE FUNCTION topics_data.dump_catalog(OUT topic text, OUT kind text, OUT fields jsonb, OUT segment bigint)
RETURNS SETOF record LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    t record;
    g record;
BEGIN
    FOR t IN SELECT * FROM topics_data.stored_topic WHERE restoring IS NOT TRUE ORDER BY name LOOP
        RETURN QUERY SELECT t.name::text COLLATE "default", 'begin', to_jsonb(t) - '{id,name,relation,restoring}'::text[], NULL::bigint;

        RETURN QUERY
        SELECT t.name::text COLLATE "default", r.kind, r.fields, r.segment
        FROM topics_data.stored_segment s,
        LATERAL (VALUES (1, 'segment', jsonb_strip_nulls(to_jsonb(s)) - '{topic_id,id}'::text[], NULL),
                        (2, 'batches', NULL, s.id)) AS r (step, kind, fields, segment)
        WHERE s.topic_id = t.id AND s.unlinked_at IS NULL ORDER BY s.position, r.step;

        RETURN QUERY
        SELECT t.name::text COLLATE "default", c.name, jsonb_build_object('rows', r), NULL::bigint
        FROM topics_data.catalog_tables() c, topics_data.dump_table(c.name, 'topic_id', t.id) r
        WHERE c.belongs_to = 'topic_id';

        FOR g IN SELECT * FROM topics_data.stored_consumer_group WHERE topic_id = t.id ORDER BY name LOOP
            RETURN QUERY
            SELECT t.name::text COLLATE "default", 'group', to_jsonb(g) - '{id,topic_id}'::text[] || jsonb_build_object(
                'owner', (SELECT rolname FROM pg_roles WHERE oid = g.owner)), NULL::bigint
            UNION ALL
            SELECT t.name::text COLLATE "default", c.name, jsonb_build_object('group', g.name, 'rows', r), NULL
            FROM topics_data.catalog_tables() c, topics_data.dump_table(c.name, 'group_id', g.id) r
            WHERE c.belongs_to = 'group_id';
        END LOOP;

        RETURN QUERY SELECT t.name::text COLLATE "default", 'end', NULL::jsonb, NULL::bigint;
    END LOOP;
END
$$;
COMMENT ON FUNCTION topics_data.dump_catalog IS 'The rows of a dump in order, with a segment''s id where its batches belong';

CREATE FUNCTION topics_data.dump_batches(segment bigint) RETURNS SETOF bytea
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'topics_dump_batches';
COMMENT ON FUNCTION topics_data.dump_batches IS 'A segment''s committed rows, packed; one null for a null id';

CREATE FUNCTION topics_data.load_dump() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_load_dump';
COMMENT ON FUNCTION topics_data.load_dump IS 'Puts a row of a dump where it belongs';
