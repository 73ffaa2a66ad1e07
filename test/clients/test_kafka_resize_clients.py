"""Resizing under unmodified Kafka producers: no send fails, and a SQL group gets keys in order.

Each program sends rising numbers under 50 keys. From "run" on it keeps a queue of them. On "burst"
it sends a few more, waits for all, and prints how many it has sent and how many failed. On
"highest" it prints the highest partition that it has had an acknowledgement for.
The busy ones have small batches, so that their queues are long when they hear of a resize.
"""

import contextlib
import subprocess
import sys
from pathlib import Path

import pytest
from kafka.protocol.admin import CreatePartitionsRequest

from broker import java
from cluster import wait_until

DRIVERS = Path(__file__).parent / "drivers"
slow = pytest.mark.slow

# The setting for idempotence, then those of a producer that soon asks for metadata again.
SETTINGS = {
    "librdkafka": "enable.idempotence topic.metadata.refresh.interval.ms=300 batch.num.messages=10",
    "java": "enable.idempotence metadata.max.age.ms=300 batch.size=256",
    "kafkajs": "idempotent metadataMaxAge=300",
}


class Producer:
    def __init__(self, broker, client, idempotent, *, eager=True, settings=(), partitions=2):
        partitioner = "crc32" if client == "librdkafka" else "murmur2"
        self.broker = broker
        self.topic = broker.topic(partitions, config=f'{{"partitioner": "{partitioner}"}}')
        idempotence, *eagerness = SETTINGS[client].split()
        arguments = [broker.address, self.topic, f"{idempotence}={str(idempotent).lower()}"]
        arguments += [*(eagerness if eager else []), *settings]
        if client == "java":
            command = java(DRIVERS / "ResizeProducer.java", *arguments)
        elif client == "kafkajs":
            command = ["node", DRIVERS / "resize_producer.js", *arguments]
        else:
            command = [sys.executable, DRIVERS / "resize_producer.py", *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, **pipes, text=True)

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)

    def burst(self):
        self.tell("burst")
        sent, *failures = self.process.stdout.readline().split()
        assert failures == ["0"]
        return int(sent)

    def resize(self, count):
        self.broker.sql("SELECT topics.resize(%s, %s)", self.topic, count)

    def await_records(self):
        """Until every partition has had some more."""
        ends = "SELECT end_offset FROM topics.partitions WHERE topic = %s AND writable"
        before = self.broker.sql(ends, self.topic)

        def all_have_moved():
            return all(
                a > b for a, b in zip(self.broker.sql(ends, self.topic), before, strict=True)
            )

        wait_until(all_have_moved, "records in every partition")

    def await_switch(self, partition):
        """Until a record that it sent to a new partition has been acknowledged."""

        def highest():
            self.tell("highest")
            return int(self.process.stdout.readline())

        wait_until(lambda: highest() >= partition, "the producer to use the new partitions")
        self.await_records()

    def check(self):
        sent = self.burst()
        last, disordered, count = {}, set(), 0
        self.broker.sql("SELECT topics.create_group(%s, 'g', 'earliest')", self.topic)
        consume = "SELECT key, value::int FROM topics.consume(%s, 'g', 5000)"
        while records := self.broker.sql(consume, self.topic):
            for key, number in records:
                if number <= last.get(key, -1):
                    disordered.add(key)
                last[key] = number
            count += len(records)
        assert (len(disordered), count) == (0, sent)

    def close(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(
            contextlib.closing(Producer(*args, **kwargs))
        )


def through_resizes(producer):
    producer.burst()
    producer.tell("run")
    producer.resize(4)
    with producer.broker.wire() as wire:
        grown = wire.call(CreatePartitionsRequest[0]([(producer.topic, (8, None))], 60000, False))
        assert grown.topic_errors[0][1] == 0
    producer.await_switch(7)
    for count in (2, 3):
        producer.resize(count)
        producer.await_records()
    producer.check()


@pytest.mark.parametrize("idempotent", [False, pytest.param(True, marks=slow)])
def test_librdkafka(broker, start, idempotent):
    through_resizes(start(broker, "librdkafka", idempotent))


@slow
@pytest.mark.parametrize("idempotent", [False, True])
@pytest.mark.parametrize("client", ["java", "kafkajs"])
def test_other_clients(broker, start, client, idempotent):
    through_resizes(start(broker, client, idempotent))


@pytest.mark.parametrize(
    "client", ["librdkafka", pytest.param("java", marks=slow), pytest.param("kafkajs", marks=slow)]
)
def test_an_idle_producer_wakes_with_stale_metadata(broker, start, client):
    producer = start(broker, client, client == "java", eager=False, partitions=4)
    for count in (8, 2, 16):
        producer.burst()
        producer.resize(count)
    producer.check()
    partitions = f"SELECT count(DISTINCT partition) FROM topic.{producer.topic}"
    assert broker.value(partitions) > 8


@slow
@pytest.mark.parametrize("client", ["librdkafka", "java"])
def test_a_producer_hears_of_it_after_a_restart(new_broker, start, client):
    """Without idempotence, a restart itself would repeat and reorder records."""
    small_batches = SETTINGS[client].split()[-1:]
    producer = start(new_broker(), client, True, eager=False, settings=small_batches)
    producer.burst()
    producer.tell("run")
    producer.resize(4)
    producer.await_records()
    producer.broker.restart(mode="immediate")
    producer.await_switch(3)
    producer.check()


@slow
def test_transactions(broker, start):
    through_resizes(start(broker, "java", True, settings=["transactional.id=resizer"]))
