-- A topic's table cannot be changed, and dropping it drops the topic.
CREATE ROLE regress_ddl_owner;
CREATE ROLE regress_ddl_reader;
CREATE ROLE regress_ddl_heir;
GRANT CREATE ON SCHEMA topic, public TO regress_ddl_owner;
SET ROLE regress_ddl_owner;
SELECT topics.create_topic('t');
INSERT INTO topic.t (key, value) VALUES ('k', 'v');
CREATE TABLE alike (LIKE topic.t);
CREATE TABLE parted (LIKE topic.t) PARTITION BY LIST (partition);
CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';

ALTER TABLE topic.t RENAME TO u;
ALTER TABLE topic.t ADD COLUMN extra int;
CREATE TRIGGER check_it BEFORE INSERT ON topic.t FOR EACH ROW EXECUTE FUNCTION nothing();
\set VERBOSITY terse
ALTER FOREIGN TABLE topic.t RENAME TO u;
ALTER INDEX topic.t RENAME TO u;
ALTER TABLE topic.t SET SCHEMA public;
ALTER TABLE topic.t RENAME key TO k;
ALTER VIEW topic.t RENAME key TO k;
ALTER TYPE topic.t RENAME ATTRIBUTE key TO k;
ALTER TABLE topic.t DROP COLUMN ts;
ALTER TABLE topic.t ALTER value TYPE jsonb;
ALTER TABLE topic.t ALTER key TYPE text COLLATE "C";
ALTER TABLE topic.t ALTER ts TYPE timestamptz(0);
ALTER TABLE topic.t ALTER key SET DEFAULT 'k';
ALTER TABLE topic.t ALTER key SET NOT NULL;
ALTER TABLE topic.t ADD CHECK (partition = 5);
ALTER TABLE topic.t ADD CHECK (partition = 5) NOT VALID;
CREATE TRIGGER check_it AFTER INSERT ON topic.t EXECUTE FUNCTION nothing();
ALTER FOREIGN TABLE topic.t OPTIONS (a 'b');
ALTER FOREIGN TABLE topic.t ALTER key OPTIONS (a 'b');
ALTER TABLE topic.t INHERIT alike;
ALTER TABLE alike INHERIT topic.t;
CREATE TABLE child () INHERITS (topic.t);
ALTER TABLE parted ATTACH PARTITION topic.t DEFAULT;
CREATE FOREIGN TABLE topic.mine (a int) SERVER pg_topics;

-- These do no harm.
COMMENT ON FOREIGN TABLE topic.t IS 'A topic';
ALTER TABLE topic.t ALTER key SET STATISTICS 500;
ALTER TABLE alike RENAME TO renamed;
SELECT key, value FROM topic.t;

-- A superuser is refused too.
RESET ROLE;
SET session_replication_role = replica;
ALTER TABLE topic.t RENAME TO u;
RESET session_replication_role;
CREATE SCHEMA elsewhere CREATE TABLE child () INHERITS (topic.t);
ALTER SCHEMA topic RENAME TO s;
ALTER SCHEMA topics RENAME TO s;
ALTER SCHEMA topics_data RENAME TO s;
ALTER SERVER pg_topics RENAME TO s;
ALTER FOREIGN DATA WRAPPER pg_topics RENAME TO s;
CREATE FOREIGN TABLE topic.odd (a int) SERVER pg_topics;

-- A table like a restore's, or one on another server, leads to no topic.
SET check_function_bodies = off;
CREATE FOREIGN TABLE topic.early (partition int, "offset" bigint, key text, value text, headers jsonb,
                                  ts timestamptz) SERVER pg_topics;
RESET check_function_bodies;
CREATE SERVER other FOREIGN DATA WRAPPER pg_topics;
CREATE FOREIGN TABLE public.t (a int) SERVER other;
SELECT * FROM topic.early;
INSERT INTO topic.early (key) VALUES ('k');
SELECT * FROM public.t;
INSERT INTO public.t VALUES (1);
ANALYZE public.t;
DROP FOREIGN TABLE topic.early, public.t;
DROP SERVER other;

CREATE VIEW remains AS
SELECT (SELECT array_agg(name ORDER BY name) FROM topics_data.topic) AS topics,
       (SELECT count(*) FROM topics_data.segment WHERE unlinked_at IS NULL) AS segments,
       (SELECT array_agg(name || ' of ' || owner ORDER BY name) FROM topics_data.consumer_group) AS groups;

-- Dropping the table drops the topic, and a rollback brings both back.
SET ROLE regress_ddl_owner;
SELECT topics.create_topic('u'), topics.create_group('u', 'on_u');
BEGIN;
INSERT INTO topic.u (key) VALUES ('pending');
DROP FOREIGN TABLE topic.u;
ROLLBACK;
RESET ROLE;
BEGIN;
DROP FOREIGN TABLE topic.t, topic.u;
TABLE remains;
ROLLBACK;
DROP FOREIGN TABLE topic.u;
TABLE remains;
SELECT topics.produce('u', 'k', 'v');

-- REASSIGN OWNED moves topics; groups take a call of their own.
GRANT SELECT ON topic.t TO regress_ddl_reader;
SET ROLE regress_ddl_reader;
SELECT topics.create_group('t', 'readers');
SELECT topics.reassign_groups('regress_ddl_reader', 'regress_ddl_heir');
SET ROLE regress_ddl_owner;
SELECT topics.create_group('t', 'owners');
RESET ROLE;
REASSIGN OWNED BY regress_ddl_owner TO regress_ddl_heir;
SELECT topics.reassign_groups('regress_ddl_owner', 'regress_ddl_heir');
DROP OWNED BY regress_ddl_owner;
DROP ROLE regress_ddl_owner;
TABLE remains;
SET ROLE regress_ddl_heir;
SELECT key FROM topics.consume('t', 'owners');
SELECT topics.configure('t', '{"compression": "zstd"}');
RESET ROLE;

-- DROP OWNED drops a role's groups and its topics.
DROP OWNED BY regress_ddl_reader;
TABLE remains;
DROP OWNED BY regress_ddl_heir;
TABLE remains;
DROP ROLE regress_ddl_reader, regress_ddl_heir;
DROP VIEW remains;

-- The extension goes only with CASCADE, leaves nothing, and can come back.
SELECT topics.create_topic('t');
INSERT INTO topic.t (key) VALUES ('before');
CREATE TABLE source (id int PRIMARY KEY);
SELECT topics.capture('source', 't');
\set VERBOSITY sqlstate
DROP EXTENSION pg_topics;
SET client_min_messages = warning;
DROP EXTENSION pg_topics CASCADE;
SELECT nspname FROM pg_namespace WHERE nspname LIKE 'topic%';
INSERT INTO source VALUES (1);
CREATE EXTENSION pg_topics;
SELECT topics.create_topic('t', 2);
INSERT INTO topic.t (key) VALUES ('after');
SELECT "offset", key FROM topic.t;

-- Pending records must not end up in a new topic that has the same id.
BEGIN;
INSERT INTO topic.t (key) VALUES ('pending');
DROP EXTENSION pg_topics CASCADE;
ROLLBACK;
