
CREATE FUNCTION topics_data.after_ddl()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'topics_after_ddl';
COMMENT ON FUNCTION topics_data.after_ddl IS
    'Refuses changes that would break a topic''s table or a capture';

CREATE FUNCTION topics_data.after_drop()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'topics_after_drop';
COMMENT ON FUNCTION topics_data.after_drop IS 'Drops the topics whose tables were dropped';

REVOKE ALL ON FUNCTION topics_data.after_ddl, topics_data.after_drop FROM PUBLIC;

-- ALTER INDEX, VIEW, TYPE and the like can rename a table or its columns.
CREATE EVENT TRIGGER pg_topics_after_ddl ON ddl_command_end
WHEN TAG IN (
    'ALTER FOREIGN DATA WRAPPER', 'ALTER FOREIGN TABLE', 'ALTER INDEX', 'ALTER MATERIALIZED VIEW',
    'ALTER SCHEMA', 'ALTER SEQUENCE', 'ALTER SERVER', 'ALTER TABLE', 'ALTER TYPE', 'ALTER VIEW',
    'CREATE FOREIGN TABLE', 'CREATE INDEX', 'CREATE RULE', 'CREATE SCHEMA', 'CREATE STATISTICS',
    'CREATE TABLE', 'CREATE TRIGGER', 'DROP OWNED', 'GRANT', 'REFRESH MATERIALIZED VIEW', 'REVOKE')
EXECUTE FUNCTION topics_data.after_ddl();
COMMENT ON EVENT TRIGGER pg_topics_after_ddl IS 'Guards the tables of topics';

CREATE EVENT TRIGGER pg_topics_after_drop ON sql_drop EXECUTE FUNCTION topics_data.after_drop();
COMMENT ON EVENT TRIGGER pg_topics_after_drop IS 'Drops a topic with its table';

-- Also under session_replication_role = replica.
ALTER EVENT TRIGGER pg_topics_after_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER pg_topics_after_drop ENABLE ALWAYS;

CREATE FUNCTION topics.reassign_groups(old_role regrole, new_role regrole)
RETURNS int LANGUAGE c AS 'MODULE_PATHNAME', 'topics_reassign_groups';
COMMENT ON FUNCTION topics.reassign_groups IS
    'Gives a role''s groups to another role, which REASSIGN OWNED does not; returns their number';
