"""kcat, confluent-kafka and kafka-python, unmodified."""

import contextlib
import time

import confluent_kafka as ck
import kafka
import pytest
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions, NewTopic
from kafka_support import PATIENCE

from cluster import wait_until


def consumer(broker, group, **settings):
    defaults = {
        "bootstrap.servers": broker.address,
        "group.id": group,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "heartbeat.interval.ms": 100,
        "fetch.wait.max.ms": 50,
        "check.crcs": True,
    }
    named = {name.replace("_", "."): value for name, value in settings.items()}
    return contextlib.closing(ck.Consumer(defaults | named))


def take(client, count):
    messages = client.consume(count, PATIENCE)
    assert [message.error() for message in messages] == [None] * count
    return messages


def owned(client):
    client.poll(0.01)
    return sorted(each.partition for each in client.assignment())


def outcome(futures):
    """The error code of an administrative call on one thing."""
    [future] = futures.values()
    error = future.exception(PATIENCE)
    return error.args[0].code() if error else 0


@pytest.fixture
def admin(broker):
    return AdminClient({"bootstrap.servers": broker.address})


def test_sql_commit_reaches_kcat(broker):
    topic = broker.topic(6)
    broker.sql("""SELECT topics.produce(%s, 'order-1', 'PAID', '{"by": "sql"}')""", topic)
    shown = broker.kcat("-C", "-e", "-t", topic, "-f", "%p %o %k %s %h\n")
    assert shown == "4 0 order-1 PAID by=sql\n"


def test_microseconds_for_milliseconds_are_refused(broker):
    topic = broker.topic()
    errors = []
    producer = ck.Producer({"bootstrap.servers": broker.address})
    for timestamp in (time.time_ns() // 1000, time.time_ns() // 1000_000):
        producer.produce(
            topic, b"v", timestamp=timestamp, on_delivery=lambda error, _: errors.append(error)
        )
        assert producer.flush(PATIENCE) == 0
    assert [error and error.code() for error in errors] == [ck.KafkaError.INVALID_TIMESTAMP, None]
    assert broker.value(f"SELECT count(*) FROM topic.{topic}") == 1


def test_kcat_creates_a_topic_that_sql_reads(broker):
    topic = broker.new_name()
    broker.kcat("-P", "-t", topic, "-K:", "-H", "by=kcat", input="a:1\nb:2\n")
    assert broker.sql(f"SELECT key, value, headers FROM topic.{topic}") == [
        (b"a", b"1", {"by": "kcat"}),
        (b"b", b"2", {"by": "kcat"}),
    ]


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_idempotent_producer_with_each_codec(broker, codec):
    topic = broker.topic()
    values = [b"%d %s" % (n, b"x" * 100) for n in range(2000)]
    offsets = []
    producer = ck.Producer(
        {
            "bootstrap.servers": broker.address,
            "compression.type": codec,
            "enable.idempotence": True,
            "batch.num.messages": 100,
        }
    )
    producer.list_topics(topic, PATIENCE)
    for value in values:
        producer.produce(topic, value, on_delivery=lambda _, sent: offsets.append(sent.offset()))
    assert producer.flush(PATIENCE) == 0
    assert offsets == list(range(2000))
    assert broker.values(topic) == values
    with consumer(broker, "reader") as client:
        client.assign([ck.TopicPartition(topic, 0, 0)])
        assert [message.value() for message in take(client, 2000)] == values


def test_group_shares_its_position_with_sql(broker):
    topic = broker.topic()
    broker.produce(topic, "a", "b", "c", "d")
    consume = "SELECT value FROM topics.consume(%s, 'shared', 1)"
    assert broker.as_guest(consume, topic) == [("a",)]
    with consumer(broker, "shared") as client:
        client.subscribe([topic])
        [message] = take(client, 1)
        assert message.value() == b"b"
        client.commit(message, asynchronous=False)
        lag = (
            "SELECT committed_offset, lag FROM topics.lag WHERE topic = %s AND member ~ '^rdkafka'"
        )
        assert wait_until(lambda: broker.sql(lag, topic), "the member to show") == [(2, 2)]
    members = "SELECT 1 FROM topics.members WHERE topic = %s"
    wait_until(lambda: not broker.sql(members, topic), "the member to go")
    assert broker.as_guest(consume, topic) == [("c",)]


def test_new_group_follows_auto_offset_reset_and_leaves_nothing(broker):
    topic = broker.topic()
    broker.produce(topic, "old")
    groups = "SELECT 1 FROM topics.groups WHERE topic = %s"
    with consumer(broker, "late", auto_offset_reset="latest", enable_partition_eof=True) as client:
        client.subscribe([topic])
        assert client.poll(PATIENCE).error().code() == ck.KafkaError._PARTITION_EOF
        broker.produce(topic, "new")
        assert take(client, 1)[0].value() == b"new"
        assert broker.sql(groups, topic)
    wait_until(lambda: not broker.sql(groups, topic), "the unused group to go")


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_rebalance(broker, strategy):
    topic = broker.topic(4)
    revoked = []
    with consumer(broker, topic, partition_assignment_strategy=strategy) as first:
        first.subscribe([topic], on_revoke=lambda _, partitions: revoked.extend(partitions))
        wait_until(lambda: owned(first) == [0, 1, 2, 3], "the first assignment")
        with consumer(broker, topic, partition_assignment_strategy=strategy) as second:
            second.subscribe([topic])
            wait_until(lambda: (len(owned(first)), len(owned(second))) == (2, 2), "an even split")
            assert sorted(owned(first) + owned(second)) == [0, 1, 2, 3]
            assert len(revoked) == (4 if strategy == "range" else 2)
        wait_until(lambda: owned(first) == [0, 1, 2, 3], "the partitions to come back")


@pytest.mark.parametrize("restarted", ["leader", "follower"])
def test_static_member_restarts_without_a_rebalance(broker, restarted):
    topic = broker.topic(2)
    revoked = []
    with contextlib.ExitStack() as stack:
        clients = {}
        for name in ("leader", "follower"):
            clients[name] = stack.enter_context(consumer(broker, topic, group_instance_id=name))
            clients[name].subscribe([topic], on_revoke=lambda *_, name=name: revoked.append(name))
            wait_until(lambda: all([owned(each) for each in clients.values()]), "assignments")  # noqa: C419
        before = owned(clients[restarted])
        clients.pop(restarted).close()
        revoked.clear()
        with consumer(broker, topic, group_instance_id=restarted) as again:
            again.subscribe([topic])
            [other] = clients.values()
            assert wait_until(lambda: owned(other) and owned(again), "its partition") == before
            assert revoked == []


def test_topic_administration(broker, admin):
    topic = broker.new_name()
    config = {"retention.ms": "60000", "retention.bytes": "1000000", "min.insync.replicas": "2"}
    new = NewTopic(topic, 3, 3, config=config)

    def settings():
        [future] = admin.describe_configs([ConfigResource("topic", topic)]).values()
        return {k: v.value for k, v in future.result(PATIENCE).items() if not v.is_default}

    assert outcome(admin.create_topics([new], validate_only=True)) == 0
    assert topic not in admin.list_topics(timeout=PATIENCE).topics
    assert outcome(admin.create_topics([new])) == 0
    assert outcome(admin.create_topics([new])) == ck.KafkaError.TOPIC_ALREADY_EXISTS
    total = "SELECT pg_size_bytes(config->>'retention_bytes') FROM topics.list WHERE topic = %s"
    assert broker.value(total, topic) == 3000000

    assert outcome(admin.create_partitions([NewPartitions(topic, 6)])) == 0
    assert len(admin.list_topics(topic, PATIENCE).topics[topic].partitions) == 6
    assert outcome(admin.create_partitions([NewPartitions(topic, 2)])) == 37
    assert settings() == config

    change = ConfigResource("topic", topic, {"cleanup.policy": "delete, compact"})
    assert outcome(admin.alter_configs([change])) == 0
    assert settings() == {"cleanup.policy": "delete,compact"}

    assert outcome(admin.delete_topics([topic])) == 0
    assert outcome(admin.delete_topics([topic])) == ck.KafkaError.UNKNOWN_TOPIC_OR_PART


@pytest.mark.parametrize(
    ("name", "partitions", "config", "error"),
    [
        ("o'x", 1, {}, ck.KafkaError.TOPIC_EXCEPTION),
        ("bad", 10001, {}, ck.KafkaError.INVALID_PARTITIONS),
        ("bad", 1, {"no.such": "1"}, ck.KafkaError.INVALID_CONFIG),
        ("bad", 1, {"retention.ms": "7 days"}, ck.KafkaError.INVALID_CONFIG),
        ("bad", 1, {"segment.bytes": "1"}, ck.KafkaError.INVALID_CONFIG),
        ("bad", 1, {"cleanup.policy": "shred"}, ck.KafkaError.INVALID_CONFIG),
    ],
)
def test_bad_topics_are_refused(admin, name, partitions, config, error):
    assert outcome(admin.create_topics([NewTopic(name, partitions, 1, config=config)])) == error


def test_kafka_python(broker):
    topic = broker.topic(6)
    with contextlib.closing(kafka.KafkaProducer(bootstrap_servers=broker.address)) as producer:
        sent = producer.send(topic, b"from python", b"order-1").get(PATIENCE)
    assert (sent.partition, sent.offset) == (4, 0)
    broker.produce(topic, *["from sql"] * 500, partition=4)

    client = kafka.KafkaConsumer(
        topic, bootstrap_servers=broker.address, group_id="python", auto_offset_reset="earliest"
    )
    with contextlib.closing(client):
        values = [next(client).value for _ in range(501)]
        client.commit()
    assert values == [b"from python"] + [b"from sql"] * 500

    with contextlib.closing(kafka.KafkaAdminClient(bootstrap_servers=broker.address)) as tool:
        assert ("python", "consumer") in tool.list_consumer_groups()
        offsets = tool.list_consumer_group_offsets("python")
        assert offsets[kafka.TopicPartition(topic, 4)].offset == 501
        assert tool.delete_consumer_groups(["python"]) == [("python", kafka.errors.NoError)]
        assert ("python", "consumer") not in tool.list_consumer_groups()
