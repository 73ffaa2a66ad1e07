"""What Kafka's topic settings do, and what the topics of Kafka's clients start with."""

import json
import time

import psycopg
import pytest
from kafka.protocol.admin import CreateTopicsRequest
from kafka.protocol.fetch import FetchRequest
from kafka.protocol.metadata import MetadataRequest
from kafka_settings import BROKER, DELETE, EVERY_SETTING, SET, change, settings
from kafka_support import batch
from transaction_support import call_flexible, compact

from cluster import wait_until

TOO_LARGE, INVALID_TIMESTAMP, INVALID_RECORD = 10, 32, 87
HOUR = 3_600_000
GZIP = 1


def create(broker, wire, configs, partitions=1):
    name = broker.new_name()
    wanted = [(name, partitions, 1, [], list(configs.items()))]
    [(_, error, message)] = wire.call(CreateTopicsRequest[3](wanted, 60000, False)).topic_errors
    assert error == 0, message
    return name


def ours(broker, topic):
    return broker.value("SELECT config FROM topics.list WHERE topic = %s", topic)


def test_every_setting_is_shown_back_and_can_be_reset(broker, wire):
    topic, plain = create(broker, wire, EVERY_SETTING, 3), create(broker, wire, {}, 3)
    assert settings(wire, topic) == settings(wire, topic, only_set=True) == EVERY_SETTING
    assert change(wire, topic, *[(DELETE, name, None) for name in EVERY_SETTING]) == 0
    assert settings(wire, topic, only_set=True) == {}
    assert ours(broker, topic) == ours(broker, plain)


def test_the_defaults_that_are_shown_can_be_set(broker, wire):
    defaults = settings(wire, broker.topic())
    assert settings(wire, create(broker, wire, defaults), only_set=True) == defaults


def test_settings_survive_a_dump_of_the_schema(broker, wire):
    topic = create(broker, wire, EVERY_SETTING, 3)
    script = broker.client("pg_dump", "--schema-only", "--table", f"topic.{topic}").stdout
    broker.sql("SELECT topics.drop_topic(%s)", topic)
    broker.client("psql", "-Xq", "-v", "ON_ERROR_STOP=1", input=script)
    assert settings(wire, topic, only_set=True) == EVERY_SETTING


def test_a_change_in_sql_overtakes_what_kafka_set(broker, wire):
    topic = create(broker, wire, {"retention.ms": "-1", "max.message.bytes": "104857600"})
    configure = "SELECT topics.configure(%s, %s)"
    broker.sql(configure, topic, '{"retention": "1 min", "max_record_bytes": "1kB"}')
    expected = {"retention.ms": "60000", "max.message.bytes": "1024"}
    assert settings(wire, topic, only_set=True) == expected
    broker.sql(configure, topic, '{"kafka": {"flush.ms": "é", "other": "1"}}')
    assert settings(wire, topic, only_set=True) == expected
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        broker.sql(configure, topic, '{"kafka": {"flush.ms": [1]}}')


def test_no_cleanup_policy_keeps_everything(broker, wire):
    topic = create(broker, wire, {"cleanup.policy": "", "retention.ms": "0"})
    wire.produce(topic, batch(b"a", b"b", key=b"k"))
    broker.sql("SELECT topics.roll(%s)", topic)
    broker.sql("CALL topics.maintain(%s)", topic)
    assert broker.values(topic) == [b"a", b"b"]


def test_max_compaction_lag_rolls_and_compacts(broker, wire):
    topic = create(broker, wire, {"cleanup.policy": "compact", "max.compaction.lag.ms": "1"})
    wire.produce(topic, batch(b"old", b"new", key=b"k"))
    wait_until(lambda: broker.values(topic) == [b"new"], "the compaction")


@pytest.mark.slow
def test_a_large_topic_waits_for_its_dirty_ratio_or_its_greatest_lag(broker, wire):
    chosen = {"cleanup.policy": "compact", "compression.type": "uncompressed"}
    topic = create(broker, wire, chosen)
    fill = f"INSERT INTO topic.{topic} (key, value) SELECT int4send(n), repeat('x', 1000)::bytea"
    broker.sql(f"{fill} FROM generate_series(1, 20000) n")
    broker.sql("SELECT topics.roll(%s)", topic)
    broker.sql("CALL topics.maintain(%s)", topic)

    def count():
        return broker.value(f"SELECT count(*) FROM topic.{topic}")

    for name, value in [("min.cleanable.dirty.ratio", "0"), ("max.compaction.lag.ms", "1000")]:
        broker.sql(f"{fill} FROM generate_series(1, 10) n")
        broker.sql("SELECT topics.roll(%s)", topic)
        time.sleep(3)
        assert count() == 20010
        assert change(wire, topic, (SET, name, value)) == 0
        wait_until(lambda: count() == 20000, "the compaction")
        assert change(wire, topic, (DELETE, name, None)) == 0


def test_limits_on_timestamps(broker, wire):
    def errors(topic, *hours):
        now = int(time.time() * 1000)
        return [wire.produce(topic, batch(b"v", timestamp=now + n * HOUR))[0] for n in hours]

    before, after = "message.timestamp.before.max.ms", "message.timestamp.after.max.ms"
    topic = create(broker, wire, {before: str(2 * HOUR), after: str(5 * HOUR)})
    assert errors(topic, -3, -1, 4, 6) == [INVALID_TIMESTAMP, 0, 0, INVALID_TIMESTAMP]
    assert wire.produce(topic, batch(b"v", timestamp=-1))[0] == 0
    assert change(wire, topic, (DELETE, before, None), (DELETE, after, None)) == 0
    assert errors(topic, -3, 4) == [0, INVALID_TIMESTAMP]
    assert change(wire, topic, (SET, after, str(2**63 - 1))) == 0
    assert errors(topic, 7000 * 8766, 9000 * 8766) == [0, INVALID_TIMESTAMP]


@pytest.mark.parametrize(
    ("compression", "stored"),
    [("producer", [0, 1]), ("uncompressed", [0, 0])]
    + [(name, [n, n]) for n, name in enumerate(["gzip", "snappy", "lz4", "zstd"], 1)],
)
def test_batches_take_the_topics_compression(broker, wire, compression, stored):
    topic = create(broker, wire, {"compression.type": compression})
    value = "a" * 200_000
    for codec in (0, GZIP):
        assert wire.produce(topic, batch(value.encode(), codec=codec))[0] == 0
    broker.sql("SELECT topics.produce_bytes(%s, NULL, %s)", topic, value.encode())
    assert broker.kcat("-Ceq", "-t", topic, "-X", "check.crcs=true").split() == [value] * 3

    # Only a client that is known to have it gets the topic's own codec.
    call_flexible(wire, 18, 3, compact("librdkafka") + compact("1"))
    for offset, codec in enumerate(stored):
        wanted = [(topic, [(0, -1, offset, -1, 1)])]
        response = wire.call(FetchRequest[10](-1, 0, 1, 1, 0, 0, -1, wanted, []))
        assert response.topics[0][1][0][-1][22] & 7 == codec


def test_compression_that_is_set_in_sql_leaves_producers_batches_alone(broker, wire):
    topic = broker.topic(config='{"compression": "gzip"}')

    def stored_codec():
        offset = wire.produce(topic, batch(b"a" * 10_000))[1]
        wanted = [(topic, [(0, -1, offset, -1, 1)])]
        return wire.call(FetchRequest[10](-1, 0, 1, 1, 0, 0, -1, wanted, [])).topics[0][1][0][-1][
            22
        ]

    call_flexible(wire, 18, 3, compact("librdkafka") + compact("1"))
    assert stored_codec() == 0
    assert change(wire, topic, (SET, "compression.type", "gzip")) == 0
    assert change(wire, topic, (SET, "retention.ms", "1000000000000000")) == 0
    assert stored_codec() == GZIP
    broker.sql("""SELECT topics.configure(%s, '{"compression": "zstd"}')""", topic)
    assert stored_codec() == 0


def test_a_small_batch_is_not_inflated_past_the_limit(broker, wire):
    topic = create(broker, wire, {"compression.type": "uncompressed"})
    assert wire.produce(topic, batch(b"a" * 5_000_000, codec=GZIP))[0] == 0
    assert broker.value("SELECT bytes FROM topics.list WHERE topic = %s", topic) < 500_000


def test_a_large_record_that_was_sent_small_is_read_by_every_path(broker, wire):
    topic, letters = broker.topic(config='{"cleanup": "compact"}'), broker.topic()
    value = "a" * 2_000_000
    assert wire.produce(topic, batch(value.encode(), key=b"k"))[0] == TOO_LARGE
    assert wire.produce(topic, batch(b"old", value.encode(), key=b"k", codec=GZIP)) == (0, 0)
    broker.sql("SELECT topics.roll(%s)", topic)
    broker.sql("CALL topics.maintain(%s)", topic)
    assert wire.fetch(topic, 0)[2] == [(1, value.encode())]
    for source in [
        f"topic.{topic}",
        f"topics.read('{topic}', 0)",
        f"topics.consume('{topic}', 'a')",
    ]:
        assert broker.sql(f"SELECT value FROM {source}") == [(value,)]
    config = json.dumps({"dead_letter_topic": letters, "max_attempts": 1})
    broker.sql("SELECT topics.create_group(%s, 'b', config => %s)", topic, config)
    [(polled, receipt)] = broker.sql("SELECT value, receipt FROM topics.poll(%s, 'b', 'me')", topic)
    assert polled == value
    broker.sql("SELECT topics.nack(%s)", receipt)
    assert broker.values(letters) == [value.encode()]

    assert change(wire, topic, (SET, "max.decompressed.message.bytes", "1000000")) == 0
    assert wire.produce(topic, batch(value.encode(), key=b"k", codec=GZIP))[0] == INVALID_RECORD


def test_topics_that_clients_make_start_from_the_template(new_broker):
    name = "pg_topics.kafka_auto_create_config"
    template = {"value_type": "JSONB", "partitioner": "crc32", "retention": "7 days"}
    broker = new_broker({name: json.dumps(template)})
    shown = """SELECT key_type::text, value_type::text, config ->> 'partitioner',
                      config ->> 'retention' FROM topics.list WHERE topic = %s"""
    with broker.wire() as wire:
        wire.call(MetadataRequest[4](["used"], True))
        assert broker.sql(shown, "used") == [("bytea", "jsonb", "crc32", "7 days")]
        made = create(broker, wire, {"retention.ms": "-1"})
        assert broker.sql(shown, made) == [("bytea", "jsonb", "crc32", None)]
        assert settings(wire, "1", BROKER)["log.retention.ms"] == str(7 * 24 * HOUR)

    for bad, detail in [
        ("{", "invalid input syntax for type json"),
        ("[]", "must be a JSON object"),
        ('{"key_type": "jsonb"}', "Valid values are bytea, text"),
        ('{"retention": "soon"}', "Give a time with its unit"),
        ('{"retention.ms": 1}', "Valid settings are key_type, value_type, partitioner"),
    ]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=detail):
            broker.sql(f"ALTER SYSTEM SET {name} = '{bad}'")

    # A mistake in the file leaves the old value, in the postmaster too.
    broker.reload_and_wait({name: '{"retention": "soon"}'})
    assert json.loads(broker.value(f"SHOW {name}")) == template
    broker.reload_and_wait({name: '{"key_type": "text"}'})
    with broker.wire() as wire:
        wait_until(lambda: settings(wire, "1", BROKER)["log.retention.ms"] == "-1", "the reload")
        assert broker.sql(shown, create(broker, wire, {})) == [("text", "bytea", "murmur2", None)]
