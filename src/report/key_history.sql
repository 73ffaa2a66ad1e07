
CREATE FUNCTION topics.key_history(topic text, key text)
    RETURNS TABLE (partition int, "offset" bigint, key text, value text, headers jsonb,
                   ts timestamptz, epoch int)
    AS 'MODULE_PATHNAME', 'topics_key_history' LANGUAGE C STABLE ROWS 100;
COMMENT ON FUNCTION topics.key_history IS 'A key''s records in their true order, across resizes';

CREATE FUNCTION topics.key_history_bytes(topic text, key bytea)
    RETURNS TABLE (partition int, "offset" bigint, key bytea, value bytea, headers jsonb,
                   ts timestamptz, epoch int)
    AS 'MODULE_PATHNAME', 'topics_key_history' LANGUAGE C STABLE ROWS 100;
COMMENT ON FUNCTION topics.key_history_bytes IS 'key_history, with a binary key and values';

CREATE FUNCTION topics.split_keys(topic text)
    RETURNS TABLE (key text, partitions int[], records bigint, stray_records bigint, cause text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT topics.show_key(k.key), k.split_over, k.records, k.stray_records, k.split_cause
    FROM (SELECT (topics_report.key_counts(topic, explain_splits => true)).*) k
    WHERE k.split_over IS NOT NULL
    ORDER BY k.key
$$;
COMMENT ON FUNCTION topics.split_keys IS 'Keys that are in more than one partition, and why';
