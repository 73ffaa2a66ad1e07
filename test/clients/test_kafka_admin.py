"""Changing settings, deleting offsets, and forgetting producers."""

import struct

import pytest
from kafka.protocol.group import LeaveGroupRequest
from kafka_settings import APPEND, BROKER, DELETE, SET, SUBTRACT, change, settings
from kafka_support import array, batch, call_by_hand, join_request, send_by_hand, string

from cluster import wait_until


def test_incremental_changes_leave_the_other_settings(broker, wire):
    topic = broker.topic(2, config='{"segment_age": "1 hour", "segment_bytes": "1MB"}')
    before = settings(wire, topic)
    changes = [(SET, "retention.ms", "60000"), (SET, "retention.bytes", "5000000")]
    assert change(wire, topic, *changes, validate_only=True) == 0
    assert settings(wire, topic) == before
    assert change(wire, topic, *changes) == 0
    assert settings(wire, topic) == before | {"retention.ms": "60000", "retention.bytes": "5000000"}
    assert change(wire, topic, *[(DELETE, name, None) for _, name, _ in changes]) == 0
    assert change(wire, topic) == 0
    assert settings(wire, topic) == before
    assert before["segment.ms"] == "3600000"


@pytest.mark.parametrize(
    ("changes", "policy"),
    [
        ([(APPEND, "compact")], "delete,compact"),
        ([(APPEND, "delete")], "delete"),
        ([(SUBTRACT, "compact")], "delete"),
        ([(APPEND, "compact"), (SUBTRACT, "delete")], "compact"),
        ([(SET, "compact"), (APPEND, "compact")], "compact"),
        ([(SET, "compact"), (DELETE, None), (APPEND, "compact")], "delete,compact"),
        ([(SUBTRACT, "delete")], ""),
        ([(SET, ""), (APPEND, "compact")], "compact"),
    ],
)
def test_changes_to_a_list_apply_in_order(broker, wire, changes, policy):
    topic = broker.topic()
    for how, value in changes:
        assert change(wire, topic, (how, "cleanup.policy", value)) == 0
    assert settings(wire, topic)["cleanup.policy"] == policy


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        ((SET, "nonsense", "1"), 40),
        ((SET, "segment.ms", "soon"), 40),
        ((APPEND, "segment.ms", "1"), 40),
        ((APPEND, "cleanup.policy", "shred"), 40),
        ((SET, "flush.ms", "-1"), 40),
        ((SET, "min.cleanable.dirty.ratio", "nan"), 40),
        ((SET, "leader.replication.throttled.replicas", "0:1,é"), 40),
        ((SET, "retention.ms", "1"), 42),
        ((SET, "segment.ms", None), 42),
        ((9, "segment.ms", "1"), 42),
    ],
)
def test_a_bad_change_undoes_the_others(broker, wire, bad, error):
    topic = broker.topic()
    before = settings(wire, topic)
    assert change(wire, topic, (SET, "retention.ms", "60000"), bad) == error
    assert settings(wire, topic) == before


def test_only_the_owner_changes_and_only_topics(broker, wire):
    topic = broker.new_name()
    broker.sql("SELECT topics.create_topic(%s)", topic)
    broker.sql(f"GRANT SELECT, INSERT ON topic.{topic} TO guest")
    retention = (SET, "retention.ms", "60000")
    assert change(wire, topic, retention) == 29
    assert change(wire, "nowhere", retention) == 3
    assert change(wire, "1", retention, kind=BROKER) == 42
    assert settings(wire, topic)["retention.ms"] == "-1"


def delete_offset(wire, group, topic, partition=0):
    """The group's error, or else the partition's."""
    body = string(group) + array([string(topic) + array([struct.pack(">i", partition)])])
    answer = call_by_hand(wire, 47, 0, body)
    return struct.unpack(">h", answer[:2])[0] or struct.unpack(">h", answer[-2:])[0]


def test_offset_delete(broker, wire):
    topic, other, unused = broker.topic(2), broker.topic(), broker.topic()
    group = topic
    assert delete_offset(wire, group, topic) == 69
    assert delete_offset(wire, "", topic) == 24
    for each in (topic, other):
        broker.produce(each, "a", "b")
        assert wire.commit(group, each, 1, metadata="note") == 0

    assert delete_offset(wire, group, "nowhere") == 3
    assert delete_offset(wire, group, topic, 2) == 3
    assert delete_offset(wire, group, topic, 1) == 0
    assert delete_offset(wire, group, unused) == 0
    assert delete_offset(wire, group, unused, 1) == 3
    assert wire.committed(group, topic) == (1, "note", 0)

    assert delete_offset(wire, group, topic) == 0
    assert wire.committed(group, topic) == (-1, "", 0)
    assert wire.committed(group, other) == (1, "note", 0)
    assert wire.commit(group, topic, 2) == 0
    assert wire.committed(group, topic) == (2, "", 0)


def test_offset_delete_spares_what_members_read(broker, wire):
    topic, other = broker.topic(), broker.topic()
    group = topic
    for each in (topic, other):
        assert wire.commit(group, each, 0) == 0
    member = wire.call(join_request(group, topic)).member_id
    assert delete_offset(wire, group, topic) == 86
    assert wire.committed(group, topic)[0] == 0
    assert delete_offset(wire, group, other) == 0
    assert wire.call(LeaveGroupRequest[0](group, member)).error_code == 0
    wait_until(lambda: delete_offset(wire, group, topic) == 0, "the member to be gone")
    assert wire.committed(group, topic)[0] == -1


def test_offset_delete_needs_the_group(broker, wire):
    topic = broker.topic()
    assert wire.commit(topic, topic, 0) == 0
    broker.sql(f"REVOKE SELECT ON topic.{topic} FROM guest")
    broker.sql(f"ALTER TABLE topic.{topic} OWNER TO postgres")
    assert delete_offset(wire, topic, topic) == 30


def test_producers_are_forgotten_a_week_after_their_last_write(new_broker):
    broker = new_broker()
    topic = broker.topic()
    gone, recent, returned = 1, 2, 3
    age = "UPDATE topics_data.kafka_producer SET written_at = now() - %s::interval"

    def send(producer, sequence):
        with broker.wire() as wire:
            return wire.produce(topic, batch(b"v", producer=producer, sequence=sequence))

    for producer, ago in [(gone, "169 hours"), (recent, "167 hours"), (returned, "169 hours")]:
        assert send(producer, 0) == (0, producer - 1)
        broker.sql(f"{age} WHERE producer_id = %s", ago, producer)
    assert send(returned, 1) == (0, 3)

    broker.restart()
    broker.wait_for_listener()
    known = "SELECT producer_id FROM topics_data.kafka_producer ORDER BY 1"
    wait_until(lambda: broker.sql(known) == [(recent,), (returned,)], "the expiry", 30)
    assert send(recent, 0) == (0, 1)
    assert send(returned, 0) == (0, 2)
    assert send(gone, 1) == (0, 4)
    assert send(gone, 1) == (0, 4)


def test_sizes_of_a_wide_topic_add_up_and_a_locked_one_stalls_nobody(new_broker):
    broker = new_broker({"autovacuum": "off"})
    wide, other = broker.topic(3000), broker.topic()
    broker.sql(
        f"REVOKE ALL ON topic.{other} FROM guest; ALTER TABLE topic.{other} OWNER TO postgres"
    )
    broker.produce(wide, "a", "b", "c", partition=7)
    broker.produce(wide, "d", partition=2999)
    with broker.connect() as holder, broker.wire() as asker, broker.wire() as bystander:
        holder.execute("BEGIN")
        holder.execute("SELECT topics.drop_topic(%s)", [wide])
        send_by_hand(asker, 35, 1, struct.pack(">i", -1))
        assert settings(bystander, "1", BROKER)["broker.id"] == "1"
        assert not asker.has_input()
        holder.execute("ROLLBACK")
        answer = asker.read_frame()
    assert string(other) not in answer[: -21 * 3000]
    sizes = {p: size for p, size, *_ in struct.iter_unpack(">iqq?", answer[-21 * 3000 :]) if size}
    total = broker.value("SELECT bytes FROM topics.list WHERE topic = %s", wide)
    assert sizes == {7: total * 3 // 4, 2999: total // 4}
