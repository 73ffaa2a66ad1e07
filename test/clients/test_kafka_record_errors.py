"""A Produce response names exactly the records that are at fault."""

import struct
import time
from io import BytesIO

from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka_support import array, call_by_hand, string

INVALID_TIMESTAMP, INVALID_RECORD = 32, 87


def records(items):
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 2**30)
    for offset, (key, value, timestamp) in enumerate(items):
        builder.append(offset, timestamp, key, value, [])
    return bytes(builder.build())


def produce(wire, topic, *batches):
    """Sends a batch to each partition.  Returns their errors, and the messages by record."""
    parts = [struct.pack(">ii", index, len(each)) + each for index, each in enumerate(batches)]
    body = struct.pack(">hhi", -1, -1, 60000) + array([string(topic) + array(parts)])
    reply = BytesIO(call_by_hand(wire, 0, 8, body))

    def read(layout):
        return struct.unpack(layout, reply.read(struct.calcsize(layout)))

    def text():
        return reply.read(max(read(">h")[0], 0)).decode()

    assert (read(">i"), text(), read(">i")) == ((1,), topic, (len(batches),))
    results = []
    for _ in batches:
        _, error, *_, count = read(">ihqqqi")
        results.append((error, {read(">i")[0]: text() for _ in range(count)}))
        text()
    return results


def test_keyless_records_in_a_compacted_topic(broker, wire):
    topic = broker.topic(3, config='{"cleanup": "compact"}')

    def keyless(bad):
        return records((None if n in bad else b"k", b"v", 1) for n in range(100))

    results = produce(wire, topic, keyless(range(3, 100, 10)), keyless([]), keyless([0, 99]))
    assert [(error, list(blamed)) for error, blamed in results] == [
        (INVALID_RECORD, list(range(3, 100, 10))),
        (0, []),
        (INVALID_RECORD, [0, 99]),
    ]
    assert [len(broker.values(topic, partition)) for partition in range(3)] == [0, 100, 0]


def test_each_record_has_its_own_reason(broker, wire):
    topic = broker.topic(value_type="jsonb")
    microseconds = int(time.time() * 1e6)
    sent = [(b"k", b"1", 1), (b"k", b"1", microseconds), (b"k", b"{", 1), (b"\xff", b"1", 1)]
    [(error, blamed)] = produce(wire, topic, records(sent))
    assert (error, list(blamed)) == (INVALID_TIMESTAMP, [1, 2, 3])
    assert "milliseconds" in blamed[1] and "A value" in blamed[2] and "A key" in blamed[3]


def test_a_flood_of_bad_records_is_refused_whole(broker, wire):
    topic = broker.topic(config='{"cleanup": "compact"}')
    assert produce(wire, topic, records([(None, b"", 1)] * 10001)) == [(INVALID_RECORD, {})]
