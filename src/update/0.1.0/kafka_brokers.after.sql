REVOKE ALL ON FUNCTION topics_data.is_kafka_cluster, topics_data.describe_broker, topics_data.kafka_leases,
    topics_data.describe_cluster, topics_data.note_brokers, topics_data.answer_kafka_request FROM PUBLIC;
