-- What the steps of the tour share.  scripts/demo runs the numbered files in order.

CREATE TABLE input (line bigint PRIMARY KEY, key text NOT NULL, value text NOT NULL);

CREATE TABLE received (
    arrival bigint GENERATED ALWAYS AS IDENTITY,
    group_name text,
    key text,
    value text
);

CREATE PROCEDURE consume_all(group_name text) LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        INSERT INTO received (group_name, key, value)
        SELECT consume_all.group_name, key, value FROM topics.consume('events', group_name);
        EXIT WHEN NOT FOUND;
        COMMIT;
    END LOOP;
END
$$;

-- Only watches, while the server's background workers do the work.
CREATE PROCEDURE wait_for(group_name text) LANGUAGE plpgsql AS $$
BEGIN
    FOR attempt IN 1..6000 LOOP
        EXIT WHEN (SELECT sum(lag) = 0 FROM topics.lag l WHERE l.group_name = wait_for.group_name);
        PERFORM pg_sleep(0.02);
        COMMIT;
    END LOOP;
END
$$;

-- Fails unless the group got each key's events of "input": all, once, and in order.
CREATE FUNCTION check_delivery(group_name text, OUT events bigint, OUT keys bigint, OUT verdict text)
LANGUAGE plpgsql AS $$
DECLARE
    wrong_key text;
BEGIN
    WITH sent AS (
        SELECT key, array_agg(value ORDER BY line) AS history FROM input GROUP BY key
    ), got AS (
        SELECT key, array_agg(value ORDER BY arrival) AS history
        FROM received r WHERE r.group_name = check_delivery.group_name GROUP BY key
    )
    SELECT sum(cardinality(got.history)), count(*),
           min(quote_nullable(key)) FILTER (WHERE sent.history IS DISTINCT FROM got.history)
    INTO events, keys, wrong_key
    FROM sent FULL JOIN got USING (key);

    IF wrong_key IS NOT NULL THEN
        RAISE 'group "%" did not get the events of key % as they were sent', group_name, wrong_key;
    END IF;
    verdict := 'every event once, each key in order';
END
$$;
