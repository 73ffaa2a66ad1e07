-- An exactly-once pipeline: consume payments, add them up, produce the new balances.
--
-- Load this file, then run "CALL run_balances()" in as many sessions as you like, and feed it:
--   SELECT topics.produce('payments', 'alice', '{"amount": 30}');

SELECT topics.create_topic('payments', 4, value_type => 'jsonb');
SELECT topics.create_topic('balances', 4, value_type => 'jsonb');
SELECT topics.create_group('payments', 'balances');

CREATE TABLE balance (account text PRIMARY KEY, amount numeric NOT NULL);

-- The cursor, the table and the new records commit together or not at all.
CREATE FUNCTION update_balances() RETURNS bigint LANGUAGE sql AS $$
    WITH changed AS (
        INSERT INTO balance
        SELECT key, sum((value::jsonb ->> 'amount')::numeric)
        FROM topics.consume('payments', 'balances')
        GROUP BY key
        ON CONFLICT (account) DO UPDATE SET amount = balance.amount + excluded.amount
        RETURNING account, amount
    )
    SELECT count(topics.produce('balances', account, jsonb_build_object('amount', amount)))
    FROM changed
$$;

-- Runs until it is cancelled.
CREATE PROCEDURE run_balances() LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        PERFORM topics.wait('payments', 'balances', '10s');
        PERFORM update_balances();
        COMMIT;
    END LOOP;
END $$;
