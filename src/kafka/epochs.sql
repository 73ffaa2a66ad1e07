
-- Where each partition ended when a timeline, which is Kafka's leader epoch, began.
CREATE TABLE topics_data.kafka_epoch (
    topic_id int NOT NULL,
    timeline int NOT NULL,
    start_offsets bigint[] NOT NULL,    -- by partition; missing elements are 0
    PRIMARY KEY (topic_id, timeline)
);
