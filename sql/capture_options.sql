-- A capture's options: which columns, the old row, unchanged rows, and a snapshot.
\pset format unaligned
\pset tuples_only on
SELECT topics.create_topic('changes');
CREATE FUNCTION news() RETURNS TABLE (key text, op text, old_row json, new_row json) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT c.key, c.value::json ->> 'op', c.value::json -> 'old', c.value::json -> 'new'
                 FROM topic.changes c;
    PERFORM topics.delete_records('changes', 0, coalesce(max("offset") + 1, 0)) FROM topic.changes;
END $$;
CREATE TABLE people (id int PRIMARY KEY, name text, "Secret" text, seen int);
CREATE FUNCTION recapture(config jsonb) RETURNS void LANGUAGE sql AS $$
    SELECT topics.release(source, topic) FROM topics.captures WHERE source = 'people'::regclass;
    SELECT topics.capture('people', 'changes', config => config);
$$;

-- Mistakes
SELECT topics.capture('people', 'changes', config => '{"exlude": ["name"]}');
SELECT topics.capture('people', 'changes', config => '{"exclude": ["secret"]}');
SELECT topics.capture('people', 'changes', config => '{"exclude": "name"}');
SELECT topics.capture('people', 'changes', config => '{"columns": ["name", null]}');
SELECT topics.capture('people', 'changes', config => '{"columns": []}');
SELECT topics.capture('people', 'changes', config => '{"columns": ["name"], "exclude": ["seen"]}');
SELECT topics.capture('people', 'changes', config => '{"exclude": ["id"]}');
SELECT topics.capture('people', 'changes', config => '{"old": "perhaps"}');
SELECT topics.capture('people', 'changes', config => '["old"]');

-- Columns
SELECT recapture('{"columns": ["NAME", "name"], "exclude": null}');
INSERT INTO people VALUES (1, 'Ada', 'hush', 0);
UPDATE people SET seen = 1;
SELECT * FROM news();
SELECT key_columns, config FROM topics.captures;

-- A delete keeps its key's columns.  An update counts if it changes a published column or the key.
SELECT recapture('{"columns": ["name"], "old": false, "unchanged": false}');
UPDATE people SET seen = 2, name = name || '';
UPDATE people SET name = NULL;
UPDATE people SET name = NULL;
UPDATE people SET name = 'Ada';
UPDATE people SET id = 2;
SELECT * FROM news();
UPDATE people SET name = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 1000) i);
UPDATE people SET name = name || '';
UPDATE people SET name = 'Ada';
SELECT op, length(new_row ->> 'name') FROM news();

-- A list follows its columns, and takes no others.
ALTER TABLE people RENAME name TO full_name;
ALTER TABLE people RENAME "Secret" TO name;
ALTER TABLE people ADD extra int;
UPDATE people SET full_name = 'Ada L.';
ALTER TABLE people DROP full_name;
ALTER TABLE people RENAME name TO full_name;
INSERT INTO people VALUES (3, 'hush');
SELECT * FROM news();
SELECT config FROM topics.captures;

-- An exclusion follows its column, and stays with each name that it has had.
ALTER TABLE people RENAME full_name TO secret;
SELECT recapture('{"exclude": ["secret"], "old": false}');
ALTER TABLE people RENAME secret TO hidden;
ALTER TABLE people RENAME seen TO visits;
ALTER TABLE people ADD secret text DEFAULT 'hush', ADD added int DEFAULT 7, DROP extra;
UPDATE people SET visits = 5 WHERE id = 2;
ALTER TABLE people DROP hidden;
ALTER TABLE people RENAME added TO hidden;
UPDATE people SET visits = 6 WHERE id = 2;
SELECT * FROM news();
SELECT config FROM topics.captures;

-- A rename that we do not see, or a drop by a cascade, leaks nothing and breaks nothing.
CREATE DOMAIN passing AS int;
ALTER TABLE people ADD gone passing;
DROP DOMAIN passing CASCADE;
ALTER EVENT TRIGGER pg_topics_after_ddl DISABLE;
ALTER TABLE people RENAME secret TO unseen;
ALTER EVENT TRIGGER pg_topics_after_ddl ENABLE ALWAYS;
ALTER TABLE people ADD later int;
UPDATE people SET visits = 7 WHERE id = 2;
SELECT * FROM news();

-- A disabled capture stays so.
ALTER TABLE people DISABLE TRIGGER USER;
ALTER TABLE people RENAME visits TO seen;
SELECT enabled FROM topics.captures;
DROP TABLE people;

-- A snapshot has every partition's rows, whatever its order of columns and its row security.
CREATE ROLE regress_keeper;
GRANT INSERT ON topic.changes TO regress_keeper;
GRANT CREATE ON SCHEMA public TO regress_keeper;
SET ROLE regress_keeper;
CREATE TABLE parts (id int PRIMARY KEY, secret text, note text) PARTITION BY RANGE (id);
CREATE TABLE low (note text, secret text, id int NOT NULL);
ALTER TABLE parts ATTACH PARTITION low FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF parts FOR VALUES FROM (10) TO (30) PARTITION BY RANGE (id);
CREATE TABLE teens PARTITION OF high FOR VALUES FROM (10) TO (20);
INSERT INTO parts VALUES (1, 'hush', 'a'), (11, 'hush', 'b');
ALTER TABLE low ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
BEGIN;
INSERT INTO parts VALUES (2, 'hush', 'before');
SELECT topics.capture('parts', 'changes', config => '{"snapshot": true, "exclude": ["secret"]}');
UPDATE parts SET note = 'after' WHERE id = 2;
COMMIT;
ALTER TABLE parts RENAME secret TO hidden;
ALTER TABLE parts RENAME note TO remark;
CREATE TABLE twenties PARTITION OF high FOR VALUES FROM (20) TO (30);
INSERT INTO parts VALUES (21, 'hush', 'c');
TRUNCATE teens;
RESET ROLE;
SELECT DISTINCT value::json ->> 'table' FROM topic.changes;
SELECT * FROM news();

-- A partition that is captured alone follows its parent's commands.
SELECT topics.release('parts', 'changes');
SELECT topics.capture('low', 'changes', config => '{"exclude": ["hidden"]}');
ALTER TABLE parts RENAME hidden TO secret;
ALTER TABLE parts ADD added int;
ALTER TABLE parts RENAME id TO number;
INSERT INTO parts VALUES (3, 'hush', 'd', 4);
SELECT * FROM news();

-- So does the table of a type.
CREATE TYPE shape AS (id int, secret text, note text);
CREATE TABLE shaped OF shape (PRIMARY KEY (id));
SELECT topics.capture('shaped', 'changes', config => '{"exclude": ["secret"]}');
ALTER TYPE shape RENAME ATTRIBUTE secret TO hidden CASCADE;
ALTER TYPE shape RENAME ATTRIBUTE note TO remark CASCADE;
ALTER TYPE shape ADD ATTRIBUTE added int CASCADE;
INSERT INTO shaped VALUES (1, 'hush', 'e', 5);
SELECT * FROM news();

-- A snapshot runs casts as the table's owner, and is undone with its savepoint.
SET ROLE regress_keeper;
CREATE TYPE mood AS ENUM ('calm');
CREATE FUNCTION who(mood) RETURNS json LANGUAGE sql AS 'SELECT to_json(current_user::text)';
CREATE CAST (mood AS json) WITH FUNCTION who(mood);
CREATE TABLE moods AS SELECT 1 AS id, 'calm'::mood;
RESET ROLE;
BEGIN;
SAVEPOINT first_try;
SELECT topics.capture('moods', 'changes', '{id}', '{"snapshot": true}');
ROLLBACK TO first_try;
SELECT topics.capture('moods', 'changes', '{id}', '{"snapshot": true}');
COMMIT;
SELECT * FROM news();

SET client_min_messages = warning;
DROP OWNED BY regress_keeper CASCADE;
DROP ROLE regress_keeper;
