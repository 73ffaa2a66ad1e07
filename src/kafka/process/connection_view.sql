
CREATE FUNCTION topics_data.kafka_connections(
        OUT id bigint, OUT role oid, OUT client_id text, OUT client_addr inet,
        OUT client_port int, OUT tls boolean, OUT login_method text, OUT connected_at timestamptz,
        OUT requests bigint, OUT bytes_received bigint, OUT bytes_sent bigint,
        OUT last_request text, OUT last_request_at timestamptz)
    RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'topics_kafka_connections' LANGUAGE C ROWS 100;
COMMENT ON FUNCTION topics_data.kafka_connections IS 'The rows of topics.kafka_connections';

CREATE VIEW topics.kafka_connections AS
SELECT c.id, r.rolname AS role, c.client_id, c.client_addr, c.client_port, c.tls, c.login_method,
       c.connected_at, c.requests, c.bytes_received, c.bytes_sent, c.last_request, c.last_request_at
FROM topics_data.kafka_connections() c
LEFT JOIN pg_catalog.pg_roles r ON r.oid = c.role;
COMMENT ON VIEW topics.kafka_connections IS 'The open connections of Kafka clients';
GRANT SELECT ON topics.kafka_connections TO PUBLIC;

CREATE FUNCTION topics.terminate_kafka_connection(id bigint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'topics_terminate_kafka_connection' LANGUAGE C STRICT;
COMMENT ON FUNCTION topics.terminate_kafka_connection IS
    'Closes a Kafka client''s connection. Returns false if there is none with that id';
