ALTER TABLE topics_data.topic ADD owners bigint[], ADD privileges_sent bigint, ADD epoch_bases bigint[];
ALTER TABLE topics_data.segment ADD staged_by int, ADD leftovers_since timestamptz;
