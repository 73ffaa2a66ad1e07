\echo Use "CREATE EXTENSION pg_topics" to load this file. \quit

-- CREATE EXTENSION sets this too; pgspot needs to see it.
SET LOCAL search_path = pg_catalog, pg_temp;

CREATE SCHEMA topics;
CREATE SCHEMA topic;
CREATE SCHEMA topics_data;
CREATE SCHEMA topics_report;

COMMENT ON SCHEMA topics IS 'Functions, types and views of pg_topics';
COMMENT ON SCHEMA topic IS 'One table per topic; CREATE on this schema allows creating topics';
COMMENT ON SCHEMA topics_data IS 'Segments, catalog and internal functions of pg_topics';
COMMENT ON SCHEMA topics_report IS 'Internal parts of the reports and views of pg_topics';

GRANT USAGE ON SCHEMA topics, topic, topics_report TO PUBLIC;
GRANT CREATE ON SCHEMA topic TO pg_database_owner;
-- A schema's dump names its trigger function, and a publication its one table.
GRANT USAGE ON SCHEMA topics_data TO PUBLIC;
