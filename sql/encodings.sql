-- Text is hashed and stored as UTF-8, whatever the database's encoding.
\set original :DBNAME
CREATE DATABASE regress_topics_latin1 ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0;
CREATE DATABASE regress_topics_ascii ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0;

\encoding UTF8
SELECT topics.murmur2('Müller'), topics.partition_for('Müller', 100);

\c regress_topics_latin1
\encoding UTF8
CREATE EXTENSION pg_topics;
SELECT topics.murmur2('Müller'), topics.partition_for('Müller', 100);

SELECT topics.create_topic('people', 100), topics.create_topic('blobs', value_type => 'bytea');
SELECT topics.produce('people', 'Müller', 'Grüße', '{"über": "ja, süß"}') AS partition \gset
SELECT partition, key, value, headers FROM topics.read('people', :partition);
SELECT key, value FROM topics.read_bytes('people', :partition);

-- A euro sign is UTF-8 that LATIN1 cannot hold.
SELECT topics.produce_bytes('people', 'price', '\xe282ac');
SELECT topics.produce_bytes('blobs', 'price', '\xe282ac', '{"sign": {"base64": "4oKs"}}');
SELECT value FROM topics.read('blobs', 0);
SELECT value, headers FROM topics.read_bytes('blobs', 0);

SELECT topics.create_topic('documents', value_type => 'jsonb');
SELECT topics.produce('documents', 'a', '{"name": "Müller"}');
SELECT topics.produce('documents', 'b', '{"name": "Müller"}'::jsonb);
SELECT value, convert_from(raw, 'UTF8') = value AS stored_as_utf8
FROM topics.read('documents', 0)
JOIN (SELECT "offset", value AS raw FROM topics.read_bytes('documents', 0)) AS b USING ("offset");

-- SQL_ASCII text is taken as UTF-8, and refused if it is not.
\c regress_topics_ascii
\encoding UTF8
CREATE EXTENSION pg_topics;
SELECT topics.murmur2('Müller'), topics.partition_for('Müller', 100);
SELECT topics.murmur2(E'M\xfcller');

SELECT topics.create_topic('people');
SELECT topics.produce('people', 'Müller', 'Grüße');
SELECT topics.produce('people', 'a', E'Gr\xfc\xdfe');
SELECT key, value FROM topics.read('people', 0);

\c :original
DROP DATABASE regress_topics_latin1 WITH (FORCE);
DROP DATABASE regress_topics_ascii WITH (FORCE);
