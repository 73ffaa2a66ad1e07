
CREATE PROCEDURE topics.rebalance(topic text DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_rebalance';
COMMENT ON PROCEDURE topics.rebalance IS 'Evens out partitions over the nodes that Citus lets hold shards';

/*
 * First a node that may not hold shards is emptied.  Then each topic is evened out, and last,
 * if "overall", the nodes' totals, by moves that leave each topic even.
 */
CREATE FUNCTION topics_data.next_move(names text[], overall boolean) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH placed AS (
        SELECT t.name, o.node, count(*) AS partitions, max(o.number) - 1 AS last_partition
        FROM topics_data.topic t, unnest(t.owners) WITH ORDINALITY AS o (node, number) GROUP BY 1, 2
    ), totals AS (
        SELECT node, coalesce(takes_partitions, false) AS takes_partitions, coalesce(total, 0) AS total
        FROM topics_data.nodes() FULL JOIN (SELECT node, sum(partitions) AS total FROM placed GROUP BY 1) s USING (node)
    ), emptiest AS (
        SELECT DISTINCT ON (name) name, node, coalesce(partitions, 0) AS partitions, total
        FROM unnest($1) name CROSS JOIN totals LEFT JOIN placed USING (name, node)
        WHERE takes_partitions ORDER BY name, 3, total, node
    )
    SELECT jsonb_build_object('topic', name, 'partition', p.last_partition, 'target', e.node)
    FROM placed p JOIN totals s USING (node) JOIN emptiest e USING (name)
    WHERE NOT s.takes_partitions OR p.partitions > e.partitions + 1
       OR $2 AND p.partitions > e.partitions AND s.total > e.total + 1
    ORDER BY s.takes_partitions, p.partitions - e.partitions DESC, s.total - e.total DESC, name, p.node LIMIT 1
$$;
COMMENT ON FUNCTION topics_data.next_move IS 'The move that evens out these topics most, or null';

REVOKE ALL ON FUNCTION topics_data.next_move FROM PUBLIC;
