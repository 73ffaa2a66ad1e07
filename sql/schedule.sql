\set VERBOSITY terse
\pset format unaligned
SELECT topics.create_topic('t'), topics.create_topic('j', value_type => 'jsonb');

-- Records of one time keep their order.  A past time means now, and orders only one statement's.
BEGIN;
SELECT count(topics.schedule('t', 'k', 'same ' || i, '2020-01-02')) FROM generate_series(1, 3) i;
SELECT count(topics.schedule('t', 'k', v, at)) FROM (VALUES
    ('third', '2020-01-01'::timestamptz), ('second', '2019-01-01'), ('first', '-infinity')) AS r (v, at);
SELECT topics.schedule('t', 'k', 'later', now() + '1 hour', id => 'later');
SELECT topics.schedule('t', NULL, NULL, 'infinity', id => 'never');
SELECT topics.schedule_bytes('t', 'b', 'with headers', now(), '{"h": "1"}', 'bytes');
SAVEPOINT s;
SELECT topics.schedule('t', 'k', 'rolled back', now(), id => 'later'), topics.unschedule('t', 'bytes');
ROLLBACK TO s;
SELECT count(*), count(DISTINCT id) FROM topics.scheduled;
COMMIT;
CALL topics.run_subscriptions('t');
SELECT "offset", key, value, headers, ts > now() - interval '1 hour' AS is_recent FROM topic.t;
SELECT topic, id, key, isfinite(deliver_at) FROM topics.scheduled ORDER BY id;

-- An id that waits is replaced, also within one statement, and is free again once it is delivered.
SELECT topics.unschedule('t', 'bytes'), topics.unschedule('j', 'never'), topics.unschedule('t', 'never'),
       topics.unschedule('t', 'never');
SELECT DISTINCT topics.schedule('t', 'k', 'version ' || i, now(), id => 'later') FROM generate_series(1, 3) i;
CALL topics.run_subscriptions();
SELECT topics.schedule('t', 'k', 'again', now(), id => 'later');
CALL topics.run_subscriptions();
SELECT value FROM topic.t WHERE "offset" > 6;

-- These two ids have one hash.
SELECT topics.murmur2('fcf681c1') = topics.murmur2('64b55721') AS collide;
SELECT topics.schedule('t', 'k', 'v', 'infinity', id => i) FROM unnest('{fcf681c1,64b55721}'::text[]) i;
SELECT topics.unschedule('t', '64b55721'), topics.unschedule('t', '64b55721'), topics.unschedule('t', 'fcf681c1');

-- A record is checked when it is scheduled.
SELECT topics.schedule('j', 'k', 'not json', now());
SELECT topics.schedule('t', 'k', repeat('x', 2000000), now());
SELECT topics.schedule('t', 'k', 'v', NULL);
SELECT topics.schedule('t', 'k', 'v', now(), id => '');
SELECT topics.schedule('t', 'k', 'v', now(), '[1]');
SELECT topics.schedule('missing', 'k', 'v', now());
SELECT topics.unschedule('t', NULL);
BEGIN READ ONLY;
SELECT topics.schedule('t', 'k', 'v', now());
ROLLBACK;

-- Stricter types are refused while a record waits that is not of them.  Other changes lose nothing.
SELECT topics.create_topic('u');
SELECT topics.schedule('u', 'k', 'not json', 'infinity', id => 'text');
SELECT topics.set_types('u', value_type => 'jsonb');
BEGIN;
SELECT topics.schedule('u', NULL, to_jsonb(repeat('x', 100000)), now(), id => 'text');
SELECT topics.schedule('u', 'a', '{}', now(), id => 'keyed');
SELECT topics.set_types('u', value_type => 'jsonb'), topics.resize('u', 8);
SELECT topics.configure('u', '{"max_record_bytes": "10kB", "cleanup": "compact"}');
COMMIT;
CALL topics.run_subscriptions('u');
SELECT key, length(value::text), partition = topics.partition_for(key, 8) AS in_place FROM topic.u ORDER BY key;

-- A row that cannot be delivered stays, is overdue, and holds up no other.
SET client_min_messages = error;
BEGIN;
SELECT topics.schedule('j', 'k', '1', now(), id => 'bad'), topics.schedule('j', 'k', '2', now(), id => 'good');
UPDATE topics_data.scheduled SET value = '{' WHERE id = 'bad';
COMMIT;
CALL topics.run_subscriptions('j');
RESET client_min_messages;
SELECT value FROM topic.j;
SELECT topic, id FROM topics.scheduled;
SELECT line FROM regexp_split_to_table(topics.metrics(), '\n') line WHERE line ~ '^pg_topics_scheduled_overdue_records';

-- They go with their topic, and leave no samples for the planner.
ANALYZE topics_data.stored_scheduled;
SELECT attname FROM pg_stats WHERE tablename = 'stored_scheduled' AND attname IN ('id', 'key', 'value', 'headers');
SELECT topics.drop_topic('j');
SELECT count(*) FROM topics_data.scheduled;
