
CREATE FUNCTION topics.remap(keys text[], from_partitions int, to_partitions int,
        partitioner text DEFAULT 'murmur2')
    RETURNS TABLE (key text, old_partition int, new_partition int, moved boolean)
    AS 'MODULE_PATHNAME', 'topics_remap' LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 100;
COMMENT ON FUNCTION topics.remap IS 'Where given keys go before and after a resize';

CREATE FUNCTION topics.remap_keys(topic text, partitions int)
    RETURNS TABLE (key text, old_partition int, new_partition int, moved boolean, records bigint)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT topics.show_key(k.key), (k.hash % s.partitions)::int, (k.hash % s.proposed)::int,
           (k.hash % s.partitions <> k.hash % s.proposed) IS TRUE, k.records
    FROM topics_report.report_subject(topic, partitions, required => true) s,
         LATERAL (SELECT (topics_report.key_counts(s.topic)).*) k
    WHERE k.key IS NOT NULL
    ORDER BY k.key
$$;
COMMENT ON FUNCTION topics.remap_keys IS 'Where each retained key goes before and after a resize';

CREATE FUNCTION topics.remap_impact(topic text, partitions int)
    RETURNS TABLE (keys bigint, moved_keys bigint, records bigint, moved_records bigint,
                   moved_fraction numeric, expected_fraction numeric,
                   keyless_records bigint, stray_records bigint)
    LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp
AS $$
    SELECT t.keys, t.moved_keys, t.records, t.moved_records,
           topics_report.share(t.moved_keys, t.keys),
           topics_report.expected_fraction(s.partitions, s.proposed),
           t.keyless_records, t.stray_records
    FROM topics_report.report_subject(topic, partitions, required => true) s,
    LATERAL (
        SELECT count(k.key) AS keys,
               count(*) FILTER (WHERE m.moved) AS moved_keys,
               coalesce(sum(k.records), 0) AS records,
               coalesce(sum(k.records - k.stray_records) FILTER (WHERE m.moved), 0) AS moved_records,
               coalesce(sum(k.records) FILTER (WHERE k.key IS NULL), 0) AS keyless_records,
               coalesce(sum(k.stray_records), 0) AS stray_records
        FROM (SELECT (topics_report.key_counts(s.topic)).*) k,
             LATERAL (SELECT k.hash % s.partitions <> k.hash % s.proposed) m (moved)) t
$$;
COMMENT ON FUNCTION topics.remap_impact IS 'How many keys and records a resize would move';

CREATE FUNCTION topics.remap_waits(topic text, partitions int)
    RETURNS TABLE (group_name text, partition int, waits_for int[])
    AS 'MODULE_PATHNAME', 'topics_remap_waits' LANGUAGE C STABLE ROWS 100;
COMMENT ON FUNCTION topics.remap_waits IS
    'For each group, which partitions would wait for which after a resize';

CREATE FUNCTION topics.remap_risk(topic text, partitions int)
    RETURNS TABLE (group_name text, key text, old_partition int, new_partition int,
                   unread_records bigint, waits_for text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT g.name, topics.show_key(k.key), k.partition, (k.hash % s.proposed)::int,
           k.records - k.stray_records, coalesce(w.waits_for, '{}')
    FROM topics_report.report_subject(topic, partitions, required => true) s
    CROSS JOIN LATERAL (
        SELECT group_name AS name,
               convert_to(group_name, getdatabaseencoding()) || '\x00'::bytea AS prefix
        FROM topics.groups
        WHERE topic = s.topic
          -- A monitor sees other groups too, but not their keys.
          AND (pg_has_role(owner, 'USAGE') OR pg_has_role(
               (SELECT l.owner FROM topics.list l WHERE l.topic = s.topic), 'USAGE'))
        OFFSET 0
    ) g
    CROSS JOIN LATERAL (SELECT (topics_report.key_counts(s.topic, unread_by => g.name)).*) k
    LEFT JOIN (
        -- Whole lists would make the result as large as keys times partitions.
        SELECT group_name, partition,
               waits_for[:16]::text || CASE WHEN cardinality(waits_for) <= 16 THEN ''
                   ELSE format(' and %s more', cardinality(waits_for) - 16) END AS waits_for
        FROM topics.remap_waits(remap_risk.topic, remap_risk.partitions)
        OFFSET 0
    ) w ON w.group_name = g.name AND w.partition = k.hash % s.proposed
    WHERE k.hash % s.proposed <> k.partition
    -- The group and the key form one value, as a sort is much faster when its first column decides.
    ORDER BY g.prefix || k.key, k.partition
$$;
COMMENT ON FUNCTION topics.remap_risk IS
    'For each group, the keys with unread records that a resize would move';
