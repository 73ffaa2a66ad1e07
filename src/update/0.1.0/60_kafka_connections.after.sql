
GRANT SELECT ON topics.kafka_connections TO PUBLIC;
