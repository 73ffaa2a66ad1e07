
-- How Kafka producers have placed a topic's keys.  Each writer renews its row every five minutes.
CREATE TABLE topics_data.kafka_partitioner (
    topic_id int NOT NULL,
    partitioner text NOT NULL,      -- or 'other' if none fits, or 'unknown' if several do
    first_seen_at timestamptz NOT NULL,
    last_seen_at timestamptz NOT NULL,
    PRIMARY KEY (topic_id, partitioner)
);
