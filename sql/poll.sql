-- Workers outside the database: poll, ack and nack.
SELECT topics.create_topic('jobs');
SELECT topics.produce_batch('jobs', NULL, '{a,b,c,d,e}');
CREATE TABLE got OF topics.delivery;
CREATE VIEW progress AS SELECT committed_offset, lag, member FROM topics.lag WHERE topic = 'jobs';

-- The first poll makes the group and joins it.
INSERT INTO got SELECT * FROM topics.poll('jobs', 'g', 'ann', 4) RETURNING "offset", value, attempt;
SELECT topic, group_name, lanes, paused, members, protocol, config FROM topics.groups;
SELECT topics.configure_group('jobs', 'g', '{"session_timeout": "1 day"}');
SELECT member, partitions, state, last_seen <= now() AS seen FROM topics.members;
TABLE progress;

-- A lost reply loses nothing: the next poll repeats what is not acknowledged.
SELECT "offset", value, attempt FROM topics.poll('jobs', 'g', 'ann');

-- Acknowledgements come in any order.  The offset moves only over what is all done.
SELECT topics.ack(receipt) FROM got WHERE value = 'c';
TABLE progress;
SELECT topics.ack(receipt) FROM got WHERE value = 'a';
TABLE progress;
SELECT value FROM topics.poll('jobs', 'g', 'ann');

-- Repeating one is harmless, and none covers a record that was not passed.
SELECT topics.ack_all(array_agg(receipt)) FROM got;
SELECT topics.nack(receipt, '1 hour') FROM got WHERE value = 'a';
TABLE progress;

-- An ack is part of its transaction.
TRUNCATE got;
INSERT INTO got SELECT * FROM topics.poll('jobs', 'g', 'ann') RETURNING value;
BEGIN;
SELECT topics.ack(receipt) FROM got;
ROLLBACK;
TABLE progress;
SELECT topics.ack(receipt) FROM got;
TABLE progress;

-- An empty poll needs no special case, and writes nothing.
BEGIN;
SELECT topics.ack_all(array_agg(receipt)), topics.ack_all('{}') FROM topics.poll('jobs', 'g', 'ann');
SELECT pg_current_xact_id_if_assigned() IS NULL AS wrote_nothing;
COMMIT;

-- Of 105 records, finishing 100 leaves 5.
SELECT count(topics.produce('jobs', NULL, n::text)) FROM generate_series(1, 105) n;
SELECT count(*), topics.ack_all(array_agg(receipt)) FROM topics.poll('jobs', 'g', 'ann', 100);
SELECT string_agg(value, ' ') FROM topics.poll('jobs', 'g', 'ann', 100);

-- A paused group gets nothing, but can finish what it has in hand.
TRUNCATE got;
INSERT INTO got SELECT * FROM topics.poll('jobs', 'g', 'ann', 2);
SELECT topics.pause('jobs', 'g');
SELECT count(*) FROM topics.poll('jobs', 'g', 'ann');
SELECT topics.ack_all(array_agg(receipt)) FROM got;
SELECT state, record_offset FROM topics.lanes;
SELECT topics.resume('jobs', 'g');
SELECT string_agg(value, ' '), topics.ack_all(array_agg(receipt)) FROM topics.poll('jobs', 'g', 'ann');

-- Bytes that are not text stop poll, but not poll_bytes.
SELECT topics.create_topic('blobs', 1, 'bytea', 'bytea');
SELECT topics.produce_bytes('blobs', '\x00fffe80', '\x00fffe80');
SELECT value FROM topics.poll('blobs', 'g', 'ann');
SELECT key, value, attempt FROM topics.poll_bytes('blobs', 'g', 'ann');
SELECT topics.skip('blobs', 'g', 0, 0);
SELECT value FROM topics.poll('blobs', 'g', 'ann');

-- Records removed unread are an error until the group says what to do.
SELECT topics.produce_batch('jobs', NULL, '{x,y,z}');
SELECT topics.delete_records('jobs', 0, 112);
SELECT value FROM topics.poll('jobs', 'g', 'ann');
\echo :LAST_ERROR_SQLSTATE
SELECT state FROM topics.lanes WHERE topic = 'jobs';
SELECT topics.configure_group('jobs', 'g', '{"out_of_range": "earliest"}');
SELECT value FROM topics.poll('jobs', 'g', 'ann');

-- Settings: a null restores the default.
SELECT topics.configure_group('jobs', 'g', '{"session_timeout": null, "max_attempts": 3}');
SELECT config FROM topics.groups WHERE topic = 'jobs';
SELECT topics.configure_group('jobs', 'g', '{"lane": 2}');
SELECT topics.configure_group('jobs', 'g', '{"lanes": 0}');
SELECT topics.configure_group('jobs', 'g', '{"lanes": 257}');
SELECT topics.configure_group('jobs', 'g', '{"session_timeout": "soon"}');
SELECT topics.configure_group('jobs', 'nobody', '{}');

-- Bad arguments.
SELECT * FROM topics.poll('jobs', 'g', 'ann', 0);
SELECT * FROM topics.poll('jobs', 'g', 'ann', -1);
SELECT * FROM topics.poll('jobs', 'g', 'ann', NULL);
SELECT * FROM topics.poll('jobs', 'g', '');
SELECT * FROM topics.poll('jobs', 'g', 'ann', wait => '5000');
SELECT topics.heartbeat('jobs', 'g', 'stranger');
BEGIN READ ONLY;
SELECT * FROM topics.poll('jobs', 'g', 'ann');
ROLLBACK;
