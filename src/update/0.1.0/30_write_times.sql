-- When a topic's records were written, to about a minute.  See write_times.c.
CREATE TABLE topics_data.write_span (
    topic_id int NOT NULL,
    number bigint NOT NULL,
    first_write timestamptz NOT NULL,
    last_write timestamptz NOT NULL,
    complete boolean NOT NULL,                  -- else some records may be older than first_write
    end_offsets bigint[] NOT NULL,              -- by partition; it starts where the one before ends
    PRIMARY KEY (topic_id, number)
);
