ALTER TABLE topics_data.topic ADD erasures bigint, ADD erasing_since timestamptz;
ALTER TABLE topics_data.segment ADD keys_indexed boolean, ADD no_dead_rows boolean;
