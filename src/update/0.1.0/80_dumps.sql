
-- The catalog's tables and sequences are no longer dumped one by one.  Leaving the
-- extension is the only way to take an object off that list.
DO $$
DECLARE
    member record;
BEGIN
    FOR member IN
        SELECT c.oid::regclass AS name, CASE c.relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END AS kind
        FROM pg_catalog.pg_extension e JOIN pg_catalog.pg_class c ON c.oid = ANY (e.extconfig)
        WHERE e.extname = 'pg_topics'
    LOOP
        EXECUTE pg_catalog.format('ALTER EXTENSION pg_topics DROP %s %s', member.kind, member.name);
        EXECUTE pg_catalog.format('ALTER EXTENSION pg_topics ADD %s %s', member.kind, member.name);
    END LOOP;

    FOR member IN
        SELECT attname AS name FROM pg_catalog.pg_attribute
        WHERE attrelid = 'topics_data.topic'::regclass AND attname LIKE 'after\_%'
    LOOP
        EXECUTE pg_catalog.format('ALTER TABLE topics_data.topic DROP %I', member.name);
    END LOOP;
END
$$;

ALTER TABLE topics_data.topic ADD restoring boolean NOT NULL DEFAULT false;

-- These are the roles that could dump.  A logged table's rows would halt a subscriber.
CREATE UNLOGGED TABLE topics_data.dumpers AS
SELECT a.grantee FROM pg_catalog.pg_class c, pg_catalog.aclexplode(c.relacl) a
WHERE c.oid = 'topics_data.segment'::regclass AND a.privilege_type = 'SELECT'
  AND a.grantee NOT IN (0, c.relowner, 'pg_database_owner'::regrole)
  AND pg_catalog.has_schema_privilege(a.grantee, c.relnamespace, 'USAGE')
  AND NOT EXISTS (
    SELECT FROM pg_catalog.unnest('{topic,resize,timeline,producer,kafka_producer,consumer_group,cursor,roster,heartbeat}'::text[]) AS t
    WHERE NOT pg_catalog.has_table_privilege(a.grantee, 'topics_data.' || t, 'SELECT'));

CREATE TABLE topics_data.dump (
    topic text,
    kind text,
    fields jsonb,
    batches bytea,
    CONSTRAINT loaded_by_trigger CHECK (false)
);

-- Grants that are there would become part of the extension's own, and outlive their roles.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT pg_catalog.format('REVOKE ALL ON SCHEMA topics_data FROM %s CASCADE', a.grantee::regrole)
        FROM pg_catalog.pg_namespace n, pg_catalog.aclexplode(n.nspacl) a
        WHERE n.nspname = 'topics_data' AND a.grantee NOT IN (0, n.nspowner)
        UNION
        SELECT pg_catalog.format('REVOKE ALL ON FOREIGN SERVER pg_topics FROM %s CASCADE', a.grantee::regrole)
        FROM pg_catalog.pg_foreign_server s, pg_catalog.aclexplode(s.srvacl) a
        WHERE s.srvname = 'pg_topics' AND a.grantee NOT IN (0, s.srvowner)
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
GRANT USAGE ON SCHEMA topics_data TO PUBLIC;
GRANT USAGE ON FOREIGN SERVER pg_topics TO PUBLIC;

DROP EVENT TRIGGER pg_topics_after_ddl;
CREATE EVENT TRIGGER pg_topics_after_ddl ON ddl_command_end
WHEN TAG IN (
    'ALTER FOREIGN DATA WRAPPER', 'ALTER FOREIGN TABLE', 'ALTER INDEX', 'ALTER MATERIALIZED VIEW',
    'ALTER SCHEMA', 'ALTER SEQUENCE', 'ALTER SERVER', 'ALTER TABLE', 'ALTER TYPE', 'ALTER VIEW',
    'CREATE FOREIGN TABLE', 'CREATE INDEX', 'CREATE RULE', 'CREATE SCHEMA', 'CREATE STATISTICS',
    'CREATE TABLE', 'CREATE TRIGGER', 'DROP OWNED', 'GRANT', 'REFRESH MATERIALIZED VIEW', 'REVOKE')
EXECUTE FUNCTION topics_data.after_ddl();
ALTER EVENT TRIGGER pg_topics_after_ddl ENABLE ALWAYS;

