"""Large batches: stored small, through a ring; kept ready for other consumers."""

import random
import re
import socket

import pytest
from kafka_support import batch, fetch_request
from transaction_support import Producer

from cluster import wait_until

OUT_OF_RANGE, UNKNOWN_TOPIC, NOT_AUTHORIZED, STORAGE_ERROR = 1, 3, 29, 56


def noise(size, seed=0):
    return random.Random(seed).randbytes(size // 2 + 1).hex().encode()[:size]


def events(size):
    return "".join(f'{{"order": {n}, "status": "PAID"}}' for n in range(size // 25)).encode()[:size]


def stored_bytes(broker, topic):
    return broker.value(f"SELECT sum(length(batch)) FROM {segment_of(broker, topic)}")


def segment_of(broker, topic):
    """Its only segment, made into a table that SQL can read and damage."""
    segment = broker.value("SELECT relation::text FROM topics.segments WHERE topic = %s", topic)
    broker.sql(
        "UPDATE pg_class SET relkind = 'r', relhasrules = false WHERE oid = %s::regclass", segment
    )
    return segment


def kept_bytes(broker):
    """What the listener has allocated for ready batches."""
    before = len(broker.log())
    broker.sql("SELECT pg_log_backend_memory_contexts(%s)", broker.pid_of("listener"))
    wait_until(lambda: "Grand total" in broker.log()[before:], "the listener's report")
    found = re.search(r"Kafka ready batches: (\d+) total", broker.log()[before:])
    return int(found[1]) if found else 0


@pytest.fixture
def fetch_twice(broker, wire):
    """Two consumers read in turn, so that the listener keeps what they read."""
    with broker.wire() as other:

        def fetch(topic, offset=0):
            first, *later = (each.fetch(topic, offset) for each in (wire, other, wire))
            assert later == [first, first]
            return first

        yield fetch


def test_every_size_comes_back_whole(broker, wire, fetch_twice):
    """The sizes are around the checksum's stripes, the least that is borrowed, and a page."""
    topic = broker.topic()
    values = [noise(size + step, size) for size in (3062, 4025, 8040, 24300) for step in range(5)]
    for value in values:
        assert wire.produce(topic, batch(value))[0] == 0
    assert fetch_twice(topic) == (0, len(values), list(enumerate(values)))
    assert broker.values(topic) == values


@pytest.mark.parametrize("config, shrinks", [("{}", True), ('{"compression": "none"}', False)])
def test_plain_batch_is_stored_small_and_comes_back_as_sent(broker, wire, config, shrinks):
    topic = broker.topic(config=config)
    sent = batch(events(60_000), b"x" * 100_000, events(30_000), noise(20_000), events(9000))
    wire.produce(topic, sent)
    assert (stored_bytes(broker, topic) < len(sent) / 3) == shrinks

    # The rows' order does not matter.  The broker sets what precedes the format's version.
    segment = segment_of(broker, topic)
    broker.sql(
        f"CREATE TEMP TABLE kept AS TABLE {segment}; TRUNCATE {segment};"
        f" INSERT INTO {segment} SELECT * FROM kept ORDER BY batch DESC"
    )
    assert wire.call(fetch_request(topic, 0)).topics[0][1][0][-1][16:] == sent[16:]
    assert broker.values(topic)[0] == events(60_000)


@pytest.mark.parametrize(
    "damaged",
    [
        r"overlay(batch PLACING '\xffffff00' FROM 1)",
        r"overlay(batch PLACING '\xffffffff' FROM 5)",
        r"overlay(batch PLACING '\x00000001' FROM 5)",
        "set_byte(batch, 20, get_byte(batch, 20) # 1)",
        "substr(batch, 1, 6)",
        "substr(batch, 1, 100)",
    ],
)
def test_damaged_compressed_chunk_is_noticed(broker, wire, damaged):
    topic = broker.topic()
    wire.produce(topic, batch(events(20_000)))
    segment = segment_of(broker, topic)
    chunks = "partition < 0 AND get_byte(batch, 0) = 128"
    assert broker.sql(f"UPDATE {segment} SET batch = {damaged} WHERE {chunks} RETURNING 1")
    broker.sql(f"VACUUM FULL {segment}")
    assert wire.fetch(topic, 0) == (STORAGE_ERROR, -1, [])
    assert len(broker.sql("SELECT * FROM topics.verify(%s)", topic)) == 1


def test_like_batches_of_other_partitions_and_topics_are_told_apart(broker, wire):
    topics = [broker.topic(2), broker.topic(2)]
    wanted = [(topic, partition) for topic in topics for partition in (0, 1)]
    for seed, (topic, partition) in enumerate(wanted):
        wire.produce(topic, batch(noise(20_000, seed)), partition)
    with broker.wire() as other:
        for each in (wire, other, wire):
            for seed, (topic, partition) in enumerate(wanted):
                assert each.fetch(topic, 0, partition)[2] == [(0, noise(20_000, seed))]


def test_slow_consumer_gets_what_was_ready_when_it_asked(broker, wire, fetch_twice):
    """Its socket takes a part.  Before it reads on, the buffers that lent the rest are reused."""
    topic, other_topic = broker.topic(), broker.topic()
    large, small = batch(noise(100_000)), batch(noise(5000))
    for _ in range(70):
        wire.produce(topic, large)
        wire.produce(topic, small)
    wire.produce(other_topic, batch(noise(50_000, seed=1)))
    request = fetch_request(topic, 0, min_bytes=2**23, max_bytes=2**23)
    with broker.wire() as slow:
        slow.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        expected = wire.call(request).topics
        assert len(expected[0][1][0][-1]) == 70 * (len(large) + len(small))
        slow.send(request)
        wait_until(slow.has_input, "the start of the response")
        fetch_twice(other_topic)
        wait_until(lambda: kept_bytes(broker) < 20_000, "the ready batches to expire")
        assert slow.receive().topics == expected


def test_partitions_that_wait_for_room_show_that_they_have_more(broker, wire):
    """A response has room for one of these batches, so the three partitions take turns."""
    topic = broker.topic(3)
    sent = batch(b"x" * 900_000)
    for partition in (0, 1, 2) * 3:
        wire.produce(topic, sent, partition)
    offsets = [0, 0, 0]
    while offsets != [3, 3, 3]:
        request = fetch_request(topic, 0)
        request.topics[0][1][:] = [(p, offset, -1, 2**20) for p, offset in enumerate(offsets)]
        for partition, error, end, *_, data in wire.call(request).topics[0][1]:
            assert (error, end) == (0, 3)
            offsets[partition] += len(data) // len(sent)
        assert max(offsets) - min(offsets) <= 1


def test_erased_record_is_hidden_at_once(broker, wire, fetch_twice):
    topic = broker.topic()
    secret, other = noise(20_000), noise(20_000, seed=1)
    wire.produce(topic, batch(secret, key=b"forget"))
    wire.produce(topic, batch(other, key=b"keep"))
    with broker.connect() as eraser, eraser.transaction():
        eraser.execute("SELECT topics.erase(%s, 'forget')", [topic])
        assert fetch_twice(topic)[2] == [(0, secret), (1, other)]
    assert fetch_twice(topic)[2] == [(1, other)]


@pytest.mark.parametrize(
    "change, error",
    [
        ("SELECT topics.delete_records('{}', 0, 1)", OUT_OF_RANGE),
        ("SELECT topics.drop_topic('{}')", UNKNOWN_TOPIC),
        ("REVOKE SELECT ON topic.{} FROM guest", NOT_AUTHORIZED),
    ],
    ids=["deleted", "dropped", "revoked"],
)
def test_ready_batch_goes_out_of_reach(broker, wire, fetch_twice, change, error):
    topic = broker.topic()
    wire.produce(topic, batch(noise(20_000)))
    assert fetch_twice(topic)[2] == [(0, noise(20_000))]
    broker.sql(change.format(topic))
    assert fetch_twice(topic) == (error, -1, [])


def test_only_committed_transactions_are_shared(broker, wire, fetch_twice):
    topic = broker.topic()
    producer = Producer(wire, topic).started()
    wire.produce(topic, batch(noise(20_000)))
    visible = [(0, noise(20_000))]
    assert producer.send(topic, noise(20_000, seed=1)) == 0
    assert fetch_twice(topic)[2] == visible
    assert producer.abort() == 0
    assert producer.send(topic, noise(20_000, seed=2)) == 0
    assert fetch_twice(topic)[2] == visible
    assert producer.commit() == 0
    assert fetch_twice(topic)[2] == [*visible, (2, noise(20_000, seed=2))]


@pytest.mark.parametrize("row, byte", [("partition = 0", 8), ("partition < 0", 100)])
def test_damage_is_never_kept(broker, wire, fetch_twice, row, byte):
    topic = broker.topic()
    wire.produce(topic, batch(noise(20_000)))
    segment = segment_of(broker, topic)
    fetch_twice(topic)
    flipped = f"set_byte(batch, {byte}, get_byte(batch, {byte}) # 2)"
    broker.sql(f"UPDATE {segment} SET batch = {flipped} WHERE {row}")
    broker.sql(f"VACUUM FULL {segment}")
    if row == "partition < 0":
        wait_until(lambda: wire.fetch(topic, 0)[0] != 0, "the sound copy to expire")
    assert fetch_twice(topic) == (STORAGE_ERROR, -1, [])


def test_stream_leaves_shared_buffers_and_the_budget_alone(new_broker):
    small = {"shared_buffers": "16MB", "pg_topics.kafka_max_buffer_size": "32MB"}
    broker = new_broker(small)
    topic = broker.topic()
    sent = batch(noise(250_000))
    broker.sql("CREATE TABLE neighbour AS SELECT generate_series(1, 50000)")
    with broker.wire() as first, broker.wire() as second:
        for offset in range(400):
            assert first.produce(topic, sent) == (0, offset)
        [plan] = broker.value("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) TABLE neighbour")
        assert plan["Plan"]["Shared Read Blocks"] < plan["Plan"]["Shared Hit Blocks"] / 10

        def is_full():
            for offset in range(0, 40, 4):
                for each in (first, second):
                    assert len(each.call(fetch_request(topic, offset)).topics[0][1][0][-1]) > 10**6
            kept = kept_bytes(broker)
            assert kept < 1.01 * 32 * 2**20 / 2 / 8
            return kept > 10**6

        wait_until(is_full, "batches to be kept")
    assert broker.sql("SELECT * FROM topics.verify(%s)", topic) == []
