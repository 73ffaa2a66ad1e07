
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
  AND a.grantee NOT IN (0, c.relowner, 'pg_database_owner'::regrole);

CREATE TABLE topics_data.dump (
    topic text,
    kind text,
    fields jsonb,
    batches bytea,
    CONSTRAINT loaded_by_trigger CHECK (false)
);

REVOKE USAGE ON SCHEMA topics_data FROM pg_database_owner;
GRANT USAGE ON SCHEMA topics_data TO PUBLIC;
GRANT USAGE ON FOREIGN SERVER pg_topics TO PUBLIC;

DROP EVENT TRIGGER pg_topics_after_ddl;
CREATE EVENT TRIGGER pg_topics_after_ddl ON ddl_command_end
WHEN TAG IN (
    'ALTER FOREIGN DATA WRAPPER', 'ALTER FOREIGN TABLE', 'ALTER INDEX', 'ALTER MATERIALIZED VIEW',
    'ALTER SCHEMA', 'ALTER SEQUENCE', 'ALTER SERVER', 'ALTER TABLE', 'ALTER TYPE', 'ALTER VIEW',
    'CREATE FOREIGN TABLE', 'CREATE INDEX', 'CREATE SCHEMA', 'CREATE TABLE', 'CREATE TRIGGER',
    'DROP OWNED', 'GRANT', 'REFRESH MATERIALIZED VIEW', 'REVOKE')
EXECUTE FUNCTION topics_data.after_ddl();
ALTER EVENT TRIGGER pg_topics_after_ddl ENABLE ALWAYS;

