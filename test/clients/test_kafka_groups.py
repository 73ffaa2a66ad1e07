"""The group coordinator, request by request."""

import struct

import psycopg
import pytest
from consumer_support import commit, committed
from kafka.protocol.admin import DeleteGroupsRequest, DescribeGroupsRequest, ListGroupsRequest
from kafka.protocol.group import (
    HeartbeatRequest,
    JoinGroupRequest,
    LeaveGroupRequest,
    SyncGroupRequest,
)
from kafka_support import join_request

from cluster import wait_until


def settle(wire, topic, **options):
    """Makes a group of one, named after the topic, and returns the member's id."""
    member = wire.call(join_request(topic, topic, **options)).member_id
    assert wire.call(SyncGroupRequest[0](topic, 1, member, [(member, b"all")])).error_code == 0
    return member


def heartbeat(wire, group, generation, member):
    return wire.call(HeartbeatRequest[0](group, generation, member)).error_code


def state(wire, group):
    return wire.call(DescribeGroupsRequest[0]([group])).groups[0][2]


def test_each_state_of_a_rebalance(broker, wire):
    group = topic = broker.topic()
    leader = settle(wire, topic)
    assert heartbeat(wire, group, 1, leader) == 0
    assert heartbeat(wire, group, 2, leader) == 22
    assert heartbeat(wire, group, 1, "stranger") == 25
    assert wire.commit(group, topic, 1) == 25

    with broker.wire() as other:
        other.send(join_request(group, topic))
        wait_until(lambda: state(wire, group) == "PreparingRebalance", "the rebalance")
        assert heartbeat(wire, group, 1, leader) == 27
        assert wire.commit(group, topic, 1, 1, leader) == 0

        led = wire.call(join_request(group, topic, leader))
        joined = other.receive()
        follower = joined.member_id
        assert (joined.generation_id, joined.leader_id, joined.members) == (2, leader, [])
        assert [member for member, _ in led.members] == [leader, follower]
        assert state(wire, group) == "CompletingRebalance"
        assert heartbeat(wire, group, 2, leader) == 0
        assert wire.commit(group, topic, 2, 2, leader) == 27

        other.send(SyncGroupRequest[0](group, 2, follower, []))
        plan = SyncGroupRequest[0](group, 2, leader, [(leader, b"mine"), (follower, b"yours")])
        assert wire.call(plan).member_assignment == b"mine"
        assert other.receive().member_assignment == b"yours"
        assert wire.commit(group, topic, 2, 1, leader) == 22
        assert other.call(join_request(group, topic, follower)).generation_id == 2
        assert state(wire, group) == "Stable"

    assert wire.call(DeleteGroupsRequest[0]([group])).results == [(group, 68)]
    for member in (leader, follower):
        assert wire.call(LeaveGroupRequest[0](group, member)).error_code == 0
    assert state(wire, group) == "Empty"
    assert wire.committed(group, topic) == (1, "", 0)
    assert wire.call(DeleteGroupsRequest[0]([group, group])).results == [(group, 0), (group, 69)]
    assert state(wire, group) == "Dead"


@pytest.mark.parametrize("timeouts", [{"rebalance": 100}, {"session": 6000}])
def test_silent_member_is_removed(broker, wire, timeouts):
    group = topic = broker.topic()
    silent = settle(wire, topic, **timeouts)
    joined = wire.call(join_request(group, topic, **timeouts))
    assert [member for member, _ in joined.members] == [joined.member_id]
    assert heartbeat(wire, group, 1, silent) == 25


def test_bad_joins(broker, wire):
    group = topic = broker.topic()
    settle(wire, topic)
    assert wire.call(join_request("", topic)).error_code == 24
    assert wire.call(join_request("g" * 256, topic)).error_code == 24
    assert wire.call(join_request(group, topic, "stranger")).error_code == 25
    assert wire.call(join_request(group, topic, session=10)).error_code == 26
    for kind, protocol in (("connect", "range"), ("consumer", "other")):
        request = JoinGroupRequest[0](
            group, 10000, "", kind, [(protocol, struct.pack(">hi", 0, 0))]
        )
        assert wire.call(request).error_code == 23


def test_commits_without_membership(broker, wire):
    topic = broker.topic()
    broker.produce(topic, *"abcde")
    group = "o'x; ü"
    assert wire.committed(group, topic) == (-1, "", 0)
    assert wire.commit(group, topic, 5, metadata="nöte") == 0
    assert wire.committed(group, topic) == (5, "nöte", 0)
    assert wire.commit(group, topic, 2) == 0
    assert wire.commit(group, topic, 3, metadata="x" * 4097) == 12
    assert wire.commit(group, "nowhere", 3) == 3
    lag = "SELECT group_name, committed_offset FROM topics.lag WHERE topic = %s"
    assert broker.sql(lag, topic) == [(group, 2)]


def test_members_are_of_one_kind(broker, wire):
    group = topic = broker.topic()
    broker.produce(topic, "v")
    poll = "SELECT 1 FROM topics.poll(%s, %s, 'worker')"
    broker.as_guest(poll, topic, group)
    assert wire.call(join_request(group, topic)).error_code == 23
    assert wire.commit(group, topic, 1) == 25
    broker.as_guest("SELECT topics.leave(%s, %s, 'worker')", topic, group)

    settle(wire, topic)
    for query in (poll, "SELECT 1 FROM topics.consume(%s, %s)"):
        with pytest.raises(psycopg.Error, match="Kafka"):
            broker.as_guest(query, topic, group)


@pytest.mark.parametrize("note", ["", "a\0b", "\1 marked", "\0" * 4096])
@pytest.mark.parametrize("leader_epoch", [-1, 7])
def test_metadata_and_leader_epoch_come_back(broker, wire, note, leader_epoch):
    group = topic = broker.topic()
    assert commit(wire, group, topic, 0, leader_epoch=leader_epoch, note=note) == 0
    assert committed(wire, topic, group) == [(0, leader_epoch, note)]


def test_a_leader_epoch_goes_with_its_offset(broker, wire):
    group = topic = broker.topic()
    broker.produce(topic, "a", "b")
    assert commit(wire, group, topic, 1, leader_epoch=1, note="kept") == 0
    broker.as_guest("SELECT * FROM topics.consume(%s, %s)", topic, group)
    assert committed(wire, topic, group) == [(2, -1, "kept")]


def test_an_empty_group_that_never_committed_can_be_deleted(broker, wire):
    group = topic = broker.topic()
    assert wire.call(LeaveGroupRequest[0](group, settle(wire, topic))).error_code == 0
    wait_until(lambda: not broker.sql("SELECT FROM topics.groups WHERE topic = %s", topic), "it")
    assert state(wire, group) == "Empty"
    assert wire.call(ListGroupsRequest[0]()).groups.count((group, "consumer")) == 1
    assert wire.call(DeleteGroupsRequest[0]([group, group])).results == [(group, 0), (group, 69)]
    assert (group, "consumer") not in wire.call(ListGroupsRequest[0]()).groups
