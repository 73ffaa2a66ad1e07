ALTER TABLE topics_data.segment ADD packed boolean, ADD kept_until timestamptz;
