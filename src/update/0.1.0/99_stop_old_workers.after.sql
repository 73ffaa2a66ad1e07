
-- They may be running the old library.  The next use of a topic starts new ones.
SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity
WHERE datname = pg_catalog.current_database()
  AND backend_type IN ('pg_topics maintenance', 'pg_topics compaction');
