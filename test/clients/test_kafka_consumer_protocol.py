"""Groups of the consumer protocol (KIP-848), request by request."""

import struct

import psycopg
import pytest
from consumer_support import (
    FENCED_MEMBER_EPOCH,
    STALE_MEMBER_EPOCH,
    UNKNOWN_MEMBER_ID,
    Consumer,
    committed,
    converge,
    describe,
)
from kafka.coordinator.protocol import ConsumerProtocolMemberAssignment as Assignment
from kafka.protocol.admin import DeleteGroupsRequest
from kafka.protocol.group import JoinGroupRequest, SyncGroupRequest
from kafka_support import array, join_request, string
from test_kafka_groups import heartbeat, state

from cluster import wait_until


def test_a_partition_is_revoked_before_it_is_assigned(broker, wire):
    group = topic = broker.topic(4)
    first = Consumer(wire, group, topic).step()
    second = Consumer(wire, group, topic).step()
    assert (first.numbers(), second.numbers()) == ([0, 1, 2, 3], [])

    epoch = first.epoch
    assert first.beat(full=False) == 0
    assert (first.numbers(), first.epoch) == ([0, 1], epoch)
    for full in (False, True):
        assert first.beat(full=full) == 0
        assert second.step().numbers() == []
    assert first.commit(topic, 0, partition=3) == 0
    assert describe(wire, group).state == "Reconciling"

    first.owned = first.assigned
    assert first.step().epoch == second.epoch
    assert second.step().numbers() == [2, 3]
    assert describe(wire, group).state == "Stable"
    shown = "SELECT member FROM topics.members WHERE topic = %s"
    wait_until(lambda: set(broker.sql(shown, topic)) == {(first.id,), (second.id,)}, "the lease")

    second.leave()
    assert first.step().numbers() == [0, 1, 2, 3]
    assert second.beat(5) == UNKNOWN_MEMBER_ID


def test_epochs_fence_heartbeats_and_commits(broker, wire):
    group = topic = broker.topic(2)
    first = Consumer(wire, group, topic).step()
    old, everything = first.epoch, first.owned
    second = Consumer(wire, group, topic)
    converge(second, first)
    assert first.beat(first.epoch + 1) == FENCED_MEMBER_EPOCH
    assert first.beat(old) == 0 and first.epoch > old
    first.owned = everything
    assert first.beat(old) == FENCED_MEMBER_EPOCH

    assert first.commit(topic, 0, epoch=old) == 0
    assert first.commit(topic, 0, partition=1, epoch=old) == STALE_MEMBER_EPOCH
    assert second.commit(topic, 0, partition=1, epoch=old) == STALE_MEMBER_EPOCH
    assert first.commit(topic, 0, epoch=first.epoch + 1) == STALE_MEMBER_EPOCH
    assert wire.commit(group, topic, 0) == UNKNOWN_MEMBER_ID
    assert committed(wire, topic, group, member=first.id, epoch=old) == [STALE_MEMBER_EPOCH]
    assert committed(wire, topic, group, member="nobody", epoch=old) == [UNKNOWN_MEMBER_ID]
    assert committed(wire, topic, group, "other") == [(0, -1, ""), (-1, -1, "")]


def test_a_member_that_keeps_a_partition_is_removed(broker, wire):
    group = topic = broker.topic(2)
    stubborn = Consumer(wire, group, topic, timeout=50).step()
    other = Consumer(wire, group, topic).step()
    wait_until(lambda: stubborn.beat() == UNKNOWN_MEMBER_ID, "the timeout")
    assert other.step().numbers() == [0, 1]


def test_a_static_member_comes_back_to_its_partitions(broker, wire):
    group = topic = broker.topic(4)
    old, new = (Consumer(wire, group, topic, instance="till") for _ in range(2))
    other = Consumer(wire, group, topic)
    converge(old, other)
    had, epoch = old.owned, other.epoch
    assert new.beat() == 111
    old.leave(-2)
    assert len(other.step().owned) == 2
    assert new.step().owned == had
    assert (new.epoch, other.step().epoch) == (epoch, epoch)
    assert old.beat(epoch) == 82


def test_topics_come_grow_and_go(broker, wire):
    group = topic = broker.new_name()
    member = Consumer(wire, group, topic).step()
    assert member.owned == set()
    create = "SELECT topics.create_topic(%s, 2)"
    broker.as_guest(create, topic)
    member.wait_for(2)
    broker.as_guest("SELECT topics.resize(%s, 4)", topic)
    member.wait_for(4)
    before = member.owned
    broker.as_guest("SELECT topics.drop_topic(%s)", topic)
    broker.as_guest(create, topic)
    member.wait_for(2)
    assert not before & member.owned
    with pytest.raises(psycopg.Error, match="Kafka"):
        broker.as_guest("SELECT 1 FROM topics.poll(%s, %s, 'worker')", topic, group)


def test_refusals(broker, wire):
    group = topic = broker.topic()
    assert Consumer(wire, group, topic, assignor="sticky").beat() == 112
    assert Consumer(wire, "", topic).beat() == 42
    assert Consumer(wire, "g" * 256, topic).beat() == 24
    assert Consumer(wire, group, topic).beat(full=False) == 42
    assert Consumer(wire, group, *map(str, range(30001))).beat() == 42

    hidden = broker.new_name()
    broker.sql("SELECT topics.create_topic(%s)", hidden)
    assert Consumer(wire, group, topic, hidden).beat() == 29
    broker.sql(f"GRANT SELECT ON topic.{hidden} TO guest")
    broker.sql("SELECT topics.create_group(%s, %s)", hidden, group)
    assert Consumer(wire, group, hidden).beat() == 30

    broker.as_guest("SELECT 1 FROM topics.poll(%s, %s, 'worker')", topic, group)
    refused = Consumer(wire, group, topic)
    assert (refused.beat(), refused.message) == (23, "The group has SQL members, or a filter.")

    workers = JoinGroupRequest[0](f"{group}c", 60000, "", "connect", [("sessioned", b"")])
    assert wire.call(workers).error_code == 0
    assert Consumer(wire, f"{group}c").beat() == 69
    assert wire.call(DeleteGroupsRequest[0]([f"{group}c"])).results[0][1] == 68


def test_an_empty_group_keeps_its_type_until_it_is_deleted(broker, wire):
    group = topic = broker.topic()
    member = Consumer(wire, group, topic).step()
    assert wire.call(DeleteGroupsRequest[0]([group])).results == [(group, 68)]
    member.leave()
    assert (describe(wire, group).state, state(wire, group)) == ("Empty", "Dead")
    assert wire.call(DeleteGroupsRequest[0]([group])).results == [(group, 0)]
    assert describe(wire, group).error == 69


class Cooperative:
    """A classic member that says which partitions it has."""

    def __init__(self, wire, topic):
        self.wire, self.topic, self.id, self.owned = wire, topic, "", []

    def partitions(self, numbers):
        return array([string(self.topic) + array([struct.pack(">i", each) for each in numbers])])

    def rejoin(self, as_leader=()):
        wanted = b"\0\1" + array([string(self.topic)]) + bytes(4) + self.partitions(self.owned)
        protocols = [("cooperative-sticky", wanted)]
        request = JoinGroupRequest[2](self.topic, 600000, 600000, self.id, "consumer", protocols)
        joined = self.wire.call(request)
        self.id, self.generation = joined.member_id, joined.generation_id
        assert (joined.error_code, joined.leader_id) == (0, self.id if as_leader else "")
        plan = [(self.id, bytes(2) + self.partitions(as_leader) + bytes(4))] * bool(as_leader)
        synced = self.wire.call(SyncGroupRequest[0](self.topic, self.generation, self.id, plan))
        topics = Assignment.decode(synced.member_assignment).assignment
        self.owned = [number for _, numbers in topics for number in numbers]
        return self.owned

    def beat(self):
        return heartbeat(self.wire, self.topic, self.generation, self.id)


def test_a_group_changes_its_protocol_and_back_while_it_runs(broker, wire):
    group = topic = broker.topic(4)
    classic = Cooperative(wire, topic)
    classic.rejoin(as_leader=[0, 1, 2, 3])
    modern = Consumer(wire, group, topic).step()
    assert sorted(each.type for each in describe(wire, group).members.values()) == [0, 1]
    assert wire.commit(group, topic, 0, classic.generation, classic.id) == 0

    assert classic.beat() == 27
    assert classic.rejoin() == [0, 1]
    assert modern.step().numbers() == []
    assert classic.beat() == 27
    assert classic.rejoin() == [0, 1]
    assert (classic.beat(), modern.step().numbers()) == (0, [2, 3])
    assert heartbeat(wire, group, modern.epoch, modern.id) == UNKNOWN_MEMBER_ID

    broker.as_guest("SELECT topics.resize(%s, 8)", topic)
    assert classic.beat() == 27
    assert len(classic.rejoin()) == 4

    modern.leave()
    assert (classic.beat(), state(wire, group)) == (27, "PreparingRebalance")
    assert classic.rejoin(as_leader=range(8)) == list(range(8))
    assert state(wire, group) == "Stable"


def test_a_classic_member_joins_a_group_of_the_consumer_protocol(broker, wire):
    group = topic = broker.topic(2)
    modern = Consumer(wire, group, topic).step()
    classic = Cooperative(wire, topic)
    assert (classic.rejoin(), classic.beat()) == ([], 0)
    modern.step().step()
    assert (classic.beat(), classic.rejoin()) == (27, [1])


def test_a_group_with_an_assignor_of_its_own_stays_classic(broker, wire):
    group = topic = broker.topic()
    request = join_request(group, topic)
    request.group_protocols = [("stream", request.group_protocols[0][1])]
    member = wire.call(request).member_id
    wire.call(SyncGroupRequest[0](group, 1, member, [(member, bytes(6) + b"\0\0\0\1x")]))
    assert Consumer(wire, group, topic).beat() == 69
    assert heartbeat(wire, group, 1, member) == 0
