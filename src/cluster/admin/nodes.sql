
-- Making nodes ready for partitions, and keeping those that have some within reach.

CREATE FUNCTION topics_data.find_target(node_name text, node_port int, owner int) RETURNS int
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    n record;
BEGIN
    SELECT * INTO n FROM topics_data.nodes() WHERE (name, port) = (node_name, node_port);
    IF NOT FOUND THEN
        RAISE 'the cluster has no active primary node %:%', node_name, node_port
        USING ERRCODE = 'undefined_object', HINT = 'Give the name and the port as pg_dist_node has them.';
    ELSIF NOT n.takes_partitions AND n.node <> owner THEN
        RAISE 'node %:% may not hold partitions', node_name, node_port
        USING ERRCODE = 'object_not_in_prerequisite_state',
              HINT = 'Set its shouldhaveshards with citus_set_node_property().';
    END IF;
    RETURN n.node;
END
$$;
COMMENT ON FUNCTION topics_data.find_target IS 'The id of a node that a partition may move to';

-- The coordinator has a table of its own for requests.
CREATE FUNCTION topics_data.add_route(wanted int) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    n record;
    spare record;
BEGIN
    SELECT * INTO n FROM topics_data.nodes() WHERE node = wanted;
    IF NOT FOUND OR wanted = 0 OR wanted IN (SELECT node FROM topics_data.routes()) THEN
        RETURN;
    ELSIF topics_data.local_node() <> 0 THEN
        RAISE 'cannot reach node %:% from a worker', n.name, n.port
        USING ERRCODE = 'object_not_in_prerequisite_state',
              DETAIL = 'It has no shard of table topics_cluster.route.', HINT = 'Connect to the coordinator.';
    END IF;

    -- Producers use each node's first shard, so they do not wait for the move of its last.
    SELECT r.shard, o.name, o.port INTO spare
    FROM (SELECT *, count(*) OVER (PARTITION BY node) AS shards FROM topics_data.routes()) r
    JOIN topics_data.nodes() o USING (node) WHERE r.shards > 1 ORDER BY r.shards DESC, r.slot DESC LIMIT 1;
    IF NOT FOUND THEN
        RAISE 'table topics_cluster.route has no shard to spare for node %:%', n.name, n.port
        USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Split one with citus_split_shard_by_split_points().';
    END IF;
    PERFORM replicate_reference_tables('block_writes');
    IF NOT n.takes_partitions THEN
        PERFORM citus_set_node_property(n.name, n.port, 'shouldhaveshards', true);
    END IF;
    PERFORM citus_move_shard_placement(spare.shard, spare.name, spare.port, n.name, n.port, 'block_writes');
    IF NOT n.takes_partitions THEN
        PERFORM citus_set_node_property(n.name, n.port, 'shouldhaveshards', false);
    END IF;
END
$$;
COMMENT ON FUNCTION topics_data.add_route IS 'Gives a node a shard of topics_cluster.route, unless it has one';

-- Whoever changes the topic locks it on this node too, so the new nodes miss no change.
CREATE FUNCTION topics_data.spread_topic(topic_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM topics_data.lock_for_move(topic_name, 'layout', 250);
    PERFORM topics_data.on_other_nodes('SELECT topics_data.create_copy($1[1]::jsonb)',
                                       ARRAY[topics_data.describe_topic(topic_name)::text]);
END
$$;
COMMENT ON FUNCTION topics_data.spread_topic IS 'Gives a distributed topic to the nodes that lack it';

CREATE FUNCTION topics_data.check_owners_in_reach() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    lost record;
BEGIN
    SELECT t.name, n.nodename || ':' || n.nodeport AS node INTO lost
    FROM topics_data.topic t CROSS JOIN LATERAL (SELECT DISTINCT unnest(t.owners)) AS o (node)
    LEFT JOIN pg_dist_node n ON n.groupid = o.node AND n.noderole = 'primary'
    WHERE o.node <> 0 AND (n.groupid IS NULL OR o.node NOT IN (
        SELECT groupid FROM pg_dist_placement JOIN pg_dist_shard USING (shardid)
        WHERE logicalrelid = to_regclass('topics_cluster.route')))
    ORDER BY t.name LIMIT 1;
    IF FOUND THEN
        RAISE 'cannot give up %, as it has partitions of topic "%"', coalesce('node ' || lost.node, 'that node'), lost.name
        USING ERRCODE = 'object_in_use',
              DETAIL = 'They are reached through its last shard of table topics_cluster.route.',
              HINT = 'Turn off its shouldhaveshards with citus_set_node_property(), and CALL topics.rebalance() first.';
    END IF;
END
$$;
COMMENT ON FUNCTION topics_data.check_owners_in_reach IS 'Refuses a change to the cluster that would strand partitions';

REVOKE ALL ON FUNCTION topics_data.find_target, topics_data.add_route, topics_data.spread_topic,
    topics_data.check_owners_in_reach FROM PUBLIC;
