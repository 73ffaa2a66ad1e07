
-- The catalog was declared as tables.  This hides each one from publications, dumps and tools
-- that change every table: its rows move to a materialized view, with a view in front for SQL.
-- src/meta/README.md says why.  The update script ends with this too.
DO $$
DECLARE
    t text;
    old regclass;
    c record;
    later text[];
    command text;
    -- A dump of 0.1.0 has these columns of "topic", and they are always null.
    obsolete text := (
        SELECT pg_catalog.string_agg(pg_catalog.format(', NULL::text AS after_%s', name), '')
        FROM pg_catalog.unnest('{
            consumer_group_id, cursor_group_id, cursor_partition, cursor_lane, cursor_version,
            heartbeat_group_id, heartbeat_member_id, heartbeat_version, kafka_producer_topic_id,
            kafka_producer_producer_id, kafka_producer_partition, kafka_producer_version,
            producer_topic_id, producer_name, producer_version, resize_topic_id, resize_epoch,
            roster_group_id, roster_version, segment_topic_id, segment_id, timeline_topic_id,
            timeline_id}'::text[]) AS name);
BEGIN
    FOR t IN SELECT name FROM topics_data.catalog_tables() LOOP
        old := pg_catalog.format('topics_data.%I', t);

        SELECT pg_catalog.string_agg(pg_catalog.quote_ident(attname), ', ' ORDER BY attnum) AS names,
               pg_catalog.string_agg(pg_catalog.format('NULL::%s %s AS %I', atttypid::regtype,
                   CASE WHEN attcollation NOT IN (0, 100) THEN 'COLLATE "C"' END, attname),
                   ', ' ORDER BY attnum) AS nulls,
               pg_catalog.array_agg(pg_catalog.format('ALTER VIEW %s ALTER %I SET DEFAULT %s', old,
                   attname, pg_catalog.pg_get_expr(adbin, adrelid))) FILTER (WHERE atthasdef) AS defaults
        INTO c
        FROM pg_catalog.pg_attribute
        LEFT JOIN pg_catalog.pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid = old AND attnum > 0 AND NOT attisdropped;

        -- These must be written down while the table still has its name.
        later := c.defaults || ARRAY(
            SELECT pg_catalog.replace(pg_catalog.replace(pg_catalog.pg_get_indexdef(indexrelid),
                'INDEX ', 'INDEX stored_'), 'ON topics_data.', 'ON topics_data.stored_')
            FROM pg_catalog.pg_index WHERE indrelid = old
            UNION ALL
            SELECT DISTINCT pg_catalog.format('CREATE OR REPLACE VIEW %s %s AS %s', v.oid::regclass,
                'WITH (' || pg_catalog.array_to_string(v.reloptions, ', ') || ')',
                pg_catalog.pg_get_viewdef(v.oid))
            FROM pg_catalog.pg_depend d
            JOIN pg_catalog.pg_rewrite r ON d.classid = 'pg_catalog.pg_rewrite'::regclass AND r.oid = d.objid
            JOIN pg_catalog.pg_class v ON v.oid = r.ev_class
            WHERE d.refobjid = old);

        EXECUTE pg_catalog.format('ALTER TABLE %s RENAME TO declared', old);
        EXECUTE pg_catalog.format('CREATE MATERIALIZED VIEW topics_data.%I AS SELECT %s WHERE false',
            'stored_' || t, c.nulls);
        EXECUTE pg_catalog.format('CREATE VIEW topics_data.%I AS SELECT %s %s, xmin, ctid FROM topics_data.%I',
            t, c.names, CASE t WHEN 'topic' THEN obsolete END, 'stored_' || t);
        EXECUTE pg_catalog.format('CREATE TRIGGER write_catalog INSTEAD OF INSERT OR UPDATE OR DELETE'
            ' ON topics_data.%I FOR EACH ROW EXECUTE FUNCTION topics_data.write_catalog()', t);
        EXECUTE pg_catalog.format('ALTER VIEW topics_data.%I ALTER ctid SET DEFAULT topics_data.require_triggers()', t);
        EXECUTE pg_catalog.format('INSERT INTO topics_data.%I (%2$s) SELECT %2$s FROM topics_data.declared',
            t, c.names);
        FOREACH command IN ARRAY later LOOP
            EXECUTE command;
        END LOOP;
        DROP TABLE topics_data.declared;
        EXECUTE pg_catalog.format('COMMENT ON VIEW topics_data.%I IS ''A table of the catalog''', t);

        -- That lets the database's owner run pg_dump.
        EXECUTE pg_catalog.format('GRANT SELECT ON topics_data.%I, topics_data.%I TO pg_database_owner',
            t, 'stored_' || t);
    END LOOP;
END
$$;

-- ANALYZE would keep samples of records in pg_statistic, where erase does not reach.
ALTER MATERIALIZED VIEW topics_data.stored_scheduled ALTER id SET STATISTICS 0,
    ALTER key SET STATISTICS 0, ALTER value SET STATISTICS 0, ALTER headers SET STATISTICS 0;
ALTER MATERIALIZED VIEW topics_data.stored_redriven
    ALTER key SET STATISTICS 0, ALTER value SET STATISTICS 0, ALTER headers SET STATISTICS 0;

-- A call that the library of 0.1.0 began before an update looks for these indexes next.
-- Finding something else makes it fail.  Finding nothing, it would scan a view, and crash.
CREATE TYPE topics_data.topic_pkey AS ();
CREATE TYPE topics_data.topic_name_key AS ();
CREATE TYPE topics_data.topic_relation_key AS ();
COMMENT ON TYPE topics_data.topic_pkey IS 'Stops the library of 0.1.0';
COMMENT ON TYPE topics_data.topic_name_key IS 'Stops the library of 0.1.0';
COMMENT ON TYPE topics_data.topic_relation_key IS 'Stops the library of 0.1.0';

-- Every role may use this schema, so default privileges, and grants that had no effect in 0.1.0,
-- would open the catalog and all records.  Segments lose their grants as they are hidden.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT DISTINCT pg_catalog.format('REVOKE ALL ON %s FROM %s CASCADE', c.oid::regclass,
            CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
        FROM pg_catalog.pg_class c, pg_catalog.aclexplode(c.relacl) a
        WHERE c.relnamespace = 'topics_data'::regnamespace AND c.relname !~ '^segment_[0-9]'
          AND a.grantee NOT IN (c.relowner, 'pg_database_owner'::regrole)
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;

GRANT SELECT ON ALL SEQUENCES IN SCHEMA topics_data TO pg_database_owner;

-- Triggers fire in order of name, so the row is stored by then.
CREATE TRIGGER write_definition INSTEAD OF INSERT ON topics_data.topic
FOR EACH ROW EXECUTE FUNCTION topics_data.write_definition();

REVOKE ALL ON FUNCTION topics_data.write_catalog, topics_data.write_definition,
    topics_data.load_dump FROM PUBLIC;

-- pg_dump takes the "rows" of this table with this query, and a restore hands them to the trigger.
CREATE TRIGGER load_dump BEFORE INSERT ON topics_data.dump
FOR EACH ROW EXECUTE FUNCTION topics_data.load_dump();
ALTER TABLE topics_data.dump ENABLE ALWAYS TRIGGER load_dump;
SELECT pg_catalog.pg_extension_config_dump('topics_data.dump',
    'WHERE false UNION ALL SELECT topic, kind, fields, topics_data.dump_batches(segment, erasing_topic)'
    ' FROM topics_data.dump_catalog()'
    ' UNION ALL SELECT topic, kind, fields, topics_data.dump_node_batches(node, segment, erasing_topic, partitions)'
    ' FROM topics_data.dump_distributed()');

-- It is in every FOR ALL TABLES publication, so whoever copies those must be able to copy it.
-- admin/storage_guard.c limits what this owner may do to it.
ALTER TABLE topics_data.dump OWNER TO pg_database_owner;
GRANT SELECT ON topics_data.dump TO PUBLIC;
