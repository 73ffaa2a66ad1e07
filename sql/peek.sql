-- peek returns what consume would, and changes nothing.
SET client_min_messages = warning;
SELECT topics.create_topic('t', 2);
SELECT count(topics.produce('t', 'k' || i % 10, i::text)) FROM generate_series(1, 40) AS i;
CREATE FUNCTION agrees(n int, OUT records int, OUT same boolean) LANGUAGE plpgsql AS $$
DECLARE
    peeked topics.record[] := (SELECT array_agg(r) FROM topics.peek('t', 'g', n) AS r);
BEGIN
    records := coalesce(cardinality(peeked), 0);
    same := peeked IS NOT DISTINCT FROM (SELECT array_agg(r) FROM topics.consume('t', 'g', n) AS r);
END $$;

-- It needs no group and no write, and takes any query.
SELECT topics.delete_records('t', 0, 2);
BEGIN READ ONLY;
SELECT partition, "offset" FROM topics.peek('t', 'g') LIMIT 1;
SELECT count(*) FROM topics.peek_bytes('t', 'g');
SELECT pg_current_xact_id_if_assigned() IS NULL AS wrote_nothing;
COMMIT;
SELECT count(*) FROM topics.groups;
SELECT * FROM agrees(5);
SELECT * FROM agrees(5);

-- It takes lanes in consume's order, and passes the barriers of resizes as consume does.
SELECT topics.configure_group('t', 'g', '{"lanes": 4}');
SELECT count(*) > 0 FROM topics.resize('t', 3);
SELECT count(topics.produce('t', 'k' || i % 10, i::text)) FROM generate_series(41, 80) AS i;
SELECT count(*) > 0 FROM topics.resize('t', 2);
SELECT count(topics.produce('t', 'k' || i % 10, i::text)) FROM generate_series(81, 120) AS i;
SELECT count(*) FROM topics.peek('t', 'g');
SELECT * FROM agrees(3);
SELECT * FROM agrees(40);
SELECT topics.pause('t', 'g');
SELECT * FROM agrees(500);
SELECT topics.resume('t', 'g');
SELECT * FROM agrees(500);
SELECT * FROM agrees(500);

-- Lost records: it raises consume's error, or follows the policy and leaves the warning to consume.
SELECT topics.configure_group('t', 'g', '{"lanes": 1}');
SELECT count(topics.produce('t', NULL, 'late', partition => 0)) FROM generate_series(1, 3);
SELECT topics.delete_records('t', 0, max("offset")) > 0 FROM topic.t WHERE partition = 0;
\set VERBOSITY sqlstate
SELECT value FROM topics.peek('t', 'g');
SELECT topics.configure_group('t', 'g', '{"out_of_range": "earliest"}');
SELECT value FROM topics.peek('t', 'g');
SELECT value FROM topics.consume('t', 'g');
