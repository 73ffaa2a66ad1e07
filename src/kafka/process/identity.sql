
-- What the last survey found of each node; see kafka/relay/survey.c.  Dumps leave it out.
CREATE TABLE topics_data.kafka_broker (
    node int PRIMARY KEY,
    timeline int NOT NULL,
    system_id bigint NOT NULL,
    address text                                -- as advertised; null while it is down
);

-- The schema outlasts the last distributed topic, so that clients never see the cluster fall apart.
CREATE FUNCTION topics_data.is_kafka_cluster() RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT to_regnamespace('topics_cluster') IS NOT NULL OR EXISTS (SELECT FROM topics_data.topic WHERE owners IS NOT NULL)
$$;
COMMENT ON FUNCTION topics_data.is_kafka_cluster IS 'Whether the nodes'' listeners act as the brokers of one cluster';

REVOKE ALL ON FUNCTION topics_data.is_kafka_cluster FROM PUBLIC;
