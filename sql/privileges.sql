-- A topic's table carries its privileges: INSERT to produce, SELECT to read.
CREATE ROLE regress_topic_owner;
CREATE ROLE regress_producer;
CREATE ROLE regress_consumer;
CREATE ROLE regress_rival;
CREATE ROLE regress_nobody;
GRANT CREATE ON SCHEMA topic TO regress_topic_owner;

SET ROLE regress_topic_owner;
SELECT topics.create_topic('orders');
SELECT topics.produce('orders', 'k', 'v');
GRANT INSERT ON topic.orders TO regress_producer;
GRANT SELECT ON topic.orders TO regress_consumer, regress_rival;
SET ROLE regress_consumer;
SELECT topics.create_group('orders', 'mine');
RESET ROLE;

-- Makes the call as the role, and undoes it.
CREATE FUNCTION try(who text, call text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('role', 'regress_' || who, true);
    EXECUTE 'SELECT topics.' || call;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN RETURN 'yes';
    WHEN insufficient_privilege THEN RETURN '-';
END $$;

-- The group "mine" belongs to the consumer; the rival may read the same topic.
SELECT call, try('topic_owner', call) AS owner, try('producer', call) AS producer,
       try('consumer', call) AS consumer, try('rival', call) AS rival, try('nobody', call) AS nobody
FROM unnest(ARRAY[
    $$partition_for('k', 6)$$,
    $$pending()$$,
    $$produce('orders', 'k', 'v')$$,
    $$produce('orders', 'k', '1'::json)$$,
    $$produce('orders', 'k', '1'::jsonb)$$,
    $$produce_bytes('orders', 'k', 'v')$$,
    $$produce_batch('orders', '{k}', '{v}')$$,
    $$append('orders', 'k', 'v')$$,
    $$append_bytes('orders', 'k', 'v')$$,
    $$last_sequence('orders', 'till')$$,
    $$read('orders', 0)$$,
    $$read_bytes('orders', 0)$$,
    $$offset_for_time('orders', 0, now())$$,
    $$create_group('orders', 'new')$$,
    $$consume('orders', 'new')$$,
    $$wait('orders', 'new', '0')$$,
    $$consume('orders', 'mine')$$,
    $$consume_bytes('orders', 'mine')$$,
    $$wait('orders', 'mine', '0')$$,
    $$seek('orders', 'mine', 'latest')$$,
    $$seek('orders', 'mine', now())$$,
    $$commit_offset('orders', 'mine', 0, 1)$$,
    $$drop_group('orders', 'mine')$$,
    $$create_topic('new')$$,
    $$configure('orders', '{}')$$,
    $$roll('orders')$$,
    $$drop_topic('orders')$$]) AS call;

-- The views show only what the caller may see.
CREATE VIEW visible WITH (security_invoker) AS
SELECT (SELECT count(*) FROM topics.list) AS topics,
       (SELECT count(*) FROM topics.partitions) AS partitions,
       (SELECT count(*) FROM topics.lag) AS cursors;
GRANT SELECT ON visible TO PUBLIC;
SET ROLE regress_consumer;
SELECT * FROM visible;
SET ROLE regress_nobody;
SELECT * FROM visible;

-- Not even a topic's owner can reach its segments or the catalog.
RESET ROLE;
SELECT count(*) > 0 AS some_tables,
       bool_or(has_table_privilege('regress_topic_owner', oid,
                                   'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')) AS any_access
FROM pg_class WHERE relnamespace = 'topics_data'::regnamespace AND relkind IN ('m', 'v');

-- One statement that calls as two roles is checked for each.
CREATE FUNCTION produce_as(who text) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('role', who, true);
    RETURN topics.produce('orders', 'k', 'v');
END $$;
\set SHOW_CONTEXT never
SELECT produce_as(who) FROM unnest(ARRAY['regress_producer', 'regress_nobody']) AS who;

-- A SECURITY DEFINER function can produce for a caller who cannot; pending()
-- does not show that caller the record.
CREATE FUNCTION place_order() RETURNS int LANGUAGE sql SECURITY DEFINER
    AS $$ SELECT topics.produce('orders', 'k', 'secret') $$;
SET ROLE regress_nobody;
BEGIN;
SELECT place_order();
SELECT count(*) FROM topics.pending();
COMMIT;

-- A revocation holds from the next call.
SET ROLE regress_producer;
SELECT topics.produce('orders', 'k', 'allowed');
RESET ROLE;
REVOKE INSERT ON topic.orders FROM regress_producer;
REVOKE SELECT ON topic.orders FROM regress_consumer;
SET ROLE regress_producer;
SELECT topics.produce('orders', 'k', 'refused');
SET ROLE regress_consumer;
SELECT * FROM topics.consume('orders', 'mine');
RESET ROLE;
SELECT value FROM topics.consume('orders', 'mine');

SELECT topics.drop_topic('orders');
REVOKE CREATE ON SCHEMA topic FROM regress_topic_owner;
DROP ROLE regress_topic_owner, regress_producer, regress_consumer, regress_rival, regress_nobody;
