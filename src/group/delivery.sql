
CREATE TYPE topics.delivery AS (
    partition int, "offset" bigint, key text, value text, headers jsonb, ts timestamptz,
    attempt int, receipt text);
COMMENT ON TYPE topics.delivery IS 'A record handed to a member, with the receipt to settle it by';

CREATE TYPE topics.raw_delivery AS (
    partition int, "offset" bigint, key bytea, value bytea, headers jsonb, ts timestamptz,
    attempt int, receipt text);
COMMENT ON TYPE topics.raw_delivery IS 'A delivery whose key and value are bytes';

CREATE FUNCTION topics.consume(topic text, group_name text, max_records int DEFAULT 500)
RETURNS SETOF topics.record LANGUAGE c ROWS 500 SUPPORT topics_data.records_support
AS 'MODULE_PATHNAME', 'topics_consume';
COMMENT ON FUNCTION topics.consume IS
    'A group''s next records, exactly once: its positions move with the transaction';

CREATE FUNCTION topics.consume_bytes(topic text, group_name text, max_records int DEFAULT 500)
RETURNS SETOF topics.raw_record LANGUAGE c ROWS 500 SUPPORT topics_data.records_support
AS 'MODULE_PATHNAME', 'topics_consume';
COMMENT ON FUNCTION topics.consume_bytes IS 'As consume, with binary keys and values';

CREATE FUNCTION topics.poll(
    topic text, group_name text, member text, max_records int DEFAULT 500,
    wait interval DEFAULT '0')
RETURNS SETOF topics.delivery LANGUAGE c ROWS 500 SUPPORT topics_data.records_support
AS 'MODULE_PATHNAME', 'topics_poll';
COMMENT ON FUNCTION topics.poll IS
    'A member''s unacknowledged records, at least once; joins the group and counts as a heartbeat';

CREATE FUNCTION topics.poll_bytes(
    topic text, group_name text, member text, max_records int DEFAULT 500,
    wait interval DEFAULT '0')
RETURNS SETOF topics.raw_delivery LANGUAGE c ROWS 500 SUPPORT topics_data.records_support
AS 'MODULE_PATHNAME', 'topics_poll';
COMMENT ON FUNCTION topics.poll_bytes IS 'As poll, with binary keys and values';
