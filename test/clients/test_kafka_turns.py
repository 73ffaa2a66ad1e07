"""Heavy Kafka clients take turns with the others, and leave SQL its locks.

These check order and progress.  bench/workloads/neighbours.py measures the delays.
"""

import contextlib
import select
import struct
from concurrent.futures import ThreadPoolExecutor

import confluent_kafka
import pytest
from kafka_support import PATIENCE, Broker, batch, fetch_request, fetched

import heavy_clients as heavy
from cluster import process_status, wait_until
from heavy_clients import MEGABYTE

UNKNOWN_TOPIC, TIMED_OUT, TOO_LARGE, INVALID_RECORD = 3, 7, 10, 87
ONE = heavy.batch_of(heavy.records(b"v"))


def end_of(wire, topic):
    return wire.list_offset(topic, -1)[2]


@pytest.fixture(scope="module")
def small():
    """One writer, little memory, and a lock table that a few hundred topics would fill."""
    settings = {
        "pg_topics.kafka_workers": 1,
        "pg_topics.kafka_max_buffer_size": "64MB",
        "max_locks_per_transaction": 10,
        "max_connections": 10,
        "max_prepared_transactions": 0,
    }
    # CREATE EXTENSION needs more locks than that.
    with Broker() as broker:
        broker.restart(settings)
        broker.wait_for_listener()
        yield broker


def test_a_batch_may_inflate_as_far_as_its_topic_needs(broker, wire):
    usual, roomy = broker.topic(), broker.topic(config='{"max_record_bytes": "64MB"}')
    assert wire.produce(usual, heavy.inflating_batch(60)) == (TOO_LARGE, -1)
    assert wire.produce(usual, heavy.inflating_batch(16)) == (0, 0)
    assert wire.produce(roomy, heavy.inflating_batch(1, 64 * MEGABYTE)) == (0, 0)


def test_a_request_inflates_only_so_far_and_the_rest_can_be_sent_again(broker, wire):
    topic, ten = broker.topic(), heavy.inflating_batch(10)
    results = heavy.produced(heavy.call(wire.socket, heavy.produce([topic], [ten] * 15)))
    assert results == [(0, 10 * n) for n in range(11)] + [(TIMED_OUT, -1)] * 4
    results = heavy.produced(heavy.call(wire.socket, heavy.produce([topic], [ten] * 4)))
    assert results == [(0, 10 * n) for n in range(11, 15)]


def test_a_huge_produce_lets_others_write_in_between(small):
    topic, count = small.topic(), 60_000
    with small.wire() as greedy, small.wire() as wire:
        greedy.socket.sendall(heavy.produce([topic], [ONE] * count))
        others = []
        while not greedy.has_input():
            others.append(wire.produce(topic, ONE)[1])
        errors, offsets = zip(*heavy.produced(heavy.receive(greedy.socket)), strict=True)
    assert set(errors) == {0} and list(offsets) == sorted(offsets)
    assert sorted([*offsets, *others]) == list(range(count + len(others)))
    assert any(offsets[0] < other < offsets[-1] for other in others)


def test_large_requests_arrive_whole_and_in_each_senders_order(small):
    """They cross to the one writer in parts, among each other's and ahead of small requests."""
    topics = [small.topic(), small.topic()]
    values = [bytes([letter]) * 9_973 for letter in b"abcdefg"]
    batches = [*map(batch, values)]
    counts = [130, 1, 40, 1, 31, 29]
    with small.wire() as first, small.wire() as second, ThreadPoolExecutor() as threads:

        def send(wire, topic):
            wire.socket.sendall(b"".join(heavy.produce([topic], batches * n) for n in counts))
            return [each for _ in counts for each in heavy.produced(heavy.receive(wire.socket))]

        for results in threads.map(send, (first, second), topics):
            assert results == [(0, n) for n in range(len(values) * sum(counts))]
    for topic in topics:
        assert small.values(topic) == values * sum(counts)


def test_a_request_larger_than_the_budget_leaves_the_reserve(small):
    topic, records = small.topic(), batch(b"v" * 100_000)
    with small.wire() as wire, small.wire() as greedy:
        for offset in range(3):
            assert wire.produce(topic, records) == (0, offset)
        greedy.socket.sendall(struct.pack(">i", 90 * MEGABYTE) + bytes(40 * MEGABYTE))
        closed_before = small.log().count("it is too slow")
        assert wire.produce(topic, batch(b"v" * 500_000)) == (0, 3)
        assert small.log().count("it is too slow") == closed_before


def test_a_writer_keeps_no_memory_of_a_large_request(small):
    writer = small.value("SELECT pid FROM pg_stat_activity WHERE backend_type LIKE '%kafka writer'")
    request = heavy.produce(["absent"], [bytes(80 * MEGABYTE)])
    with small.wire() as wire:
        assert heavy.produced(heavy.call(wire.socket, request)) == [(UNKNOWN_TOPIC, -1)]
    wait_until(lambda: int(process_status(writer)["RssAnon"].split()[0]) < 64 * 1024, "the memory")


@pytest.mark.parametrize("last", [b"{}", b"{"])
def test_a_batch_that_takes_several_turns_is_checked_to_its_end(small, last):
    topic = small.topic(value_type="jsonb")
    values = [b"[" + b"1," * 50_000 + b"1]"] * 150
    with small.wire() as wire:
        result = wire.produce(topic, batch(*values, last, codec=heavy.GZIP))
        assert result == ((0, 0) if last == b"{}" else (INVALID_RECORD, -1))


def test_only_the_partitions_that_wait_for_a_lock_time_out(broker, wire):
    free, locked = broker.topic(), broker.topic()
    request = bytearray(heavy.produce([free, locked], [ONE]))
    struct.pack_into(">i", request, 18, 200)
    with broker.connect() as session, session.transaction():
        session.execute(f"ALTER FOREIGN TABLE topic.{locked} OWNER TO guest")
        assert heavy.produced(heavy.call(wire.socket, request)) == [(0, 0), (TIMED_OUT, -1)]
    assert (end_of(wire, free), end_of(wire, locked)) == (1, 0)


def test_a_fetch_of_several_turns_has_every_record_once(broker, wire):
    topic, count = broker.topic(), 60_000
    heavy.call(wire.socket, heavy.produce([topic], [ONE] * count))
    size = len(ONE) * (count - 1)
    response = wire.call(fetch_request(topic, 0, min_bytes=size + 1, max_bytes=size))
    _, error, high_watermark, *_, data = response.topics[0][1][0]
    offsets = [offset for (offset,) in struct.iter_unpack(f">q{len(ONE) - 8}x", data)]
    assert (error, high_watermark, offsets) == (0, count, list(range(count - 1)))


@pytest.mark.parametrize("stall", ["never read", "never finish"])
def test_a_client_need_not_wait_for_a_stalled_crowd(small, stall):
    """The crowd is far larger than the budget, and most of it is still waiting at the end."""
    large, topic = (
        small.topic(config='{"max_record_bytes": "9MB", "compression": "none"}'),
        small.topic(),
    )
    small.produce(large, "v" * 8 * MEGABYTE)
    unfinished = struct.pack(">i", 8 * MEGABYTE) + bytes(300_000)
    frame = heavy.fetch([large]) if stall == "never read" else unfinished
    value = b"v" * 100_000
    records = batch(value)
    with small.wire() as wire, contextlib.ExitStack() as stack:
        assert wire.produce(topic, records) == (0, 0)
        assert wire.fetch(topic, 0) == (0, 1, [(0, value)])
        closed_before = small.log().count("it is too slow")
        crowd = [stack.enter_context(small.wire()) for _ in range(200)]
        for each in crowd:
            each.socket.sendall(frame)

        assert wire.produce(topic, records) == (0, 1)
        assert wire.fetch(topic, 1) == (0, 2, [(1, value)])
        with small.wire() as newcomer:
            assert newcomer.produce(topic, batch(b"small")) == (0, 2)
            assert newcomer.fetch(topic, 2) == (0, 3, [(2, b"small")])
            assert topic.encode() in heavy.call(newcomer.socket, heavy.ALL_METADATA)
            assert fetched(newcomer.call(fetch_request(topic, 1)))[2][0] == (1, value)
        assert small.log().count("it is too slow") - closed_before < len(crowd) / 2


def test_requests_that_wait_for_a_lock_do_not_pile_up(small):
    """They would take the budget, so they are refused before their minute is up."""
    locked = small.topic()
    request = heavy.produce([locked], [batch(b"v" * 100_000)] * 100)
    with small.connect() as session, session.transaction(), small.wire() as wire:
        session.execute(f"ALTER FOREIGN TABLE topic.{locked} OWNER TO guest")
        wire.socket.settimeout(PATIENCE / 2)
        assert set(heavy.produced(heavy.call(wire.socket, request))) == {(TIMED_OUT, -1)}


@pytest.fixture(scope="module")
def many(small):
    names = [f"many{n:04}-with-a-name-that-makes-lists-large" for n in range(1200)]
    with small.connect() as session:
        session.execute("SET ROLE guest")
        for name in names:
            session.execute("SELECT topics.create_topic(%s, 1, 'text', 'text')", (name,))
    yield names
    assert "out of shared memory" not in small.log()


def test_requests_over_more_topics_than_there_are_locks(small, many):
    count, each = len(many), [bytes(4)]
    delete_offsets = heavy.request(47, 0, heavy.string("g") + heavy.each_topic(many, each))
    delete_group = heavy.request(42, 0, heavy.array([heavy.string("g")]))
    with heavy.connect(small.kafka_port) as connection:

        def occurrences(frame, part):
            return heavy.call(connection, frame).count(part)

        results = heavy.produced(heavy.call(connection, heavy.produce(many, [ONE])))
        assert results == [(0, 0)] * count
        assert occurrences(heavy.ALL_METADATA, b"many") == count
        assert occurrences(heavy.list_offsets(many), struct.pack(">hqq", 0, -1, 1)) == count
        assert occurrences(heavy.fetch(many), ONE[16:]) == count
        heavy.call(connection, heavy.commit("g", many, 1))
        assert occurrences(heavy.all_offsets("g"), b"many") == count
        assert occurrences(heavy.LIST_GROUPS, heavy.string("g")) == 1
        heavy.call(connection, delete_offsets)
        assert occurrences(heavy.all_offsets("g"), b"many") == 0
        assert heavy.call(connection, delete_group).endswith(bytes(2))
        assert occurrences(heavy.LIST_GROUPS, heavy.string("g")) == 0


def test_requests_over_more_partitions_and_producers_than_there_are_locks(small):
    topic, count = small.topic(3000), 3000
    batches = [heavy.batch_of(heavy.records(b"v"), producer=n) for n in range(count)]
    with heavy.connect(small.kafka_port) as connection:
        results = heavy.produced(heavy.call(connection, heavy.produce([topic], batches)))
        assert results == [(0, n) for n in range(count)]
        response = heavy.call(connection, heavy.commit("wide", [topic], 0, count))
        assert list(struct.iter_unpack(">ih", response[-6 * count :])) == [
            (n, 0) for n in range(count)
        ]


def test_a_consumer_of_more_topics_than_there_are_locks(small, many):
    settings = {"bootstrap.servers": small.address, "group.id": "all"}
    consumer = confluent_kafka.Consumer(settings)
    members = "SELECT count(*) FROM topics_data.consumer_group WHERE name = 'all'"
    with contextlib.closing(consumer):
        consumer.subscribe(many)
        wait_until(lambda: consumer.poll(0.1) or len(consumer.assignment()) == len(many), "a join")
        assert small.value(members) == len(many)
    wait_until(lambda: small.value(members) == 0, "the unused groups to go")


def test_a_small_request_overtakes_a_crowd_that_lists_everything(small, many):
    with small.wire() as wire, contextlib.ExitStack() as stack:
        for group in range(5):
            heavy.call(wire.socket, heavy.commit(f"listed{group}", many, 0))
        crowd = [stack.enter_context(heavy.connect(small.kafka_port)) for _ in range(30)]
        for each in crowd:
            heavy.call(each, heavy.API_VERSIONS)
        for each in crowd:
            each.sendall(heavy.LIST_GROUPS)
        heavy.call(wire.socket, heavy.API_VERSIONS)
        answered = len(select.select(crowd, [], [], 0)[0])
        assert [heavy.receive(each).count(b"listed") for each in crowd] == [5] * len(crowd)
    assert answered < len(crowd) / 2
