"""Kafka's transactions, one request at a time, as Kafka and SQL readers see them."""

import copy
import re
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import confluent_kafka as ck
import pytest
from kafka.protocol.group import LeaveGroupRequest
from kafka_support import PATIENCE, batch, join_request
from transaction_support import (
    BAD_STATE,
    FENCED,
    NOT_COORDINATOR,
    NOT_YOURS,
    OLD_EPOCH,
    UNKNOWN_ID,
    UNSTABLE,
    Producer,
    call_flexible,
    compact,
    stable_offset,
)

from cluster import wait_until

both_versions = pytest.mark.parametrize("version", [1, 2])


@pytest.fixture
def start(broker, wire):
    """Starts an instance of a producer, whose transactional id is this test's own."""
    name = f"id-{broker.new_name()}"
    return lambda *args, **kwargs: Producer(wire, name, *args, **kwargs).started()


def seen(broker, wire, topic):
    """What every kind of reader gets, which must be the same."""
    values = broker.values(topic)
    assert [value for _, value in wire.fetch(topic, 0)[2]] == values
    table = broker.sql(f'SELECT value FROM topic.{topic} WHERE partition = 0 ORDER BY "offset"')
    assert [value.encode() for (value,) in table] == values
    return values


@both_versions
def test_readers_see_only_what_has_committed(broker, wire, start, version):
    first, second, producer = broker.topic(), broker.topic(), start(version)
    blocked_by = "SELECT blocked_by FROM topics.partitions WHERE topic = %s"
    broker.produce(first, "before")
    assert (producer.send(first, b"a", b"b"), producer.offset) == (0, 1)
    assert (producer.send(second, b"c"), producer.offset) == (0, 0)
    broker.produce(first, "between")
    assert broker.values(first) == [b"before"]
    assert wire.fetch(first, 0)[2] == [(0, b"before")]
    assert seen(broker, wire, second) == []
    assert producer.name in broker.value(blocked_by, first)

    assert producer.commit() == 0
    assert seen(broker, wire, first) == [b"before", b"a", b"b", b"between"]
    assert producer.send(second, b"aborted") == 0
    assert producer.abort() == 0
    assert (producer.send(second, b"d"), producer.offset) == (0, 2)
    assert producer.commit() == 0
    assert seen(broker, wire, second) == [b"c", b"d"]
    assert broker.value(blocked_by, second) is None


@both_versions
def test_offsets_commit_with_the_records(broker, wire, start, version):
    source, target, producer = broker.topic(), broker.topic(), start(version)
    lag = "SELECT lag FROM topics.lag WHERE topic = %s"
    broker.produce(source, "a", "b", "c")
    assert producer.send(target, b"A") == 0
    assert producer.send_offset("g", source, 3) == producer.send_offset("g", source, 1) == 0
    assert stable_offset(wire, "g", source) == (UNSTABLE, -1)
    assert wire.committed("g", source)[0] == -1
    assert producer.commit() == 0
    assert stable_offset(wire, "g", source) == (0, 1)
    assert broker.value(lag, source) == 2

    assert producer.send_offset("g", source, 2) == producer.abort() == 0
    assert stable_offset(wire, "g", source) == (0, 1)
    rest = broker.as_guest("SELECT value FROM topics.consume_bytes(%s, 'g')", source)
    assert rest == [(b"b",), (b"c",)]


@both_versions
def test_a_new_instance_aborts_and_fences_the_old(broker, wire, start, version):
    topic, zombie = broker.topic(), start(version)
    assert zombie.send(topic, b"zombie") == zombie.send_offset("g", topic, 0) == 0
    successor = start(version)
    assert stable_offset(wire, "g", topic) == (0, -1)
    assert successor.send(topic, b"successor") == 0
    assert zombie.produce(topic, b"late") == OLD_EPOCH
    assert zombie.commit() == zombie.abort() == zombie.init() == FENCED
    assert successor.commit() == 0
    assert zombie.commit() == FENCED
    assert seen(broker, wire, topic) == [b"successor"]


@both_versions
def test_a_repeated_end_gets_the_same_answer(broker, start, version):
    producer = start(version)
    assert producer.send(broker.topic(), b"a") == 0
    repeat, contrary = copy.copy(producer), copy.copy(producer)
    assert producer.commit() == repeat.commit() == 0
    assert repeat.identity() == producer.identity()
    assert contrary.abort() == BAD_STATE


@pytest.mark.parametrize(("version", "refusal"), [(1, NOT_COORDINATOR), (2, FENCED)])
def test_a_delayed_end_does_not_tear_the_next_transaction(broker, start, version, refusal):
    topic, producer = broker.topic(), start(version)
    assert producer.send(topic, b"first") == 0
    delayed = copy.copy(producer)
    with broker.wire() as producer.wire:
        assert producer.commit() == producer.send(topic, b"half") == 0
        assert delayed.commit() == refusal
        assert producer.send(topic, b"other half") == producer.abort() == 0
    assert broker.values(topic) == [b"first"]


def test_a_transaction_times_out(broker, wire, start):
    topic, producer = broker.topic(), start(timeout_ms=1)
    assert producer.send(topic, b"slow") == 0
    broker.produce(topic, "behind it")
    assert wait_until(lambda: broker.values(topic), "the time-out") == [b"behind it"]
    assert producer.produce(topic, b"late") == OLD_EPOCH
    assert producer.commit() == BAD_STATE
    producer.timeout_ms = PATIENCE * 1000
    assert producer.abort() == producer.init() == 0
    assert producer.send(topic, b"again") == producer.commit() == 0
    assert seen(broker, wire, topic) == [b"behind it", b"again"]


def test_no_commit_comes_after_the_deadline(broker, start):
    topic, producer = broker.topic(), start(timeout_ms=1)
    assert producer.send(topic, b"slow") == 0
    time.sleep(0.002)
    assert producer.commit() == BAD_STATE


def test_a_batch_is_not_taken_for_one_that_was_aborted(broker, start):
    topic, producer = broker.topic(), start(version=1)
    for _ in range(2):
        assert (producer.send(topic, b"its answer is lost"), producer.offset) == (0, 0)
        producer.sequences.clear()
    assert producer.abort() == 0
    assert producer.send(topic, b"another") == 45
    assert producer.abort() == 0


def test_nobody_writes_as_the_producer_without_its_id(broker, wire, start):
    topic, producer = broker.topic(), start()
    assert producer.send(topic, b"a") == 0
    plain = batch(b"plain", producer=producer.id, epoch=producer.epoch, sequence=1)
    assert wire.produce(topic, plain)[0] == BAD_STATE
    assert producer.send(topic, b"b") == producer.commit() == 0
    assert broker.values(topic) == [b"a", b"b"]


def test_a_batch_cannot_overtake_the_first_of_its_transaction(broker, start):
    topic, producer = broker.topic(), start()
    producer.sequences[topic, 0] = 1
    assert producer.send(topic, b"second") == 45
    producer.sequences.clear()
    assert producer.send(topic, b"first") == producer.send(topic, b"second") == 0
    assert producer.commit() == 0
    assert broker.values(topic) == [b"first", b"second"]


def test_an_open_drop_topic_holds_up_no_transaction(broker, wire):
    dropped, kept = broker.topic(), broker.topic()
    ended, late = (Producer(wire, f"{kept}-{n}").started() for n in range(2))
    for topic in dropped, kept:
        assert ended.send(topic, b"committed") == late.send(topic, b"late") == 0
    broker.produce(kept, "behind")
    overdue = "UPDATE topics_data.transactional_id SET timeout_ms = 1 WHERE name = %s"
    with broker.connect() as session, session.transaction(force_rollback=True):
        session.execute("SELECT topics.drop_topic(%s)", [dropped])
        assert ended.commit() == 0
        broker.sql(overdue, late.name)
        wait_until(lambda: broker.values(kept) == [b"committed", b"behind"], "the time-out")
    assert seen(broker, wire, dropped) == [b"committed"]


def test_epochs_run_out(broker, wire, start):
    topic, producer = broker.topic(), start()
    last = "UPDATE topics_data.transactional_id SET epoch = 32766 WHERE name = %s"
    broker.sql(last, producer.name)
    producer.epoch = 32766
    assert producer.send(topic, b"a") == producer.send_offset("g", topic, 0) == 0
    repeat, old = copy.copy(producer), copy.copy(producer)
    assert producer.commit() == repeat.commit() == 0
    assert (repeat.id, 0) == (producer.id, producer.epoch) != (old.id, 0)
    assert old.produce(topic, b"late") == UNKNOWN_ID
    assert producer.send(topic, b"b") == producer.send_offset("g", topic, 1) == 0
    assert stable_offset(wire, "g", topic) == (UNSTABLE, -1)
    assert producer.commit() == 0
    assert seen(broker, wire, topic) == [b"a", b"b"]


def test_an_id_belongs_to_a_role(broker, start):
    topic, producer, role = broker.topic(), start(), broker.new_name()
    broker.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'p'; GRANT ALL ON topic.{topic} TO {role}")
    assert producer.send(topic, b"a") == 0
    with broker.wire() as other:
        assert other.login(role, "p").error_code == 0
        impostor = copy.copy(producer)
        impostor.wire = other
        assert Producer(other, producer.name).init() == NOT_YOURS
        assert impostor.send(topic, b"b") == impostor.abort() == NOT_YOURS
        own = Producer(other, f"{role}'s").started()
    assert producer.commit() == 0
    assert broker.values(topic) == [b"a"]

    assert Producer(producer.wire, own.name).init() == NOT_YOURS
    broker.sql(f"DROP OWNED BY {role}; DROP ROLE {role}")
    assert Producer(producer.wire, own.name).init() == 0


def test_a_role_lists_and_describes_only_its_own_ids(broker, wire, start):
    topic, producer, role = broker.topic(), start(), broker.new_name()
    broker.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'p'")
    broker.produce(topic, "before")
    assert producer.send(topic, b"a") == 0
    name, identity = compact(producer.name), struct.pack(">q", producer.id)

    def listed(client, pattern):
        return call_flexible(client, 66, 2, b"\1\1" + struct.pack(">q", -1) + compact(pattern))[4:]

    def described(client):
        return call_flexible(client, 65, 0, b"\2" + name)[5:]

    def producers(client):
        reply = call_flexible(client, 61, 0, b"\2" + compact(topic) + b"\2" + bytes(5))
        return reply[10 + len(compact(topic)) :]

    assert listed(wire, producer.name) == b"\0\0\1\2" + name + identity + b"\x08Ongoing\0\0"
    assert listed(wire, "(")[:2] == struct.pack(">h", 128)
    assert producer.identity() + b"\2" + compact(topic) + b"\2" + bytes(4) in described(wire)
    assert struct.unpack_from(">h2xq20xq", producers(wire)) == (0, producer.id, 1)
    with broker.wire() as other:
        assert other.login(role, "p").error_code == 0
        assert listed(other, ".*") == b"\0\0\1\1\0"
        assert (described(other)[1], producers(other)[1]) == (NOT_YOURS, 29)
    assert producer.abort() == 0


def test_patterns_for_ids_are_those_of_re2(broker, wire):
    prefix = f"{broker.new_name()}/"
    names = ["a:1", "A:2", "a b", "é", "ü!", "[x]", "^", *(f"n{n}" for n in range(20))]
    for name in names:
        Producer(wire, prefix + name).started()

    def listed(pattern):
        body = b"\1\1" + struct.pack(">q", -1) + compact(f"{prefix}(?:{pattern})")
        reply = call_flexible(wire, 66, 2, body)
        if reply[4:6] == struct.pack(">h", 128):
            return None
        return [name for name in names if compact(prefix + name) in reply]

    for pattern in [r"(?i:a):\d", r"a\b.*", r"a\sb", r"[^a-zé]+", r"[à-ÿ]!?", r"\W+", r"[^\W]+"]:
        assert listed(pattern) == [name for name in names if re.fullmatch(pattern, name, re.ASCII)]
    assert listed(r"\Q[x]\E|\x{e9}|[[:punct:]]|(?P<n>n1[01])") == ["é", "[x]", "^", "n10", "n11"]
    assert listed(r"[^\s\S]") == []
    assert listed(r"(a)\1") is listed(r"(?=a).*") is listed("a{256}") is None


def test_the_rest_commits_if_a_topic_or_group_is_dropped(broker, wire, start):
    kept, dropped, producer = broker.topic(), broker.topic(), start()
    for topic in kept, dropped:
        assert producer.send(topic, b"a") == 0
        assert producer.send_offset("g", topic, 0) == producer.send_offset("h", topic, 0) == 0
    broker.sql("SELECT topics.drop_topic(%s), topics.drop_group(%s, 'g')", dropped, kept)
    assert producer.commit() == 0
    assert seen(broker, wire, kept) == [b"a"]
    assert broker.sql("SELECT group_name FROM topics.lag WHERE topic = %s", kept) == [("h",)]


def test_a_commit_waits_whole_for_a_locked_position(broker, wire, start):
    topic, other, producer = broker.topic(), broker.topic(), start()
    broker.produce(other, "a", "b")
    assert producer.send(topic, b"a") == producer.send_offset("g", topic, 0) == 0
    assert producer.send_offset("g", other, 2) == 0
    with broker.connect() as session, session.transaction(), ThreadPoolExecutor() as pool:
        session.execute("SELECT topics.seek(%s, 'g', 'earliest')", [other])
        commit = pool.submit(producer.commit)
        with pytest.raises(TimeoutError):
            commit.result(0.2)
        with broker.wire() as reader:
            assert (seen(broker, reader, topic), reader.committed("g", topic)[0]) == ([], -1)
        session.execute("COMMIT; BEGIN")
        assert commit.result(PATIENCE) == 0
    assert (seen(broker, wire, topic), wire.committed("g", other)[0]) == ([b"a"], 2)


def test_offsets_need_the_members_generation_and_outlast_it(broker, wire, start):
    topic, group, producer = broker.topic(), broker.new_name(), start()
    joined = wire.call(join_request(group, topic))
    generation, member = joined.generation_id, joined.member_id
    assert producer.send_offset(group, topic, 0, generation + 1, member) == 22
    assert producer.send_offset(group, topic, 0, generation, "stranger") == 25
    assert stable_offset(wire, group, topic) == (0, -1)
    assert producer.send_offset(group, topic, 0, generation, member) == 0
    assert wire.call(LeaveGroupRequest[1](group, member)).error_code == 0
    wait_until(
        lambda: not broker.sql("SELECT 1 FROM topics.members WHERE topic = %s", topic),
        "it to leave",
    )
    assert producer.commit() == 0
    assert stable_offset(wire, group, topic) == (0, 0)


def test_offsets_fail_if_their_member_leaves_before_they_are_stored(broker, start):
    topic, group, producer = broker.topic(), broker.new_name(), start()
    arrived = "SELECT 1 FROM topics.kafka_connections WHERE last_request = 'TxnOffsetCommit'"
    with broker.wire() as member, broker.connect() as session, ThreadPoolExecutor() as pool:
        joined = member.call(join_request(group, topic))
        with session.transaction():
            session.execute(f"ALTER FOREIGN TABLE topic.{topic} OWNER TO guest")
            identity = joined.generation_id, joined.member_id
            sent = pool.submit(producer.send_offset, group, topic, 0, *identity)
            wait_until(lambda: broker.sql(arrived), "the request")
            assert member.call(LeaveGroupRequest[1](group, joined.member_id)).error_code == 0
        assert sent.result(PATIENCE) == 25
    assert producer.abort() == 0


def test_ids_that_are_used_once_do_not_pile_up_under_their_group(broker, wire):
    topic, group = broker.topic(), broker.new_name()
    broker.produce(topic, "a")
    for n in range(110):
        producer = Producer(wire, f"{group}-{n}").started()
        assert producer.send_offset(group, topic, 0) == producer.commit() == 0
    listed = "SELECT count(*) FROM topics_data.transactional_committer WHERE transactional_id ^@ %s"
    assert broker.value(listed, f"{group}-") == 100
    assert producer.send_offset(group, topic, 1) == 0
    assert stable_offset(wire, group, topic) == (UNSTABLE, -1)
    assert producer.commit() == 0
    assert stable_offset(wire, group, topic) == (0, 1)


def test_a_group_with_sql_members_takes_no_offsets(broker, start):
    topic = broker.topic()
    broker.as_guest("SELECT topics.poll(%s, 'g', 'member')", topic)
    assert start().send_offset("g", topic, 0) == 25


def test_limits(broker, wire, start):
    assert Producer(wire, "x" * 1001).init() == 42
    assert Producer(wire, "patient", timeout_ms=15 * 60 * 1000 + 1).init() == 50
    topic, producer = broker.topic(), start()
    errors = [producer.send_offset(f"g{n}", topic, 0, metadata="m" * 4096) for n in range(129)]
    assert errors == [0] * 127 + [28] * 2
    assert producer.abort() == 0


def test_librdkafka_copies_a_topic_exactly_once(broker):
    source, target = broker.topic(2), broker.topic(2)
    for partition in range(2):
        broker.produce(source, *map(str, range(10)), partition=partition)
    common = {"bootstrap.servers": broker.address}
    consumer = ck.Consumer(common | {"group.id": source, "auto.offset.reset": "earliest"})
    producer = ck.Producer(common | {"transactional.id": source})
    producer.list_topics(target, PATIENCE)
    producer.init_transactions(PATIENCE)
    consumer.subscribe([source])
    for _ in range(4):
        records = consumer.consume(5, PATIENCE)
        positions = consumer.position(consumer.assignment())
        for end in producer.abort_transaction, producer.commit_transaction:
            producer.begin_transaction()
            for record in records:
                producer.produce(target, record.value(), partition=record.partition())
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
            producer.flush(PATIENCE)
            end(PATIENCE)
    consumer.close()
    assert [broker.values(target, p) for p in range(2)] == [broker.values(source)] * 2
    assert broker.value("SELECT sum(lag) FROM topics.lag WHERE topic = %s", source) == 0
