
CREATE FUNCTION topics_data.wrapper_handler() RETURNS fdw_handler
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_wrapper_handler';
COMMENT ON FUNCTION topics_data.wrapper_handler IS 'Serves the tables in schema "topic"';
REVOKE ALL ON FUNCTION topics_data.wrapper_handler FROM PUBLIC;

-- Every topic's table is a foreign table on this server.
CREATE FOREIGN DATA WRAPPER pg_topics HANDLER topics_data.wrapper_handler;
COMMENT ON FOREIGN DATA WRAPPER pg_topics IS 'Reads and writes topics as tables';
CREATE SERVER pg_topics FOREIGN DATA WRAPPER pg_topics;
COMMENT ON SERVER pg_topics IS 'The server of the tables that topics.create_topic() makes';

-- A schema's dump makes such tables.  CREATE on schema "topic" decides who may.
GRANT USAGE ON FOREIGN SERVER pg_topics TO PUBLIC;
