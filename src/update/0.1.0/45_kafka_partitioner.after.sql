GRANT SELECT ON topics.kafka_partitioners TO PUBLIC;
