\set VERBOSITY terse
\pset format unaligned
SELECT topics.create_topic('t', 2), topics.create_topic('dead', 2);
SELECT topics.create_group('t', g, config => '{"dead_letter_topic": "dead", "max_attempts": 2}')
FROM unnest('{a,b}'::text[]) g;
SELECT topics.create_group('t', 'plain');
SELECT count(topics.produce('t', 'k', 'v' || i, jsonb_build_object('n', i::text), 1, '2020-01-01'))
FROM generate_series(0, 4) i;

-- Two groups share the dead-letter topic.  "a" gives up on offsets 0, 1 and 3, and "b" on 2.
SELECT topics.skip('t', 'a', 1, o) FROM unnest('{3,0,1}'::int[]) o;
SELECT topics.skip('t', 'b', 1, 2);
SELECT g, (SELECT count(*) FROM topics.consume('t', g)) FROM unnest('{a,b,plain}'::text[]) g;

-- It goes with the transaction, and needs none of the source's records.
SELECT topics.delete_records('t', 1, 5);
BEGIN;
SELECT topics.redrive('t', 'a');
SELECT count(*) FROM topics.consume('t', 'a');
ROLLBACK;
SELECT count(*) FROM topics.consume('t', 'a');
SELECT topics.redrive('t', 'a', 1), topics.redrive('t', 'a'), topics.redrive('t', 'a');
SELECT topics.produce('t', 'k', 'new', partition => 1);
SELECT group_name, lag FROM topics.lag WHERE partition = 1 ORDER BY 1;

-- Nobody else gets them.
SELECT value FROM topic.t;
SELECT value FROM topics.consume('t', 'b');
SELECT value FROM topics.consume('t', 'plain');

-- They come as they first were, before the lane's other records.
SELECT partition, "offset", key, value, headers, ts = '2020-01-01' AS same_ts FROM topics.peek('t', 'a');
SELECT "offset" FROM topics.consume('t', 'a', 1);

-- Attempts start afresh, answers come in any order, and a record can die again.
CREATE TABLE got AS SELECT * FROM topics.poll('t', 'a', 'm');
SELECT partition, "offset", attempt FROM got;
SELECT topics.ack(receipt) FROM got WHERE "offset" = 3;
SELECT topics.nack(receipt, reason => 'still bad') FROM got WHERE "offset" = 1;
SELECT state, attempts, last_error FROM topics.lanes WHERE group_name = 'a' AND partition = 1;
SELECT "offset", attempt, topics.nack(receipt) FROM topics.poll('t', 'a', 'm');
SELECT "offset", attempt, topics.ack(receipt) FROM topics.poll('t', 'a', 'm');
SELECT headers FROM topic.dead WHERE value = 'v1' ORDER BY "offset";
SELECT dead_letters FROM topics.groups WHERE group_name = 'a';
SELECT topics.leave('t', 'a', 'm'), topics.wait('t', 'a', '0');
SELECT topics.redrive('t', 'a'), topics.wait('t', 'a', '0');

-- skip takes a redriven record too.  A seek, a change of lanes and a resize lose none.
SELECT topics.skip('t', 'a', 1, 1), topics.wait('t', 'a', '0');
SELECT topics.redrive('t', 'a');
SELECT count(*) FROM topics.seek('t', 'a', 'latest');
SELECT topics.configure_group('t', 'a', '{"lanes": 7}'), topics.resize('t', 1);
SELECT partition, "offset", value, topics.ack(receipt) FROM topics.poll('t', 'a', 'm');
SELECT topics.redrive('t', 'b');
SELECT "offset", value FROM topics.consume('t', 'b');
SELECT count(*) FROM topics_data.redriven;

-- What the dead-letter topic could hold only in a header comes back whole.
SELECT topics.create_topic('u'), topics.create_topic('u.dead');
SELECT topics.create_group('u', 'g', config => '{"dead_letter_topic": "u.dead"}');
SELECT topics.set_types('u.dead', 'text', 'jsonb'), topics.configure('u.dead', '{"cleanup": "compact"}');
SELECT topics.produce('u', NULL, 'not json');
SELECT topics.skip('u', 'g', 0, 0);
SELECT topics.redrive('u', 'g');
SELECT key IS NULL AS no_key, value, headers FROM topics.consume('u', 'g');

-- A letter that no longer fits the topic stays where it is, as does a record that is no letter.
SELECT topics.produce('u', 'k', 'text'), topics.produce('u.dead', 'x', '1');
SELECT topics.skip('u', 'g', 0, 1), topics.delete_records('u', 0, 2);
SELECT topics.set_types('u', 'text', 'jsonb');
SELECT topics.redrive('u', 'g');

-- A new dead-letter topic of the old name is read from its start.  Large results come in parts.
SELECT topics.configure_group('u', 'g', '{"dead_letter_topic": null}'), topics.drop_topic('u.dead');
SELECT topics.create_topic('u.dead'), topics.configure_group('u', 'g', '{"dead_letter_topic": "u.dead"}');
SELECT count(topics.produce('u', 'k', to_jsonb(repeat('x', 30000)))) FROM generate_series(2, 11);
SELECT count(topics.skip('u', 'g', 0, o)) FROM generate_series(2, 11) o;
SELECT topics.redrive('u', 'g');
SET work_mem = '128kB';
SELECT array_agg("offset"), sum(length(value)) FROM topics.consume('u', 'g');
SELECT array_agg("offset"), sum(length(value)) FROM topics.consume('u', 'g');
RESET work_mem;

SELECT topics.redrive('t', 'plain');
SELECT topics.redrive('t', 'missing');
SELECT topics.redrive('t', 'a', 0);

-- The caller must be able to read the dead letters.
CREATE ROLE regress_worker;
GRANT SELECT ON topic.t TO regress_worker;
GRANT INSERT ON topic.dead TO regress_worker;
SELECT topics.configure_group('t', 'b', '{"owner": "regress_worker"}');
SET ROLE regress_worker;
SELECT topics.redrive('t', 'b');
RESET ROLE;
SELECT topics.drop_topic('t');
DROP OWNED BY regress_worker;
DROP ROLE regress_worker;
