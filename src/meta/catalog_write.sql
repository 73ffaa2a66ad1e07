
CREATE FUNCTION topics_data.write_catalog() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_write_catalog';
COMMENT ON FUNCTION topics_data.write_catalog IS 'Applies a change of a catalog view to its storage';

-- A view's trigger cannot be ENABLE ALWAYS, so under that setting rows would vanish.
CREATE FUNCTION topics_data.require_triggers() RETURNS tid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('session_replication_role') = 'replica' THEN
        RAISE 'cannot load the catalog of pg_topics while session_replication_role is replica'
        USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Restore without that setting.';
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION topics_data.require_triggers IS 'Refuses an insert that would be ignored';

-- Dropping a topic or a group, trimming and dumping all go by this list.
CREATE FUNCTION topics_data.catalog_tables(OUT name text, OUT belongs_to text, OUT versioned boolean)
RETURNS SETOF record LANGUAGE sql IMMUTABLE ROWS 12 SET search_path = pg_catalog, pg_temp AS $$
    VALUES ('topic', NULL, false),
           ('segment', NULL, false),
           ('consumer_group', NULL, false),
           ('kafka_group', NULL, false),
           ('kafka_member', NULL, false),
           ('kafka_broker', NULL, false),
           ('uncommitted_batch', NULL, false),
           ('transactional_id', NULL, true),
           ('transactional_committer', 'group_id', false),
           ('resize', 'topic_id', false),
           ('timeline', 'topic_id', false),
           ('erased', 'topic_id', false),
           ('write_span', 'topic_id', false),
           ('producer', 'topic_id', true),
           ('kafka_producer', 'topic_id', true),
           ('kafka_partitioner', 'topic_id', false),
           ('scheduled', 'topic_id', false),
           ('scheduled_hold', 'topic_id', false),
           ('mirror', 'topic_id', false),
           ('restore_hold', 'group_id', false),
           ('mirror_group', 'group_id', false),
           ('cursor', 'group_id', true),
           ('done_range', 'group_id', false),
           ('redriven', 'group_id', false),
           ('redrive_position', 'group_id', false),
           ('roster', 'group_id', true),
           ('heartbeat', 'group_id', true)
$$;
COMMENT ON FUNCTION topics_data.catalog_tables IS
    'Every catalog table, the column that names its owner if it is a mere part of one, and whether it has versions';
