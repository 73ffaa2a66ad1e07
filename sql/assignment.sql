-- Sharing a topic's partitions and lanes among members.
SELECT topics.create_topic('orders', 6);
SELECT topics.create_group('orders', 'g', config => '{"session_timeout": "1 day"}');

-- Members w1 to wN poll in turn, twice: first to join, then to hand over.
CREATE PROCEDURE poll_all(members int) LANGUAGE sql AS $$
    SELECT count(*) FROM generate_series(0, 2 * members - 1) n,
        topics.poll('orders', 'g', 'w' || n % members + 1) $$;
CREATE VIEW shares AS SELECT member, partitions, lanes, state FROM topics.members ORDER BY 1;

CALL poll_all(1);
TABLE shares;

-- A lane moves only at its owner's next poll.
SELECT count(*) FROM topics.poll('orders', 'g', 'w2');
TABLE shares;
SELECT count(*) FROM topics.poll('orders', 'g', 'w1');
TABLE shares;

-- Three members get two each, and six get one each; nobody swaps what it can keep.
CALL poll_all(3);
TABLE shares;
CALL poll_all(6);
TABLE shares;

-- Of eight, two are idle.
CALL poll_all(8);
TABLE shares;

-- One of them takes over from a member that leaves.  Leaving twice is harmless.
SELECT topics.leave('orders', 'g', 'w3'), topics.leave('orders', 'g', 'w3');
SELECT partition, member FROM topics.lag;

-- With four lanes to a partition, all eight work.
CALL poll_all(8);
SELECT topics.configure_group('orders', 'g', '{"lanes": 4}');
TABLE shares;

CREATE TABLE handled (n serial, member text, key text, value int);
CREATE PROCEDURE work(rounds int) LANGUAGE plpgsql AS $$
DECLARE
    delivery record;
BEGIN
    FOR n IN 0 .. 8 * rounds - 1 LOOP
        FOR delivery IN SELECT * FROM topics.poll('orders', 'g', 'w' || n % 8 + 1, 10) LOOP
            INSERT INTO handled (member, key, value)
            VALUES ('w' || n % 8 + 1, delivery.key, delivery.value::int);
            PERFORM topics.ack(delivery.receipt);
        END LOOP;
        COMMIT;
    END LOOP;
END $$;
CREATE VIEW outcome AS
SELECT count(*) AS handled, count(DISTINCT value) AS records, count(DISTINCT member) AS members,
       count(*) FILTER (WHERE value <= previous) AS out_of_order,
       (SELECT sum(lag) FROM topics.lag) AS lag
FROM (SELECT *, lag(value) OVER (PARTITION BY key ORDER BY n) AS previous FROM handled) h;

SELECT count(topics.produce('orders', 'order-' || n % 200, n::text)) FROM generate_series(1, 2000) n;
CALL work(5);
TABLE outcome;

-- Changing their number halfway loses and repeats nothing, up or down.
SELECT topics.configure_group('orders', 'g', '{"lanes": 7}');
CALL work(5);
TABLE outcome;
SELECT topics.configure_group('orders', 'g', '{"lanes": 2}');
CALL work(5);
TABLE outcome;

-- The change waits for the records that members have in hand.
SELECT array_agg(receipt) AS receipts FROM topics.poll('orders', 'g', 'w1', 3) \gset
SELECT topics.configure_group('orders', 'g', '{"lanes": 3}');
SELECT lanes, config -> 'lanes' AS configured FROM topics.groups;
SELECT count(*) FROM topics.poll('orders', 'g', 'w2');
SELECT topics.ack_all(:'receipts');
CALL work(30);
SELECT lanes, config -> 'lanes' AS configured FROM topics.groups;
SELECT handled + 3 AS handled, records + 3 AS records, out_of_order, lag FROM outcome;

-- consume leaves members' lanes alone, and takes them once they are free.
SELECT topics.produce('orders', 'order-1', '2001');
SELECT count(*) FROM topics.consume('orders', 'g');
SELECT count(topics.leave('orders', 'g', 'w' || n)) FROM generate_series(1, 8) n;
SELECT key, value FROM topics.consume('orders', 'g');

-- A member that falls silent shows as timed out, until another's poll removes it.
SELECT topics.produce('orders', 'order-1', '2002');
SELECT value, attempt FROM topics.poll('orders', 'g', 'silent');
SELECT topics.configure_group('orders', 'g', '{"session_timeout": "10ms"}'), pg_sleep(0.02);
TABLE shares;
SELECT partition, lane, state, member FROM topics.lanes WHERE state <> 'caught up';
SELECT value, attempt FROM topics.poll('orders', 'g', 'heir');
SELECT member, lanes FROM topics.members;
