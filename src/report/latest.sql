
CREATE FUNCTION topics.latest(topic text, key text DEFAULT NULL) RETURNS SETOF topics.record
    AS 'MODULE_PATHNAME', 'topics_latest' LANGUAGE C STABLE;
COMMENT ON FUNCTION topics.latest IS
    'The last record of a key, or of each key, across resizes; none for a tombstone';

CREATE FUNCTION topics.latest_bytes(topic text, key bytea DEFAULT NULL)
    RETURNS SETOF topics.raw_record
    AS 'MODULE_PATHNAME', 'topics_latest' LANGUAGE C STABLE;
COMMENT ON FUNCTION topics.latest_bytes IS 'As latest, with binary keys and values';
