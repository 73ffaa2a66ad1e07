
CREATE FUNCTION topics_data.take_letters(topic_name text, group_name text, partition int, records bytea)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_take_letters';
COMMENT ON FUNCTION topics_data.take_letters IS 'Gives a group the records that another node has redriven';

REVOKE ALL ON FUNCTION topics_data.take_letters FROM PUBLIC;
