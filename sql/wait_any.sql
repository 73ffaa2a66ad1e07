\set VERBOSITY terse
\pset format unaligned
SELECT count(topics.create_topic(t, 2)) FROM unnest('{a,b,c}'::text[]) t;

-- The first call makes the groups, and so does not sleep.
SELECT topics.wait_any('{a,b,c}', 'g', '4 min');
SELECT topics.wait_any('{a,b,c}', 'g', '10 ms');
SELECT count(topics.produce('c', i::text, 'v')) FROM generate_series(1, 10) i;
SELECT topics.wait_any('{a,b,c}', 'g', '4 min');

-- Busy topics take turns, whether or not the caller consumes.
SELECT count(topics.produce(t, i::text, 'v')) FROM unnest('{a,b}'::text[]) t, generate_series(1, 10) i;
SELECT string_agg(topics.wait_any('{a,b,c}', 'g', '0'), ' ') FROM generate_series(1, 6);

-- They also do when each call comes on another connection.
\c
SELECT t, count(*) FROM topics.wait_any('{a,b,c}', 'g', '0') t, topics.consume(t, 'g', 1) GROUP BY t;
\c
SELECT t, count(*) FROM topics.wait_any('{a,b,c}', 'g', '0') t, topics.consume(t, 'g', 1) GROUP BY t;
\c
SELECT t, count(*) FROM topics.wait_any('{a,b,c}', 'g', '0') t, topics.consume(t, 'g', 1) GROUP BY t;
\c
SELECT t, count(*) FROM topics.wait_any('{a,b,c}', 'g', '0') t, topics.consume(t, 'g', 1) GROUP BY t;

-- A topic whose filter passes nothing moves on, although another is always busy.
SELECT topics.configure_group('b', 'g', '{"filter": "$.key == \"none\""}');
SELECT string_agg(topics.wait_any('{a,b}', 'g', '0'), ' ') FROM generate_series(1, 2);
SELECT sum(committed_offset) FROM topics.lag WHERE topic = 'b';

SELECT topics.wait_any('{a,missing}', 'g', '0');
SELECT topics.wait_any('{}', 'g', '0');
SELECT topics.wait_any('{a,NULL}', 'g', '0');
SELECT topics.wait_any(NULL, 'g', '0');
