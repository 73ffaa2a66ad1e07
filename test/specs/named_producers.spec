# Transactions under one producer's name take turns, until the end or a rollback to a savepoint.

setup		{ DO $$BEGIN PERFORM topics.create_topic('t'); END$$; }
teardown	{ DROP FOREIGN TABLE topic.t; }

session first
setup			{ BEGIN; SAVEPOINT s; }
step send		{ SELECT count(topics.produce('t', 'k', 'first', producer => 'p', sequence => n)) FROM generate_series(0, 1) n; }
step undo		{ ROLLBACK TO s; }
step commit		{ COMMIT; }

session second
step retry		{ SELECT count(topics.produce('t', 'k', 'second', producer => 'p', sequence => n)) FROM generate_series(0, 2) n; }
step other		{ SELECT topics.produce('t', 'k', 'other', producer => 'q', sequence => 0), topics.last_sequence('t', 'p'); }
step look		{ SELECT string_agg(value, ',' ORDER BY "offset"), topics.last_sequence('t', 'p') FROM topic.t; }

permutation send other retry commit look
permutation send retry undo commit look
