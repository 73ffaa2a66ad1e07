"""Topic ids, and the clients that need them or the versions that have them."""

import re
import struct
import subprocess

import confluent_kafka
import pytest
from kafka_support import PATIENCE, call_by_hand, go_program

from cluster import wait_until


def topic_id(broker, topic):
    """From Metadata 12."""
    name = bytes([len(topic) + 1]) + topic.encode()
    with broker.wire() as wire:
        reply = call_by_hand(wire, 3, 12, b"\0\2" + bytes(16) + name + b"\0\0\0\0")
    return re.search(re.escape(struct.pack(">h", 0) + name) + b"(.{16})", reply, re.DOTALL)[1]


def test_an_id_lasts_as_long_as_its_topic(new_broker):
    broker = new_broker()

    def create():
        broker.sql("SELECT topics.create_topic('orders'); GRANT SELECT ON topic.orders TO guest")
        return topic_id(broker, "orders")

    first = create()
    broker.sql("SELECT topics.resize('orders', 2); SELECT topics.roll('orders')")
    broker.restart()
    broker.wait_for_listener()
    assert topic_id(broker, "orders") == first
    broker.sql("SELECT topics.drop_topic('orders')")
    second = create()
    broker.sql("SELECT topics.drop_topic('orders')")
    broker.sql("DROP EXTENSION pg_topics CASCADE; CREATE EXTENSION pg_topics")
    assert len({first, second, create()}) == 3


@pytest.mark.slow
def test_an_id_survives_a_failover_but_not_a_restore_that_lowers_the_epoch(new_broker):
    primary, restored = new_broker(), new_broker()
    topic = primary.topic()
    first = topic_id(primary, topic)
    standby = new_broker(standby_of=primary)
    primary.stop()
    standby.promote()
    standby.wait_for_listener()
    assert topic_id(standby, topic) == first
    restored.sql("DROP EXTENSION pg_topics")
    restored.client("psql", "-v", "ON_ERROR_STOP=1", input=standby.client("pg_dump").stdout)
    assert topic_id(restored, topic) != first


@pytest.mark.slow
def test_librdkafka_follows_a_topic_made_again_with_fewer_partitions(broker):
    assert confluent_kafka.libversion()[1] >= 0x020A0000
    topic = broker.topic(4)
    timing = {"topic.metadata.refresh.interval.ms": 200, "message.timeout.ms": PATIENCE * 500}
    producer = confluent_kafka.Producer({"bootstrap.servers": broker.address, **timing})

    def send_all():
        errors = []
        for n in range(40):
            producer.produce(topic, "v", f"{n}", on_delivery=lambda error, _: errors.append(error))
        producer.flush(PATIENCE)
        assert errors == [None] * 40

    send_all()
    broker.as_guest(f"SELECT topics.drop_topic('{topic}'), topics.create_topic('{topic}', 2)")
    wait_until(lambda: len(producer.list_topics(topic).topics[topic].partitions) == 2, "metadata")
    send_all()
    assert broker.value(f"SELECT count(*) FROM topic.{topic}") == 40


@pytest.mark.slow
@pytest.mark.parametrize(
    ("client", "version"),
    [("sarama", "1.0.0"), ("sarama", "2.8.0"), ("sarama", "4.0.0"), ("franz", "")],
)
def test_go_clients_produce_consume_and_commit(broker, client, version):
    topic = broker.topic()
    command = [go_program(client), broker.address, topic, "read_uncommitted", "20", "20", version]
    assert subprocess.check_output(command, timeout=PATIENCE).split() == broker.values(topic)
    assert len(broker.values(topic)) == 20
    assert broker.value("SELECT sum(lag) FROM topics.lag WHERE topic = %s", topic) == 0
