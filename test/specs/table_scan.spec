# A pushed-down scan stops where a full scan does, and set_types waits for producers.

setup
{
    SELECT topics.create_topic('t');
    INSERT INTO topic.t (key, value, ts) VALUES ('early', '1', '2026-01-01');
}
teardown { SELECT topics.drop_topic('t'); }

session slow
step slow_append { BEGIN; SELECT * FROM topics.append('t', 'slow', '2', ts => '2026-01-02'); }
step slow_insert { BEGIN; INSERT INTO topic.t (key, value) VALUES ('slow', 'not json'); }
step slow_commit { COMMIT; }
step slow_rollback { ROLLBACK; }

session other
step insert { INSERT INTO topic.t (key, value, ts) VALUES ('late', '3', '2026-01-03'); }
step set_types { SELECT topics.set_types('t', value_type => 'jsonb'); }
step resize { SELECT topics.resize('t', 3); }
step recreate { SELECT topics.drop_topic('t'); SELECT topics.create_topic('t', 1, 'text', 'json'); }

session reader
setup { PREPARE cached AS SELECT key, pg_typeof(value) FROM topic.t WHERE key IN ('early', 'late'); }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS started; }
step scan
{
    SELECT (SELECT array_agg(key) FROM topic.t) AS everything,
           (SELECT key FROM topic.t WHERE "offset" = 2) AS by_offset,
           (SELECT key FROM topic.t WHERE ts >= '2026-01-03') AS by_time,
           (SELECT key FROM topic.t WHERE key = 'late') AS by_key,
           (SELECT key FROM topic.t WHERE partition = 0 ORDER BY "offset" DESC LIMIT 1) AS last;
}
step cached { EXECUTE cached; }
step commit { COMMIT; }
teardown { DEALLOCATE cached; }

permutation slow_append insert scan slow_commit scan
permutation slow_append insert slow_rollback scan
permutation snapshot resize insert scan commit scan
permutation slow_insert set_types cached slow_commit cached
permutation cached slow_insert set_types slow_rollback cached
permutation cached recreate cached insert cached
