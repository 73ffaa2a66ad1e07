
-- Dead letters that redrive has given back to a group, until it is done with them.
CREATE TABLE topics_data.redriven (
    group_id int NOT NULL,
    partition int NOT NULL,                     -- where the record first was
    record_offset bigint NOT NULL,
    ts bigint NOT NULL,                         -- milliseconds since 1970
    key bytea,
    value bytea,
    headers bytea,
    PRIMARY KEY (group_id, partition, record_offset)
);

-- How far redrive has read a group's dead-letter topic.
CREATE TABLE topics_data.redrive_position (
    group_id int NOT NULL,
    dead_letter_topic text COLLATE "C" NOT NULL,
    next_offsets bigint[] NOT NULL,             -- by partition; missing elements are 0
    PRIMARY KEY (group_id, dead_letter_topic)
);
