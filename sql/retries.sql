-- Getting past a record that fails: retries, dead letters and skip.
SELECT topics.create_topic('mail', 2), topics.create_topic('mail.dead');
SELECT topics.create_group('mail', 'g', config => '{"session_timeout": "1 day"}');
SELECT topics.produce('mail', 'k', value, '{"trace": "t1"}', partition)
FROM (VALUES ('bad', 0), ('behind it', 0), ('elsewhere', 1)) v (value, partition);
CREATE VIEW stuck AS
SELECT partition, state, record_offset, member, attempts, last_error, retry_at > now() AS later
FROM topics.lanes WHERE state <> 'caught up';
CREATE VIEW dead AS SELECT key, value, headers FROM topic."mail.dead";
CREATE VIEW next AS SELECT * FROM unnest(ARRAY(SELECT d FROM topics.poll('mail', 'g', 'ann') d));

-- Without a dead-letter topic, a record is retried for ever.
SELECT attempt, topics.nack(receipt)
FROM generate_series(1, 7) n, unnest(ARRAY(SELECT d FROM topics.poll('mail', 'g', 'ann', 500 + n) d)) WHERE value = 'bad';

-- A delay holds up the record's lane and no other.
SELECT topics.nack(receipt, '1 hour', 'mailbox full') FROM next WHERE value = 'bad';
TABLE stuck;
SELECT value, topics.ack(receipt) FROM next;

-- skip passes over it at once.
SELECT topics.skip('mail', 'g', 0, 0);
SELECT value, attempt, topics.ack(receipt) FROM next;
TABLE stuck;
SELECT topics.skip('mail', 'g', 0, 0);
SELECT topics.skip('mail', 'g', 0, 99);
SELECT topics.skip('mail', 'g', 2, 0);

-- A waiting poll returns the record when its delay is over.
SELECT topics.produce('mail', 'k', 'flaky', partition => 0);
SELECT clock_timestamp() AS failed_at, topics.nack(receipt, '100 ms') FROM next \gset
SELECT value, attempt, clock_timestamp() >= timestamptz :'failed_at' + '100 ms' AS waited,
       topics.ack(receipt)
FROM topics.poll('mail', 'g', 'ann', wait => '5 min');

-- The dead-letter topic must be able to take the records.
SELECT topics.create_topic('strict', value_type => 'jsonb');
SELECT topics.configure_group('mail', 'g', '{"dead_letter_topic": "missing"}');
SELECT topics.configure_group('mail', 'g', '{"dead_letter_topic": "mail"}');
SELECT topics.configure_group('mail', 'g', '{"dead_letter_topic": "strict"}');
SELECT topics.configure_group('mail', 'g', '{"dead_letter_topic": "mail.dead", "max_attempts": 3}');

-- The last failure writes the dead letter and moves the cursor, or does neither.
SELECT topics.produce('mail', 'k', 'poison', '{"trace": "t2"}', 0);
SELECT attempt, topics.nack(receipt, reason => 'first') FROM next;
SELECT attempt, topics.nack(receipt, reason => 'second') FROM next;
SELECT receipt FROM next \gset
BEGIN;
SELECT topics.nack(:'receipt', reason => 'third');
ROLLBACK;
SELECT (SELECT count(*) FROM dead) AS dead, sum(lag) AS lag FROM topics.lag;
SELECT topics.nack(:'receipt', reason => 'third'), topics.nack(:'receipt', reason => 'repeated');
SELECT (SELECT count(*) FROM dead) AS dead, sum(lag) AS lag FROM topics.lag;
TABLE dead;

-- So does skip.
SELECT topics.produce('mail', 'k', 'unwanted', partition => 0);
SELECT topics.skip('mail', 'g', 0, 4);
SELECT headers FROM dead WHERE value = 'unwanted';

-- A record that kills its worker is never nacked.  This worker dies on 'fatal',
-- before it has acknowledged anything of that poll, and takes a time-out to restart.
SELECT topics.configure_group('mail', 'g', '{"session_timeout": "10ms"}');
CREATE FUNCTION fragile_worker(polls int) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    batch record;
BEGIN
    FOR n IN 1 .. polls LOOP
        SELECT string_agg(value || ' #' || attempt, ', ') AS records, array_agg(receipt) AS receipts,
               bool_or(value = 'fatal') AS fatal INTO batch FROM next;
        EXIT WHEN batch.records IS NULL;
        RETURN NEXT batch.records;
        IF NOT batch.fatal THEN
            PERFORM topics.ack_all(batch.receipts);
        ELSE
            PERFORM pg_sleep(0.011);
        END IF;
    END LOOP;
END $$;

-- The last attempt is made alone, so only the guilty record is given up.
SELECT topics.produce('mail', 'k', value, partition => 0) FROM unnest('{innocent,fatal,after}'::text[]) value;
SELECT fragile_worker(20);

-- That holds for a record that has failed once by itself,
SELECT topics.produce('mail', 'k', value, partition => 0) FROM unnest('{flaky,fatal}'::text[]) value;
SELECT topics.nack(receipt, reason => 'once') FROM next WHERE value = 'flaky';
SELECT fragile_worker(20);

-- and when the record that failed comes after the fatal one.
SELECT topics.produce('mail', 'k', value, partition => 0) FROM unnest('{fatal,flaky}'::text[]) value;
SELECT topics.nack(receipt, reason => 'once') FROM next WHERE value = 'flaky';
SELECT fragile_worker(20);
SELECT value, headers ->> 'dead_letter.attempts' AS attempts, headers ->> 'dead_letter.reason' AS reason
FROM dead;

SELECT topics.configure_group('mail', 'g', '{"session_timeout": "1 day", "max_attempts": 2}');

-- A record that came behind a failure shows that it was delivered, but keeps all of its attempts.
SELECT topics.produce('mail', 'k', value, partition => 0) FROM unnest('{a,b}'::text[]) value;
CREATE FUNCTION nack_first() RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(value || ' #' || attempt, ', '), 'nothing')
           || coalesce(topics.nack((array_agg(receipt))[1])::text, '')
    FROM next HAVING count(*) > 0
$$;
SELECT nack_first() FROM generate_series(1, 4);
SELECT value, headers ->> 'dead_letter.attempts' AS attempts FROM dead WHERE value IN ('a', 'b');

-- Each nack has its own delay, whichever comes first.
SELECT topics.configure_group('mail', 'g', '{"max_attempts": 5}');
SELECT topics.produce('mail', 'k', value, partition => partition)
FROM generate_series(0, 1) partition, unnest('{now,between,later,behind}'::text[]) value;
CREATE TABLE in_hand AS TABLE next;
SELECT topics.nack(receipt, '1 hour', 'not yet') FROM in_hand WHERE value = 'later' AND partition = 0;
SELECT topics.nack(receipt, '0') FROM in_hand WHERE value = 'now';
SELECT topics.nack(receipt, '1 hour', 'not yet') FROM in_hand WHERE value = 'later' AND partition = 1;
SELECT partition, value, attempt FROM next ORDER BY partition, "offset";
SELECT count(topics.ack(receipt)) FROM next;
SELECT value FROM next;
TABLE stuck;

-- A later nack or an ack ends the delay.
SELECT topics.nack(receipt, '0') FROM in_hand WHERE value = 'later' AND partition = 0;
SELECT topics.ack(receipt) FROM in_hand WHERE value = 'later' AND partition = 1;
SELECT partition, value FROM next ORDER BY partition, "offset";
SELECT topics.nack(receipt, '-1s') FROM next;

-- consume, peek and wait heed a delay behind another record too.
SELECT topics.create_topic('mixed'), topics.create_group('mixed', 'g');
SELECT count(topics.produce('mixed', 'k', value)) FROM unnest('{now,between,later,behind}'::text[]) value;
CREATE TABLE mixed AS SELECT * FROM topics.poll('mixed', 'g', 'ann');
SELECT topics.nack(receipt, CASE value WHEN 'now' THEN interval '0' ELSE '1 hour' END, 'not yet')
FROM mixed WHERE value IN ('now', 'later');
SELECT topics.leave('mixed', 'g', 'ann');
SELECT value FROM topics.peek('mixed', 'g');
SELECT value FROM topics.consume('mixed', 'g', 2);
SELECT value FROM topics.consume('mixed', 'g');
SELECT topics.wait('mixed', 'g', '0');
SELECT state, record_offset, last_error FROM topics.lanes WHERE topic = 'mixed';
