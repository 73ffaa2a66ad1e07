-- A capture does not refuse a row that its table accepts.
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
\set SHOW_CONTEXT never

-- max_record_bytes does not apply, whether it is the default or is lowered later.
SELECT FROM topics.create_topic('docs', value_type => 'json');
CREATE TABLE docs (id int PRIMARY KEY, body text);
ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
INSERT INTO docs VALUES (0, repeat(repeat('o', 1024), 65 * 1024));
SELECT FROM topics.capture('docs', 'docs');
INSERT INTO docs VALUES (1, repeat('a', 600000));
UPDATE docs SET body = repeat('b', 600000) WHERE id = 1;
SELECT FROM topics.configure('docs', '{"max_record_bytes": "1kB"}');
DELETE FROM docs WHERE id = 1;

-- Two rows that do not fit one record are a delete and an insert.
INSERT INTO docs VALUES (2, 'small');
UPDATE docs SET body = repeat(repeat('c', 1024), 64 * 1024 - 1) WHERE id = 2;
UPDATE docs SET body = repeat('d', 2000) WHERE id = 2;

-- Only a new row past 64 MB is refused.  An old one is deleted by its key.
INSERT INTO docs SELECT 3, body FROM docs WHERE id = 0;
\echo :LAST_ERROR_SQLSTATE
DELETE FROM docs WHERE id = 0;
SELECT "offset", key, octet_length(value), left(value, 72) FROM topics.read('docs', 0, 0, 4);
SELECT "offset", key, octet_length(value::text), left(value::text, 72) FROM topic.docs WHERE "offset" >= 4;

-- The largest record can be consumed and polled, and becomes a dead letter.
SELECT FROM topics.create_topic('dead');
SELECT FROM topics.create_group('docs', 'g');
SELECT FROM topics.commit_offset('docs', 'g', 0, 4);
SELECT "offset", octet_length(value) FROM topics.consume('docs', 'g', 1);
SELECT FROM topics.create_group('docs', 'failing', config => '{"dead_letter_topic": "dead", "max_attempts": 1}');
SELECT FROM topics.commit_offset('docs', 'failing', 0, 4);
SELECT FROM topics.poll('docs', 'failing', 'm', 1) p, topics.nack(p.receipt, '0');
SELECT count(*) FROM topics.poll('docs', 'failing', 'm', 1);
SELECT headers ->> 'dead_letter.offset', octet_length(value) FROM topics.read_bytes('dead', 0);
SELECT count(*) FROM topics.verify('docs');

-- A column that jsonb cannot hold becomes a string, also after a change of type.
SELECT FROM topics.create_topic('odd');
CREATE TABLE odd (id int PRIMARY KEY, doc json, fine json DEFAULT '{"a": [1]}');
SELECT FROM topics.capture('odd', 'odd');
SELECT FROM topics.set_types('odd', value_type => 'jsonb');
INSERT INTO odd (id, doc) VALUES (1, '{"a": "\u0000"}'), (2, '1e1000000'), (3, '"\ud800"'), (4, '[1]');
ALTER TABLE odd ADD list json[];
UPDATE odd SET list = ARRAY[doc] WHERE id = 1;
DELETE FROM odd WHERE id = 2;
SELECT value -> 'old', value -> 'new' FROM topic.odd;

-- So does one that is nested too deeply to be read back.
SELECT FROM topics.create_topic('deep', value_type => 'jsonb');
CREATE TABLE deep (id int PRIMARY KEY, doc jsonb);
SELECT FROM topics.capture('deep', 'deep');
SELECT (repeat('[', 3000) || repeat(']', 3000))::jsonb AS doc INTO nested;
SET max_stack_depth = '100kB';
INSERT INTO deep SELECT 1, doc FROM nested;
SELECT jsonb_typeof(value #> '{new,doc}'), length(value #>> '{new,doc}') FROM topic.deep;
RESET max_stack_depth;

-- A null key gets a stand-in once the topic is compacted.
SELECT FROM topics.create_topic('state');
CREATE TABLE state (name text, n int);
SELECT FROM topics.capture('state', 'state', '{name}');
INSERT INTO state VALUES (NULL, 1), ('', 1);
SELECT FROM topics.configure('state', '{"cleanup": "compact"}');
UPDATE state SET n = 2;
TRUNCATE state;
SELECT key, value::json ->> 'op' FROM topic.state;

-- Bytes that are not in Unicode are written as escapes.
\set home :DBNAME
CREATE DATABASE regress_capture_ascii TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE 'C';
CREATE DATABASE regress_capture_win TEMPLATE template0 ENCODING 'WIN1252' LOCALE 'C';
SELECT $$
    CREATE EXTENSION pg_topics;
    SELECT FROM topics.create_topic('t', value_type => 'jsonb');
    CREATE TABLE t (id text PRIMARY KEY, doc json);
    SELECT FROM topics.capture('t', 't');
    INSERT INTO t VALUES (E'\xc3\xa9\x81', E'["\x81", "\xc3\xa9"]'), (E'\xc3\xa9', '"\u4e16"');
$$ AS script \gset
\c regress_capture_ascii
SET client_encoding = 'UTF8';
:script
SELECT key, value -> 'new' FROM topic.t;
\c regress_capture_win
SET client_encoding = 'UTF8';
:script
SELECT key, value -> 'new' FROM topic.t;
\c :home
DROP DATABASE regress_capture_ascii WITH (FORCE);
DROP DATABASE regress_capture_win WITH (FORCE);
