"""Open and aborted Kafka transactions, as Fetch and ListOffsets show them."""

import select
import subprocess
import sys
import time
from pathlib import Path

import pytest
from kafka.protocol.fetch import FetchRequest
from kafka.protocol.offset import OffsetRequest
from kafka.record import MemoryRecords
from kafka_support import PATIENCE, batch, go_program
from transaction_support import Producer

from broker import java

UNCOMMITTED, COMMITTED = 0, 1
DRIVERS = Path(__file__).parent / "drivers"


def abort(wire, topic, batches=1, partition=0):
    producer = Producer(wire, topic).started()
    for _ in range(batches):
        assert producer.send(topic, b"aborted", b"aborted", partition=partition) == 0
    assert producer.abort() == 0


def fetch(wire, topic, offset, isolation, version=6, limit=2**20, partitions=(0,)):
    """For each partition: the error, the last stable offset, and each batch's kind and end."""
    wanted = [(each, offset, *[-1] * (version > 4), limit) for each in partitions]
    response = wire.call(FetchRequest[version](-1, 0, 1, limit, isolation, [(topic, wanted)]))
    answers = []
    for _, error, _, stable, *_, aborted, data in response.topics[0][1]:
        assert not aborted
        assert b"aborted" not in data
        batches, found = MemoryRecords(data), []
        while each := batches.next_batch():
            assert each.validate_crc()
            kind = "marker" if each.is_control_batch else "records" if list(each) else "empty"
            found.append((kind, each.base_offset + each.last_offset_delta + 1))
        answers.append((error, stable, found))
    return answers


def end_offset(wire, topic, isolation):
    response = wire.call(OffsetRequest[2](-1, isolation, [(topic, [(0, -1)])]))
    return response.topics[0][1][0][3]


def test_only_a_gap_at_the_end_is_sent_and_in_the_clients_form(broker, wire):
    topic = broker.topic()
    abort(wire, topic, 2)
    broker.produce(topic, "a")
    abort(wire, topic, 2)
    assert fetch(wire, topic, 0, COMMITTED) == [(0, 9, [("records", 5), ("marker", 9)])]
    assert fetch(wire, topic, 6, COMMITTED) == [(0, 9, [("marker", 9)])]
    assert fetch(wire, topic, 5, UNCOMMITTED) == [(0, 9, [("empty", 9)])]
    assert fetch(wire, topic, 5, UNCOMMITTED, version=4) == [(0, 9, [])]
    assert fetch(wire, topic, 9, COMMITTED) == [(0, 9, [])]


def test_gaps_do_not_crowd_out_a_large_batch(broker, wire):
    """KafkaJS would never get past them, and so never get the batch."""
    topic = broker.topic(2)
    abort(wire, topic, partition=0)
    abort(wire, topic, partition=1)
    assert wire.produce(topic, batch(b"x" * 5000), partition=1) == (0, 2)
    assert fetch(wire, topic, 0, UNCOMMITTED, limit=1000, partitions=(0, 1)) == [
        (0, 2, [("empty", 2)]),
        (0, 3, [("records", 3)]),
    ]


@pytest.mark.slow
def test_a_gap_that_takes_many_turns_to_pass(broker, wire):
    topic = broker.topic()
    broker.produce(topic, "a")
    abort(wire, topic, 10_000)
    assert fetch(wire, topic, 0, COMMITTED) == [(0, 20_001, [("records", 1), ("marker", 20_001)])]
    assert fetch(wire, topic, 1, UNCOMMITTED) == [(0, 20_001, [("empty", 20_001)])]
    broker.produce(topic, "b")
    assert fetch(wire, topic, 1, UNCOMMITTED, version=4) == [(0, 20_002, [("records", 20_002)])]


def test_the_uncommitted_end_counts_open_transactions(broker, wire):
    topic = broker.topic()
    broker.produce(topic, "a")
    producer = Producer(wire, topic).started()
    assert producer.send(topic, b"b", b"c") == 0
    assert [end_offset(wire, topic, level) for level in (COMMITTED, UNCOMMITTED)] == [1, 3]
    broker.sql("SELECT topics.roll(%s)", topic)
    broker.produce(topic, "d")
    with broker.connect() as sql, sql.transaction(force_rollback=True):
        sql.execute("SELECT topics.append(%s, NULL, 'its offset may be used again')", [topic])
        assert [end_offset(wire, topic, level) for level in (COMMITTED, UNCOMMITTED)] == [1, 4]
    for offset in range(1, 5):
        assert fetch(wire, topic, offset, UNCOMMITTED) == [(0, 1, [])]
    assert fetch(wire, topic, 5, UNCOMMITTED)[0][0] == 1
    assert producer.commit() == 0
    assert fetch(wire, topic, 3, UNCOMMITTED) == [(0, 4, [("records", 4)])]


def reader(client, address, topic, isolation):
    """A command that prints the topic's first three values."""
    if client == "kcat":
        return ["kcat", "-b", address, "-Cuqt", topic, "-X", f"isolation.level={isolation}"]
    if client == "KafkaJS":
        return ["node", DRIVERS / "print_values.js", address, topic, isolation]
    if client == "Java":
        options = ["--topic", topic, "--from-beginning", "--isolation-level", isolation]
        return java("console-consumer", "--bootstrap-server", address, *options)
    if client in ("franz", "sarama"):
        return [go_program(client), address, topic, isolation, "0", "3", "3.6.0"]
    return [sys.executable, DRIVERS / "print_values.py", client, address, topic, isolation]


@pytest.mark.slow
@pytest.mark.parametrize("isolation", ["read_committed", "read_uncommitted"])
@pytest.mark.parametrize(
    "client", ["Java", "librdkafka", "kcat", "KafkaJS", "kafka-python", "franz", "sarama"]
)
def test_clients_get_past_aborted_records(broker, wire, client, isolation):
    """A client that stayed before a gap which is answered at once would ask without a pause."""
    topic = broker.topic()
    for value in "ab":
        abort(wire, topic)
        broker.produce(topic, value)
    abort(wire, topic)
    requests = "SELECT sum(requests) FROM topics.kafka_connections"
    command = reader(client, broker.address, topic, isolation)
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:

        def next_value():
            assert select.select([process.stdout], [], [], PATIENCE)[0]
            return process.stdout.readline()

        try:
            assert [next_value(), next_value()] == [b"a\n", b"b\n"]
            abort(wire, topic)
            before = broker.value(requests)
            time.sleep(1)
            assert broker.value(requests) - before < 30
            broker.produce(topic, "c")
            assert next_value() == b"c\n"
        finally:
            process.kill()
