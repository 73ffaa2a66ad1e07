"""The listener and Apache Kafka behind one interface, and the clients that load them."""
