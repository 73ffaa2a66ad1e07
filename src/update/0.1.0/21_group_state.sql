ALTER TABLE topics_data.consumer_group ADD declared boolean NOT NULL DEFAULT true;

ALTER TABLE topics_data.cursor
    ADD beyond_end bigint, ADD resets bigint, ADD skipped bigint, ADD reset_at timestamptz;

