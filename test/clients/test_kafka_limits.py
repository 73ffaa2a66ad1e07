"""One client's huge requests, or many clients' buffers, leave the listener to the others."""

import contextlib
import select
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka.protocol.group import LeaveGroupRequest
from kafka_support import (
    PATIENCE,
    Broker,
    array,
    batch,
    encode,
    fetch_request,
    join_request,
    produce_request,
    send_by_hand,
    string,
)

from cluster import process_status

MANY = 100_000


def partitions(topic, layout, *fields):
    return array([string(topic) + array([struct.pack(f">i{layout}", 0, *fields)] * MANY)])


def names(count):
    return array([string(f"absent{n}") for n in range(count)])


FETCH = struct.pack(">iiiib", -1, 0, 1, 2**20, 0)

# The key, version and body; then what the response has for each element, and how often.
HUGE_REQUESTS = {
    "Fetch": lambda topic: (
        (1, 4, FETCH + partitions(topic, "qi", 0, 1)),
        (struct.pack(">ihqq", 0, 0, 1, 1), MANY),
    ),
    "Fetch of topics": lambda topic: (
        (1, 4, FETCH + array([string(topic) + array([struct.pack(">iqi", 0, 0, 1)])] * 50_000)),
        (struct.pack(">ihqq", 0, 0, 1, 1), 50_000),
    ),
    "ListOffsets": lambda topic: (
        (2, 1, struct.pack(">i", -1) + partitions(topic, "q", 5)),
        (struct.pack(">ihqq", 0, 0, 1000, 0), MANY),
    ),
    "OffsetForLeaderEpoch": lambda topic: (
        (23, 2, partitions(topic, "ii", -1, 1)),
        (struct.pack(">hiiq", 0, 0, 1, 1), MANY),
    ),
    "OffsetFetch": lambda topic: (
        (9, 1, string("g") + array([string(topic) + array([bytes(4)] * 3)] * 40_000)),
        (struct.pack(">iq", 0, 77), 120_000),
    ),
    "Metadata": lambda topic: ((3, 4, names(MANY) + b"\0"), (b"absent", MANY)),
    "DescribeGroups": lambda topic: ((15, 0, names(30_000)), (b"Dead", 30_000)),
    "DescribeConfigs": lambda topic: (
        (
            32,
            1,
            array([b"\2" + string(topic) + array([string("cleanup.policy")])] * 30_000) + b"\0",
        ),
        (b"cleanup.policy", 30_000),
    ),
}


@pytest.mark.parametrize("api", HUGE_REQUESTS)
def test_a_huge_request_is_answered_whole_among_others(broker, wire, api):
    topic, other = broker.topic(), broker.topic()
    wire.produce(topic, batch(b"mine"))
    wire.produce(other, batch(b"theirs"))
    assert wire.commit("g", topic, 77) == 0
    request, (element, count) = HUGE_REQUESTS[api](topic)

    with broker.wire() as greedy:
        send_by_hand(greedy, *request)
        while not greedy.has_input():
            assert wire.fetch(other, 0) == (0, 1, [(0, b"theirs")])
        response = greedy.read_frame()
    assert response.count(element) == count
    assert response.count(b"mine") == api.startswith("Fetch")
    assert b"theirs" not in response


def test_a_huge_request_is_answered_in_steps(broker, wire):
    """Its last partitions see a record that was produced and fetched after its first were read."""
    topic = broker.topic()
    wire.produce(topic, batch(b"v"))
    with broker.wire() as greedy:
        send_by_hand(greedy, 2, 1, struct.pack(">i", -1) + partitions(topic, "q", -1))
        while not greedy.has_input():
            wire.produce(topic, batch(b"v"))
        answers = struct.iter_unpack(">ihqq", greedy.read_frame()[-22 * MANY :])
    ends = [end for *_, end in answers]
    assert ends == sorted(ends) and ends[0] < ends[-1]


@pytest.mark.parametrize(
    "request_",
    [(3, 1, names(200_001)), (15, 0, names(30_001))],
    ids=["elements", "groups"],
)
def test_too_many_elements_are_refused(broker, wire, request_):
    send_by_hand(wire, *request_)
    assert wire.is_closed()
    assert "too many elements" in broker.log()


MEGABYTE = 2**20
TOO_SLOW = "it is too slow"


@pytest.fixture
def frugal():
    with Broker({"pg_topics.kafka_max_buffer_size": "16MB"}) as broker:
        yield broker


def peak_memory(broker):
    listener = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_topics kafka listener'"
    return int(process_status(broker.value(listener))["VmHWM"].split()[0]) * 1024


def large_topic(broker):
    return broker.topic(config='{"max_record_bytes": "32MB"}')


def test_more_traffic_than_the_budget_all_gets_through(frugal):
    """Every request and response is larger than its half of the budget."""
    topics = [large_topic(frugal) for _ in range(6)]
    value = b"v" * 9 * MEGABYTE
    records = batch(value)

    def exchange(topic):
        with frugal.wire() as wire:
            assert wire.produce(topic, records) == (0, 0)
            wire.send(fetch_request(topic, 0))
            send_by_hand(wire, *HUGE_REQUESTS["DescribeConfigs"](topic)[0])
            response = wire.receive()
            assert wire.read_frame().count(b"cleanup.policy") == 30_000
            return response.topics[0][1][0][-1].count(value)

    with ThreadPoolExecutor(len(topics)) as threads:
        assert list(threads.map(exchange, topics)) == [1] * len(topics)


def test_unfinished_requests_share_a_budget(frugal):
    topic = large_topic(frugal)
    most = memoryview(encode(produce_request(topic, bytes(10 * MEGABYTE))))[:-1]
    before = peak_memory(frugal)

    def send_most(wire):
        wire.socket.settimeout(2)
        with contextlib.suppress(TimeoutError, ConnectionError):
            wire.socket.sendall(most)

    with frugal.wire() as wire, contextlib.ExitStack() as stack:
        first, *others = (stack.enter_context(frugal.wire()) for _ in range(30))
        first.socket.sendall(most)
        with ThreadPoolExecutor(len(others)) as threads:
            list(threads.map(send_most, others))
        assert wire.produce(topic, batch(b"small")) == (0, 0)
        assert wire.fetch(topic, 0) == (0, 1, [(0, b"small")])
        assert peak_memory(frugal) - before < 100 * MEGABYTE

        assert first.is_closed()
        assert TOO_SLOW in frugal.log()
        stack.close()
        assert wire.produce(topic, batch(b"v" * MEGABYTE)) == (0, 1)


def test_unread_responses_share_a_budget(frugal):
    topic, other = large_topic(frugal), frugal.topic()
    with frugal.wire() as wire, contextlib.ExitStack() as stack:
        assert wire.produce(topic, batch(b"v" * 12 * MEGABYTE)) == (0, 0)
        assert wire.call(fetch_request(topic, 0)).topics[0][1][0][1] == 0
        before = peak_memory(frugal)
        first, second, *others = (stack.enter_context(frugal.wire()) for _ in range(30))
        first.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        first.send(fetch_request(topic, 0))
        first.socket.recv(1, socket.MSG_PEEK)
        second.send(fetch_request(topic, 0))
        assert wire.produce(other, batch(b"small")) == (0, 0)
        assert wire.fetch(other, 0) == (0, 1, [(0, b"small")])
        assert TOO_SLOW not in frugal.log()
        for each in others:
            each.send(fetch_request(topic, 0))

        # Another has its turn once the first has been closed.
        assert select.select([each.socket for each in (second, *others)], [], [], PATIENCE)[0]
        assert peak_memory(frugal) - before < 100 * MEGABYTE
        assert TOO_SLOW in frugal.log()
        with pytest.raises(ConnectionError):
            first.receive()
        stack.close()
        assert wire.fetch(other, 0) == (0, 1, [(0, b"small")])


def test_a_group_subscribes_to_a_limited_number_of_topics(broker, wire):
    def join(count):
        request = join_request(broker.new_name(), "")
        request.group_protocols = [("range", bytes(2) + names(count) + bytes(4))]
        return wire.call(request)

    assert join(30_001).error_code == 42
    joined = join(3000)
    assert joined.error_code == 0
    assert wire.call(LeaveGroupRequest[0](f"t{broker.topics}", joined.member_id)).error_code == 0
