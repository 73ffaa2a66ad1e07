
CREATE TYPE topics.record AS (
    partition int, "offset" bigint, key text, value text, headers jsonb, ts timestamptz);
COMMENT ON TYPE topics.record IS 'A record whose key and value are text';

CREATE TYPE topics.raw_record AS (
    partition int, "offset" bigint, key bytea, value bytea, headers jsonb, ts timestamptz);
COMMENT ON TYPE topics.raw_record IS 'A record whose key and value are bytes';

CREATE TYPE topics.position AS (partition int, "offset" bigint);
COMMENT ON TYPE topics.position IS 'Where a record is in its topic';

CREATE FUNCTION topics.produce(
    topic text, key text, value text, headers jsonb DEFAULT NULL, partition int DEFAULT NULL,
    ts timestamptz DEFAULT NULL, producer text DEFAULT NULL, sequence bigint DEFAULT NULL)
RETURNS int LANGUAGE c AS 'MODULE_PATHNAME', 'topics_produce_text';
COMMENT ON FUNCTION topics.produce(text, text, text, jsonb, int, timestamptz, text, bigint) IS
    'Adds a record to a topic when the transaction commits, and returns its partition';

CREATE FUNCTION topics.produce(
    topic text, key text, value json, headers jsonb DEFAULT NULL, partition int DEFAULT NULL,
    ts timestamptz DEFAULT NULL, producer text DEFAULT NULL, sequence bigint DEFAULT NULL)
RETURNS int LANGUAGE c AS 'MODULE_PATHNAME', 'topics_produce_json';
COMMENT ON FUNCTION topics.produce(text, text, json, jsonb, int, timestamptz, text, bigint) IS
    'As produce of text, for a json value';

CREATE FUNCTION topics.produce(
    topic text, key text, value jsonb, headers jsonb DEFAULT NULL, partition int DEFAULT NULL,
    ts timestamptz DEFAULT NULL, producer text DEFAULT NULL, sequence bigint DEFAULT NULL)
RETURNS int LANGUAGE c AS 'MODULE_PATHNAME', 'topics_produce_jsonb';
COMMENT ON FUNCTION topics.produce(text, text, jsonb, jsonb, int, timestamptz, text, bigint) IS
    'As produce of text, for a jsonb value';

CREATE FUNCTION topics.produce_bytes(
    topic text, key bytea, value bytea, headers jsonb DEFAULT NULL, partition int DEFAULT NULL,
    ts timestamptz DEFAULT NULL, producer text DEFAULT NULL, sequence bigint DEFAULT NULL)
RETURNS int LANGUAGE c AS 'MODULE_PATHNAME', 'topics_produce_bytes';
COMMENT ON FUNCTION topics.produce_bytes(text, bytea, bytea, jsonb, int, timestamptz, text, bigint) IS
    'As produce, with a binary key and value';

CREATE FUNCTION topics.append(
    topic text, key text, value text, headers jsonb DEFAULT NULL, partition int DEFAULT NULL,
    ts timestamptz DEFAULT NULL, producer text DEFAULT NULL, sequence bigint DEFAULT NULL)
RETURNS topics.position LANGUAGE c AS 'MODULE_PATHNAME', 'topics_append_text';
COMMENT ON FUNCTION topics.append(text, text, text, jsonb, int, timestamptz, text, bigint) IS
    'Writes a record at once and returns its position; the partition''s readers wait for the transaction to end';

CREATE FUNCTION topics.append(
    topic text, key text, value json, headers jsonb DEFAULT NULL, partition int DEFAULT NULL,
    ts timestamptz DEFAULT NULL, producer text DEFAULT NULL, sequence bigint DEFAULT NULL)
RETURNS topics.position LANGUAGE c AS 'MODULE_PATHNAME', 'topics_append_json';
COMMENT ON FUNCTION topics.append(text, text, json, jsonb, int, timestamptz, text, bigint) IS
    'As append of text, for a json value';

CREATE FUNCTION topics.append(
    topic text, key text, value jsonb, headers jsonb DEFAULT NULL, partition int DEFAULT NULL,
    ts timestamptz DEFAULT NULL, producer text DEFAULT NULL, sequence bigint DEFAULT NULL)
RETURNS topics.position LANGUAGE c AS 'MODULE_PATHNAME', 'topics_append_jsonb';
COMMENT ON FUNCTION topics.append(text, text, jsonb, jsonb, int, timestamptz, text, bigint) IS
    'As append of text, for a jsonb value';

CREATE FUNCTION topics.append_bytes(
    topic text, key bytea, value bytea, headers jsonb DEFAULT NULL, partition int DEFAULT NULL,
    ts timestamptz DEFAULT NULL, producer text DEFAULT NULL, sequence bigint DEFAULT NULL)
RETURNS topics.position LANGUAGE c AS 'MODULE_PATHNAME', 'topics_append_bytes';
COMMENT ON FUNCTION topics.append_bytes(text, bytea, bytea, jsonb, int, timestamptz, text, bigint) IS
    'As append, with a binary key and value';

CREATE FUNCTION topics.produce_batch(topic text, keys text[], payloads text[])
RETURNS int LANGUAGE c AS 'MODULE_PATHNAME', 'topics_produce_batch';
COMMENT ON FUNCTION topics.produce_batch IS
    'Produces one record per payload and returns their number; keys may be null';

CREATE FUNCTION topics.last_sequence(topic text, producer text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'topics_last_sequence';
COMMENT ON FUNCTION topics.last_sequence IS
    'The last sequence number stored for a named producer, or null';

CREATE FUNCTION topics.pending()
RETURNS TABLE (partition int, "offset" bigint, key text, value text, headers jsonb, ts timestamptz,
               topic text)
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_pending';
COMMENT ON FUNCTION topics.pending IS 'The records that this transaction will write when it commits';

CREATE FUNCTION topics.pending_bytes()
RETURNS TABLE (partition int, "offset" bigint, key bytea, value bytea, headers jsonb, ts timestamptz,
               topic text)
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_pending';
COMMENT ON FUNCTION topics.pending_bytes IS 'As pending, with binary keys and values';

CREATE FUNCTION topics_data.records_support(internal)
RETURNS internal LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_records_support';
COMMENT ON FUNCTION topics_data.records_support IS 'Lets the planner scan a function''s records directly';

CREATE FUNCTION topics.read(
    topic text, partition int, from_offset bigint DEFAULT NULL, max_records int DEFAULT 500,
    wait interval DEFAULT '0')
RETURNS SETOF topics.record LANGUAGE c ROWS 500 SUPPORT topics_data.records_support
AS 'MODULE_PATHNAME', 'topics_read';
COMMENT ON FUNCTION topics.read IS
    'A partition''s records in offset order, waiting up to "wait" for the first; moves no cursor';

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
