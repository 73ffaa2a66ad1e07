
-- What the reports on keys are built from.
--
-- The reports run with their caller's rights, and topics_data is closed to callers.  So these
-- parts have a schema of their own, and each checks its arguments and its caller.

CREATE FUNCTION topics_report.report_subject(name text, wanted int DEFAULT NULL,
        required boolean DEFAULT false,
        OUT topic text, OUT partitions int, OUT proposed int)
    AS 'MODULE_PATHNAME', 'topics_report_subject' LANGUAGE C STABLE;
COMMENT ON FUNCTION topics_report.report_subject IS
    'Checks a report''s arguments. Pass its "topic" on, so that the planner cannot skip it';

CREATE FUNCTION topics_report.positive(value int, name text) RETURNS int
    AS 'MODULE_PATHNAME', 'topics_positive' LANGUAGE C IMMUTABLE;
COMMENT ON FUNCTION topics_report.positive IS 'Returns an argument, or refuses it if it is below 1';

CREATE FUNCTION topics.show_key(key bytea) RETURNS text
    AS 'MODULE_PATHNAME', 'topics_show_key' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION topics.show_key IS
    'A key as the reports show it: as text if it is printable, else in hexadecimal after \x';

CREATE FUNCTION topics_report.share(part numeric, whole numeric) RETURNS numeric
    LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT round(coalesce(part / nullif(whole, 0), 0), 4)
$$;
COMMENT ON FUNCTION topics_report.share IS 'A fraction to four places; 0 of nothing';

CREATE FUNCTION topics_report.bar(part numeric, longest numeric) RETURNS text
    LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT repeat('#', ceil(30 * topics_report.share(part, longest))::int)
$$;
COMMENT ON FUNCTION topics_report.bar IS 'A bar drawn in text';

CREATE FUNCTION topics_report.expected_fraction(from_partitions int, to_partitions int)
    RETURNS numeric LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 1 - topics_report.share(least(from_partitions, to_partitions),
                                   lcm(from_partitions, to_partitions))
$$;
COMMENT ON FUNCTION topics_report.expected_fraction IS
    'The share of evenly hashed keys that a resize moves';

CREATE TYPE topics_report.key_count AS (
    records bigint,
    stray_records bigint,
    all_records bigint,  -- of every key
    hash bigint,         -- null unless it placed some of these records
    partition int,       -- the first that has any
    key bytea,
    split_over int[],    -- these two only with explain_splits
    split_cause text
);
COMMENT ON TYPE topics_report.key_count IS 'The records of one key, or those that have none';

-- Call it as (SELECT (key_counts(...)).*): that runs it once and streams, while in FROM its rows
-- would be stored first.
CREATE FUNCTION topics_report.key_counts(topic text, since timestamptz DEFAULT NULL,
        unread_by text DEFAULT NULL, explain_splits boolean DEFAULT false)
    RETURNS SETOF topics_report.key_count
    AS 'MODULE_PATHNAME', 'topics_key_counts' LANGUAGE C STABLE;
COMMENT ON FUNCTION topics_report.key_counts IS
    'One row per key; with a group, one per key and partition, for its unfinished records';
