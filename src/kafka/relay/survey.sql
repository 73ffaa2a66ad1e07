
CREATE FUNCTION topics_data.describe_broker() RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object(
        'node', topics_data.local_node(), 'timeline', topics.timeline(), 'system_id', system_identifier,
        'address', (SELECT coalesce(nullif(current_setting('pg_topics.kafka_advertise', true), ''),
                                    current_setting('pg_topics.kafka_listen', true))
                    FROM pg_stat_activity
                    WHERE backend_type = 'pg_topics kafka listener' AND datname = current_database() LIMIT 1))
    FROM pg_control_system()
$$;
COMMENT ON FUNCTION topics_data.describe_broker IS 'This node''s row of kafka_broker';

CREATE FUNCTION topics_data.kafka_leases(OUT topic text, OUT group_name text, OUT role text, OUT members text[],
                                         OUT owners bigint[], OUT until timestamptz)
RETURNS SETOF record LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT t.name, g.name, pg_get_userbyid(g.owner), r.member_names,
           ARRAY(SELECT coalesce(array_position(r.member_ids, r.owners[p * g.lanes + 1]), 0) - 1::bigint
                 FROM generate_series(0, t.partitions - 1) p ORDER BY p),
           r.kafka_until
    FROM topics_data.topic t JOIN topics_data.consumer_group g ON g.topic_id = t.id,
    LATERAL (SELECT * FROM topics_data.stored_roster WHERE group_id = g.id ORDER BY version DESC LIMIT 1) r
    WHERE t.owners IS NOT NULL AND r.kafka_until > now()
$$;
COMMENT ON FUNCTION topics_data.kafka_leases IS 'The group leases on distributed topics, with each partition''s index into the members';

-- Null while the listener is down, since nothing then keeps the table current.
CREATE FUNCTION topics_data.describe_cluster() RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object(
        'brokers', to_jsonb(ARRAY(SELECT b FROM topics_data.kafka_broker b WHERE node <> 0)) || ours,
        'leases', ARRAY(SELECT to_jsonb(l) - 'until' FROM topics_data.kafka_leases() l))
    FROM topics_data.describe_broker() ours WHERE ours ->> 'address' IS NOT NULL
$$;
COMMENT ON FUNCTION topics_data.describe_cluster IS 'What the controller knows of all brokers and group leases';

CREATE FUNCTION topics_data.note_brokers(brokers jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    b record;
BEGIN
    FOR b IN SELECT * FROM jsonb_to_recordset(brokers) AS r (node int, timeline int, system_id bigint, address text)
             EXCEPT SELECT node, timeline, system_id, address FROM topics_data.kafka_broker
    LOOP
        UPDATE topics_data.kafka_broker SET timeline = b.timeline, system_id = b.system_id, address = b.address
        WHERE node = b.node;
        IF NOT FOUND THEN
            INSERT INTO topics_data.kafka_broker VALUES (b.node, b.timeline, b.system_id, b.address);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION topics_data.note_brokers IS 'Stores those rows of kafka_broker that have changed';

CREATE FUNCTION topics_data.answer_kafka_request(role text, anonymous boolean, request bytea) RETURNS bytea
LANGUAGE c STRICT SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'topics_answer_kafka_request';
COMMENT ON FUNCTION topics_data.answer_kafka_request IS 'Answers a Kafka request that another node''s broker has relayed';

REVOKE ALL ON FUNCTION topics_data.describe_broker, topics_data.kafka_leases, topics_data.describe_cluster,
    topics_data.note_brokers, topics_data.answer_kafka_request FROM PUBLIC;
