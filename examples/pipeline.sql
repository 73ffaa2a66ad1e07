-- An exactly-once pipeline: take payments, add them up, produce the new balances.
--
-- Load this file, and the server runs it from then on.  Feed it, and look:
--   SELECT topics.produce('payments', 'alice', '{"amount": 30}');
--   TABLE balance;

SELECT topics.create_topic('payments', 4, value_type => 'jsonb');
SELECT topics.create_topic('payments.dead', value_type => 'jsonb');
SELECT topics.create_topic('balances', 4, value_type => 'jsonb');

CREATE TABLE balance (account text PRIMARY KEY, amount numeric NOT NULL);

-- The group's position, the table and the new records commit together or not at all.
CREATE FUNCTION update_balances(payments topics.record[]) RETURNS void LANGUAGE sql AS $$
    WITH changed AS (
        INSERT INTO balance
        SELECT key, sum((value::jsonb ->> 'amount')::numeric)
        FROM unnest(payments)
        GROUP BY key
        ON CONFLICT (account) DO UPDATE SET amount = balance.amount + excluded.amount
        RETURNING account, amount
    )
    INSERT INTO topic.balances (key, value)
    SELECT account, jsonb_build_object('amount', amount) FROM changed
$$;

-- Two workers share the accounts.  A payment that fails three times is set aside.
SELECT topics.subscribe('payments', 'balances', 'update_balances',
    '{"workers": 2, "max_attempts": 3, "dead_letter_topic": "payments.dead"}');
