-- Every function and view, tried by every kind of role.
CREATE ROLE regress_nobody;
CREATE ROLE regress_monitor IN ROLE pg_monitor;
CREATE ROLE regress_columns;
CREATE ROLE regress_producer;
CREATE ROLE regress_reader;
CREATE ROLE regress_consumer;
CREATE ROLE regress_owner;
GRANT CREATE ON SCHEMA topic, public TO regress_owner;

-- The owner has topic "t" and table "source"; the consumer has groups "g" and "p".
SET ROLE regress_owner;
SELECT topics.create_topic('t'), topics.create_topic('spare'), topics.resize('t', 2);
INSERT INTO topic.t (partition, key, value) VALUES (0, 'secret', 'v'), (1, 'secret', 'v');
SELECT topics.schedule('t', 'secret', 'v', 'infinity', id => 'secret');
CREATE TABLE source (id int PRIMARY KEY);
CREATE TABLE captured (id int PRIMARY KEY);
SELECT topics.capture('captured', 't');
GRANT SELECT (key), INSERT (key) ON topic.t TO regress_columns;
GRANT INSERT ON topic.t TO regress_producer;
GRANT SELECT ON topic.t TO regress_reader, regress_consumer;
SET ROLE regress_consumer;
SELECT topics.create_group('t', 'g'), topics.create_group('t', 'p');
SELECT count(*) FROM topics.poll('t', 'p', 'm');
SELECT set_config('test.receipt', min(receipt), false) IS NOT NULL AS polled FROM topics.poll('t', 'p', 'm');
RESET ROLE;

CREATE FUNCTION handle(topics.record) RETURNS void LANGUAGE sql AS '';

-- A new function or view needs a line here.
CREATE TABLE calls (name text, args text);
COPY calls FROM stdin (DELIMITER '|');
ack|current_setting('test.receipt')
ack_all|ARRAY[current_setting('test.receipt')]
advise_partitions|'t', 2
append|'t', 'k', 'v'
append_bytes|'t', 'k', 'v'
capture|'source', 't'
check_position|'t', 0, 0, 1
commit_offset|'t', 'g', 0, 1
configure|'t', '{}'
configure_group|'t', 'g', '{}'
consume|'t', 'g'
consume_bytes|'t', 'g'
create_group|'t', 'new'
create_topic|'new'
delete_records|'t', 0, 1
distribute_topic|'t'
drop_group|'t', 'g'
drop_topic|'spare'
erase|'t', 'secret'
erase_bytes|'t', 'secret'
heartbeat|'t', 'p', 'm'
hot_keys|'t'
key_history|'t', 'secret'
key_history_bytes|'t', 'secret'
last_sequence|'t', 'p'
latest|'t'
latest_bytes|'t'
leave|'t', 'p', 'm'
metrics|
murmur2|'k'
nack|current_setting('test.receipt')
offset_for_time|'t', 0, now()
partition_for|'k', 2
pause|'t', 'g'
peek|'t', 'g'
peek_bytes|'t', 'g'
pending|
pending_bytes|
poll|'t', 'p', 'm'
poll_bytes|'t', 'p', 'm'
produce|'t', 'k', 'v'
produce_batch|'t', '{k}', '{v}'
produce_bytes|'t', 'k', 'v'
read|'t', 0
read_bytes|'t', 0
reassign_groups|'regress_consumer', 'regress_consumer'
terminate_kafka_connection|0
redrive|'t', 'g'
release|'captured', 't'
remap|'{k}', 2, 3
remap_impact|'t', 3
remap_keys|'t', 3
remap_risk|'t', 3
remap_waits|'t', 3
resize|'t', 3
resume|'t', 'g'
roll|'t'
schedule|'t', 'k', 'v', 'infinity'
schedule_bytes|'t', 'k', 'v', 'infinity'
seek|'t', 'g', 'latest'
set_types|'t', 'bytea'
show_key|'k'
skew|'t'
skip|'t', 'g', 0, 0
split_keys|'t'
subscribe|'t', 'g', 'handle'
timeline|
timeline_end|'t', 0, 1
unsubscribe|'t', 'p'
unschedule|'t', 'id'
verify|'t'
wait|'t', 'g', '0'
wait_any|'{t}', 'g', '0'
\.

-- "yes" if the statement runs, "-" if it is refused, else the SQLSTATE.  Its work is undone.
CREATE FUNCTION attempt(role text, statement text, count_rows boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    found bigint;
BEGIN
    PERFORM set_config('role', concat('regress_', role), true);
    EXECUTE statement;
    GET DIAGNOSTICS found = ROW_COUNT;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN RETURN CASE WHEN count_rows AND found < 1 THEN 'empty' ELSE 'yes' END;
    WHEN insufficient_privilege THEN RETURN '-';
    WHEN OTHERS THEN RETURN SQLSTATE;
END $$;
CREATE FUNCTION attempts(statement text, count_rows boolean DEFAULT false, OUT nobody text, OUT monitor text,
                         OUT columns text, OUT producer text, OUT reader text, OUT consumer text, OUT owner text)
LANGUAGE sql AS $$
    SELECT attempt('nobody', $1, $2), attempt('monitor', $1, $2), attempt('columns', $1, $2),
           attempt('producer', $1, $2), attempt('reader', $1, $2),
           attempt('consumer', $1, $2), attempt('owner', $1, $2)
$$;

CREATE VIEW function_matrix AS
SELECT name, a.*
FROM (SELECT DISTINCT proname::text COLLATE "C" FROM pg_proc
      WHERE pronamespace = 'topics'::regnamespace AND prokind = 'f') p (name)
LEFT JOIN calls USING (name),
     attempts(coalesce('SELECT * FROM topics.' || quote_ident(name) || '(' || args || ')', 'no line in calls')) a
ORDER BY name;
CREATE VIEW view_matrix AS
SELECT relname AS name, a.*
FROM pg_class, attempts(format('TABLE topics.%I', relname), true) a
WHERE relnamespace = 'topics'::regnamespace AND relkind IN ('v', 'r', 'm')
ORDER BY name;
SET client_min_messages = warning;
CREATE TABLE functions AS TABLE function_matrix;
CREATE TABLE views AS TABLE view_matrix;
RESET client_min_messages;
TABLE functions;
TABLE views;

-- Procedures commit, so they are called one by one.
SELECT proname FROM pg_proc WHERE pronamespace = 'topics'::regnamespace AND prokind <> 'f' ORDER BY 1;
\set VERBOSITY terse
SET ROLE regress_consumer;
CALL topics.maintain('t');
SET ROLE regress_owner;
CALL topics.maintain('t');
SELECT topics.create_topic('handled');
GRANT SELECT ON topic.handled TO regress_consumer;
SET ROLE regress_consumer;
SELECT topics.subscribe('handled', 'g', 'handle');
CALL topics.run_subscriptions('handled');
SET ROLE regress_nobody;
CALL topics.run_subscriptions();
CALL topics.run_subscriptions('handled');
SET ROLE regress_owner;
CALL topics.run_subscriptions('handled');
SELECT topics.drop_topic('handled');
RESET ROLE;

-- A mirror needs the server and the topic here, and its source answers only the topic's owner.
CREATE EXTENSION postgres_fdw;
CREATE SERVER blue FOREIGN DATA WRAPPER postgres_fdw;
GRANT USAGE ON FOREIGN SERVER blue TO regress_consumer;
CREATE USER MAPPING FOR PUBLIC SERVER blue;
SET ROLE regress_consumer;
CALL topics.mirror('t', 'blue');
CALL topics.mirror('new', 'blue');
SET ROLE regress_owner;
CALL topics.mirror('t', 'blue');
RESET ROLE;
DROP USER MAPPING FOR PUBLIC SERVER blue;
DROP SERVER blue;
DROP EXTENSION postgres_fdw;

-- Only its owner may move a topic's partitions.
SET ROLE regress_consumer;
CALL topics.move_partition('t', 0, 'worker', 5432);
CALL topics.rebalance('t');
CALL topics.rebalance();
SET ROLE regress_owner;
CALL topics.move_partition('t', 0, 'worker', 5432);
CALL topics.rebalance('t');
RESET ROLE;
SELECT * FROM attempts($$SELECT FROM topics.export
    WHERE request = '{"format": 1, "topic": "t", "what": "groups"}'$$, true);

SELECT statement, a.*
FROM unnest(ARRAY['SELECT key FROM topic.t', 'SELECT key FROM topic.t WHERE partition = 0',
                  'EXPLAIN TABLE topic.t', 'INSERT INTO topic.t (key) VALUES (''k'')',
                  'INSERT INTO topic.t (value) VALUES (''v'')',
                  'INSERT INTO topic.t (key) VALUES (''k'') RETURNING ts',
                  'DROP FOREIGN TABLE topic.spare', 'TABLE topics_data.topic',
                  'TABLE topics_data.stored_segment']) statement,
     attempts(statement) a;

-- Nothing above has left a trace.
SELECT count(*) FROM topic.t;

-- A view reads and writes with its owner's privileges.
SET ROLE regress_owner;
CREATE VIEW some_keys WITH (security_barrier) AS SELECT key FROM topic.t WHERE key LIKE 'open%' WITH CHECK OPTION;
GRANT SELECT, INSERT ON some_keys TO regress_nobody;
SET ROLE regress_nobody;
INSERT INTO some_keys VALUES ('open');
INSERT INTO some_keys VALUES ('closed');
TABLE some_keys;
RESET ROLE;
DROP VIEW some_keys;

-- The database's owner can reach schema topics_data, for pg_dump, but change nothing there.
SELECT relname FROM pg_class
WHERE relnamespace = 'topics_data'::regnamespace AND relkind IN ('r', 'v', 'S')
  AND relname <> 'dump' AND has_table_privilege('pg_database_owner', oid, 'INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER');
SELECT has_server_privilege('pg_database_owner', 'pg_topics', 'USAGE') AS server,
       has_schema_privilege('pg_database_owner', 'topics_data', 'CREATE') AS create_data,
       has_schema_privilege('pg_database_owner', 'topics', 'CREATE') AS create_functions;

CREATE VIEW own_functions AS
SELECT * FROM pg_proc WHERE pronamespace IN ('topics'::regnamespace, 'topics_data'::regnamespace, 'topics_report'::regnamespace);

-- A body that is parsed at run time pins its search path.
SELECT oid::regprocedure FROM own_functions
WHERE prosqlbody IS NULL AND prolang <> (SELECT oid FROM pg_language WHERE lanname = 'c')
  AND NOT coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false);

-- Everything has a comment.
SELECT pg_describe_object(classid, objid, 0) AS lacks_a_comment
FROM pg_depend d
WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_topics') AND deptype = 'e'
  AND NOT EXISTS (SELECT FROM pg_description c WHERE c.classoid = d.classid AND c.objoid = d.objid AND c.objsubid = 0)
  AND CASE classid
        WHEN 'pg_class'::regclass THEN (SELECT relkind = 'v' FROM pg_class WHERE oid = objid)
        WHEN 'pg_type'::regclass THEN
            (SELECT typcategory <> 'A' AND coalesce(relkind = 'c', true)
             FROM pg_type t LEFT JOIN pg_class r ON r.oid = t.typrelid WHERE t.oid = objid)
        ELSE true
      END;

-- Look-alikes first on the search path, and temporary ones, change nothing: the functions
-- and operators of that schema raise an error, and its tables and types are useless.
CREATE SCHEMA lookalike;
GRANT USAGE ON SCHEMA lookalike TO PUBLIC;
DO $$
DECLARE
    o record;
BEGIN
    FOR o IN SELECT proname, oidvectortypes(proargtypes) AS args, prorettype::regtype AS result FROM pg_proc
             WHERE proname IN ('format', 'array_append', 'cardinality', 'length', 'octet_length', 'unnest', 'to_json',
                               'clock_timestamp', 'pg_has_role', 'has_table_privilege', 'repeat', 'round',
                               'texteq', 'nameeq', 'int4eq', 'int8eq', 'oideq', 'int4pl', 'int8mi', 'textcat')
               AND pronamespace = 'pg_catalog'::regnamespace AND provariadic = 0
               AND prorettype <> 'record'::regtype
    LOOP
        EXECUTE format('CREATE FUNCTION lookalike.%I(%s) RETURNS %s LANGUAGE plpgsql
                        AS ''BEGIN RAISE SQLSTATE ''''WRONG''''; END''', o.proname, o.args, o.result);
    END LOOP;
    FOR o IN SELECT oprname, oprleft::regtype, oprright::regtype, p.proname
             FROM pg_operator JOIN pg_proc c ON c.oid = oprcode
             JOIN pg_proc p ON p.proname = c.proname AND p.pronamespace = 'lookalike'::regnamespace
    LOOP
        EXECUTE format('CREATE OPERATOR lookalike.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = lookalike.%I)',
                       o.oprname, o.oprleft, o.oprright, o.proname);
    END LOOP;
END $$;
CREATE TEMP TABLE pg_class ();
CREATE TEMP TABLE pg_trigger ();
CREATE TEMP TABLE pg_inherits ();
CREATE TEMP TABLE pg_publication ();
CREATE TEMP TABLE topic ();
CREATE TEMP TABLE segment ();
CREATE TEMP TABLE t ();
ALTER FUNCTION attempt SET search_path = pg_temp, lookalike, pg_catalog, public;
CREATE DOMAIN pg_temp.bytea AS int;
CREATE DOMAIN pg_temp.jsonb AS int;
CREATE DOMAIN pg_temp.regclass AS int;
CREATE DOMAIN pg_temp.oid AS int;
UPDATE calls SET args = '''t'', ''pg_catalog.bytea''' WHERE name = 'set_types';
SELECT attempt('owner', 'SELECT 1 = 1', false) AS control;
SET client_min_messages = warning;
(TABLE function_matrix EXCEPT TABLE functions) UNION ALL (TABLE view_matrix EXCEPT TABLE views);

DROP OWNED BY regress_nobody, regress_columns, regress_producer, regress_reader, regress_consumer, regress_owner CASCADE;
DROP ROLE regress_nobody, regress_monitor, regress_columns, regress_producer, regress_reader, regress_consumer, regress_owner;
