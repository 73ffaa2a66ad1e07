"""Groups of one name that belong to different roles, on different topics."""

import contextlib
from types import SimpleNamespace

import kafka
import pytest
from kafka.protocol.admin import DescribeGroupsRequest, ListGroupsRequest
from kafka.protocol.group import (
    HeartbeatRequest,
    JoinGroupRequest,
    LeaveGroupRequest,
    SyncGroupRequest,
)
from kafka_support import PATIENCE, Broker, join_request

from cluster import wait_until


@pytest.fixture(scope="module")
def server():
    with Broker() as broker:
        for role in ("alice", "mallory"):
            broker.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'secret'")
        yield broker


@pytest.fixture
def case(server):
    """Each role owns the group on its own topic.  The role "guest" owns both topics."""
    with server.wire() as alice, server.wire() as mallory, server.wire() as guest:
        case = SimpleNamespace(alice=alice, mallory=mallory, guest=guest, group=server.new_name())
        case.hers, case.other = server.topic(), server.topic()
        for role, wire, topic in (("alice", alice, case.hers), ("mallory", mallory, case.other)):
            server.produce(topic, "v")
            server.sql(f"GRANT SELECT ON topic.{topic} TO {role}")
            assert wire.login(role, "secret").error_code == 0
            assert wire.commit(case.group, topic, 0) == 0
        yield case


def join_alone(wire, group, topics):
    """Returns the id of a member that leads a group of one."""
    joined = wire.call(join_request(group, topics))
    assert (joined.error_code, len(joined.members)) == (0, 1)
    sync = SyncGroupRequest[0](group, joined.generation_id, joined.member_id, [])
    assert wire.call(sync).error_code == 0
    return joined.member_id


def heartbeat(wire, group, member):
    return wire.call(HeartbeatRequest[0](group, 1, member)).error_code


def members(wire, group):
    [(error, *_, found)] = wire.call(DescribeGroupsRequest[0]([group])).groups
    assert error == 0
    return {member[0] for member in found}


def listed(wire, group):
    return [name for name, _ in wire.call(ListGroupsRequest[0]()).groups].count(group)


def test_real_consumers_of_both_roles_read(server, case):
    join_alone(case.mallory, case.group, case.other)
    consumer = kafka.KafkaConsumer(
        case.hers,
        bootstrap_servers=server.address,
        group_id=case.group,
        consumer_timeout_ms=PATIENCE * 1000,
        security_protocol="SASL_PLAINTEXT",
        sasl_mechanism="SCRAM-SHA-256",
        sasl_plain_username="alice",
        sasl_plain_password="secret",
    )
    with contextlib.closing(consumer):
        assert next(consumer).value == b"v"
        consumer.commit()
    assert case.alice.committed(case.group, case.hers) == (1, "", 0)


@pytest.mark.parametrize("names_her_topic", [False, True])
def test_neither_sees_or_disturbs_the_other(server, case, names_her_topic):
    group = case.group
    theirs = join_alone(case.mallory, group, [case.other] + [case.hers] * names_her_topic)
    assert members(case.alice, group) == set()
    assert listed(case.alice, group) == 1
    assert case.alice.commit(group, case.hers, 1) == 0

    hers = join_alone(case.alice, group, case.hers)
    assert heartbeat(case.alice, group, hers) == heartbeat(case.mallory, group, theirs) == 0
    assert case.alice.commit(group, case.hers, 0, 1, hers) == 0
    assert case.alice.commit(group, case.hers, 0) == 25
    assert case.mallory.call(LeaveGroupRequest[0](group, hers)).error_code == 30
    assert (members(case.alice, group), members(case.mallory, group)) == ({hers}, {theirs})
    assert members(case.guest, group) == {hers, theirs}
    assert listed(case.guest, group) == 1
    leased = "SELECT topic, member FROM topics.members WHERE group_name = %s"
    expected = {(case.hers, hers), (case.other, theirs)}
    wait_until(lambda: set(server.sql(leased, group)) == expected, "the leases", PATIENCE)


def test_other_protocols_do_not_keep_consumers_out_and_are_never_split(case):
    connect = JoinGroupRequest[0](case.group, 600000, "", "connect", [("default", b"")])
    assert case.mallory.call(connect).error_code == 0
    assert case.alice.call(connect).error_code == 30
    join_alone(case.alice, case.group, case.hers)


def test_roles_that_share_a_stored_group_share_the_live_one(case):
    hers = join_alone(case.alice, case.group, case.hers)
    assert case.guest.commit(case.group, case.hers, 0) == 25
    case.guest.send(join_request(case.group, case.hers))
    wait_until(lambda: heartbeat(case.alice, case.group, hers) == 27, "the rebalance", PATIENCE)
    assert len(case.alice.call(join_request(case.group, case.hers, hers)).members) == 2
    assert case.guest.receive().leader_id == hers


def test_nobody_leads_a_member_whose_topics_it_may_not_read(case):
    theirs = join_alone(case.mallory, case.group, case.other)
    hers = join_alone(case.alice, case.group, case.hers)
    both = join_alone(case.guest, case.group, [case.hers, case.other])
    assert heartbeat(case.mallory, case.group, theirs) == 25
    assert heartbeat(case.alice, case.group, hers) == 25
    assert case.mallory.call(join_request(case.group, case.other)).error_code == 30
    assert heartbeat(case.guest, case.group, both) == 0


def test_one_role_cannot_use_up_the_memory_for_members(case):
    padding = [("default", bytes(64 * 2**20))]
    joined = [
        case.mallory.call(JoinGroupRequest[0](f"full{n}", 600000, "", "connect", padding))
        for n in range(5)
    ]
    assert [each.error_code for each in joined] == [0, 0, 0, 0, 81]
    join_alone(case.alice, case.group, case.hers)
    for n, each in enumerate(joined[:4]):
        assert case.mallory.call(LeaveGroupRequest[0](f"full{n}", each.member_id)).error_code == 0
