
CREATE FUNCTION topics_data.receive_batches(topic text, batches bytea) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_receive_batches';
COMMENT ON FUNCTION topics_data.receive_batches IS 'Stores the batches that another node has made for this one';

CREATE FUNCTION topics_data.received_offset(partition int) RETURNS bigint
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_received_offset';
COMMENT ON FUNCTION topics_data.received_offset IS 'The last offset that receive_batches gave in a partition';

REVOKE ALL ON FUNCTION topics_data.receive_batches, topics_data.received_offset FROM PUBLIC;
