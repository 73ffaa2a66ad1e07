\echo '== Consume. A group''s cursor moves in the same transaction as its work: exactly once.'
\echo
\o /dev/null
SELECT topics.create_group('events', 'audit'), topics.create_group('events', 'search');
\o
INSERT INTO received (group_name, key, value)
SELECT 'search', key, value FROM topics.consume('events', 'search', max_records => 5);
SELECT group_name, sum(lag) AS lag FROM topics.lag GROUP BY group_name ORDER BY group_name;

\echo '== Both groups repeat that INSERT until nothing is left. Then we compare with the input.'
\echo
CALL consume_all('audit');
CALL consume_all('search');
SELECT * FROM unnest(ARRAY['audit', 'search']) AS group_name, check_delivery(group_name);
