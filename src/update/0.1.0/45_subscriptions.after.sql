
REVOKE ALL ON FUNCTION topics_data.follow_handlers FROM PUBLIC;

CREATE EVENT TRIGGER pg_topics_before_rename ON ddl_command_start
WHEN TAG IN ('ALTER EXTENSION', 'ALTER FUNCTION', 'ALTER ROUTINE', 'ALTER SCHEMA')
EXECUTE FUNCTION topics_data.follow_handlers();
COMMENT ON EVENT TRIGGER pg_topics_before_rename IS 'Finds the handlers of subscriptions';

CREATE EVENT TRIGGER pg_topics_after_rename ON ddl_command_end
WHEN TAG IN ('ALTER EXTENSION', 'ALTER FUNCTION', 'ALTER ROUTINE', 'ALTER SCHEMA')
EXECUTE FUNCTION topics_data.follow_handlers();
COMMENT ON EVENT TRIGGER pg_topics_after_rename IS 'Gives subscriptions the new names of their handlers';

CREATE EVENT TRIGGER pg_topics_after_drop_handler ON sql_drop
EXECUTE FUNCTION topics_data.follow_handlers();
COMMENT ON EVENT TRIGGER pg_topics_after_drop_handler IS 'Refuses to drop a handler that is in use';

ALTER EVENT TRIGGER pg_topics_before_rename ENABLE ALWAYS;
ALTER EVENT TRIGGER pg_topics_after_rename ENABLE ALWAYS;
ALTER EVENT TRIGGER pg_topics_after_drop_handler ENABLE ALWAYS;
