-- The custom scan does what a Function Scan would.
SELECT topics.create_topic('t');
SELECT topics.produce_batch('t', '{a,b,c}', '{1,2,3}');
EXPLAIN (COSTS OFF) SELECT key FROM topics.read('t', 0) WHERE value <> '2';
SELECT upper(key) FROM topics.read('t', 0) WHERE value <> '2';

-- Its calls count in the statistics of functions.
SELECT topics.create_group('t', 'g');
BEGIN;
SET LOCAL track_functions = 'all';
SELECT count(*) FROM topics.read('t', 0);
SELECT count(*) FROM topics.consume('t', 'g');
SELECT count(*) FROM topics.consume('t', 'g');
SELECT funcname, calls FROM pg_stat_xact_user_functions WHERE funcname IN ('read', 'consume') ORDER BY 1;
COMMIT;
