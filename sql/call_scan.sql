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

-- It serves unnest of records too, whatever the array.
CREATE TABLE arrays AS
SELECT array_agg(r) || NULL::topics.record || (1, NULL, NULL, repeat('x', 9000), '{}', NULL)::topics.record AS a
FROM topics.read('t', 0) r;
CREATE FUNCTION show(a topics.record[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT format('%s: %L %L %L %L', n, "offset", key, length(value), headers)
                 FROM generate_series(1, 2) n LEFT JOIN unnest(a) ON n > 0 AND n <> coalesce(partition, 0);
END $$;
EXPLAIN (COSTS OFF) SELECT key FROM unnest('{NULL}'::topics.record[]);
SELECT show(a) FROM arrays;
SELECT show('{}') UNION ALL SELECT show(NULL);
