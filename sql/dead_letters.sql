-- No change to a dead-letter topic loses a record or makes a poll fail.
SELECT topics.create_topic('jobs', 2, key_type => 'bytea'), topics.create_topic('dead', key_type => 'bytea');
SELECT topics.create_group('jobs', 'g', config => '{"dead_letter_topic": "dead", "max_attempts": 1}');
CREATE FUNCTION fail_all(topic text, reason text DEFAULT 'failed') RETURNS bigint LANGUAGE sql AS $$
    SELECT count(topics.nack(receipt, reason => reason)) FROM topics.poll_bytes(topic, 'g', 'ann')
$$;
CREATE FUNCTION letters(topic text, OUT key text, OUT value text, OUT reason text, OUT moved jsonb)
RETURNS SETOF record LANGUAGE sql AS $$
    SELECT encode(key, 'escape'), left(encode(value, 'escape'), 20), headers ->> 'dead_letter.reason',
           (SELECT jsonb_object_agg(h.key, h.value) FROM jsonb_each(headers) h
            WHERE h.key IN ('dead_letter.key', 'dead_letter.value'))
    FROM topics.consume_bytes(topic, 'inspector')
$$;

-- It cannot be dropped while a group names it.
SELECT topics.drop_topic('dead');
DROP FOREIGN TABLE topic.dead;
DROP FOREIGN TABLE topic.dead CASCADE;
BEGIN;
DROP FOREIGN TABLE topic.dead, topic.jobs;
ROLLBACK;
BEGIN;
SELECT topics.configure_group('jobs', 'g', '{"dead_letter_topic": null}');
SELECT topics.drop_topic('dead');
ROLLBACK;

-- Its size limit does not apply.
SELECT topics.configure('dead', '{"max_record_bytes": 10}');
SELECT topics.produce('jobs', 'large', repeat('x', 100000), partition => 0);
SELECT fail_all('jobs');
SELECT * FROM letters('dead');

-- A key or value that it cannot take travels in a header.
SELECT count(*) FROM topics.delete_records('dead', 0, 1);
SELECT topics.set_types('dead', 'text', 'jsonb');
SELECT topics.configure('dead', '{"cleanup": "compact"}');
SELECT topics.produce('jobs', 'fits', '{"n": 1}', partition => 0);
SELECT topics.produce('jobs', NULL, '"no key"', partition => 0);
SELECT topics.produce_bytes('jobs', '\xff'::bytea, 'not JSON'::bytea, partition => 0);
SELECT fail_all('jobs');
SELECT * FROM letters('dead');

-- A dead letter that fails again tells of its latest failure, and keeps its other headers.
SELECT topics.create_topic('first'), topics.create_topic('second'), topics.create_topic('third');
SELECT topics.create_group(topic, 'g', config => jsonb_build_object('dead_letter_topic', next, 'max_attempts', 1))
FROM (VALUES ('first', 'second'), ('second', 'third')) v (topic, next);
SELECT topics.produce('first', 'k', 'v', '{"via": ["a", "b"]}');
SELECT fail_all('first', 'once');
SELECT fail_all('second', 'twice');
SELECT jsonb_pretty(headers) FROM topic.third;

-- If the group's owner may no longer write to it, the record stays and the other lanes go on.
CREATE ROLE regress_dead_letters;
SELECT topics.create_topic('mail', 2), topics.create_topic('mail.dead');
GRANT SELECT ON topic.mail TO regress_dead_letters;
GRANT INSERT ON topic."mail.dead" TO regress_dead_letters;
SET ROLE regress_dead_letters;
SELECT topics.create_group('mail', 'g',
    config => '{"dead_letter_topic": "mail.dead", "max_attempts": 1, "session_timeout": "10ms"}');
RESET ROLE;
REVOKE INSERT ON topic."mail.dead" FROM regress_dead_letters;
SELECT topics.produce('mail', 'k', 'poison', partition => 0);
SELECT fail_all('mail');
SELECT value, attempt FROM topics.poll('mail', 'g', 'ann');
SELECT value, attempt FROM topics.poll('mail', 'g', 'ann');
SELECT topics.produce('mail', 'k', 'healthy', partition => 1), pg_sleep(0.011);
SELECT value, topics.ack(receipt) FROM topics.poll('mail', 'g', 'ann');
SELECT record_offset, last_error FROM topics.lanes WHERE topic = 'mail' AND partition = 0;
SELECT topics.skip('mail', 'g', 0, 0);
GRANT INSERT ON topic."mail.dead" TO regress_dead_letters;
SELECT pg_sleep(0.011);
SELECT value FROM topics.poll('mail', 'g', 'ann');
SELECT * FROM letters('mail.dead');

SELECT topics.drop_topic('mail'), topics.drop_topic('mail.dead');
DROP ROLE regress_dead_letters;
