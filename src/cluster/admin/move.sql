
CREATE PROCEDURE topics.move_partition(topic text, partition int, node_name text, node_port int)
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_move_partition';
COMMENT ON PROCEDURE topics.move_partition IS 'Moves a partition of a distributed topic to another node, online';

-- The rest runs on the node that is called.

CREATE FUNCTION topics_data.on_every_node(topic_name text, call text, arguments text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command text := format('SELECT %s FROM topics_data.topic WHERE name = $1[1] AND owners IS NOT NULL', call);
BEGIN
    PERFORM topics_data.on_other_nodes(command, topic_name || arguments);
    EXECUTE command USING topic_name || arguments;
END
$$;
COMMENT ON FUNCTION topics_data.on_every_node IS 'Makes a call on each node that has the topic, whose name is $1[1]';

CREATE FUNCTION topics_data.copy_part(topic_name text, p int, source int, target int, move int, previous jsonb)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reply text[] := ARRAY(SELECT topics_data.ask_node(source,
        'SELECT unnest(ARRAY[fields::text, encode(batches, ''hex'')])'
        ' FROM topics_data.export_part($1[1], $1[2]::int, $1[3]::jsonb)', ARRAY[topic_name, p::text, previous::text]));
BEGIN
    PERFORM topics_data.on_node(target,
        'SELECT topics_data.import_part($1[1], $1[2]::int, $1[3]::int, $1[4]::jsonb, $2)',
        ARRAY[topic_name, p::text, move::text, reply[1]], decode(reply[2], 'hex'));
    RETURN reply[1];
END
$$;
COMMENT ON FUNCTION topics_data.copy_part IS 'Copies the next batches of a partition, and returns how far it got';

CREATE FUNCTION topics_data.oldest_user(topic_name text, OUT who text, OUT age interval)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_stat_clear_snapshot();
    WITH locks AS (SELECT * FROM pg_locks WHERE granted AND pid IS DISTINCT FROM pg_backend_pid())
    SELECT coalesce('process ' || l.pid, 'a prepared transaction'), clock_timestamp() - coalesce(a.xact_start, (
        SELECT min(x.prepared) FROM pg_prepared_xacts x JOIN locks own ON own.transactionid = x.transaction
        WHERE own.virtualtransaction = l.virtualtransaction))
    FROM locks l LEFT JOIN pg_stat_activity a USING (pid)
    WHERE l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND l.relation = (SELECT topics_data.topic_table($1))
    ORDER BY 2 DESC NULLS LAST LIMIT 1
$$;
COMMENT ON FUNCTION topics_data.oldest_user IS 'The oldest other transaction that has locked a topic on this node';

-- A transaction that has lasted longer than the switch would wait is likely to make it fail.
CREATE FUNCTION topics_data.drain_users(topic_name text, timeout_ms int) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    oldest record;
    deadline timestamptz := clock_timestamp() + interval '5 seconds';
BEGIN
    PERFORM topics_data.lock_for_move(topic_name, 'consumers', timeout_ms);
    LOOP
        SELECT * INTO oldest FROM topics_data.oldest_user(topic_name);
        EXIT WHEN (oldest.age > timeout_ms * interval '1 ms') IS NOT TRUE;
        IF oldest.age > interval '5 seconds' OR clock_timestamp() > deadline THEN
            RAISE '% on the node that has it is still using the topic', oldest.who USING ERRCODE = 'lock_not_available';
        END IF;
        PERFORM pg_sleep(0.01);
    END LOOP;
END
$$;
COMMENT ON FUNCTION topics_data.drain_users IS 'Keeps new consumers of a topic out, and waits a while for its older transactions';

-- README.md explains the order of the locks.
CREATE FUNCTION topics_data.switch_partition(topic_name text, p int, source int, target int, move int, progress jsonb,
                                             timeout_ms int)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    lock constant text := 'SELECT topics_data.lock_for_move($1[1], $1[2], $1[3]::int)';
    state text;
BEGIN
    PERFORM topics_data.on_node(0, lock, ARRAY[topic_name, 'layout', timeout_ms::text]);
    PERFORM topics_data.on_every_node(topic_name, 'topics_data.lock_for_move($1[1], ''layout'', $1[2]::int)',
                                      ARRAY[timeout_ms::text]);
    IF (SELECT owners[p + 1] FROM topics_data.topic WHERE name = topic_name) <> source THEN
        RAISE 'the partition has just been moved' USING ERRCODE = 'serialization_failure';
    END IF;
    PERFORM topics_data.on_node(source, 'SELECT topics_data.drain_users($1[1], $1[2]::int)',
                                ARRAY[topic_name, timeout_ms::text]);
    PERFORM topics_data.on_node(target, lock, ARRAY[topic_name, 'groups', (12 * timeout_ms)::text]);
    FOR parts IN 1..64 LOOP
        progress := topics_data.copy_part(topic_name, p, source, target, move, progress);
        EXIT WHEN NOT (progress -> 'more')::boolean;
    END LOOP;

    -- Producers wait from here on.
    PERFORM topics_data.on_every_node(topic_name,
        'CASE WHEN topics_data.local_node() <> $1[2]::int THEN topics_data.lock_for_move($1[1], ''placement'', $1[3]::int) END',
        ARRAY[source::text, timeout_ms::text]);
    PERFORM topics_data.on_node(source, lock, ARRAY[topic_name, 'table', timeout_ms::text]);
    FOR parts IN 1..4 LOOP
        progress := topics_data.copy_part(topic_name, p, source, target, move, progress);
        EXIT WHEN NOT (progress -> 'more')::boolean;
    END LOOP;
    IF (progress -> 'more')::boolean OR (progress -> 'blocked')::boolean THEN
        RAISE 'the copy is not complete' USING ERRCODE = 'lock_not_available';
    END IF;

    PERFORM topics_data.on_node(source, 'SELECT topics_data.match_lanes($1[1], $1[2]::jsonb)', ARRAY[topic_name, lanes])
    FROM topics_data.ask_node(target, 'SELECT topics_data.lanes_in_force($1[1])::text', ARRAY[topic_name]) lanes;
    state := topics_data.ask_node(source, 'SELECT topics_data.describe_partition($1[1], $1[2]::int)::text',
                                  ARRAY[topic_name, p::text]);
    PERFORM topics_data.on_node(target,
        'SELECT topics_data.attach_partition($1[1], $1[2]::int, $1[3]::int, $1[4]::bigint, $1[5]::jsonb)',
        ARRAY[topic_name, p::text, move::text, progress ->> 'copied', state]);
    PERFORM topics_data.on_node(source, 'SELECT topics_data.detach_partition($1[1], $1[2]::int)', ARRAY[topic_name, p::text]);
    PERFORM topics_data.on_every_node(topic_name, 'topics_data.set_owner($1[1], $1[2]::int, $1[3]::int, $1[4]::bigint)',
        ARRAY[p::text, target::text, state::jsonb ->> 'epoch']);
END
$$;
COMMENT ON FUNCTION topics_data.switch_partition IS 'Copies the rest of a partition, and makes the target its owner on every node';

REVOKE ALL ON FUNCTION topics_data.on_every_node, topics_data.copy_part,
    topics_data.oldest_user, topics_data.drain_users, topics_data.switch_partition FROM PUBLIC;
