
-- What makes a Kafka producer's retries harmless.  A change appends a version.
CREATE TABLE topics_data.kafka_producer (
    topic_id int NOT NULL,
    producer_id bigint NOT NULL,
    partition int NOT NULL,
    version bigint NOT NULL,
    epoch smallint NOT NULL,
    written_at timestamptz NOT NULL,
    batches bigint[] NOT NULL,      -- the last five: first sequence, last sequence, base offset
    PRIMARY KEY (topic_id, producer_id, partition, version)
);
