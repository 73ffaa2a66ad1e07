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
SELECT pg_catalog.pg_extension_config_dump('topics_data.write_span', '');
GRANT SELECT ON topics_data.write_span TO pg_database_owner;
ALTER TABLE topics_data.topic
    ADD after_write_span_topic_id int,
    ADD after_write_span_number bigint,
    ADD FOREIGN KEY (after_write_span_topic_id, after_write_span_number) REFERENCES topics_data.write_span;
ALTER TABLE topics_data.write_span DISABLE TRIGGER ALL;
ALTER TABLE topics_data.topic DISABLE TRIGGER ALL;

