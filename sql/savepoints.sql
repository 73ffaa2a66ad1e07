-- Records follow savepoints, as rows do.
SELECT topics.create_topic('log');
CREATE FUNCTION send(value text) RETURNS void
    LANGUAGE plpgsql AS $$ BEGIN PERFORM topics.produce('log', NULL, value); END $$;
CREATE FUNCTION send_now(value text) RETURNS void
    LANGUAGE plpgsql AS $$ BEGIN PERFORM topics.append('log', NULL, value); END $$;
CREATE FUNCTION arrived() RETURNS text
    LANGUAGE sql AS $$ SELECT string_agg(value, ' ') FROM topics.consume('log', 'test') $$;
\pset format unaligned
\pset tuples_only on

BEGIN;
SELECT send('a');
SAVEPOINT outer_one;
SELECT send('undone');
SAVEPOINT inner_one;
SELECT send('released, then undone');
RELEASE inner_one;
ROLLBACK TO outer_one;
SELECT send('b');
RELEASE outer_one;
SAVEPOINT left_open;
SELECT send('c');
SELECT string_agg(value, ' ') FROM topics.pending();
COMMIT;
SELECT arrived();

-- An exception block is a savepoint.
DO $$
BEGIN
    FOR i IN 1..200 LOOP
        BEGIN
            PERFORM send(i::text);
            PERFORM 1 / (i % 50 = 0)::int;
        EXCEPTION WHEN division_by_zero THEN
        END;
    END LOOP;
END $$;
SELECT arrived();

-- append first writes what is buffered.  If its savepoint rolls back, the
-- records from before the savepoint are written again.
BEGIN;
SELECT send('a');
SAVEPOINT one;
SELECT send('undone'), send_now('undone');
ROLLBACK TO one;
SELECT string_agg(value, ' ') FROM topics.pending();
SELECT send('b');
COMMIT;
SELECT arrived();

-- The same through two levels, and twice.
BEGIN;
SELECT send_now('a'), send('b');
SAVEPOINT one;
SELECT send('undone');
SAVEPOINT two;
SELECT send_now('undone');
RELEASE two;
ROLLBACK TO one;
SELECT send('c');
SAVEPOINT two;
SELECT send_now('undone');
ROLLBACK TO two;
COMMIT;
SELECT arrived();

-- If the savepoint is released, they are written once.
BEGIN;
SELECT send('a');
SAVEPOINT one;
SELECT send_now('b');
RELEASE one;
SAVEPOINT two;
SELECT send('undone');
ROLLBACK TO two;
SELECT send('c');
COMMIT;
SELECT arrived();

-- A topic that is rolled back takes its records with it.
BEGIN;
SELECT send('a');
SAVEPOINT one;
SELECT topics.create_topic('brief');
SELECT topics.produce('brief', NULL, 'undone');
ROLLBACK TO one;
COMMIT;
SELECT arrived();

-- Past work_mem the buffer spills to a file, and behaves the same.
SET work_mem = '64kB';
SELECT topics.create_topic('big', 3);
CREATE FUNCTION send_range(first int, last int) RETURNS bigint LANGUAGE sql AS $$
    SELECT count(topics.produce('big', i::text, repeat('v', i % 200))) FROM generate_series(first, last) AS i
$$;
BEGIN;
SAVEPOINT before_the_file;
SELECT send_range(900001, 905000);
ROLLBACK TO before_the_file;
SELECT send_range(1, 10000);
RELEASE before_the_file;
SAVEPOINT one;
SELECT send_range(900001, 910000);
ROLLBACK TO one;
SELECT send_range(10001, 20000);
SAVEPOINT two;
SELECT partition FROM topics.append('big', '999999', 'undone');
SELECT send_range(900001, 900003);
ROLLBACK TO two;
SELECT send_range(20001, 30000);
SELECT count(*), count(DISTINCT key), max(key::int) FROM topics.pending();
COMMIT;
RESET work_mem;
\pset format aligned
\pset tuples_only off

SELECT count(*), max(key::int), bool_and(value = repeat('v', key::int % 200)) AS intact,
       bool_and(key::int > previous) AS in_order
FROM (SELECT *, lag(key::int) OVER (PARTITION BY partition ORDER BY "offset") AS previous
      FROM generate_series(0, 2) AS p, topics.read('big', p, max_records => 100000)) AS records;
