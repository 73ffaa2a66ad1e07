
-- Every topic's handle is a foreign table on this server.  Nobody gets USAGE on it.
CREATE FOREIGN DATA WRAPPER pg_topics;
CREATE SERVER pg_topics FOREIGN DATA WRAPPER pg_topics;
