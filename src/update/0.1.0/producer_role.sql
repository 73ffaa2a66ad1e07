ALTER TABLE topics_data.producer ADD sent_by text;
