-- A receipt that is forged, stale or another's is an error and changes nothing.
SELECT topics.create_topic('jobs');
SELECT topics.produce_batch('jobs', NULL, '{a,b,c}');
SELECT topics.create_group('jobs', 'g', config => '{"session_timeout": "1 day"}');
CREATE VIEW progress AS SELECT group_name, committed_offset, lag FROM topics.lag;
SELECT receipt FROM topics.poll('jobs', 'g', 'ann', 1) \gset

SELECT topics.ack('made up');
\set VERBOSITY sqlstate
SELECT topics.ack('');
SELECT topics.ack(NULL);
SELECT topics.ack(:'receipt' || 'A');
SELECT topics.nack(repeat('A', 40));
SELECT topics.ack_all(ARRAY[:'receipt', 'made up']);
SELECT topics.ack_all(ARRAY[:'receipt', NULL]);
\set VERBOSITY default

-- No character can be changed.
CREATE FUNCTION outcome(receipt text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM topics.ack(receipt);
    RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE;
END $$;
SELECT outcome(overlay(:'receipt' PLACING CASE substr(:'receipt', n, 1) WHEN 'B' THEN 'C' ELSE 'B' END FROM n)),
       count(*)
FROM generate_series(1, length(:'receipt')) n GROUP BY 1;

-- It takes the privilege to read the topic, and the group must be one's own.
CREATE ROLE regress_receipt_thief;
SET ROLE regress_receipt_thief;
SELECT topics.ack(:'receipt');
RESET ROLE;
GRANT SELECT ON topic.jobs TO regress_receipt_thief;
SET ROLE regress_receipt_thief;
SELECT topics.ack(:'receipt');
\set VERBOSITY sqlstate
SELECT topics.nack(:'receipt');
SELECT topics.poll('jobs', 'g', 'ann');
SELECT topics.heartbeat('jobs', 'g', 'ann');
SELECT topics.leave('jobs', 'g', 'ann');
SELECT topics.skip('jobs', 'g', 0, 0);
SELECT topics.pause('jobs', 'g');
SELECT topics.configure_group('jobs', 'g', '{"lanes": 2}');
\set VERBOSITY default
SELECT (SELECT count(*) FROM topics.groups) + (SELECT count(*) FROM topics.members)
     + (SELECT count(*) FROM topics.lanes) + (SELECT count(*) FROM topics.lag) AS rows_shown;
RESET ROLE;
TABLE progress;

-- Leaving voids it, even if the same name comes back.
SELECT topics.leave('jobs', 'g', 'ann');
SELECT topics.ack(:'receipt');
SELECT value FROM topics.poll('jobs', 'g', 'ann', 1);
SELECT outcome(:'receipt');

-- So does a seek.
SELECT receipt FROM topics.poll('jobs', 'g', 'ann', 1) \gset
SELECT * FROM topics.seek('jobs', 'g', 'earliest');
SELECT outcome(:'receipt');

-- One stale receipt fails the whole call.
SELECT max(receipt) FILTER (WHERE value = 'b') AS fresh FROM topics.poll('jobs', 'g', 'ann') \gset
\set VERBOSITY sqlstate
SELECT topics.ack_all(ARRAY[:'fresh', :'receipt']);
SELECT topics.nack(:'receipt');
\set VERBOSITY default
TABLE progress;

-- It is no good for a new group of the same name.
SELECT topics.drop_group('jobs', 'g');
SELECT value FROM topics.poll('jobs', 'g', 'ann');
SELECT outcome(:'fresh');
TABLE progress;

-- Receipts of several groups can go in one call.
SELECT topics.ack_all(array_agg(receipt ORDER BY value))
FROM unnest('{g,h}'::text[]) name, topics.poll('jobs', name, 'ann', 2);
TABLE progress;

DROP OWNED BY regress_receipt_thief;
DROP ROLE regress_receipt_thief;
