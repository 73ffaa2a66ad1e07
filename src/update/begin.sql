\echo Use "ALTER EXTENSION pg_topics UPDATE" to load this file. \quit

-- ALTER EXTENSION sets this too; pgspot needs to see it.
SET LOCAL search_path = pg_catalog, pg_temp;

