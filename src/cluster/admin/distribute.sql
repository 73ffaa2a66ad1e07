
CREATE FUNCTION topics.distribute_topic(topic text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_distribute_topic';
COMMENT ON FUNCTION topics.distribute_topic IS 'Spreads a topic''s partitions over the workers of a Citus cluster';

CREATE FUNCTION topics_data.set_owners(topic_name text, owners bigint[]) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_set_owners';
COMMENT ON FUNCTION topics_data.set_owners IS 'Changes this node''s map of a topic''s partitions';

CREATE FUNCTION topics_data.describe_topic(topic_name text) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET datestyle = iso AS $$
    SELECT to_jsonb(t) || jsonb_build_object('privileges', topics_data.privileges(f.ftrelid),
        'options', (SELECT jsonb_object_agg(option_name, option_value) FROM pg_options_to_table(f.ftoptions)))
    FROM (SELECT name, relation, key_type, value_type, created_at, owners, epoch_bases FROM topics_data.topic) t
    JOIN pg_foreign_table f ON f.ftrelid = topics_data.topic_table(t.name)
    WHERE t.name = $1
$$;
COMMENT ON FUNCTION topics_data.describe_topic IS 'What create_copy needs';

-- The table's options make the topic, as they do in a restore.
CREATE FUNCTION topics_data.create_copy(description jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET check_function_bodies = off AS $$
DECLARE
    t record := jsonb_populate_record(NULL::topics_data.stored_topic, description);
BEGIN
    IF EXISTS (SELECT FROM topics_data.topic WHERE name = t.name AND created_at = t.created_at AND owners IS NOT NULL) THEN
        RETURN;
    ELSIF topics_data.topic_table(t.name) IS NOT NULL THEN
        RAISE 'another topic named "%" exists on this node', t.name
        USING ERRCODE = 'duplicate_object', HINT = 'Drop it there.';
    END IF;
    EXECUTE format(
        'CREATE FOREIGN TABLE topic.%I (partition int, "offset" bigint, key pg_catalog.%I, value pg_catalog.%I,'
        ' headers jsonb, ts timestamptz) SERVER pg_topics OPTIONS (%s)', t.relation, t.key_type, t.value_type,
        (SELECT string_agg(format('%I %L', key, value), ', ') FROM jsonb_each_text(description -> 'options')));
    PERFORM topics_data.copy_privileges(t.name, description -> 'privileges');
    UPDATE topics_data.topic SET created_at = t.created_at, epoch_bases = t.epoch_bases WHERE name = t.name;
    PERFORM topics_data.set_owners(t.name, t.owners);
END
$$;
COMMENT ON FUNCTION topics_data.create_copy IS 'Makes this node''s part of a distributed topic, unless it exists';

-- Topics start at different nodes, so that small ones do not all lie on the first.
CREATE FUNCTION topics_data.distribute(topic_name text, used bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    nodes int[];
    t record;
BEGIN
    -- Otherwise node_guard.c is not loaded where Citus moves shards.
    IF concat(current_setting('shared_preload_libraries'), current_setting('session_preload_libraries')) !~ 'pg_topics' THEN
        RAISE 'cannot distribute topic "%"', topic_name
        USING ERRCODE = 'object_not_in_prerequisite_state', DETAIL = 'The coordinator does not preload pg_topics.',
              HINT = 'Add it to shared_preload_libraries, after citus.';
    END IF;
    PERFORM topics_data.create_routes();
    nodes := ARRAY(SELECT node FROM topics_data.nodes()
                   WHERE takes_partitions AND node IN (SELECT node FROM topics_data.routes()));
    SELECT id, partitions INTO t FROM topics_data.topic WHERE name = topic_name;
    PERFORM topics_data.set_owners(topic_name, ARRAY(
        SELECT CASE WHEN p = ANY (used) THEN 0 ELSE nodes[1 + (t.id + p) % cardinality(nodes)] END
        FROM generate_series(0, t.partitions - 1) p ORDER BY p));
    PERFORM topics_data.on_other_nodes('SELECT topics_data.create_copy($1[1]::jsonb)',
                                       ARRAY[topics_data.describe_topic(topic_name)::text]);
    UPDATE topics_data.topic
    SET privileges_sent = jsonb_hash_extended(topics_data.privileges(topics_data.topic_table(topic_name)), 0)
    WHERE name = topic_name;
    IF cardinality(used) > 0 THEN
        RAISE NOTICE 'the partitions of topic "%" that have records are still on the coordinator', topic_name
        USING HINT = format('Move them with CALL topics.rebalance(%L).', topic_name);
    END IF;
END
$$;
COMMENT ON FUNCTION topics_data.distribute IS 'Gives each partition an owner, and each node the topic';

CREATE VIEW topics.placement WITH (security_barrier) AS
SELECT t.name AS topic, o.number::int - 1 AS partition, n.name AS node_name, n.port AS node_port
FROM topics_data.topic t
CROSS JOIN topics_data.topic_status(t.id)  -- no row unless the caller may see the topic
CROSS JOIN pg_catalog.unnest(t.owners) WITH ORDINALITY AS o (node, number)
LEFT JOIN topics_data.nodes() n ON n.node = o.node
ORDER BY t.name, o.number;
COMMENT ON VIEW topics.placement IS 'The node that owns each partition of a distributed topic';

GRANT SELECT ON topics.placement TO PUBLIC;
REVOKE ALL ON FUNCTION topics_data.set_owners, topics_data.describe_topic, topics_data.create_copy,
    topics_data.distribute FROM PUBLIC;
