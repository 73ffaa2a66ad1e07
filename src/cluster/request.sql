
-- These name objects of Citus, so they are in PL/pgSQL, which looks only when it runs.

CREATE FUNCTION topics_data.local_node() RETURNS int
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'topics_local_node';
COMMENT ON FUNCTION topics_data.local_node IS 'This node''s group id in Citus, or null';

CREATE FUNCTION topics_data.nodes(OUT node int, OUT name text, OUT port int, OUT takes_partitions boolean)
RETURNS SETOF record LANGUAGE plpgsql STABLE ROWS 8 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF topics_data.local_node() IS NOT NULL THEN
        RETURN QUERY SELECT groupid, nodename, nodeport, shouldhaveshards FROM pg_dist_node
                     WHERE noderole = 'primary' AND isactive ORDER BY groupid;
    END IF;
END
$$;
COMMENT ON FUNCTION topics_data.nodes IS 'The primary nodes of the Citus cluster';

CREATE FUNCTION topics_data.take_request() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_take_request';
COMMENT ON FUNCTION topics_data.take_request IS 'Runs a command that another node has sent';

CREATE FUNCTION topics_data.empty_insert(target oid, writer oid, OUT role oid, OUT command text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT CASE WHEN has_table_privilege(c.relowner, c.oid, 'INSERT')
                 AND has_schema_privilege(c.relowner, c.relnamespace, 'USAGE') THEN c.relowner ELSE writer END,
           format('INSERT INTO %s %s WHERE false', logicalrelid,
               CASE WHEN partkey IS NULL THEN 'SELECT' ELSE format('(%I) OVERRIDING SYSTEM VALUE SELECT NULL',
                   column_to_column_name(logicalrelid, partkey)) END)
    INTO role, command FROM pg_dist_partition JOIN pg_class c ON c.oid = logicalrelid WHERE c.oid = target;
END
$$;
COMMENT ON FUNCTION topics_data.empty_insert IS 'An INSERT ... SELECT of no rows for a table of Citus''s, and a role to run it';

-- For each shard of topics_cluster.route, the least slot that hashes to it.
CREATE FUNCTION topics_data.routes(OUT slot int, OUT node int, OUT shard bigint)
RETURNS SETOF record LANGUAGE plpgsql STABLE ROWS 32 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT min(n), p.groupid, s.shardid
    FROM generate_series(1, (SELECT 16 * count(*)::int FROM pg_dist_shard
                             WHERE logicalrelid = 'topics_cluster.route'::regclass)) AS n
    CROSS JOIN get_shard_id_for_distribution_column('topics_cluster.route', n) AS s (shardid)
    JOIN pg_dist_placement p USING (shardid)
    GROUP BY p.groupid, s.shardid;
END
$$;
COMMENT ON FUNCTION topics_data.routes IS 'The values of "slot" that lead to each node';

CREATE FUNCTION topics_data.find_route(node int, OUT slot int, OUT shard bigint)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT r.slot, r.shard INTO slot, shard FROM topics_data.routes() r WHERE r.node = find_route.node ORDER BY 1;
    IF slot IS NULL THEN
        RAISE 'cannot reach the partitions on node %',
            coalesce((SELECT n.name || ':' || n.port FROM topics_data.nodes() n WHERE n.node = find_route.node),
                     'group ' || node)
        USING ERRCODE = 'object_not_in_prerequisite_state',
              DETAIL = 'It has no shard of table topics_cluster.route.',
              HINT = 'Run CALL topics.rebalance() on the coordinator.';
    END IF;
END
$$;
COMMENT ON FUNCTION topics_data.find_route IS 'A value of "slot" that leads to a node, and its shard';

CREATE FUNCTION topics_data.route_to(node int) RETURNS int
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_route_to';
COMMENT ON FUNCTION topics_data.route_to IS 'A value of "slot" that leads to a node until this transaction ends';

CREATE FUNCTION topics_data.on_node(node int, command text, arguments text[], payload bytea DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen int;
BEGIN
    IF node = topics_data.local_node() THEN
        EXECUTE command USING arguments, payload;
    ELSE
        -- The first of these makes Citus commit in two phases.
        INSERT INTO topics_cluster.route (slot) SELECT 0 WHERE false;
        IF node = 0 THEN
            INSERT INTO topics_cluster.coordinator VALUES (node, command, arguments, payload);
        ELSE
            chosen := topics_data.route_to(node);
            INSERT INTO topics_cluster.route VALUES (chosen, node, command, arguments, payload);
        END IF;
    END IF;
END
$$;
COMMENT ON FUNCTION topics_data.on_node IS 'Runs a command on one node, as part of this transaction';

CREATE FUNCTION topics_data.on_other_nodes(command text, arguments text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO topics_cluster.broadcast VALUES (topics_data.local_node(), command, arguments);
END
$$;
COMMENT ON FUNCTION topics_data.on_other_nodes IS 'Runs a command on every other node, as part of this transaction';

CREATE FUNCTION topics_data.answer(node int, query text, arguments text[]) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF node IS DISTINCT FROM topics_data.local_node() THEN
        RAISE 'a request of pg_topics has reached the wrong node'
        USING ERRCODE = 'serialization_failure', DETAIL = 'Citus has just moved a shard.',
              HINT = 'Retry the transaction.';
    END IF;
    RETURN QUERY EXECUTE query USING arguments;
END
$$;
COMMENT ON FUNCTION topics_data.answer IS 'Runs the query that ask_node has sent';

-- Citus does not prepare a connection that has only been asked, so a query must not write.
-- The tables are empty, and HAVING gives the function one row to run on.
CREATE FUNCTION topics_data.ask_node(node int, query text, arguments text[]) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen int;
BEGIN
    IF node = topics_data.local_node() THEN
        RETURN QUERY EXECUTE query USING arguments;
    ELSIF node = 0 THEN
        RETURN QUERY SELECT topics_data.answer(ask_node.node, ask_node.query, ask_node.arguments)
                     FROM topics_cluster.coordinator HAVING count(*) >= 0;
    ELSE
        chosen := topics_data.route_to(node);
        RETURN QUERY SELECT topics_data.answer(ask_node.node, ask_node.query, ask_node.arguments)
                     FROM topics_cluster.route r WHERE r.slot = chosen HAVING count(*) >= 0;
    END IF;
END
$$;
COMMENT ON FUNCTION topics_data.ask_node IS 'The rows of a query of one text column on a node, which sees this transaction''s commands';

-- A restore leaves the tables without their shards, and DROP EXTENSION without their triggers.
CREATE FUNCTION topics_data.has_routes() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_dist_partition JOIN pg_trigger ON tgrelid = logicalrelid
                   WHERE logicalrelid = to_regclass('topics_cluster.route') AND tgname = 'take_request');
END
$$;
COMMENT ON FUNCTION topics_data.has_routes IS 'Whether the tables through which nodes send requests are in working order';

CREATE FUNCTION topics_data.create_routes() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unsafe_triggers text := current_setting('citus.enable_unsafe_triggers');
    grantee text;
BEGIN
    IF topics_data.has_routes() THEN
        RETURN;
    END IF;

    -- Citus would refuse the rest after a parallel statement.
    PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true),
            set_config('citus.enable_unsafe_triggers', 'on', true);
    IF to_regnamespace('topics_cluster') IS NOT NULL THEN
        DROP SCHEMA topics_cluster CASCADE;
    END IF;
    CREATE SCHEMA topics_cluster;

    -- If a trigger is turned off, the checks fail a request, which would otherwise be stored and lost.
    CREATE TABLE topics_cluster.route (
        slot int PRIMARY KEY, node int, command text CHECK (command IS NULL), arguments text[], payload bytea);
    CREATE TABLE topics_cluster.broadcast (
        node int PRIMARY KEY, command text CHECK (command IS NULL), arguments text[], payload bytea);
    CREATE TABLE topics_cluster.coordinator (
        node int PRIMARY KEY, command text CHECK (command IS NULL), arguments text[], payload bytea);
    CREATE TRIGGER take_request BEFORE INSERT ON topics_cluster.coordinator
    FOR EACH ROW EXECUTE FUNCTION topics_data.take_request();
    CREATE TRIGGER take_request BEFORE INSERT ON topics_cluster.route
    FOR EACH ROW EXECUTE FUNCTION topics_data.take_request();
    CREATE TRIGGER take_request BEFORE INSERT ON topics_cluster.broadcast
    FOR EACH ROW EXECUTE FUNCTION topics_data.take_request('broadcast');

    -- The rebalancer leaves each node a shard for as long as there are more shards than nodes.
    PERFORM create_distributed_table('topics_cluster.route', 'slot', colocate_with => 'none',
        shard_count => greatest(64, 2 * (SELECT count(*)::int FROM topics_data.nodes())));
    PERFORM create_reference_table('topics_cluster.broadcast');
    PERFORM citus_add_local_table_to_metadata('topics_cluster.coordinator');

    -- With a default privilege, a role could add a trigger that runs as the extension's owner.
    FOR grantee IN
        SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM pg_class c, aclexplode(c.relacl) a
        WHERE c.oid = 'topics_cluster.route'::regclass AND a.grantee <> c.relowner
    LOOP
        EXECUTE 'REVOKE ALL ON topics_cluster.route, topics_cluster.broadcast, topics_cluster.coordinator FROM ' || grantee;
    END LOOP;

    -- They keep no request, and whoever dumps or publishes every table must be able to read them.
    GRANT USAGE ON SCHEMA topics_cluster TO PUBLIC;
    GRANT SELECT ON ALL TABLES IN SCHEMA topics_cluster TO PUBLIC;
    PERFORM set_config('citus.enable_unsafe_triggers', unsafe_triggers, true);
END
$$;
COMMENT ON FUNCTION topics_data.create_routes IS 'Makes the tables through which nodes send requests, unless they exist';

REVOKE ALL ON FUNCTION topics_data.take_request, topics_data.routes, topics_data.route_to,
    topics_data.on_node, topics_data.on_other_nodes, topics_data.answer, topics_data.ask_node,
    topics_data.create_routes, topics_data.find_route, topics_data.empty_insert FROM PUBLIC;
