"""Java's consumer and current librdkafka, as groups change, upgrade and outlast a restart."""

import subprocess
import threading
from pathlib import Path

import pytest
from consumer_support import describe
from kafka_support import PATIENCE
from test_kafka_groups import state

from broker import java, run_tool
from cluster import wait_until

pytestmark = pytest.mark.slow

GROUP = "billing"
PARTITIONS = 6
CLASSIC = {"partition.assignment.strategy": "cooperative-sticky", "heartbeat.interval.ms": 200}
MODERN = {"group.protocol": "consumer"}


class Librdkafka(threading.Thread):
    """Commits each record before it takes the next."""

    def __init__(self, broker, seen, subscription, settings):
        super().__init__(daemon=True)
        import confluent_kafka

        common = {"bootstrap.servers": broker.address, "group.id": GROUP, "log_level": 0}
        common |= {"auto.offset.reset": "earliest", "enable.auto.commit": False}
        self.consumer = confluent_kafka.Consumer(common | settings)
        self.consumer.subscribe([subscription], on_lost=lambda *_: seen.append("lost"))
        self.seen, self.ended = seen, False
        self.start()

    def run(self):
        import confluent_kafka

        while not self.ended:
            record = self.consumer.poll(0.1)
            if record is None or record.error():
                continue
            self.seen.append(record.value().decode())
            while not self.ended:
                try:
                    self.consumer.commit(record, asynchronous=False)
                    break
                except confluent_kafka.KafkaException as error:
                    print(error)
        self.consumer.close()

    def close(self):
        self.ended = True
        self.join(PATIENCE)


class Java(threading.Thread):
    def __init__(self, broker, seen, pattern):
        super().__init__(daemon=True)
        source = Path(__file__).parent / "drivers/GroupMember.java"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(java(source, broker.address, GROUP, pattern), **pipes)
        self.seen = seen
        self.start()

    def run(self):
        for line in self.process.stdout:
            self.seen.append(line.decode().strip())

    def close(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0
        self.process.stdout.close()


class Scene:
    def __init__(self, broker):
        self.broker, self.sent, self.seen, self.members = broker, [], [], []
        self.add_topic("orders")

    def add_topic(self, name):
        self.broker.as_guest("SELECT topics.create_topic(%s, %s, 'text', 'text')", name, PARTITIONS)

    def add(self, kind, *arguments):
        self.members.append(kind(self.broker, self.seen, *arguments))
        return self.members[-1]

    def remove(self, member):
        self.members.remove(member)
        member.close()

    def send(self, topic="orders"):
        for partition in range(PARTITIONS):
            values = [str(len(self.sent) + each) for each in range(10)]
            self.broker.produce(topic, *values, partition=partition)
            self.sent += values

    def settle(self, *shares):
        """Waits for the members to have these many partitions, and to have committed everything."""
        owned = (
            "SELECT cardinality(partitions) FROM topics.members WHERE topic = 'orders' ORDER BY 1"
        )
        wait_until(
            lambda: self.broker.sql(owned) == [(each,) for each in shares], "shares", PATIENCE
        )
        self.send()
        lag = "SELECT sum(lag) FROM topics.lag"
        wait_until(lambda: self.broker.value(lag) == 0, "the commits", PATIENCE)
        wait_until(lambda: len(self.seen) >= len(self.sent), "the records", PATIENCE)
        assert sorted(self.seen) == sorted(self.sent)

    def restart(self):
        """The members have records in hand, or soon will."""
        self.send()
        self.broker.restart()
        self.broker.wait_for_listener()


@pytest.fixture
def scene(new_broker):
    made = Scene(new_broker({"pg_topics.kafka_consumer_heartbeat_interval": "200ms"}))
    yield made
    for member in made.members:
        member.close()


def test_java_and_librdkafka_share_a_group(scene):
    scene.add(Java, r"(?i)ORDERS(\.\w+)?")
    scene.settle(6)
    other = scene.add(Librdkafka, "^orders.*", MODERN)
    scene.settle(3, 3)
    scene.restart()
    scene.settle(3, 3)

    line = f"--bootstrap-server {scene.broker.address} --describe --group {GROUP} --state"
    assert run_tool("consumer-groups", *line.split()).split()[-3:] == ["uniform", "Stable", "2"]
    scene.remove(other)
    scene.add_topic("orders.eu")
    scene.send("orders.eu")
    scene.settle(6)


def test_a_rolling_upgrade_and_back(scene):
    old = [scene.add(Librdkafka, "orders", CLASSIC) for _ in range(2)]
    scene.settle(3, 3)
    scene.restart()
    scene.settle(3, 3)
    new = scene.add(Librdkafka, "orders", MODERN)
    scene.settle(2, 2, 2)
    scene.restart()
    scene.settle(2, 2, 2)
    scene.remove(old[0])
    scene.settle(3, 3)
    with scene.broker.wire() as wire:
        assert sorted(each.type for each in describe(wire, GROUP).members.values()) == [0, 1]
        scene.remove(new)
        scene.settle(6)
        assert state(wire, GROUP) == "Stable"
