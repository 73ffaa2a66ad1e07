# An UPDATE that waited for a row evaluates its subqueries again, custom scans included.

setup
{
    SELECT topics.create_topic('t');
    SELECT topics.produce_batch('t', ARRAY['a', 'b'], ARRAY['first', 'second']);
    CREATE TABLE target AS SELECT 'b' AS k, 'old' AS v;
}
teardown { SELECT topics.drop_topic('t'); DROP TABLE target; }

session holder
step hold { BEGIN; UPDATE target SET v = 'held'; }
step commit { COMMIT; }

session updater
step from_read
{
    UPDATE target SET v = (SELECT value FROM topics.read('t', 0) r WHERE r.key = target.k LIMIT 1)
    RETURNING v;
}

permutation hold from_read commit
