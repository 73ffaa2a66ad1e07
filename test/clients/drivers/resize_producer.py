"""Usage: resize_producer.py ADDRESS TOPIC [SETTING=VALUE...].  See test_kafka_resize_clients.py."""

import select
import sys

from confluent_kafka import Producer

address, topic, *settings = sys.argv[1:]
failures, partitions = [], {0}


def delivered(error, message):
    partitions.add(message.partition())
    if error:
        failures.append(error.name())


producer = Producer(
    {"bootstrap.servers": address, "log_level": 0}
    | dict(setting.split("=") for setting in settings)
    | {"on_delivery": delivered}
)
sent = 0
lines = sys.stdin.buffer.raw  # A buffer would hide lines from select.
while line := lines.readline().decode():
    if line == "highest\n":
        print(max(partitions), flush=True)
    while True:
        while len(producer) < 1000:
            producer.produce(topic, str(sent), f"key-{sent % 50}")
            sent += 1
        producer.poll(0.002)
        if line == "burst\n" or select.select([lines], [], [], 0)[0]:
            break
    if line == "burst\n":
        assert producer.flush(60) == 0
        print(sent, len(failures), *set(failures), flush=True)
