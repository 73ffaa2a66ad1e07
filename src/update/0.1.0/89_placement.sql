ALTER TABLE topics_data.topic ADD owners bigint[], ADD privileges_sent bigint;
