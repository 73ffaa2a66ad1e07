"""Usage: print_values.py LIBRARY ADDRESS TOPIC ISOLATION.  Prints each value that it gets."""

import sys

import confluent_kafka
import kafka

library, address, topic, isolation = sys.argv[1:]
if library == "kafka-python":
    for record in kafka.KafkaConsumer(
        topic, bootstrap_servers=address, auto_offset_reset="earliest"
    ):
        print(record.value.decode(), flush=True)
else:
    settings = {"bootstrap.servers": address, "group.id": topic, "isolation.level": isolation}
    consumer = confluent_kafka.Consumer(settings)
    consumer.assign([confluent_kafka.TopicPartition(topic, 0, confluent_kafka.OFFSET_BEGINNING)])
    while True:
        print(consumer.poll().value().decode(), flush=True)
