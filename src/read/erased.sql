
-- A record that topics.erase() has made unreadable, and that is still in its segment.
CREATE TABLE topics_data.erased (
    topic_id int NOT NULL,
    partition int NOT NULL,
    record_offset bigint NOT NULL,
    erasure bigint NOT NULL,                    -- its number; see topic.erasures
    PRIMARY KEY (topic_id, partition, record_offset)
);
