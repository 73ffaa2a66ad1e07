-- Producing and consuming take no predicate locks on the catalog, even with cold caches.
\pset format unaligned
\pset tuples_only on
SELECT FROM topics.create_topic('t');
SELECT FROM topics.produce_batch('t', NULL, '{a,b,c}');
SELECT FROM topics.create_group('t', 'members');
CREATE TABLE captured (id int PRIMARY KEY);
SELECT FROM topics.capture('captured', 't');
\c
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT count(*) FROM topics.read('t', 0);
SELECT count(*) FROM topic.t;
SELECT count(*) FROM topics.consume('t', 'new');
SELECT count(*) FROM topics.poll('t', 'members', 'm') p, topics.ack(p.receipt);
SELECT topics.produce('t', 'k', 'v', producer => 'p', sequence => 0);
INSERT INTO captured VALUES (1);
SELECT topics.append('t', 'k', 'v');
SELECT count(*) FROM captured;
SELECT DISTINCT c.relnamespace::regnamespace FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
WHERE l.mode = 'SIReadLock' AND l.pid = pg_backend_pid();
COMMIT;
