
CREATE FUNCTION topics.subscribe(topic text, group_name text, handler regproc, config jsonb DEFAULT '{}')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_subscribe';
COMMENT ON FUNCTION topics.subscribe IS
    'Has the server call a function for a group''s records, exactly once and each key in order';

CREATE FUNCTION topics.unsubscribe(topic text, group_name text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_unsubscribe';
COMMENT ON FUNCTION topics.unsubscribe IS 'Stops calling a group''s handler, and keeps the group''s position';

CREATE PROCEDURE topics.run_subscriptions(topic text DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_run_subscriptions';
COMMENT ON PROCEDURE topics.run_subscriptions IS
    'Runs subscriptions in this connection until they have caught up';

CREATE FUNCTION topics_data.count_late_objects() RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT count(*)
    FROM (SELECT indrelid FROM pg_index WHERE indisvalid
          UNION ALL SELECT conrelid FROM pg_constraint WHERE contype = 'f'
          UNION ALL SELECT tgrelid FROM pg_trigger WHERE NOT tgisinternal
          UNION ALL SELECT polrelid FROM pg_policy) AS o (relid)
    JOIN pg_class c ON c.oid = o.relid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'topics_data')
      AND NOT EXISTS (SELECT FROM pg_depend
                      WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
$$;
COMMENT ON FUNCTION topics_data.count_late_objects IS
    'How many objects the database has of those that a restore makes after the data';

CREATE FUNCTION topics_data.follow_handlers()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'topics_follow_handlers';
COMMENT ON FUNCTION topics_data.follow_handlers IS
    'Keeps a handler from being dropped, and its subscription up with its name';
REVOKE ALL ON FUNCTION topics_data.follow_handlers FROM PUBLIC;

CREATE EVENT TRIGGER pg_topics_before_rename ON ddl_command_start
WHEN TAG IN ('ALTER EXTENSION', 'ALTER FUNCTION', 'ALTER ROUTINE', 'ALTER SCHEMA')
EXECUTE FUNCTION topics_data.follow_handlers();
COMMENT ON EVENT TRIGGER pg_topics_before_rename IS 'Finds the handlers of subscriptions';

CREATE EVENT TRIGGER pg_topics_after_rename ON ddl_command_end
WHEN TAG IN ('ALTER EXTENSION', 'ALTER FUNCTION', 'ALTER ROUTINE', 'ALTER SCHEMA')
EXECUTE FUNCTION topics_data.follow_handlers();
COMMENT ON EVENT TRIGGER pg_topics_after_rename IS 'Gives subscriptions the new names of their handlers';

-- Event triggers fire in order of name, so the topics that the command dropped are gone by then.
CREATE EVENT TRIGGER pg_topics_after_drop_handler ON sql_drop
EXECUTE FUNCTION topics_data.follow_handlers();
COMMENT ON EVENT TRIGGER pg_topics_after_drop_handler IS 'Refuses to drop a handler that is in use';

ALTER EVENT TRIGGER pg_topics_before_rename ENABLE ALWAYS;
ALTER EVENT TRIGGER pg_topics_after_rename ENABLE ALWAYS;
ALTER EVENT TRIGGER pg_topics_after_drop_handler ENABLE ALWAYS;
