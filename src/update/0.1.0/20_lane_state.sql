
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
