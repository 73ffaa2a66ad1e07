
CREATE FUNCTION topics.erase(topic text, key text) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_erase';
COMMENT ON FUNCTION topics.erase IS
    'Removes a key''s records so far, and their dead letters; returns how many the topic held';

CREATE FUNCTION topics.erase_bytes(topic text, key bytea) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_erase';
COMMENT ON FUNCTION topics.erase_bytes IS 'As erase, with a binary key';
