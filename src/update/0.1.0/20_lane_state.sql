
ALTER TABLE topics_data.cursor
    ADD untried_from bigint,
    ADD last_attempt_at timestamptz,
    ADD delays bigint[],
    ADD delay_reasons text[],
    ADD dead_letters bigint,
    ADD done_rows_from bigint;

CREATE TABLE topics_data.done_range (
    group_id int NOT NULL,
    partition int NOT NULL,
    lane int NOT NULL,
    from_offset bigint NOT NULL,
    end_offset bigint NOT NULL,
    PRIMARY KEY (group_id, partition, lane, from_offset)
);

-- What pg_topics_end.sql does for each table of a fresh catalog.
SELECT pg_catalog.pg_extension_config_dump('topics_data.done_range', '');
GRANT SELECT ON topics_data.done_range TO pg_database_owner;
ALTER TABLE topics_data.topic
    ADD after_done_range_group_id int,
    ADD after_done_range_partition int,
    ADD after_done_range_lane int,
    ADD after_done_range_from_offset bigint,
    ADD FOREIGN KEY (after_done_range_group_id, after_done_range_partition,
                     after_done_range_lane, after_done_range_from_offset)
        REFERENCES topics_data.done_range;
ALTER TABLE topics_data.done_range DISABLE TRIGGER ALL;
ALTER TABLE topics_data.topic DISABLE TRIGGER ALL;
