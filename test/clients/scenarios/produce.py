"""Writing records."""

from kafka_scenarios import fetch, make, patched, produce
from kafka_support import batch
from test_kafka_record_errors import records


def bad_batches(server):
    topic, missing = make(server, "topic", 2), server.name("missing")
    good = batch(b"a", b"b", b"c", key=b"k", timestamp=2000)
    produce(server, "produce with acks=2", topic, good, acks=2)
    produce(server, "produce to a missing topic", missing, good)
    produce(server, "produce to a missing partition", topic, good, partition=2)
    produce(server, "produce to a negative partition", topic, good, partition=-1)

    spare = make(server, "spare", configs={"max.message.bytes": "1000"})
    for step, bad in {
        "a large record, compressed": batch(b"x" * 2000, codec=1),
        "a wrong checksum": good[:-1] + b"!",
        "half a batch": good[:-5],
        "no bytes": b"",
        "two batches": good + good,
        "a base offset": patched(good, 0, ">q", 5),
        "too high a count": patched(good, 57, ">i", 4),
        "too high a last offset": patched(good, 23, ">i", 3),
        "a control batch": patched(good, 21, ">h", 0x20),
        "append time": patched(good, 21, ">h", 0x08),
        "a producer without a sequence": patched(good, 43, ">q", 7),
        "a large record": batch(b"x" * 2000),
        "a large batch": batch(*[b"x" * 400] * 5),
        "a time next century": batch(b"x", timestamp=5 * 10**12),
    }.items():
        produce(server, f"produce {step}", spare, bad)
    compacted = make(server, "compacted", configs={"cleanup.policy": "compact"})
    produce(server, "produce no key to a compacted topic", compacted, batch(b"x"))
    keyless = [(None if n % 10 == 3 else b"k", b"v", 1000) for n in range(100)]
    produce(server, "produce some without keys", compacted, records(keyless))
    late = (b"k", b"v", 5 * 10**12)
    produce(server, "produce bad keys and times", compacted, records([*keyless[:5], late]))


def idempotence(server):
    topic = make(server, "topic", 2)

    def send(step, sequence, count=1, epoch=0, partition=0, producer=77):
        sent = batch(*[b"v"] * count, producer=producer, epoch=epoch, sequence=sequence)
        produce(server, step, topic, sent, partition)

    server.call("ask for an id", "InitProducerId", TransactionalId=None)
    send("first", 0, 2)
    send("first again", 0, 2)
    send("part of the first", 0)
    send("a hole", 3)
    for sequence in range(2, 7):
        send(f"sequence {sequence}", sequence)
    send("the oldest that is remembered", 2)
    send("one that is forgotten", 0, 2)
    send("a new epoch from the middle", 7, epoch=1)
    send("a new epoch", 0, epoch=1)
    send("the old epoch", 7)
    send("a new producer from the middle", 5, producer=78)
    send("a new producer from the middle, in an empty partition", 5, partition=1)
    send("the last sequence", 2**31 - 1, producer=79)
    send("wrapping round", 0, producer=79)
    fetch(server, "what was stored", topic, 0)


SCENARIOS = [bad_batches, idempotence]

KNOWN_DIFFERENCES = {
    "Repeats": {
        "first again": "LogAppendTimeMs",
        "the oldest that is remembered": "LogAppendTimeMs",
    },
    "Timestamps": {"produce append time": "ErrorCode"},
    "Sizes": {
        "produce a large batch": "ErrorCode",
    },
}
