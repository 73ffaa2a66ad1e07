"""Resizing under Kafka producers, one request at a time."""

import time
import zlib
from collections import Counter

import confluent_kafka
import psycopg
import pytest
from kafka.partitioner.default import murmur2
from kafka.protocol.admin import CreatePartitionsRequest
from kafka.protocol.metadata import MetadataRequest
from kafka.protocol.produce import ProduceRequest
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka_support import PATIENCE, batch, produced
from transaction_support import Producer, call_flexible, compact

from cluster import wait_until

KEYS = [b"key-%d" % n for n in range(100)]
LEADER_NOT_AVAILABLE = 5


def java_hash(key):
    return murmur2(key) & 0x7FFFFFFF


def batches(value, count, hash=java_hash, producer=-1, sequence=-1, codec=0):
    """A record for each key, in the batches of a producer that sees so many partitions."""
    made = {}
    for partition in range(count):
        epoch = 0 if producer >= 0 else -1
        builder = DefaultRecordBatchBuilder(2, codec, False, producer, epoch, sequence, 2**30)
        for offset, key in enumerate(key for key in KEYS if hash(key) % count == partition):
            builder.append(offset, 1000, key, value, [("h", key)])
        made[partition] = bytes(builder.build())
    return made


def send(wire, topic, by_partition):
    """Returns the base offsets."""
    response = wire.call(ProduceRequest[7](None, -1, 60000, [(topic, list(by_partition.items()))]))
    results = sorted(response.topics[0][1])
    assert [error for _, error, *_ in results] == [0] * len(by_partition)
    return [offset for _, _, offset, *_ in results]


def leaders(wire, topic):
    """For each partition, whether it has a leader."""
    partitions = wire.call(MetadataRequest[1]([topic])).topics[0][3]
    assert all(
        (error, leader) in [(0, 1), (LEADER_NOT_AVAILABLE, -1)]
        for error, _, leader, *_ in partitions
    )
    return [leader == 1 for _, _, leader, *_ in partitions]


def histories(broker, topic):
    """The distinct sequences of values that a new SQL group gets for the keys."""
    found = {key.decode(): "" for key in KEYS}
    broker.sql("SELECT topics.create_group(%s, 'g', 'earliest')", topic)
    while records := broker.sql("SELECT key, value FROM topics.consume(%s, 'g', 30)", topic):
        for key, value in records:
            found[key] += value
    return set(found.values())


def strays(broker, topic):
    count = "SELECT coalesce(sum(stray_records), 0) FROM topics.split_keys(%s)"
    return broker.value(count, topic)


def resize(broker, topic, *counts, preserve_order=True):
    for count in counts:
        broker.sql("SELECT topics.resize(%s, %s, %s)", topic, count, preserve_order)


@pytest.mark.parametrize("counts", [[8], [2], [1], [3], [8, 16], [2, 8, 4], [2, 3, 12]], ids=str)
def test_a_producer_that_has_not_heard_of_it(broker, wire, counts):
    topic = broker.topic(4)
    send(wire, topic, batches(b"a", 4))
    resize(broker, topic, *counts)
    send(wire, topic, batches(b"b", 4, codec=1))
    broker.sql(
        "SELECT topics.produce(%s, convert_from(k, 'UTF8'), 'c') FROM unnest(%s) k", topic, KEYS
    )
    with broker.wire() as reconnected:
        send(reconnected, topic, batches(b"d", 4))
    assert histories(broker, topic) == {"abcd"}
    assert strays(broker, topic) == 0
    assert broker.value(f"SELECT count(*) FROM topic.{topic} WHERE headers ->> 'h' = key") == 300
    assert broker.sql("SELECT * FROM topics.verify(%s)", topic) == []


@pytest.mark.parametrize("software", ["apache-kafka-java", "librdkafka"])
@pytest.mark.parametrize("count, moved", [(2, [2, 3]), (8, range(4))])
def test_a_moved_batch_has_no_offset_and_is_stored_once(broker, wire, count, moved, software):
    topic, sizes = broker.topic(4), Counter(java_hash(key) % 4 for key in KEYS)
    call_flexible(wire, 18, 3, compact(software) + compact("1"))
    offsets = [0 if p not in moved else -1 if "java" in software else -sizes[p] for p in range(4)]
    resize(broker, topic, count)
    for _ in range(2):
        assert send(wire, topic, batches(b"a", 4, producer=5, sequence=0)) == offsets
    assert histories(broker, topic) == {"a"}
    assert sum(len(wire.fetch(topic, 0, partition)[2]) for partition in range(count)) == 100


@pytest.mark.parametrize("version", [1, 2])
def test_the_pieces_of_a_batch_share_their_transactions_fate(broker, wire, version):
    topic, producer = broker.topic(), Producer(wire, broker.new_name(), version).started()
    resize(broker, topic, 4)
    for value, end in (b"x", producer.abort), (b"a", producer.commit):
        assert producer.send(topic, *[value] * len(KEYS), key=KEYS) == 0
        assert broker.value(f"SELECT count(*) FROM topic.{topic}") == 0
        assert end() == 0
    assert histories(broker, topic) == {"a"}
    assert broker.value(f"SELECT count(DISTINCT partition) FROM topic.{topic}") == 4


def test_librdkafka_reports_no_offset_for_a_moved_record(broker):
    topic, offsets = broker.topic(2), []
    resize(broker, topic, 1)
    producer = confluent_kafka.Producer({"bootstrap.servers": broker.address})
    for _ in range(10):
        producer.produce(
            topic, "v", partition=1, on_delivery=lambda _, m: offsets.append(m.offset())
        )
    assert producer.flush(PATIENCE) == 0
    assert (offsets, len(broker.values(topic))) == ([None] * 10, 10)


def test_the_count_that_clients_see_never_falls(broker, wire):
    topic = broker.topic(3)
    send(wire, topic, batches(b"a", 3))
    resize(broker, topic, 1)
    assert wire.fetch(topic, 0, partition=2)[2]
    for partition in (1, 2):
        broker.sql("SELECT topics.delete_records(%s, %s, -1)", topic, partition)
    assert leaders(wire, topic) == [True] * 3
    assert wire.produce(topic, batches(b"b", 3)[0], 3)[0] == 3


def test_new_partitions_get_leaders_once_stale_batches_stop(broker, wire):
    topic = broker.topic(2)
    send(wire, topic, batches(b"a", 2))
    resize(broker, topic, 4, 8)
    for count in (2, 4):
        held = [True] * count + [False] * (8 - count)
        wait_until(lambda held=held: leaders(wire, topic) == held, "the next leaders")
        for _ in range(3):
            send(wire, topic, batches(b"b", count))
            time.sleep(0.25)
            assert leaders(wire, topic) == held
    wait_until(lambda: all(leaders(wire, topic)), "all leaders")

    # From here on the client means the partitions that it names.
    assert min(send(wire, topic, batches(b"c", 2))) > 0


def test_lower_partitions_of_a_request_go_first(broker, wire):
    topic = broker.topic(1)
    resize(broker, topic, 2)
    send(wire, topic, {1: batches(b"b", 2)[1], 0: batches(b"a", 1)[0]})
    assert histories(broker, topic) == {"a", "ab"}


def test_clients_that_came_later_are_left_alone(broker):
    topic = broker.topic(2)
    resize(broker, topic, 4)
    time.sleep(0.01)
    with broker.wire() as wire:
        assert all(leaders(wire, topic))
        assert send(wire, topic, batches(b"a", 2)) == [0, 0]


def test_nothing_is_held_or_moved_without_preserve_order(broker, wire):
    topic = broker.topic(2)
    send(wire, topic, batches(b"a", 2))
    resize(broker, topic, 4, preserve_order=False)
    assert all(leaders(wire, topic))
    assert min(send(wire, topic, batches(b"b", 2))) > 0


def test_refuses_a_count_that_cannot_keep_order(broker, wire):
    topic = broker.topic(4)
    send(wire, topic, batches(b"a", 4))
    with pytest.raises(
        psycopg.errors.ObjectNotInPrerequisiteState, match="not a multiple of the 4"
    ):
        resize(broker, topic, 6)
    for count in (6, 12):
        reply = wire.call(CreatePartitionsRequest[0]([(topic, (count, None))], 60000, False))
        assert reply.topic_errors[0][1] == 0
    kept = "SELECT preserve_order FROM topics.resizes WHERE topic = %s"
    assert broker.sql(kept, topic) == [(False,), (True,)]

    broker.sql(
        "UPDATE topics_data.kafka_partitioner SET last_seen_at = now() - interval '16 min'"
        " WHERE topic_id = (SELECT id FROM topics_data.topic WHERE name = %s)",
        topic,
    )
    resize(broker, topic, 13)


def test_refuses_to_grow_under_an_unknown_partitioner(broker, wire):
    topic = broker.topic(4)
    send(wire, topic, batches(b"a", 4, lambda key: int(key[4:])))
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="unknown partitioner"):
        resize(broker, topic, 8)
    assert f'keys of topic "{topic}"' not in broker.log()
    resize(broker, topic, 2)
    send(wire, topic, batches(b"b", 4, lambda key: int(key[4:])))
    assert histories(broker, topic) == {"ab"}


def test_a_few_keys_that_fit_by_chance_raise_no_alarm(broker, wire):
    topic = broker.topic(2)
    places = "SELECT topics.partition_for(%s, 2, p) FROM unnest('{murmur2,crc32,fnv1a}'::text[]) p"
    key = next(key for key in KEYS if broker.sql(places, key.decode()) == [(1,), (0,), (1,)])
    for _ in range(8):
        assert wire.produce(topic, batch(*[b"v"] * 40, key=key))[0] == 0
    seen = "SELECT partitioner FROM topics.kafka_partitioners WHERE topic = %s"
    assert broker.sql(seen, topic) == [("other",)]
    assert f'keys of topic "{topic}"' not in broker.log()


def test_a_hot_key_at_first_does_not_hide_the_partitioner(broker, wire):
    topic = broker.topic(2)
    key = next(key for key in KEYS if (zlib.crc32(key) % 2, java_hash(key) % 2) == (0, 1))
    assert wire.produce(topic, batch(*[b"v"] * 40, key=key))[0] == 0
    send(wire, topic, batches(b"a", 2, zlib.crc32))
    seen = "SELECT partitioner FROM topics.kafka_partitioners WHERE topic = %s"
    assert broker.sql(seen, topic) == [("crc32",)]
    resize(broker, topic, 4)


def test_producers_are_noted_though_their_first_commit_failed(broker, wire):
    topic, other = broker.topic(4), broker.topic()
    fail = "UPDATE topics_data.kafka_producer SET batches = '{}' WHERE producer_id = 77"
    assert wire.produce(other, batch(b"v", producer=77, sequence=0))[0] == 0
    broker.sql(fail)
    sent = [(topic, [(0, batch(b"v"))]), (other, [(0, batch(b"v", producer=77, sequence=1))])]
    assert produced(wire.call(ProduceRequest[7](None, -1, 60000, sent)))[0] != 0
    assert wire.produce(topic, batch(b"v"))[0] == 0
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="not a multiple"):
        resize(broker, topic, 6)


def test_another_partitioner_is_named_and_followed(broker, wire):
    topic, matching = broker.topic(4), broker.topic(4, config='{"partitioner": "crc32"}')
    for each in (topic, matching):
        broker.kcat("-P", "-t", each, "-K:", input="".join(f"{key.decode()}:a\n" for key in KEYS))

    metrics = broker.value("SELECT topics.metrics()")
    assert f'pg_topics_topic_partitioner_mismatch{{topic="{topic}",fits="crc32"}} 1' in metrics
    assert f'mismatch{{topic="{matching}"' not in metrics
    seen = "SELECT partitioner, matches FROM topics.kafka_partitioners WHERE topic = %s"
    assert broker.sql(seen, matching) == [("crc32", True)]
    with broker.connect() as stranger:
        stranger.execute("SET ROLE pg_signal_backend")
        assert stranger.execute(seen, [matching]).fetchall() == []

    resize(broker, topic, 8)
    send(wire, topic, batches(b"b", 4, zlib.crc32))
    send(wire, topic, batches(b"c", 8, zlib.crc32))
    assert histories(broker, topic) == {"abc"}
    log = broker.log()
    assert log.count(f'do not place the keys of topic "{topic}"') == 1
    assert "Their keys fit crc32, the default of librdkafka" in log
    assert f'keys of topic "{matching}"' not in log
