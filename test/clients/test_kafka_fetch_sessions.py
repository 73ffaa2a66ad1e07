"""Fetch sessions: a client that is told only of changes must still learn everything."""

import contextlib
import random
import select

import pytest
from kafka.protocol.fetch import FetchRequest
from kafka.record import MemoryRecords
from kafka_support import PATIENCE, array, batch, fetch_request, frame, string

from cluster import wait_until

NOT_FOUND = 70
LONG = PATIENCE * 4000


def ints(*numbers, size=4):
    return b"".join(number.to_bytes(size, "big", signed=True) for number in numbers)


class Session:
    """Speaks version 7, and keeps what a client would know."""

    def __init__(self, wire, max_bytes=2**26):
        self.wire, self.max_bytes = wire, max_bytes
        self.id = self.epoch = self.error = 0
        self.offsets, self.known, self.values = {}, {}, {}
        self.moved = set()

    def assign(self, topic, *partitions):
        for partition in partitions:
            self.offsets[topic, partition] = 0
            self.values[topic, partition] = []
            self.moved.add((topic, partition))
        return self

    def send(self, wait=0, forget=()):
        for key in forget:
            del self.offsets[key]
        wanted = [
            string(topic)
            + array([ints(partition) + ints(offset, -1, size=8) + ints(self.max_bytes)])
            for (topic, partition), offset in self.offsets.items()
            if (topic, partition) in self.moved or self.epoch == 0
        ]
        gone = [string(topic) + array([ints(partition)]) for topic, partition in forget]
        head = ints(1, 7, size=2) + ints(0) + string("") + ints(-1, wait, 1, self.max_bytes) + b"\0"
        body = ints(self.id, self.epoch) + array(wanted) + array(gone)
        self.wire.socket.sendall(frame(head + body))
        self.moved.clear()

    def receive(self):
        """Returns each partition that the response names, with its error."""
        response = FetchRequest[7].RESPONSE_TYPE.decode(self.wire.read_frame()[4:])
        self.error, self.id = response.error_code, response.session_id
        self.epoch = self.epoch + 1 if self.id else 0
        named = {}
        for topic, partitions in response.topics:
            for partition, error, end, _, start, _, data in partitions:
                key, batches = (topic, partition), MemoryRecords(data)
                named[key], self.known[key] = error, (start, end)
                while each := batches.next_batch():
                    for record in each:
                        self.values[key].append(record.value.decode())
                        self.offsets[key] = record.offset + 1
                        self.moved.add(key)
        return named

    def fetch(self, **options):
        self.send(**options)
        return self.receive()

    def catch_up(self):
        """Its last request finds the topics idle."""
        while self.fetch():
            assert self.id
        assert (self.fetch(), self.error) == ({}, 0)
        return self


def test_an_idle_session_hears_only_of_what_changes(broker, wire):
    quiet, busy = broker.topic(50), broker.topic(3)
    session = Session(wire).assign(quiet, *range(50)).assign(busy, 0, 1, 2)
    assert len(session.fetch()) == 53
    session.catch_up().send(wait=LONG)
    broker.produce(busy, "a", partition=1)
    assert session.receive() == {(busy, 1): 0}
    assert session.values[busy, 1] == ["a"]
    assert session.fetch(forget=[(busy, 1)]) == {}
    broker.produce(busy, "b", partition=1)
    assert session.fetch() == {}


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ("REVOKE SELECT ON topic.{} FROM guest", 29),
        ("SELECT topics.drop_topic('{}')", 3),
        ("SELECT topics.delete_records('{}', 0, 1)", 0),
    ],
)
def test_an_idle_session_notices_the_catalog(broker, wire, change, error):
    topic = broker.new_name()
    broker.sql("SELECT topics.create_topic(%s)", topic)
    broker.sql(f"GRANT SELECT ON topic.{topic} TO guest")
    broker.produce(topic, "a")
    session = Session(wire).assign(topic, 0).catch_up()
    broker.sql(change.format(topic))
    assert session.fetch() == {(topic, 0): error}


def test_a_prepared_transaction_keeps_its_topic_from_being_idle(new_broker):
    """COMMIT PREPARED wakes nobody."""
    broker = new_broker({"max_prepared_transactions": 1})
    topic = broker.topic()
    with broker.wire() as wire, broker.connect() as sql:
        session = Session(wire).assign(topic, 0).catch_up()
        sql.execute(f"BEGIN; SELECT topics.append('{topic}', NULL, 'a'); PREPARE TRANSACTION 'p'")
        session.catch_up().send(wait=LONG)
        sql.execute("COMMIT PREPARED 'p'")
        session.receive()
        assert session.values[topic, 0] == ["a"]


def test_no_other_connection_can_use_or_close_a_session(broker, wire):
    topic = broker.topic()
    session = Session(wire).assign(topic, 0).catch_up()
    with broker.wire() as other_wire:
        other = Session(other_wire)
        other.id, other.epoch = session.id, session.epoch
        assert (other.fetch(), other.error) == ({}, NOT_FOUND)
        other.id, other.epoch = session.id, -1
        other.fetch()
    assert (session.fetch(), session.error) == ({}, 0)


def test_a_busy_partition_does_not_take_every_response(broker, wire):
    topic = broker.topic(3)
    for n in range(10):
        for partition in range(3):
            broker.produce(topic, f"{n}", partition=partition)
    session = Session(wire, max_bytes=100).assign(topic, 0, 1, 2)
    for _ in range(6):
        session.fetch()
    assert list(session.values.values()) == [["0", "1"]] * 3


def test_sessions_share_a_bounded_memory(new_broker):
    broker = new_broker({"pg_topics.kafka_max_buffer_size": "4MB"})
    topic = broker.topic(3000)
    with contextlib.ExitStack() as stack:

        def opened(partitions):
            session = Session(stack.enter_context(broker.wire())).assign(topic, *range(partitions))
            assert len(session.fetch()) == partitions
            return session

        large = opened(3000)
        assert large.id
        assert not opened(3000).id
        assert (large.fetch(), large.error) == ({}, 0)
        small = [opened(300) for _ in range(8)]
        assert all(session.id for session in small)
        assert (large.fetch(), large.error) == ({}, NOT_FOUND)
        assert len(large.fetch()) == 3000
        assert not large.id
        for session in small:
            session.wire.socket.close()
        for _ in range(100):
            large.fetch()
            if large.id:
                break
        assert large.id


def test_a_response_that_had_no_room_is_made_again_in_full(new_broker):
    broker = new_broker({"pg_topics.kafka_max_buffer_size": "4MB"})
    topic, large = broker.topic(1000), broker.topic(config='{"max_record_bytes": "32MB"}')
    with broker.wire() as wire, broker.wire() as hog:
        assert hog.produce(large, batch(b"x" * 20_000_000)) == (0, 0)
        session = Session(wire).assign(topic, *range(1000)).catch_up()
        session.offsets = dict.fromkeys(session.offsets, 5)
        session.moved = set(session.offsets)
        Session(hog).assign(topic, 0).catch_up()  # Now it may spend the reserve too.
        hog.send(fetch_request(large, 0))
        wait_until(hog.has_input, "the output budget to be spent")
        session.send()
        assert not select.select([wire.socket], [], [], 0.3)[0]
        hog.receive()
        assert list(session.receive().values()) == [1] * 1000
        assert (len(session.fetch()), session.error) == (1000, 0)


def test_a_session_agrees_with_the_log_through_random_changes(broker, wire):
    chance = random.Random(1)
    topics = [broker.topic(4) for _ in range(5)]
    written = {(topic, partition): [] for topic in topics for partition in range(4)}
    session = Session(wire).assign(topics[0], 0)
    for step in range(300):
        key = topic, partition = chance.choice(list(written))
        if chance.random() < 0.5:
            written[key].append(f"{step}")
            broker.produce(topic, f"{step}", partition=partition)
        elif key not in session.offsets:
            session.assign(*key)
        elif len(session.offsets) > 1 and chance.random() < 0.5:
            session.fetch(forget=[key])
        session.fetch()
        assert session.epoch > step
        for each in session.offsets:
            assert session.values[each] == written[each]
            assert session.known[each] == (0, len(written[each]))
