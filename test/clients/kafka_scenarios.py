"""Requests, good and bad, that test_kafka_differential.py sends to both kinds of server.

A step that has a name is compared.  Fields have the names of Kafka's schemas, and one that the
version in use lacks is left out.
"""

import struct

from kafka.record.util import calc_crc32c
from kafka_support import PATIENCE, batch

TIMEOUT = PATIENCE * 1000
TOPIC, BROKER = 2, 4
SET, DELETE, APPEND, SUBTRACT = range(4)
GZIPPED = batch(b"z" * 500, timestamp=3000, codec=1)  # once, as gzip notes the time


def patched(records, position, layout, value):
    """The batch with one field changed, and a checksum that fits."""
    data = bytearray(records)
    struct.pack_into(layout, data, position, value)
    struct.pack_into(">I", data, 17, calc_crc32c(bytes(data[21:])))
    return bytes(data)


def named(settings):
    return [{"Name": name, "Value": value} for name, value in settings.items()]


def new_topic(name, partitions=1, replicas=1, configs=None, **more):
    counts = {"NumPartitions": partitions, "ReplicationFactor": replicas}
    return {"Name": name, **counts, "Configs": named(configs or {}), **more}


def create(server, step, *topics, **more):
    server.call(step, "CreateTopics", Topics=topics, timeoutMs=TIMEOUT, **more)


def make(server, name, partitions=1, configs=None):
    create(server, None, new_topic(server.name(name), partitions, configs=configs))
    server.settle()
    return server.name(name)


def metadata(server, step, *topics, create=False, **more):
    wanted = [{"Name": name} for name in topics]
    # Older versions always create.
    if create or server.version("Metadata") >= 4:
        server.call(step, "Metadata", Topics=wanted, AllowAutoTopicCreation=create, **more)


def produce(server, step, topic, records, partition=0, acks=-1):
    data = [{"Name": topic, "PartitionData": [{"Index": partition, "Records": records}]}]
    server.call(step, "Produce", Acks=acks, TimeoutMs=TIMEOUT, TopicData=data)


def fetch(server, step, topic, offset, partitions=(0,), limit=2**20, epoch=-1, **more):
    each = {"FetchOffset": offset, "PartitionMaxBytes": limit, "CurrentLeaderEpoch": epoch}
    wanted = [{"Topic": topic, "Partitions": [{"Partition": p, **each} for p in partitions]}]
    server.call(step, "Fetch", ReplicaId=-1, Topics=wanted, **more)


def list_offsets(server, step, topic, timestamp, partition=0):
    wanted = [{"PartitionIndex": partition, "Timestamp": timestamp}]
    server.call(step, "ListOffsets", ReplicaId=-1, Topics=[{"Name": topic, "Partitions": wanted}])


def commit(server, step, group, topic, offset, partition=0, note="", epoch=-1, **member):
    where = {"PartitionIndex": partition, "CommittedOffset": offset}
    offsets = [{**where, "CommittedMetadata": note, "CommittedLeaderEpoch": epoch}]
    topics = [{"Name": topic, "Partitions": offsets}]
    server.call(step, "OffsetCommit", GroupId=group, Topics=topics, **member)


def committed(server, step, group, topic):
    topics = topic and [{"Name": topic, "PartitionIndexes": [0, 1, 9]}]
    if topic or server.version("OffsetFetch") >= 2:
        server.call(step, "OffsetFetch", GroupId=group, Topics=topics)


def delete_offsets(server, step, group, topic, partition=0):
    topics = [{"Name": topic, "Partitions": [{"PartitionIndex": partition}]}]
    server.call(step, "OffsetDelete", GroupId=group, Topics=topics)


def topics(server):
    topic, other, missing = map(server.name, ["topic", "other", "missing"])
    create(server, "create", new_topic(topic, 2))
    create(server, "create again", new_topic(topic, 2))
    create(server, "create, only validating", new_topic(missing), validateOnly=True)
    create(server, "create twice in a request", new_topic(other), new_topic(other))
    twice = make(server, "twice")
    for name in ["", ".", "a b", "é", "x" * 250]:
        create(server, f"create {name[:5]!r}", new_topic(name))
    create(server, "create with no partitions", new_topic(missing, 0))
    create(server, "create with no replicas", new_topic(missing, 1, 0))
    create(server, "create with three replicas", new_topic(server.name("three"), 1, 3))
    create(server, "create with defaults", new_topic(server.name("defaults"), -1, -1))
    for step, counts, partition, node in [
        ("counts too", 1, 0, 1),
        ("another broker", -1, 0, 7),
        ("a hole", -1, 1, 1),
        ("this broker", -1, 0, 1),
    ]:
        assigned = [{"PartitionIndex": partition, "BrokerIds": [node]}]
        wanted = new_topic(server.name(step.replace(" ", "")), counts, counts, Assignments=assigned)
        create(server, f"assign replicas: {step}", wanted)
    create(server, None, new_topic(server.name("a.b")))
    create(server, "create a name that differs in a dot", new_topic(server.name("a_b")))
    server.settle()
    metadata(server, "metadata", topic)
    metadata(server, "metadata twice", topic, topic)
    metadata(server, "metadata of a missing topic", missing)
    metadata(server, "metadata of a bad name", "a b", create=True)
    metadata(server, "metadata of nothing")
    metadata(server, "metadata with operations", topic, IncludeTopicAuthorizedOperations=True)
    metadata(server, "create by use", server.name("used"), create=True)
    server.settle()
    metadata(server, "metadata after use", server.name("used"), create=True)

    def grow(step, name, count, times=1, assigned=None, **more):
        wanted = [{"Name": name, "Count": count, "Assignments": assigned}] * times
        server.call(step, "CreatePartitions", Topics=wanted, TimeoutMs=TIMEOUT, **more)

    grow("grow, only validating", topic, 5, ValidateOnly=True)
    grow("grow twice in a request", twice, 4, times=2)
    grow("grow onto another broker", topic, 3, assigned=[{"BrokerIds": [7]}])
    grow("grow with too few assignments", topic, 4, assigned=[{"BrokerIds": [1]}])
    grow("grow", topic, 3)
    grow("grow to the same", topic, 3)
    grow("shrink", topic, 1)
    grow("grow a missing topic", missing, 3)
    server.settle()
    metadata(server, "metadata after growing", topic, create=True)

    def delete(step, *names):
        server.call(step, "DeleteTopics", TopicNames=names, TimeoutMs=TIMEOUT)

    produce(server, None, topic, batch(b"old"))
    delete("delete twice in a request", twice, twice)
    delete("delete", topic)
    delete("delete again", topic)
    server.settle()
    metadata(server, "metadata after deleting", topic)
    make(server, "topic")
    fetch(server, "fetch from a topic made anew", topic, 0)


def configs(server):
    chosen = {
        "cleanup.policy": "compact,delete",
        "compression.type": "zstd",
        "delete.retention.ms": "1500",
        "max.message.bytes": "50000",
        "message.timestamp.type": "LogAppendTime",
        "min.compaction.lag.ms": "60000",
        "retention.bytes": "1000000000",
        "retention.ms": "3600000",
        "segment.bytes": "2000000",
        "segment.ms": "600000",
    }
    topic, missing = make(server, "topic", 3, chosen), server.name("missing")

    def describe(step, *keys, name=topic, kind=TOPIC):
        server.settle()
        wanted = {"ResourceType": kind, "ResourceName": name, "ConfigurationKeys": keys}
        server.call(step, "DescribeConfigs", Resources=[wanted])

    def change(step, *changes, name=topic, **more):
        listed = [{"Name": n, "ConfigOperation": how, "Value": v} for how, n, v in changes]
        wanted = {"ResourceType": TOPIC, "ResourceName": name, "Configs": listed}
        server.call(step, "IncrementalAlterConfigs", Resources=[wanted], **more)

    for key in chosen:
        describe(f"describe {key}", key)
    describe("describe what kafka-topics needs", "min.insync.replicas")
    describe("describe an unknown setting", "nonsense")
    describe("describe a missing topic", "retention.ms", name=missing)
    describe("describe a bad name", "retention.ms", name="a b")
    describe("describe the broker", "num.partitions", name="1", kind=BROKER)
    for key, value in [
        ("nonsense", "1"),
        ("retention.ms", "soon"),
        ("retention.ms", "-2"),
        ("retention.ms", " 5000 "),
        ("retention.ms", "0"),
        ("retention.ms", "9223372036854775807"),
        ("retention.bytes", "0"),
        ("delete.retention.ms", "0"),
        ("segment.ms", "0"),
        ("segment.ms", "100"),
        ("segment.bytes", "10"),
        ("max.message.bytes", "-1"),
        ("cleanup.policy", "shred"),
        ("cleanup.policy", "delete, compact"),
        ("compression.type", "gzip"),
        ("compression.type", "snappy"),
        ("compression.type", "rar"),
        ("min.insync.replicas", "1"),
        ("max.compaction.lag.ms", "86400000"),
        ("message.timestamp.after.max.ms", "86400000"),
    ]:
        wanted = new_topic(missing, configs={key: value})
        create(server, f"create with {key}={value}", wanted, validateOnly=True)

    change("set", (SET, "retention.ms", "-1"), (SUBTRACT, "cleanup.policy", "compact"))
    change("set, only validating", (SET, "segment.ms", "700000"), ValidateOnly=True)
    change("set one well and one badly", (SET, "segment.ms", "800000"), (SET, "retention.ms", "x"))
    change("set twice", *[(SET, "segment.ms", "600000")] * 2)
    change("set to null", (SET, "segment.ms", None))
    change("set on a missing topic", (SET, "retention.ms", "1"), name=missing)
    change("append to a number", (APPEND, "retention.ms", "1"))
    for key in ["retention.ms", "cleanup.policy", "segment.ms"]:
        describe(f"{key} after changes", key)
    change("append", (APPEND, "cleanup.policy", "compact"), (DELETE, "compression.type", None))
    describe("after appending", "cleanup.policy")
    describe("after deleting", "compression.type")
    replaced = {"ResourceType": TOPIC, "ResourceName": topic}
    replaced["Configs"] = named({"retention.bytes": "3000000000"})
    server.call("replace", "AlterConfigs", Resources=[replaced])
    for key in chosen:
        describe(f"{key} after replacing", key)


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
    produce(server, "produce with acks=2", topic, good, acks=2)
    produce(server, "produce to a missing topic", missing, good)
    produce(server, "produce to a missing partition", topic, good, partition=2)
    produce(server, "produce to a negative partition", topic, good, partition=-1)

    spare = make(server, "spare", configs={"max.message.bytes": "1000"})
    for step, bad in {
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
        "a large record, compressed": batch(b"x" * 2000, codec=1),
        "a time next century": batch(b"x", timestamp=5 * 10**12),
    }.items():
        produce(server, f"produce {step}", spare, bad)
    compacted = make(server, "compacted", configs={"cleanup.policy": "compact"})
    produce(server, "produce no key to a compacted topic", compacted, batch(b"x"))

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


def idempotence(server):
    topic = make(server, "topic", 2)

    def send(step, sequence, count=1, epoch=0, partition=0, producer=77):
        records = batch(*[b"v"] * count, producer=producer, epoch=epoch, sequence=sequence)
        produce(server, step, topic, records, partition)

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


def offsets(server):
    topic, missing = make(server, "topic", 2), server.name("missing")
    group = server.name("group")
    server.call("find", "FindCoordinator", Key=group, CoordinatorKeys=[group])
    committed(server, "offsets of a missing group", group, topic)
    committed(server, "all offsets of a missing group", group, None)
    server.call("describe a missing group", "DescribeGroups", Groups=[group])
    server.call("delete a missing group", "DeleteGroups", GroupsNames=[group])
    delete_offsets(server, "delete offsets of a missing group", group, topic)
    stranger = {"GenerationIdOrMemberEpoch": 3, "MemberId": "nobody"}
    commit(server, "commit as a member of a missing group", group, topic, 1, **stranger)
    commit(server, "commit to a missing topic", group, missing, 1)
    commit(server, "commit to a missing partition", group, topic, 1, partition=9)
    commit(server, "commit a long note", group, topic, 1, note="x" * 4097)
    server.call("describe after failed commits", "DescribeGroups", Groups=[group])
    commit(server, "commit past the end", group, topic, 500, note="né")
    commit(server, "commit a null note", group, topic, 0, partition=1, note=None)
    commit(server, "commit as a stranger", group, topic, 1, **stranger)
    commit(server, "commit to a long name", group + "g" * 300, topic, 1)
    committed(server, "offsets", group, topic)
    committed(server, "offsets of a missing topic", group, missing)
    commit(server, "commit backwards", group, topic, 2)
    delete_offsets(server, "delete an offset", group, topic, 1)
    delete_offsets(server, "delete an offset of a missing topic", group, missing)
    delete_offsets(server, "delete an offset of a missing partition", group, topic, 9)
    committed(server, "all offsets", group, None)
    commit(server, None, group, topic, 2, epoch=5)
    committed(server, "offsets with an epoch", group, None)
    server.call("describe a group that never had members", "DescribeGroups", Groups=[group])
    server.call("delete the group", "DeleteGroups", GroupsNames=[group])
    committed(server, "offsets after deleting the group", group, topic)


class Member:
    def __init__(self, server, group, topic, name, static=False):
        self.server, self.name, self.client = server, name, server.connect()
        self.identity = {"GroupId": group, "MemberId": ""}
        self.instance = {"GroupInstanceId": name if static else None}
        self.subscription = struct.pack(f">hih{len(topic)}si", 0, 1, len(topic), topic.encode(), -1)
        self.generation = -1

    def start_join(self, protocol="range", **changes):
        timeouts = {"SessionTimeoutMs": 10 * TIMEOUT, "RebalanceTimeoutMs": 10 * TIMEOUT}
        protocols = [{"Name": protocol, "Metadata": self.subscription}]
        fields = {**timeouts, "ProtocolType": "consumer", "Protocols": protocols}
        self.server.ask(self.client, "JoinGroup", fields | self.identity | self.instance | changes)

    def finish_join(self, step):
        response = self.server.answer(self.client, step)
        if response["ErrorCode"] in (0, 79):
            self.identity["MemberId"] = response["MemberId"]
            self.generation = response["GenerationId"]
            self.server.aliases[response["MemberId"]] = self.name

    def enter(self, step=None):
        if self.server.version("JoinGroup") >= 4 and not self.instance["GroupInstanceId"]:
            self.join(step)
        self.start_join()

    def join(self, step, **changes):
        self.start_join(**changes)
        self.finish_join(step)

    def call(self, step, api, **changes):
        fields = self.identity | self.instance | {"GenerationId": self.generation} | changes
        self.server.ask(self.client, api, fields)
        return self.server.answer(self.client, step)

    def sync(self, step, *members, **changes):
        shares = [
            {"MemberId": each.identity["MemberId"], "Assignment": each.name.encode()}
            for each in members
        ]
        protocol = {"ProtocolType": "consumer", "ProtocolName": "range"}
        self.call(step, "SyncGroup", Assignments=shares, **protocol | changes)

    def commit(self, step, topic, behind=0):
        group, member = self.identity.values()
        who = {"MemberId": member, "GenerationIdOrMemberEpoch": self.generation - behind}
        commit(self.server, step, group, topic, 1, **who, **self.instance)

    def leave(self, step):
        members = [{"MemberId": self.identity["MemberId"], **self.instance}]
        self.server.call(step, "LeaveGroup", **self.identity, Members=members)


def membership(server):
    topic, group = make(server, "topic", 2), server.name("group")
    first, second, odd = (Member(server, group, topic, name) for name in ["first", "second", "odd"])

    def describe(step):
        server.call(f"describe {step}", "DescribeGroups", Groups=[group])
        server.call(f"list {step}", "ListGroups")

    odd.join("join with no group", GroupId="")
    odd.join("join with a short session", SessionTimeoutMs=10)
    odd.join("join with a long session", SessionTimeoutMs=10**8)
    odd.join("join a missing group with an id", MemberId="nobody")
    odd.call("heartbeat in a missing group", "Heartbeat", MemberId="nobody")
    odd.sync("sync in a missing group", MemberId="nobody")
    odd.leave("leave a missing group")
    first.enter("get an id")
    first.finish_join("join")
    describe("before the assignment")
    first.call("heartbeat before the assignment", "Heartbeat")
    first.commit("commit before the assignment", topic)
    first.sync("sync in another generation", GenerationId=9)
    first.sync("sync", first)
    describe("when stable")
    first.call("heartbeat", "Heartbeat")
    first.call("heartbeat in another generation", "Heartbeat", GenerationId=9)
    first.call("heartbeat as a stranger", "Heartbeat", MemberId="nobody")
    first.commit("commit", topic)
    first.commit("commit in an old generation", topic, behind=1)
    commit(server, "commit from outside", group, topic, 1)
    server.call("delete a group in use", "DeleteGroups", GroupsNames=[group])
    delete_offsets(server, "delete offsets in use", group, topic)
    odd.join("join with an unknown id", MemberId="nobody")
    odd.join("join with no protocols", Protocols=[])
    for what, change in [("protocol", {"protocol": "other"}), ("type", {"ProtocolType": "other"})]:
        odd.identity["MemberId"] = ""
        odd.join(None, **change)  # the listener hands out an id before it looks closer
        odd.join(f"join with another {what}", **change)
    odd.identity["MemberId"] = "nobody"
    odd.leave("leave as a stranger")

    second.enter()
    server.wait(lambda: first.call(None, "Heartbeat")["ErrorCode"] == 27)
    describe("during a rebalance")
    first.commit("commit during a rebalance", topic)
    first.sync("sync during a rebalance")
    first.start_join()
    second.finish_join("join as a follower")
    first.finish_join("join as the leader")
    first.sync("sync as the leader", first, second)
    second.sync("sync as a follower")
    second.join("join again unchanged")
    describe("with two members")
    second.leave("leave")
    first.call("heartbeat after another left", "Heartbeat")
    first.leave("leave last")
    describe("when empty")
    server.call("delete when empty", "DeleteGroups", GroupsNames=[group])

    brief = Member(server, group, topic, "brief")
    brief.enter()
    brief.finish_join(None)
    brief.leave(None)
    server.call("delete a group that never committed", "DeleteGroups", GroupsNames=[group])


def static_membership(server):
    if server.version("JoinGroup") < 5 or server.version("Heartbeat") < 3:
        return
    topic, group = make(server, "topic"), server.name("group")
    old, new = (Member(server, group, topic, "static", static=True) for _ in range(2))
    old.join("join as a static member")
    old.sync("sync as a static member", old)
    new.join("restart")
    new.sync("sync after a restart")
    old.call("heartbeat when fenced", "Heartbeat")
    old.sync("sync when fenced")
    old.commit("commit when fenced", topic)
    old.join("join when fenced")
    old.leave("leave when fenced")
    new.identity["MemberId"] = ""
    new.leave("remove by instance id")


SCENARIOS = [topics, configs, records, idempotence, offsets, membership, static_membership]
