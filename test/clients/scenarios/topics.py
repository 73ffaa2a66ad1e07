"""Creating, configuring and deleting topics."""

from kafka_scenarios import TIMEOUT, create, fetch, make, metadata, named, new_topic, produce
from kafka_schemas import NO_UUID
from kafka_settings import EVERY_SETTING
from kafka_support import batch

TOPIC, BROKER = 2, 4
SET_FOR_TOPIC = 1
SET, DELETE, APPEND, SUBTRACT = range(4)
OTHER_DEFAULTS = {
    "max.decompressed.message.bytes",
    "max.message.bytes",
    "min.cleanable.dirty.ratio",
    "min.insync.replicas",
    "retention.ms",
    "segment.bytes",
    "segment.ms",
}


def forget_other_defaults(server):
    """A new topic is shown with all its settings.  Some of our defaults are not Kafka's."""
    for answer in server.answers.values():
        for topic in answer.get("Topics", []):
            for config in topic.get("Configs") or []:
                if config["Name"] in OTHER_DEFAULTS and config["ConfigSource"] != SET_FOR_TOPIC:
                    config.update(Value=None, ConfigSource=None)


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
    # The listener shows new partitions without a leader at first, on older connections.
    server.client = server.connect()
    metadata(server, "metadata after growing", topic, create=True)

    def delete(step, *names):
        listed = [{"Name": name, "TopicId": NO_UUID} for name in names]
        server.call(step, "DeleteTopics", TopicNames=names, Topics=listed, TimeoutMs=TIMEOUT)

    if server.version("DeleteTopics") >= 6:
        known = server.topic_id(make(server, "by-id"))
        for step, listed in {
            "by name and id": [(topic, known)],
            "by neither": [(None, NO_UUID)],
            "by one id twice": [(None, known)] * 2,
            "by id": [(None, known)],
            "by id again": [(None, known)],
        }.items():
            wanted = [{"Name": name, "TopicId": uuid} for name, uuid in listed]
            server.call(f"delete {step}", "DeleteTopics", Topics=wanted, TimeoutMs=TIMEOUT)

    produce(server, None, topic, batch(b"old"))
    delete("delete twice in a request", twice, twice)
    delete("delete", topic)
    delete("delete again", topic)
    server.settle()
    metadata(server, "metadata after deleting", topic)
    make(server, "topic")
    fetch(server, "fetch from a topic made anew", topic, 0)
    forget_other_defaults(server)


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
        ("max.compaction.lag.ms", "0"),
        ("cleanup.policy", ""),
        ("max.message.bytes", "104857600"),
        ("retention.bytes", "-7"),
        ("flush.messages", "0"),
        ("preallocate", "yes"),
        ("compression.zstd.level", "23"),
        ("min.cleanable.dirty.ratio", "1.5"),
        ("leader.replication.throttled.replicas", "0:"),
        ("message.timestamp.after.max.ms", "86400000"),
    ]:
        wanted = new_topic(missing, configs={key: value})
        create(server, f"create with {key}={value}", wanted, validateOnly=True)

    lags = {"min.compaction.lag.ms": "5", "max.compaction.lag.ms": "4"}
    create(server, "create with crossed lags", new_topic(missing, configs=lags))
    every = make(server, "every", 3, EVERY_SETTING)
    for key in EVERY_SETTING:
        describe(f"{key} when all are set", key, name=every)
    change("reset all", *[(DELETE, key, None) for key in [*EVERY_SETTING, "nonsense"]], name=every)
    for key in EVERY_SETTING.keys() - OTHER_DEFAULTS:
        describe(f"{key} when all are reset", key, name=every)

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
    forget_other_defaults(server)


SCENARIOS = [topics, configs]

KNOWN_DIFFERENCES = {
    "The cluster": {"create with three replicas": "ErrorCode", "create by use": "ErrorCode"},
    "Names": {"create a name that differs in a dot": "ErrorCode"},
    "Settings": {
        "create with cleanup.policy=delete, compact": "Value",
        "create with retention.ms= 5000 ": "Value",
        "max.message.bytes after replacing": "Value",
        "retention.ms after replacing": "Value",
        "segment.ms after replacing": "Value",
        "describe what kafka-topics needs": "ConfigSource",
        "describe the broker": "ConfigSource",
    },
}
