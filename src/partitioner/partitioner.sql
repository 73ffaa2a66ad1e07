
-- An untyped key resolves to the text form, as PostgreSQL prefers string types.

CREATE FUNCTION topics.murmur2(key text) RETURNS int
    AS 'MODULE_PATHNAME', 'topics_murmur2_text'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION topics.murmur2(text) IS 'Kafka''s murmur2 hash of a key''s UTF-8 bytes';

CREATE FUNCTION topics.murmur2(key bytea) RETURNS int
    AS 'MODULE_PATHNAME', 'topics_murmur2_bytea'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION topics.murmur2(bytea) IS 'Kafka''s murmur2 hash of a key';

CREATE FUNCTION topics.partition_for(key text, partitions int, partitioner text DEFAULT 'murmur2')
    RETURNS int
    AS 'MODULE_PATHNAME', 'topics_partition_for_text'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION topics.partition_for(text, int, text) IS
    'The partition that a Kafka client picks for a key''s UTF-8 bytes';

CREATE FUNCTION topics.partition_for(key bytea, partitions int, partitioner text DEFAULT 'murmur2')
    RETURNS int
    AS 'MODULE_PATHNAME', 'topics_partition_for_bytea'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION topics.partition_for(bytea, int, text) IS
    'The partition that a Kafka client picks for a key';
