-- Publishing a table's changes.
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
\pset format unaligned
SELECT topics.create_topic('changes');
CREATE FUNCTION news() RETURNS TABLE (key text, value text) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT c.key, c.value FROM topic.changes c;
    PERFORM topics.delete_records('changes', 0, coalesce(max("offset") + 1, 0)) FROM topic.changes;
END $$;

CREATE TABLE orders (id int PRIMARY KEY, status text);
SELECT topics.capture('orders', 'changes');
TABLE topics.captures;
INSERT INTO orders VALUES (1, 'NEW'), (2, E'say "é"\n');
UPDATE orders SET status = 'PAID' WHERE id = 1;
DELETE FROM orders WHERE id = 2;
INSERT INTO orders VALUES (1, 'SENT') ON CONFLICT (id) DO UPDATE SET status = excluded.status;
COPY orders FROM stdin;
3	\N
\.
SELECT * FROM news();

-- Only what commits is published.
BEGIN;
SAVEPOINT s;
DELETE FROM orders;
ROLLBACK TO s;
DELETE FROM orders WHERE id = 3;
COMMIT;
SELECT * FROM news();

-- A changed key is a delete and an insert.
UPDATE orders SET id = 10;
SELECT * FROM news();

-- Columns come and go, but not those of the key.
ALTER TABLE orders ADD total numeric DEFAULT 9.50, ADD double_id int GENERATED ALWAYS AS (id * 2) STORED;
ALTER TABLE orders DROP status;
ALTER TABLE orders RENAME TO sales;
UPDATE sales SET total = total + 1;
SELECT * FROM news();
ALTER TABLE sales RENAME id TO number;
ALTER TABLE sales ALTER total TYPE float8;

-- TRUNCATE goes to every partition.
SELECT topics.create_topic('wide', 3, value_type => 'jsonb');
SELECT topics.capture('sales', 'wide', '{ID}');
TRUNCATE sales;
SELECT * FROM news();
SELECT partition, key, value FROM topic.wide;
SELECT topics.release('sales', 'wide'), topics.release('sales', 'changes');
INSERT INTO sales VALUES (4);
SELECT * FROM news();
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'sales'::regclass;

-- Rows are what to_json gives in UTC, whatever the session has set.
CREATE TYPE pair AS (a int, b timestamptz);
CREATE DOMAIN code AS varchar(5);
CREATE TABLE kinds ("Day" date, at timestamptz, span interval, bytes bytea, f float8, ok bool, big bigint,
                    small int2, j json, jb jsonb, list text[], p pair, c code, r tstzrange, u uuid,
                    PRIMARY KEY (at, "Day", span, bytes, f));
SELECT topics.create_topic('by_time'), topics.capture('kinds', 'changes');
SELECT topics.capture('kinds', 'by_time', '{at}');
SET TimeZone = 'Asia/Kolkata';
SET DateStyle = 'German';
SET IntervalStyle = 'sql_standard';
SET bytea_output = 'escape';
SET extra_float_digits = -5;
INSERT INTO kinds VALUES ('2026-02-01', '2026-02-01 12:00:00.5+00', '1 day 2 hours', '\x00ff',
    1.2345678901234, true, -9223372036854775808, 1, '{"a":  1}', '[null]', '{x,NULL}',
    (1, '2026-02-01 00:00+00'), 'abc', '[2026-02-01 00:00+00,)', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11');
SELECT at, span, bytes, f FROM kinds;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
RESET bytea_output;
RESET extra_float_digits;
SELECT key, (value::json->'new')::text = (SELECT to_json(kinds)::text FROM kinds) AS as_to_json FROM news();
SELECT key FROM topic.by_time;

DROP TABLE kinds;

-- Partitions, present and future, publish under the captured table's name.
CREATE TABLE parts (region text, id int, note text, PRIMARY KEY (region, id)) PARTITION BY LIST (region);
CREATE TABLE parts_a PARTITION OF parts FOR VALUES IN ('a');
SELECT topics.capture('parts', 'changes');
CREATE TABLE parts_b PARTITION OF parts FOR VALUES IN ('b') PARTITION BY RANGE (id);
CREATE TABLE parts_b1 PARTITION OF parts_b DEFAULT;
CREATE TABLE parts_c (note text, id int NOT NULL, region text NOT NULL);
ALTER TABLE parts ATTACH PARTITION parts_c FOR VALUES IN ('c');
INSERT INTO parts VALUES ('a', 1), ('b', 2), ('c', 3), ('a', 4);
UPDATE parts SET region = 'c' WHERE id = 1;
SELECT * FROM news();

-- Truncating part of the table deletes those rows; truncating all of it is one record.
TRUNCATE parts_b, parts_c;
SELECT * FROM news();
BEGIN;
TRUNCATE parts;
INSERT INTO parts VALUES ('a', 5);
TRUNCATE parts_a;
COMMIT;
SELECT * FROM news();
ALTER TABLE parts DETACH PARTITION parts_b;
INSERT INTO parts_b VALUES ('b', 6);
TRUNCATE parts_b;
SELECT * FROM news();
SELECT topics.release('parts_a', 'changes');
SELECT topics.release('parts', 'changes');
SELECT count(*) FROM pg_trigger WHERE tgrelid::regclass::text LIKE 'parts%';

-- On a compacted topic, a tombstone follows each delete.
SELECT topics.create_topic('state', config => '{"cleanup": "compact"}'), topics.capture('parts', 'state');
INSERT INTO parts VALUES ('a', 1), ('c', 2);
DELETE FROM parts WHERE id = 1;
TRUNCATE parts;
SELECT key, value::json->>'op' AS op FROM topic.state;

-- Bad calls.
CREATE TABLE keyless (a int, b int);
CREATE TABLE swappable (a int PRIMARY KEY DEFERRABLE);
SELECT topics.capture('keyless', 'changes');
\set VERBOSITY terse
SELECT topics.capture('swappable', 'changes');
SELECT topics.capture('keyless', 'changes', '{}');
SELECT topics.capture('keyless', 'changes', '{"a, b"}');
SELECT topics.capture('keyless', 'changes', '{NULL}');
SELECT topics.capture('keyless', 'changes', '{ctid}');
SELECT topics.capture('keyless', 'nowhere', '{a}');
SELECT topics.capture(NULL, 'changes');
SELECT topics.capture('topic.wide', 'changes', '{key}');
SELECT topics.capture('topics_data.topic', 'changes');
SELECT topics.capture('parts', 'state');
SELECT topics.release('keyless', 'changes');
SELECT topics.capture('keyless', 'changes', '{a}');
INSERT INTO keyless VALUES (NULL, 1);
UPDATE keyless SET b = 2;
SELECT key IS NULL AS keyless, value FROM news();

-- A captured topic is dropped only with CASCADE.
\set VERBOSITY default
SELECT topics.drop_topic('changes');
DROP FOREIGN TABLE topic.changes;
DROP FOREIGN TABLE topic.changes CASCADE;
INSERT INTO keyless VALUES (1, 1);

-- The table's owner captures, and it is that role's privilege that the trigger uses.
\set VERBOSITY terse
CREATE ROLE regress_capture_owner;
CREATE ROLE regress_capture_app;
GRANT CREATE ON SCHEMA public, topic TO regress_capture_owner, regress_capture_app;
SET ROLE regress_capture_app;
SELECT topics.create_topic('apps');
SET ROLE regress_capture_owner;
CREATE TABLE guarded (id int PRIMARY KEY) PARTITION BY RANGE (id);
GRANT ALL ON guarded TO regress_capture_app;
SELECT topics.capture('guarded', 'wide');
SET ROLE regress_capture_app;
SELECT topics.capture('guarded', 'apps');
CREATE TRIGGER mine AFTER INSERT ON guarded FOR EACH ROW EXECUTE FUNCTION topics_data.publish_change('wide', 'id');
RESET ROLE;
SELECT topics.capture('guarded', 'wide');
GRANT INSERT ON topic.wide, topic.apps TO regress_capture_owner;
SET ROLE regress_capture_owner;
SELECT topics.capture('guarded', 'wide'), topics.capture('guarded', 'apps');
CREATE TABLE guarded_rest PARTITION OF guarded DEFAULT;
SET ROLE regress_capture_app;
INSERT INTO guarded VALUES (1);
TABLE topics.captures;
SELECT topics.release('guarded', 'wide');
SELECT topics.release('keyless', 'apps');
SELECT topics.release('guarded', 'apps');
RESET ROLE;
SELECT key, value->>'op' FROM topic.wide WHERE key IS NOT NULL;
REVOKE INSERT ON topic.wide FROM regress_capture_owner;
INSERT INTO guarded VALUES (2);
DROP OWNED BY regress_capture_owner, regress_capture_app;
DROP ROLE regress_capture_owner, regress_capture_app;
