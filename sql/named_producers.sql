-- A named producer numbers its records, so that it can retry without duplicates.
SELECT topics.create_topic('payments');
SELECT topics.create_topic('refunds');
\pset null '(null)'

SELECT topics.last_sequence('payments', 'till');
SELECT topics.produce('payments', 'k', 'zero', producer => 'till', sequence => 0);
SELECT topics.produce('payments', 'k', 'one', producer => 'till', sequence => 1);

-- A repeat stores nothing and returns null.  A jump is an error.
SELECT topics.produce('payments', 'k', 'repeat', producer => 'till', sequence => 1);
SELECT * FROM topics.append('payments', 'k', 'repeat', producer => 'till', sequence => 0);
SELECT topics.produce('payments', 'k', 'jump', producer => 'till', sequence => 3);
\echo :LAST_ERROR_SQLSTATE
SELECT topics.last_sequence('payments', 'till');

-- Each producer counts from 0 in each topic.
SELECT topics.produce('payments', 'k', 'jump', producer => 'web', sequence => 1);
SELECT topics.produce('payments', 'k', 'web zero', producer => 'web', sequence => 0);
SELECT topics.produce('refunds', 'k', 'zero', producer => 'till', sequence => 0);

-- The sequence rolls back with its record.
BEGIN;
SELECT topics.produce('payments', 'k', 'undone', producer => 'till', sequence => 2);
ROLLBACK;
BEGIN;
SELECT topics.produce('payments', 'k', 'two', producer => 'till', sequence => 2);
SELECT topics.produce('payments', 'k', 'repeat', producer => 'till', sequence => 2);
SAVEPOINT one;
SELECT topics.produce('payments', 'k', 'undone', producer => 'till', sequence => 3);
ROLLBACK TO one;
SELECT topics.last_sequence('payments', 'till');
SELECT "offset" FROM topics.append('payments', 'k', 'three', producer => 'till', sequence => 3);
COMMIT;

-- A refused record does not use up its number.
SELECT topics.produce('payments', 'k', 'refused', partition => 1, producer => 'till', sequence => 4);
SELECT topics.last_sequence('payments', 'till');
SELECT value FROM topics.read('payments', 0);

-- Many in one statement, half of them repeats.
SELECT count(topics.produce('refunds', 'k', 'v', producer => 'bulk', sequence => i / 2))
FROM generate_series(0, 19999) AS i;
SELECT topics.last_sequence('refunds', 'bulk');

SELECT topics.produce('payments', 'k', 'v', producer => 'till');
SELECT topics.produce('payments', 'k', 'v', sequence => 4);
SELECT topics.produce('payments', 'k', 'v', producer => 'till', sequence => -1);

-- Dropping the topic forgets its producers.
SELECT topics.drop_topic('payments');
SELECT topics.create_topic('payments');
SELECT topics.last_sequence('payments', 'till');

-- Dropping a topic forgets its producers and resizes, and no other topic's.
SELECT topics.create_topic('kept'), topics.create_topic('gone');
SELECT topics.resize(t, 2) FROM unnest('{kept,gone}'::text[]) t;
SELECT topics.produce(t, 'k', 'v', producer => 'p', sequence => 0) FROM unnest('{kept,gone}'::text[]) t;
SELECT topics.drop_topic('gone');
SELECT t.name, count(*)
FROM (SELECT topic_id FROM topics_data.producer WHERE name = 'p'
      UNION ALL SELECT topic_id FROM topics_data.resize) r
LEFT JOIN topics_data.topic t ON t.id = r.topic_id
WHERE t.name = 'kept' OR t.id IS NULL
GROUP BY 1;

-- Another role's record under a number that is taken is refused, and never dropped as a repeat.
CREATE ROLE regress_first_sender;
CREATE ROLE regress_second_sender;
GRANT INSERT ON topic.payments TO regress_first_sender, regress_second_sender;
SET ROLE regress_first_sender;
SELECT topics.produce('payments', 'k', 'first', producer => 'app', sequence => 0);
SET ROLE regress_second_sender;
SELECT topics.produce('payments', 'k', 'second', producer => 'app', sequence => 0);
\echo :LAST_ERROR_SQLSTATE
-- It may carry the sequence on, and then repeat its own numbers.
SELECT topics.produce('payments', 'k', 'second', producer => 'app', sequence => 1) FROM generate_series(1, 2);
SET ROLE regress_first_sender;
SELECT topics.produce('payments', 'k', 'first', producer => 'app', sequence => 1);
BEGIN;
SELECT topics.produce('payments', 'k', 'first', producer => 'app', sequence => 2);
SET ROLE regress_second_sender;
SELECT topics.produce('payments', 'k', 'second', producer => 'app', sequence => 2);
ROLLBACK;
RESET ROLE;
SELECT value FROM topic.payments;
DROP OWNED BY regress_first_sender, regress_second_sender;
DROP ROLE regress_first_sender, regress_second_sender;

-- Names take no room in the lock table, and each savepoint undoes just its own.
BEGIN;
SELECT count(topics.produce('kept', 'k', 'v', producer => 'n' || i, sequence => 0))
FROM generate_series(1, 30000) AS i;
DO $$
BEGIN
    FOR i IN 1..30000 LOOP
        BEGIN
            PERFORM topics.produce('kept', 'k', 'v', producer => 'n' || i, sequence => 1);
            PERFORM 1 / (i % 3);
        EXCEPTION WHEN division_by_zero THEN
        END;
    END LOOP;
END $$;
SELECT count(*) < 20 AS few_locks FROM pg_locks WHERE pid = pg_backend_pid();
COMMIT;
SELECT topics.last_sequence('kept', 'n' || i), count(*) FROM generate_series(1, 30000) AS i
GROUP BY 1 ORDER BY 1;
