
-- What the reports on keys are built from.
--
-- The reports have SQL-standard bodies, whose names are bound here and now.  So they run with
-- the caller's rights, need no USAGE on topics_data, and ignore search_path.

CREATE FUNCTION topics_data.report_subject(name text, wanted int DEFAULT NULL,
        required boolean DEFAULT false,
        OUT topic text, OUT partitions int, OUT proposed int)
    AS 'MODULE_PATHNAME', 'topics_report_subject' LANGUAGE C STABLE;
COMMENT ON FUNCTION topics_data.report_subject IS
    'Checks a report''s arguments. Pass its "topic" on, so that the planner cannot skip it';

CREATE FUNCTION topics_data.positive(value int, name text) RETURNS int
    AS 'MODULE_PATHNAME', 'topics_positive' LANGUAGE C IMMUTABLE;
COMMENT ON FUNCTION topics_data.positive IS 'Returns an argument, or refuses it if it is below 1';

CREATE FUNCTION topics.show_key(key bytea) RETURNS text
    AS 'MODULE_PATHNAME', 'topics_show_key' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION topics.show_key IS
    'A key as the reports show it: as text if it is printable, else in hexadecimal after \x';

CREATE FUNCTION topics_data.share(part numeric, whole numeric) RETURNS numeric
    LANGUAGE sql IMMUTABLE
    RETURN round(coalesce(part / nullif(whole, 0), 0), 4);
COMMENT ON FUNCTION topics_data.share IS 'A fraction to four places; 0 of nothing';

CREATE FUNCTION topics_data.bar(part numeric, longest numeric) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN repeat('#', ceil(30 * topics_data.share(part, longest))::int);
COMMENT ON FUNCTION topics_data.bar IS 'A bar drawn in text';

CREATE FUNCTION topics_data.expected_fraction(from_partitions int, to_partitions int)
    RETURNS numeric LANGUAGE sql IMMUTABLE
    RETURN 1 - topics_data.share(least(from_partitions, to_partitions),
                                 lcm(from_partitions, to_partitions));
COMMENT ON FUNCTION topics_data.expected_fraction IS
    'The share of evenly hashed keys that a resize moves';

CREATE TYPE topics_data.key_count AS (
    records bigint,
    stray_records bigint,
    all_records bigint,  -- of every key
    hash bigint,         -- null unless it placed some of these records
    partition int,       -- the first that has any
    key bytea,
    split_over int[],    -- these two only with explain_splits
    split_cause text
);
COMMENT ON TYPE topics_data.key_count IS 'The records of one key, or those that have none';

CREATE FUNCTION topics_data.key_stream(topic text, since timestamptz, unread_by text,
        explain_splits boolean)
    RETURNS SETOF topics_data.key_count
    AS 'MODULE_PATHNAME', 'topics_key_stream' LANGUAGE C STABLE;
COMMENT ON FUNCTION topics_data.key_stream IS
    'One row per key; with a group, one per key and partition, for its unfinished records';

-- A set-returning function is materialised in FROM, but streams in the select list.
CREATE FUNCTION topics_data.key_counts(topic text, since timestamptz DEFAULT NULL,
        unread_by text DEFAULT NULL, explain_splits boolean DEFAULT false)
    RETURNS SETOF topics_data.key_count LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (s.c).*
    FROM (SELECT topics_data.key_stream(topic, since, unread_by, explain_splits) AS c) s;
END;
COMMENT ON FUNCTION topics_data.key_counts IS 'key_stream, for use in FROM';
