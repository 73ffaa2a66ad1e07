"""Transactions from unmodified clients.  Tests that take "address" run against Apache Kafka too.

Each client does the same on a topic of one partition.  It aborts "aborted", commits "a" and "b",
and leaves "zombie" open while a second instance commits "c", and then fails to commit.  One of the
commits has an offset for the group TOPIC-offsets.  Last, it reads the topic.
"""

import json
import subprocess
from pathlib import Path

import confluent_kafka as ck
import pytest
from confluent_kafka.admin import AdminClient, NewTopic
from kafka_proxy import delaying_proxy
from kafka_support import PATIENCE, Wire, go_program

from broker import java, run_tool
from cluster import wait_until

pytestmark = pytest.mark.slow

DRIVERS = Path(__file__).parent / "drivers"


def output_of(*command):
    return subprocess.check_output(command, text=True, timeout=3 * PATIENCE)


def start(address, topic, **settings):
    producer = ck.Producer({"bootstrap.servers": address, "transactional.id": topic, **settings})
    producer.list_topics(topic, PATIENCE)
    producer.init_transactions(PATIENCE)
    return producer


def begin(producer, topic, *values):
    producer.begin_transaction()
    for value in values:
        producer.produce(topic, value)
    assert producer.flush(PATIENCE) == 0
    return producer


def librdkafka(address, topic):
    settings = {"group.id": f"{topic}-offsets", "enable.auto.commit": False}
    consumer = ck.Consumer({"bootstrap.servers": address, **settings})
    zombie = start(address, topic)
    begin(zombie, topic, "aborted").abort_transaction(PATIENCE)
    begin(zombie, topic, "a", "b")
    offsets = [ck.TopicPartition(topic, 0, 1)]
    zombie.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), PATIENCE)
    zombie.commit_transaction(PATIENCE)
    begin(zombie, topic, "zombie")
    begin(start(address, topic), topic, "c").commit_transaction(PATIENCE)
    with pytest.raises(ck.KafkaException) as raised:
        zombie.commit_transaction(PATIENCE)
    consumer.assign([ck.TopicPartition(topic, 0, 0)])
    values = [record.value().decode() for record in consumer.consume(3, PATIENCE)]
    consumer.close()
    return [raised.value.args[0].name().strip("_").lower(), *values]


def java_client(address, topic):
    return output_of(*java(DRIVERS / "Transactions.java", address, topic)).split()


def franz_go(address, topic):
    return output_of(go_program("franz_transactions"), address, topic).split()


def kafkajs(address, topic):
    return json.loads(output_of("node", DRIVERS / "kafka.js", "transactions", address, topic))


@pytest.mark.parametrize("client", [librdkafka, java_client, franz_go, kafkajs])
def test_commit_abort_and_fencing(address, client):
    topic, admin = f"transactions-{client.__name__}", AdminClient({"bootstrap.servers": address})
    admin.create_topics([NewTopic(topic, 1, 1)])[topic].result(PATIENCE)
    with Wire(int(address.rpartition(":")[2])) as wire:
        wait_until(lambda: wire.list_offset(topic, -1)[0] == 0, "the topic")
        assert client(address, topic) == ["fenced", "a", "b", "c"]
        assert wire.committed(f"{topic}-offsets", topic)[0] > 0


def test_a_delayed_commit_does_not_tear_librdkafkas_next_transaction():
    """librdkafka knows only the first version of the protocol, in which Kafka does tear it."""
    with delaying_proxy(key=26) as (broker, address, release):
        topic = broker.topic()
        producer = start(address, topic)
        begin(producer, topic, "first").commit_transaction(PATIENCE)
        begin(producer, topic, "half")
        release()
        producer.produce(topic, "other half")
        assert producer.flush(PATIENCE) == 0
        assert broker.values(topic) == [b"first"]
        producer.abort_transaction(PATIENCE)
        begin(producer, topic, "last").commit_transaction(PATIENCE)
        assert broker.values(topic) == [b"first", b"last"]


def test_kafkas_tool_lists_and_terminates_a_transaction(broker):
    topic = broker.topic()
    tool = "org.apache.kafka.tools.TransactionsCommand", "--bootstrap-server", broker.address
    producer = begin(start(broker.address, topic), topic, "stuck")
    broker.produce(topic, "behind it")
    assert [topic, "Ongoing"] in [row.split()[::3] for row in run_tool(*tool, "list").splitlines()]
    run_tool(*tool, "forceTerminateTransaction", "--transactionalId", topic)
    assert broker.values(topic) == [b"behind it"]
    with pytest.raises(ck.KafkaException, match="fenced"):
        producer.commit_transaction(PATIENCE)
