\set ECHO none
SELECT topics.partition_for(key, 4) AS partition FROM input ORDER BY line LIMIT 1 \gset
\set ECHO queries
\echo '== Read. A partition keeps its order, and reading removes nothing.'
\echo
SELECT "offset", left(key, 30) AS key, left(value, 70) AS value
FROM topics.read('events', partition => :partition, from_offset => 0, max_records => 5);
