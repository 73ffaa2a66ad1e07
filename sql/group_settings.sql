-- How groups are made, whose they are, and where they start.
SET timezone = 'UTC';
SELECT topics.create_topic('t');
SELECT count(topics.produce('t', NULL, i::text, ts => date '2024-01-01' + i)) FROM generate_series(0, 9) AS i;

-- A group that is made by its first use says so, once.
SELECT count(*) FROM topics.consume('t', 'by consume');
SELECT count(*) FROM topics.consume('t', 'by consume');
SELECT count(*) FROM topics.poll('t', 'by poll', 'w');
SELECT topics.wait('t', 'by wait', '0');

-- Without auto_create_groups, a misspelt name is an error.
SELECT topics.configure('t', '{"auto_create_groups": false}');
SELECT count(*) FROM topics.consume('t', 'typo');
\set VERBOSITY sqlstate
SELECT count(*) FROM topics.poll('t', 'typo', 'w');
SELECT count(*) FROM topics.peek('t', 'typo');
SELECT topics.wait('t', 'typo', '0');
\set VERBOSITY default
SELECT topics.create_group('t', 'at a time', timestamptz '2024-01-10' - interval '2 days');
SELECT topics.create_group('t', 'at a date', start => date '2024-01-09');
SELECT name, declared, (SELECT min(value) FROM topics.peek('t', name)) AS next
FROM topics_data.consumer_group ORDER BY id;

-- Offsets, and whatever else is not plainly a time, are not taken for a date.
SELECT * FROM topics.seek('t', 'at a time', '150101');
SELECT topics.create_group('t', 'new', '150101');
CREATE FUNCTION try_seek(target text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN new_offset FROM topics.seek('t', 'at a time', target);
EXCEPTION WHEN invalid_parameter_value THEN
    RETURN 'refused';
END $$;
SELECT try_seek(target), array_agg(target) FROM unnest(ARRAY[
    '0', '-1', ' 150101 ', '240105', '20240105', '1704412800', '1704412800000', '2024.005', '15 01 01',
    '150,101', '1.150.101', '0:150101', '150101-1', 'J2460315', '01/05/24', '05/01/2024',
    '05.01.2024 12:00', '1 hour ago', 'beginning', '']) AS target
GROUP BY 1;
SELECT to_json(target) AS target, try_seek(target) FROM unnest(ARRAY[
    'Earliest', E'\tlatest\r\n', 'now', 'yesterday 12:00', '2024-01-05', '2024/1/5', '5 Jan 2024',
    '2024-01-05T00:00:00Z', '2024-01-05 01:00+01', '20240105T000000Z', 'Fri, 05 Jan 2024 00:00:00 GMT']) AS target;

-- Lost records are passed over with one warning for a partition, and counted.
CREATE VIEW resets AS
SELECT sum(resets) AS resets, sum(skipped) AS skipped, max(reset_at) > now() - interval '1 hour' AS recent
FROM (SELECT DISTINCT ON (lane) c.* FROM topics_data.cursor AS c
      JOIN topics_data.consumer_group AS g ON g.id = c.group_id AND c.lane < g.lanes
      WHERE g.name = 'behind' ORDER BY lane, version DESC) AS newest;
SELECT topics.create_group('t', 'behind', config => '{"out_of_range": "earliest", "lanes": 3}');
SELECT topics.delete_records('t', 0, 4);
SELECT count(*) FROM topics.consume('t', 'behind');
SELECT * FROM resets;
SELECT topics.configure_group('t', 'behind', '{"out_of_range": "latest", "lanes": 1}');
SELECT * FROM topics.seek('t', 'behind', 'earliest');
SELECT topics.delete_records('t', 0, 5);
SELECT count(*) FROM topics.poll('t', 'behind', 'w');
SELECT * FROM resets;

-- The topic's owner can make a group for any role that can read the topic.
CREATE ROLE regress_migrator;
CREATE ROLE regress_worker;
CREATE ROLE "regress_Other";
GRANT CREATE ON SCHEMA topic TO regress_migrator;
SELECT topics.create_topic('private');
GRANT INSERT ON topic.private TO regress_worker;
SET ROLE regress_migrator;
SELECT topics.create_topic('jobs');
SELECT topics.create_group('jobs', 'g', config => '{"owner": "regress_worker"}');
SELECT topics.create_group('jobs', 'g', config => '{"owner": "regress_nobody"}');
GRANT SELECT ON topic.jobs TO regress_worker, "regress_Other";
SELECT topics.create_group('jobs', 'g', config => '{"owner": "regress_worker", "lanes": 2}');

-- That does not lend it the role's right to write.
\set VERBOSITY sqlstate
SELECT topics.create_group('jobs', 'h', config => '{"owner": "regress_worker", "dead_letter_topic": "private"}');
SELECT topics.configure_group('jobs', 'g', '{"dead_letter_topic": "private"}');
\set VERBOSITY default

-- The group's owner can use it, but not hand it to a stranger.
SET ROLE regress_worker;
SELECT count(*) FROM topics.consume('jobs', 'g');
SELECT topics.configure_group('jobs', 'g', '{"owner": "regress_Other"}');
SET ROLE "regress_Other";
SELECT count(*) FROM topics.peek('jobs', 'g');
SET ROLE regress_migrator;
SELECT topics.configure_group('jobs', 'g', '{"owner": "\"regress_Other\""}');
SELECT topics.configure_group('jobs', 'g', '{"max_attempts": 2}');
SELECT owner, lanes, config ? 'owner' AS in_config FROM topics.groups WHERE topic = 'jobs';

RESET ROLE;
SELECT topics.drop_topic('jobs'), topics.drop_topic('private');
REVOKE CREATE ON SCHEMA topic FROM regress_migrator;
DROP ROLE regress_migrator, regress_worker, "regress_Other";
