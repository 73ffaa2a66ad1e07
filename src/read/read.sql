
CREATE TYPE topics.record AS (
    partition int, "offset" bigint, key text, value text, headers jsonb, ts timestamptz);
COMMENT ON TYPE topics.record IS 'A record whose key and value are text';

CREATE TYPE topics.raw_record AS (
    partition int, "offset" bigint, key bytea, value bytea, headers jsonb, ts timestamptz);
COMMENT ON TYPE topics.raw_record IS 'A record whose key and value are bytes';

CREATE FUNCTION topics_data.records_support(internal)
RETURNS internal LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_records_support';
COMMENT ON FUNCTION topics_data.records_support IS 'Lets the planner scan a function''s records directly';

CREATE FUNCTION topics.read(
    topic text, partition int, from_offset bigint DEFAULT NULL, max_records int DEFAULT 500,
    wait interval DEFAULT '0')
RETURNS SETOF topics.record LANGUAGE c ROWS 500 SUPPORT topics_data.records_support
AS 'MODULE_PATHNAME', 'topics_read';
COMMENT ON FUNCTION topics.read IS
    'A partition''s records in offset order, waiting up to "wait" for the first; moves no group';

CREATE FUNCTION topics.read_bytes(
    topic text, partition int, from_offset bigint DEFAULT NULL, max_records int DEFAULT 500,
    wait interval DEFAULT '0')
RETURNS SETOF topics.raw_record LANGUAGE c ROWS 500 SUPPORT topics_data.records_support
AS 'MODULE_PATHNAME', 'topics_read';
COMMENT ON FUNCTION topics.read_bytes IS 'As read, with binary keys and values';

CREATE FUNCTION topics.offset_for_time(topic text, partition int, ts timestamptz)
RETURNS bigint LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'topics_offset_for_time';
COMMENT ON FUNCTION topics.offset_for_time IS
    'The first offset whose record is at or after the time, else the high watermark';
