-- A batch whose Kafka transaction is open or has aborted.  See uncommitted_batch.c.
CREATE TABLE topics_data.uncommitted_batch (
    segment_id bigint NOT NULL,
    partition int NOT NULL,
    last_offset bigint NOT NULL,
    base_offset bigint NOT NULL,
    topic_id int NOT NULL,
    producer_id bigint NOT NULL,
    began bigint NOT NULL,                      -- tells the producer's transactions apart
    transactional_id text,                      -- null once it has aborted
    PRIMARY KEY (segment_id, partition, last_offset)
);
CREATE INDEX uncommitted_batch_transaction ON topics_data.uncommitted_batch (producer_id, began);
