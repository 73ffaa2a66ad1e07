
CREATE FUNCTION topics_data.node_name(node int) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((SELECT n.name || ':' || n.port FROM topics_data.nodes() n WHERE n.node = node_name.node),
                    'group ' || node);
END
$$;
COMMENT ON FUNCTION topics_data.node_name IS 'A node''s host and port, for a message';

CREATE FUNCTION topics_data.nodes_of(owners bigint[]) RETURNS SETOF int
LANGUAGE plpgsql STABLE ROWS 8 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT unnest(owners)::int UNION SELECT 0
    UNION SELECT groupid FROM pg_dist_placement JOIN pg_dist_shard USING (shardid)
          WHERE logicalrelid = 'topics_cluster.route'::regclass
    ORDER BY 1;
END
$$;
COMMENT ON FUNCTION topics_data.nodes_of IS
    'A topic''s owners, and the nodes that may have waiting records of it or be receiving a partition';

CREATE FUNCTION topics_data.call_as(role text, query text, time_zone text, date_style text, interval_style text)
RETURNS SETOF text LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_call_as';
COMMENT ON FUNCTION topics_data.call_as IS 'A role''s query on this node''s part of a topic, with each row as JSON';

CREATE FUNCTION topics_data.require_map(topic_name text, owners bigint[]) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_require_map';
COMMENT ON FUNCTION topics_data.require_map IS 'Fails unless this node has the sender''s map of a topic';

-- Times that are given as text must mean the same on every node.
CREATE FUNCTION topics_data.describe_call(role text, query text, topic_name text) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY[$1, $2, current_setting('TimeZone'), current_setting('DateStyle'),
                 current_setting('IntervalStyle'), $3]
$$;
COMMENT ON FUNCTION topics_data.describe_call IS 'What answer_call needs';

-- A node that has just been added lacks the topic until the next rebalance.
CREATE FUNCTION topics_data.answer_call(call text[]) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM topics_data.topic WHERE name = coalesce(call[6], name) AND owners IS NOT NULL)
       AND topics_data.local_node() <> ALL (coalesce(call[7]::bigint[], '{}')) THEN
        RETURN;
    END IF;
    PERFORM topics_data.require_map(call[6], call[7]::bigint[]);
    RETURN QUERY SELECT topics_data.call_as(call[1], call[2], call[3], call[4], call[5]);
END
$$;
COMMENT ON FUNCTION topics_data.answer_call IS 'Makes a call that a role has made on another node';

CREATE FUNCTION topics_data.call_other_nodes(call text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM topics_data.on_other_nodes('SELECT count(*) FROM topics_data.answer_call($1)', call);
END
$$;
COMMENT ON FUNCTION topics_data.call_other_nodes IS 'Repeats a call on every other node';

CREATE FUNCTION topics_data.call_nodes(nodes int[], call text[], writes boolean, OUT node int, OUT fields json)
RETURNS SETOF record LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    callee int;
BEGIN
    FOREACH callee IN ARRAY nodes LOOP
        -- After a command, Citus asks over the same connection, and prepares it at the commit.
        IF writes THEN
            PERFORM topics_data.on_node(callee, 'SELECT', '{}');
        END IF;
        RETURN QUERY SELECT callee, a::json
                     FROM topics_data.ask_node(callee, 'SELECT topics_data.answer_call($1)', call) a;
    END LOOP;
END
$$;
COMMENT ON FUNCTION topics_data.call_nodes IS 'The rows that a call gives on some nodes';

CREATE FUNCTION topics_data.call_all_nodes(call text[], writes boolean, OUT node int, OUT fields json)
RETURNS SETOF record LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    map bigint[];
BEGIN
    SELECT owners INTO map FROM topics_data.topic WHERE name = call[6];
    RETURN QUERY SELECT * FROM topics_data.call_nodes(
        CASE WHEN writes THEN ARRAY(SELECT topics_data.nodes_of(map))
             ELSE ARRAY(SELECT DISTINCT unnest(map)::int ORDER BY 1) END, call || map::text, writes);
END
$$;
COMMENT ON FUNCTION topics_data.call_all_nodes IS 'The rows that a call gives on all of a topic''s nodes';

CREATE FUNCTION topics_data.run_on_owners(topic_name text, command text, must_succeed boolean,
                                          past_owners boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    failures text;
    others text[];
BEGIN
    -- A node that has just been added lacks the topic.  One that does not answer is tried, and fails.
    IF past_owners THEN
        SELECT array_agg(r.node_name || ':' || r.node_port) INTO others
        FROM (SELECT array_agg(name) AS names, array_agg(port) AS ports, array_agg(format(
                  'SELECT count(*) FROM topics.placement WHERE topic = %L', topic_name)) AS commands
              FROM topics_data.nodes() WHERE node <> topics_data.local_node()) n,
             master_run_on_worker(n.names, n.ports, n.commands, true) r
        WHERE r.result <> '0';
    END IF;
    SELECT string_agg(format('%s:%s: %s', r.node_name, r.node_port, r.result), E'\n') INTO failures
    FROM (SELECT array_agg(name) AS names, array_agg(port) AS ports,
                 array_agg(format(command, topic_name)) AS commands
          FROM topics_data.nodes()
          WHERE node <> topics_data.local_node()
            AND (name || ':' || port = ANY (others)
                 OR (name, port) IN (SELECT node_name, node_port FROM topics.placement WHERE topic = topic_name))) n,
         master_run_on_worker(n.names, n.ports, n.commands, true) r
    WHERE NOT r.success;
    IF failures IS NOT NULL AND must_succeed THEN
        RAISE 'could not maintain topic "%" on every node', topic_name
        USING ERRCODE = 'object_not_in_prerequisite_state', DETAIL = failures, HINT = 'See topics.maintenance.';
    ELSIF failures IS NOT NULL THEN
        RAISE WARNING 'could not maintain topic "%" on every node', topic_name USING DETAIL = failures;
    END IF;
END
$$;
COMMENT ON FUNCTION topics_data.run_on_owners IS 'Runs a command as the caller on a topic''s other owners, each in a transaction of its own';

-- The call that follows checks that its role may use the group, or else all this is rolled back.
CREATE FUNCTION topics_data.spread_group(topic_name text, group_name text, stays_here boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    describe CONSTANT text := 'SELECT pg_get_userbyid(g.owner)::text FROM topics_data.consumer_group g'
        ' JOIN topics_data.topic t ON t.id = g.topic_id WHERE t.name = $1[1] AND g.name = $1[2]';
    group_owner text;
    call text[];
BEGIN
    IF EXISTS (SELECT FROM topics_data.consumer_group g JOIN topics_data.topic t ON t.id = g.topic_id
               WHERE t.name = topic_name AND g.name = group_name AND (g.declared OR stays_here)) THEN
        RETURN;
    END IF;
    SELECT min(role) INTO group_owner
    FROM (SELECT topics_data.nodes_of(owners || topics_data.local_node()::bigint)
          FROM topics_data.topic WHERE name = topic_name) AS n (node),
         topics_data.ask_node(n.node, describe, ARRAY[topic_name, group_name]) AS role;
    IF NOT has_table_privilege(group_owner, topics_data.topic_table(topic_name), 'SELECT') THEN
        -- That role could not make the group now, but the topic's owner must be able to drop it.
        PERFORM topics_data.on_every_node(topic_name, 'topics_data.adopt_group($1[1], $1[2]::jsonb)',
            ARRAY[jsonb_build_object('name', group_name, 'owner', group_owner, 'config', '{}'::jsonb,
                                     'declared', false, 'paused', false)::text]);
    ELSIF group_owner IS NOT NULL THEN
        call := topics_data.describe_call(group_owner,
            format('SELECT topics.create_group(%L, %L, if_not_exists => true)', topic_name, group_name), topic_name);
        PERFORM topics_data.call_other_nodes(call);
        PERFORM topics_data.answer_call(call);
    END IF;
END
$$;
COMMENT ON FUNCTION topics_data.spread_group IS 'Gives every node a group that its first use has made on some';

CREATE FUNCTION topics_data.missing_groups(topic_name text, node int) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    groups CONSTANT text := 'SELECT g.name::text FROM topics_data.consumer_group g'
        ' JOIN topics_data.topic t ON t.id = g.topic_id WHERE t.name = $1[1] AND t.owners IS NOT NULL';
BEGIN
    RETURN QUERY SELECT topics_data.ask_node(node, groups, ARRAY[topic_name])
                 EXCEPT SELECT topics_data.ask_node(topics_data.local_node(), groups, ARRAY[topic_name]);
END
$$;
COMMENT ON FUNCTION topics_data.missing_groups IS 'The groups of a topic that another node has, and this one lacks';

REVOKE ALL ON FUNCTION topics_data.call_as, topics_data.require_map, topics_data.answer_call,
    topics_data.call_other_nodes, topics_data.call_nodes, topics_data.call_all_nodes,
    topics_data.spread_group, topics_data.missing_groups FROM PUBLIC;
