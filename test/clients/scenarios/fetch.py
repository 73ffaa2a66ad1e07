"""Reading records, and finding their offsets."""

from kafka_scenarios import TIMEOUT, fetch, list_offsets, make, produce
from kafka_support import batch

GZIPPED = batch(b"z" * 500, timestamp=3000, codec=1)  # once, as gzip notes the time


def records(server):
    topic, missing = make(server, "topic", 2), server.name("missing")
    good = batch(b"a", b"b", b"c", key=b"k", timestamp=2000)
    fetch(server, "fetch from an empty topic", topic, 0)
    for timestamp in [-2, -1, 0]:
        list_offsets(server, f"offset at {timestamp} when empty", topic, timestamp)
    produce(server, "produce", topic, good)
    produce(server, "produce with acks=1", topic, batch(None, b"", timestamp=5000), acks=1)
    produce(server, "produce gzip", topic, GZIPPED)
    produce(server, "produce to partition 1", topic, good, partition=1)
    compacted = make(server, "compacted", configs={"cleanup.policy": "compact"})

    for offset in [-1, 0, 1, 3, 6, 7]:
        fetch(server, f"fetch from {offset}", topic, offset)
    fetch(server, "fetch committed", topic, 0, IsolationLevel=1)
    fetch(server, "fetch one byte a partition", topic, 0, (0, 1), limit=1)
    fetch(server, "fetch one byte in all", topic, 0, (0, 1), MaxBytes=1)
    fetch(server, "fetch a batch and a half", topic, 0, limit=len(good) + 65)
    fetch(server, "fetch with a wait", topic, 6, MinBytes=1, MaxWaitMs=20)
    fetch(server, "fetch a missing topic", missing, 0)
    fetch(server, "fetch a missing partition", topic, 0, (2,))
    fetch(server, "fetch in a future epoch", topic, 0, epoch=9)
    fetch(server, "fetch in an unknown session", topic, 0, SessionId=5, SessionEpoch=1)
    fetch(server, "fetch and ask for a session", topic, 6, SessionEpoch=0)
    for timestamp in [-2, -1, 0, 2000, 2001, 3000, 5000, 5001]:
        list_offsets(server, f"offset at {timestamp}", topic, timestamp)
    for timestamp, since in [(-3, 7), (-4, 8), (-5, 9)]:
        if server.version("ListOffsets") >= since:
            list_offsets(server, f"offset at {timestamp}", topic, timestamp)
    list_offsets(server, "offset of a missing topic", missing, -1)
    list_offsets(server, "offset of a missing partition", topic, -1, partition=2)
    for step, name, epoch in [
        ("this epoch", topic, server.epoch),
        ("a future epoch", topic, 9),
        ("a missing topic's epoch", missing, 0),
    ]:
        wanted = [{"Topic": name, "Partitions": [{"LeaderEpoch": epoch}]}]
        server.call(f"end of {step}", "OffsetForLeaderEpoch", ReplicaId=-1, Topics=wanted)

    def trim(step, offset, name=topic, partition=0):
        wanted = [{"Name": name, "Partitions": [{"PartitionIndex": partition, "Offset": offset}]}]
        server.call(step, "DeleteRecords", Topics=wanted, TimeoutMs=TIMEOUT)

    for offset in [1, 0, 7, -2]:
        trim(f"delete before {offset}", offset)
    trim("delete from a missing topic", 0, missing)
    trim("delete from a missing partition", 0, partition=2)
    trim("delete from a compacted topic", 0, compacted)
    for offset in [0, 1]:
        fetch(server, f"fetch from {offset} after deleting", topic, offset)
    for timestamp in [-2, 0]:
        list_offsets(server, f"offset at {timestamp} after deleting", topic, timestamp)
    trim("delete everything", -1)
    fetch(server, "fetch after deleting everything", topic, 6)
    produce(server, "produce after deleting everything", topic, good)


SCENARIOS = [records]

KNOWN_DIFFERENCES = {"Not there": {"fetch and ask for a session": "SessionId"}}
