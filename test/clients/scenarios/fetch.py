"""Reading records, and finding their offsets."""

from kafka_scenarios import TIMEOUT, fetch, list_offsets, make, metadata, produce
from kafka_schemas import NO_UUID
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
    for timestamp, since in [(-3, 7), (-4, 8), (-5, 9), (-6, 11), (-7, 1)]:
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


def sessions(server):
    if server.version("Fetch") < 7:
        return
    topic, other, missing = make(server, "topic", 3), make(server, "other"), server.name("missing")
    session = {"SessionId": 0, "SessionEpoch": 0}

    def call(step, *wanted, forget=(), **changes):
        each = {"PartitionMaxBytes": 2**20}
        topics = [
            {"Topic": name, "Partitions": [{"Partition": partition, "FetchOffset": offset, **each}]}
            for name, partition, offset in wanted
        ]
        gone = [{"Topic": name, "Partitions": [partition]} for name, partition in forget]
        fields = {"Topics": topics, "ForgottenTopicsData": gone, **session, **changes}
        response = server.call(step, "Fetch", **fields)
        if response["ErrorCode"] == 0:
            epoch = fields["SessionEpoch"] + 1
            session.update(SessionId=response["SessionId"], SessionEpoch=epoch)

    produce(server, None, topic, batch(b"a"))
    call("open a session", (topic, 0, 0), (other, 0, 0), (topic, 1, 0))
    call("leave the records unread")
    call("move on", (topic, 0, 1))
    call("wait for nothing", MinBytes=1, MaxWaitMs=20)
    produce(server, None, other, batch(b"b"))
    call("hear of a record")
    call("add a partition", (other, 0, 1), (topic, 2, 0))
    call("forget a partition", forget=[(topic, 1), (topic, 7)])
    produce(server, None, topic, batch(b"c"), partition=1)
    call("hear nothing of it")
    trimmed = [{"Name": topic, "Partitions": [{"Offset": 1}]}]
    server.call(None, "DeleteRecords", Topics=trimmed, TimeoutMs=TIMEOUT)
    call("hear of a new start")
    call("go out of range", (topic, 2, 9))
    call("stay out of range")
    call("come back", (topic, 2, 0))
    call("add a missing topic", (missing, 0, 0))
    call("forget it", forget=[(missing, 0)])
    call("repeat an epoch", SessionEpoch=session["SessionEpoch"] - 1)
    call("skip an epoch", SessionEpoch=session["SessionEpoch"] + 1)
    other_kind = 12 if server.version("Fetch") > 12 else 13
    server.client.ask("Fetch", other_kind, session)
    server.answer(server.client, "change between names and ids")
    old = dict(session)
    call("close the session", (topic, 0, 1), SessionEpoch=-1)
    call("use it afterwards", **old)
    call("open another", (topic, 0, 1), SessionEpoch=0)
    call("forget everything", forget=[(topic, 0)])


def topic_ids(server):
    if server.version("Metadata") < 10:
        return
    topic, other = make(server, "topic", 2), make(server, "other")
    old = server.topic_id(topic)

    def describe(step, *wanted):
        topics = [{"Name": name, "TopicId": uuid} for name, uuid in wanted]
        server.call(step, "Metadata", Topics=topics, AllowAutoTopicCreation=False)

    describe("metadata by id", (None, old))
    describe("metadata by an id and a name", (None, old), (other, NO_UUID))
    describe("metadata by an id with another's name", (other, old))
    describe("metadata by an unknown id", (None, b"no such topic id"))
    server.call_in(5, "DeleteTopics", TopicNames=[topic], TimeoutMs=TIMEOUT)
    make(server, "topic")
    assert server.topic_id(topic) != old
    describe("metadata by an old id", (None, old))
    if server.version("Fetch") >= 13:
        wanted = [{"TopicId": old, "Partitions": [{"PartitionMaxBytes": 100}]}]
        server.call("fetch by an old id", "Fetch", Topics=wanted)


def privileges(server):
    topic, missing = make(server, "topic"), server.name("missing")
    produce(server, None, topic, batch(b"a"))
    for name, granted in [("stranger", None), ("reader", "SELECT"), ("writer", "INSERT")]:
        user = server.add_user(name)
        if granted:
            server.grant(user, granted, topic)
        with server.acting_as(user):
            metadata(server, f"{name}: metadata", topic, IncludeTopicAuthorizedOperations=True)
            server.call(f"{name}: all metadata", "Metadata", Topics=all_topics(server))
            if server.version("Metadata") >= 12:
                wanted = [{"Name": None, "TopicId": server.topic_id(topic)}]
                server.call(f"{name}: metadata by id", "Metadata", Topics=wanted)
            fetch(server, f"{name}: fetch", topic, 0)
            list_offsets(server, f"{name}: list offsets", topic, -1)
            wanted = [{"Topic": topic, "Partitions": [{"LeaderEpoch": server.epoch}]}]
            server.call(f"{name}: epoch", "OffsetForLeaderEpoch", ReplicaId=-1, Topics=wanted)
            produce(server, f"{name}: produce", topic, batch(b"b"))
            trimmed = [{"Name": topic, "Partitions": [{"Offset": 1}]}]
            server.call(f"{name}: trim", "DeleteRecords", Topics=trimmed, TimeoutMs=TIMEOUT)
            if not granted:
                list_offsets(server, "a stranger asks for a missing topic", missing, -1)


def all_topics(server):
    return None if server.version("Metadata") else []


SCENARIOS = [records, sessions, topic_ids, privileges]

KNOWN_DIFFERENCES = {"Privileges": {"a stranger asks for a missing topic": "ErrorCode"}}
