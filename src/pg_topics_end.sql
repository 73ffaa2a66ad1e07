
-- Have pg_dump carry every table and sequence of the catalog.
--
-- It restores such tables in the order of their foreign keys, in parallel
-- too.  So "topic" gets an always-null key to each of the others: no topic
-- exists until all that describes it has been loaded.
DO $$
DECLARE
    t record;
    k record;
    key_columns text[];
BEGIN
    FOR t IN
        SELECT c.oid::regclass AS relation, c.relname, c.relkind
        FROM pg_catalog.pg_class c
        WHERE c.relnamespace = 'topics_data'::regnamespace AND c.relkind IN ('r', 'S')
        ORDER BY c.relname
    LOOP
        PERFORM pg_catalog.pg_extension_config_dump(t.relation,
            CASE t.relname
                WHEN 'segment' THEN 'WHERE unlinked_at IS NULL'
                -- A dropped role would be dumped as its OID, which may be a stranger's elsewhere.
                WHEN 'consumer_group' THEN
                    'WHERE owner IN (SELECT oid FROM pg_catalog.pg_roles) UNION ALL'
                    ' SELECT (pg_catalog.json_populate_record(g, ''{"owner": "-"}'')).*'
                    ' FROM topics_data.consumer_group g'
                    ' WHERE owner NOT IN (SELECT oid FROM pg_catalog.pg_roles)'
                ELSE ''
            END);
        EXECUTE pg_catalog.format('GRANT SELECT ON %s TO pg_database_owner', t.relation);
        CONTINUE WHEN t.relkind = 'S' OR t.relname = 'topic';

        key_columns := '{}';
        FOR k IN
            SELECT pg_catalog.format('after_%s_%s', t.relname, a.attname) AS name,
                   a.atttypid::regtype AS type
            FROM pg_catalog.pg_constraint p
            CROSS JOIN pg_catalog.unnest(p.conkey) WITH ORDINALITY AS u (attnum, n)
            JOIN pg_catalog.pg_attribute a ON a.attrelid = p.conrelid AND a.attnum = u.attnum
            WHERE p.conrelid = t.relation AND p.contype = 'p'
            ORDER BY u.n
        LOOP
            EXECUTE pg_catalog.format('ALTER TABLE topics_data.topic ADD %I %s %s', k.name, k.type,
                CASE k.type WHEN 'text'::regtype THEN 'COLLATE "C"' END);
            key_columns := pg_catalog.array_append(key_columns, pg_catalog.quote_ident(k.name));
        END LOOP;
        EXECUTE pg_catalog.format('ALTER TABLE topics_data.topic ADD FOREIGN KEY (%s) REFERENCES %s',
            pg_catalog.array_to_string(key_columns, ', '), t.relation);
        EXECUTE pg_catalog.format('ALTER TABLE %s DISABLE TRIGGER ALL', t.relation);
    END LOOP;
    ALTER TABLE topics_data.topic DISABLE TRIGGER ALL;
END
$$;
