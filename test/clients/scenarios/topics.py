"""Creating, configuring and deleting topics."""

from kafka_scenarios import TIMEOUT, create, fetch, make, metadata, named, new_topic, produce
from kafka_support import batch

TOPIC, BROKER = 2, 4
SET, DELETE, APPEND, SUBTRACT = range(4)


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


SCENARIOS = [topics, configs]

KNOWN_DIFFERENCES = {
    "The cluster": {"create with three replicas": "ErrorCode", "create by use": "ErrorCode"},
    "Names": {"create a name that differs in a dot": "ErrorCode"},
    "Repeats": {
        "create twice in a request": "ErrorCode Topics",
        "grow twice in a request": "ErrorCode Results",
        "delete twice in a request": "ErrorCode Responses",
        "set twice": "ErrorCode",
    },
    "Sizes": {"describe max.message.bytes": "ConfigType", "describe segment.bytes": "ConfigType"},
    "Settings": {
        "create with max.compaction.lag.ms=86400000": "ErrorCode",
        "create with message.timestamp.after.max.ms=86400000": "ErrorCode",
        "max.message.bytes after replacing": "ConfigType Value",
        "retention.ms after replacing": "Value",
        "segment.bytes after replacing": "ConfigType Value",
        "segment.ms after replacing": "Value",
        "retention.ms after changes": "ConfigSource",
        "describe what kafka-topics needs": "ConfigSource",
        "describe the broker": "ConfigSource",
        "after appending": "Value",
    },
}
