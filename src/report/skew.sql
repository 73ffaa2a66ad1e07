
CREATE FUNCTION topics_report.partition_loads(topic text, counts int[], since timestamptz)
    RETURNS TABLE (partitions int, partition int, records bigint, bytes bigint)
    AS 'MODULE_PATHNAME', 'topics_partition_loads' LANGUAGE C STABLE ROWS 100;
COMMENT ON FUNCTION topics_report.partition_loads IS
    'How the records would fall on each of several numbers of partitions';

CREATE FUNCTION topics.skew(topic text, partitions int DEFAULT NULL, since timestamptz DEFAULT NULL)
    RETURNS TABLE (partition int, records bigint, bytes bigint, share numeric, skew numeric,
                   bar text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT l.partition, l.records, l.bytes,
           topics_report.share(l.records, sum(l.records) OVER ()),
           round(topics_report.share(l.records, avg(l.records) OVER ()), 2),
           topics_report.bar(l.records, max(l.records) OVER ())
    FROM topics_report.report_subject(topic, partitions) s,
         topics_report.partition_loads(s.topic, ARRAY[s.proposed], since) l
    ORDER BY l.partition
$$;
COMMENT ON FUNCTION topics.skew IS
    'Each partition''s share of the records, with the current or another number of partitions';

CREATE FUNCTION topics.hot_keys(topic text, top int DEFAULT 10, since timestamptz DEFAULT NULL)
    RETURNS TABLE (key text, partition int, records bigint, share numeric, skew numeric, bar text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT topics.show_key(h.key), (h.hash % s.partitions)::int, h.records,
           topics_report.share(h.records, h.all_records),
           round(topics_report.share(h.records * s.partitions, h.all_records), 2),
           topics_report.bar(h.records, max(h.records) OVER ())
    FROM topics_report.report_subject(topic) s,
    LATERAL (
        SELECT k.key, k.hash, k.records, k.all_records
        FROM (SELECT (topics_report.key_counts(s.topic, since)).*) k
        WHERE k.key IS NOT NULL
        ORDER BY k.records DESC, k.key
        LIMIT topics_report.positive(top, 'top')) h
    ORDER BY h.records DESC, h.key
$$;
COMMENT ON FUNCTION topics.hot_keys IS 'The keys with the most records';

-- Multiples of the consumers load them evenly; multiples and divisors of the current count move
-- the fewest keys.
CREATE FUNCTION topics_report.candidate_counts(partitions int, consumers bigint) RETURNS int[]
    LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg(DISTINCT n::int)
    FROM unnest(ARRAY[
        partitions, 2 * partitions, least(consumers, 10000), 2 * consumers, 4 * consumers,
        lcm(partitions, consumers),
        (consumers + partitions - 1) / partitions * partitions,
        (partitions + consumers - 1) / consumers * consumers]) n
    WHERE n <= 10000
$$;
COMMENT ON FUNCTION topics_report.candidate_counts IS 'The counts that advise_partitions weighs';

CREATE FUNCTION topics.advise_partitions(topic text, consumers int)
    RETURNS TABLE (partitions int, moved_keys bigint, moved_fraction numeric, skew numeric,
                   idle_consumers int, busiest_consumer numeric, bar text, note text)
    LANGUAGE sql STABLE ROWS 8 SET search_path = pg_catalog, pg_temp
AS $$
    WITH subject AS MATERIALIZED (
        SELECT s.*, topics_report.candidate_counts(
            s.partitions, topics_report.positive(consumers, 'consumers')) AS counts
        FROM topics_report.report_subject(topic) s
    ), hashes AS MATERIALIZED (
        SELECT k.hash, k.hash % s.partitions AS partition
        FROM subject s, LATERAL (SELECT (topics_report.key_counts(s.topic)).*) k
        WHERE k.key IS NOT NULL
    ), loads AS (
        -- An empty topic is taken to be even.
        SELECT l.partitions, l.partition,
               CASE WHEN sum(l.records) OVER () = 0 THEN 1 ELSE l.records END AS records
        FROM subject s, topics_report.partition_loads(s.topic, s.counts, NULL) l
    ), consumer_loads AS (
        SELECT l.partitions, sum(l.records) AS records, max(l.records) AS largest
        FROM loads l
        GROUP BY l.partitions, l.partition % consumers
    ), candidates AS MATERIALIZED (
        SELECT c.partitions,
               (SELECT count(*) FROM hashes h WHERE h.hash % c.partitions <> h.partition) AS moved,
               topics_report.share(max(c.largest) * c.partitions, sum(c.records)) AS skew,
               greatest(consumers - c.partitions, 0) AS idle,
               max(c.records) / sum(c.records) AS busiest
        FROM consumer_loads c
        GROUP BY c.partitions
    ), advised AS (
        -- Of those within a tenth of the best balance, the one that disturbs least.
        SELECT c.partitions
        FROM candidates c, subject s
        WHERE c.busiest <= 1.1 * (SELECT min(busiest) FROM candidates)
        ORDER BY topics_report.expected_fraction(s.partitions, c.partitions), c.partitions
        LIMIT 1
    )
    SELECT c.partitions, c.moved, topics_report.share(c.moved, (SELECT count(*) FROM hashes)),
           round(c.skew, 2), c.idle, round(c.busiest, 4),
           topics_report.bar(c.busiest, max(c.busiest) OVER ()),
           concat_ws(', ', CASE c.partitions WHEN s.partitions THEN 'current' END,
                     CASE c.partitions WHEN a.partitions THEN 'advised' END)
    FROM candidates c, subject s, advised a
    ORDER BY c.partitions
$$;
COMMENT ON FUNCTION topics.advise_partitions IS
    'Weighs numbers of partitions for a number of consumers';
