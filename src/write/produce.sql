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
