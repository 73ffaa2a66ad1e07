\echo
\echo '== Produce. Each key goes to the partition that Kafka would pick for it.'
\echo
\o /dev/null
SELECT topics.create_topic('events', partitions => 4);
\o
SELECT count(topics.produce('events', key, value)) AS produced
FROM (SELECT * FROM input ORDER BY line) AS lines;

\echo '== Records commit with their transaction, so nobody will ever see this one.'
\echo
BEGIN;
\o /dev/null
SELECT topics.produce('events', 'mistake', 'rolled back');
\o
ROLLBACK;
SELECT partition, start_offset, high_watermark FROM topics.partitions ORDER BY partition;
