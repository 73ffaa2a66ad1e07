
-- A subscription that came from a dump, and waits for the restore to end; see restore_hold.h.
CREATE TABLE topics_data.restore_hold (
    group_id int PRIMARY KEY,
    objects bigint NOT NULL                     -- what count_late_objects() gave for the dump
);

CREATE FUNCTION topics_data.follow_handlers()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'topics_follow_handlers';
REVOKE ALL ON FUNCTION topics_data.follow_handlers FROM PUBLIC;

CREATE EVENT TRIGGER pg_topics_before_rename ON ddl_command_start
WHEN TAG IN ('ALTER EXTENSION', 'ALTER FUNCTION', 'ALTER ROUTINE', 'ALTER SCHEMA')
EXECUTE FUNCTION topics_data.follow_handlers();

CREATE EVENT TRIGGER pg_topics_after_rename ON ddl_command_end
WHEN TAG IN ('ALTER EXTENSION', 'ALTER FUNCTION', 'ALTER ROUTINE', 'ALTER SCHEMA')
EXECUTE FUNCTION topics_data.follow_handlers();

CREATE EVENT TRIGGER pg_topics_after_drop_handler ON sql_drop
EXECUTE FUNCTION topics_data.follow_handlers();

ALTER EVENT TRIGGER pg_topics_before_rename ENABLE ALWAYS;
ALTER EVENT TRIGGER pg_topics_after_rename ENABLE ALWAYS;
ALTER EVENT TRIGGER pg_topics_after_drop_handler ENABLE ALWAYS;
