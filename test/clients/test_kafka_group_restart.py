"""Groups' members outlast the listener, and the settings that time them."""

import os
import signal

import pytest
from consumer_support import UNKNOWN_MEMBER_ID, Consumer, commit, committed, converge, describe
from kafka.protocol.group import LeaveGroupRequest, SyncGroupRequest
from kafka_support import Broker, join_request
from test_kafka_groups import heartbeat, settle, state

from cluster import wait_until

DELAY = "pg_topics.kafka_initial_rebalance_delay"
SESSION = "pg_topics.kafka_consumer_session_timeout"


@pytest.fixture(scope="module")
def server():
    with Broker() as started:
        yield started


def restart(server, mode="fast"):
    server.restart(mode=mode)
    server.wait_for_listener()
    return server


def crash(server):
    return restart(server, "immediate")


def end_listener(server):
    listener = server.pid_of("listener")
    os.kill(listener, signal.SIGTERM)
    wait_until(lambda: server.pid_of("listener") != listener, "another listener")
    server.wait_for_listener()
    return server


def check_members_outlast(server, fault):
    classic, modern = server.topic(), server.topic(4)
    with server.wire() as wire:
        member = settle(wire, classic)
        first = Consumer(wire, modern, pattern=modern).step()
        second = Consumer(wire, modern, modern, instance="till").step()
        assert first.beat() == 0
        before = describe(wire, modern)

    server = fault(server)
    with server.wire() as wire:
        assert heartbeat(wire, classic, 1, member) == 0
        assert wire.commit(classic, classic, 0, 1, member) == 0
        assert wire.call(SyncGroupRequest[0](classic, 1, member, [])).member_assignment == b"all"

        first.wire = second.wire = wire
        assert describe(wire, modern) == before
        assert (first.beat(full=False), first.commit(modern, 0, partition=3)) == (0, 0)
        assert second.step().numbers() == []
        first.owned = first.assigned
        converge(first, second)
        assert (first.numbers(), second.numbers()) == ([0, 1], [2, 3])
        assert describe(wire, modern).epoch == before.epoch


@pytest.mark.parametrize(
    "fault", [restart, crash, pytest.param(end_listener, marks=pytest.mark.slow)]
)
def test_members_outlast(server, fault):
    check_members_outlast(server, fault)


@pytest.mark.slow
def test_members_outlast_a_failover(new_broker):
    primary = new_broker()
    standby = new_broker(standby_of=primary)

    def fail_over(_):
        standby.wait_for_replay(primary)
        primary.stop("immediate")
        standby.promote()
        standby.wait_for_listener()
        return standby

    check_members_outlast(primary, fail_over)


def test_an_answer_waits_until_it_is_saved(server):
    group = topic = server.topic()
    with server.wire() as wire, server.wire() as other, server.connect() as locker:
        with locker.transaction():
            locker.execute("LOCK topics_data.kafka_member IN SHARE MODE")
            wire.send(join_request(group, topic))
            wait_until(lambda: state(other, group) == "CompletingRebalance", "the generation")
            assert not wire.has_input()
        assert wire.receive().generation_id == 1


@pytest.mark.slow
def test_groups_go_on_while_they_cannot_be_saved(server):
    group = topic = server.topic()
    saved = "SELECT count(*) FROM topics_data.kafka_member WHERE name = %s"
    with server.wire() as wire, server.connect() as locker, locker.transaction():
        locker.execute("LOCK topics_data.kafka_member IN SHARE MODE")
        member = settle(wire, topic)
        assert server.value(saved, group) == 0
    wait_until(lambda: server.value(saved, group) == 1, "the group to be saved")
    with crash(server).wire() as wire:
        assert wire.commit(group, topic, 0, 1, member) == 0


@pytest.mark.slow
def test_an_empty_group_without_offsets_is_forgotten(server):
    unused, used = server.topic(), server.topic()
    age = "UPDATE topics_data.kafka_group SET emptied_at = emptied_at - interval '11 min'"
    with server.wire() as wire:
        Consumer(wire, unused, unused).step().leave()
        member = Consumer(wire, used, used).step()
        assert member.commit(used, 0) == 0
        member.leave()
    wait_until(lambda: not server.sql("SELECT FROM topics.groups WHERE topic = %s", unused), "it")
    server.sql(age)
    with restart(server).wire() as wire:
        wait_until(lambda: describe(wire, unused).error == 69, "the group to be forgotten")
        assert describe(wire, used).state == "Empty"


def test_a_rebalance_goes_on_and_the_departed_stay_away(server):
    group = topic = server.topic()
    with server.wire() as wire, server.wire() as other:
        leader = settle(wire, topic)
        other.send(join_request(group, topic))
        wait_until(lambda: state(wire, group) == "PreparingRebalance", "the rebalance")
        wire.call(join_request(group, topic, leader))
        follower = other.receive().member_id
        assert wire.call(LeaveGroupRequest[0](group, leader)).error_code == 0
        silent = Consumer(wire, f"{group}-silent", topic).step()
    server.configure({SESSION: "100ms"})
    with restart(server).wire() as wire:
        assert heartbeat(wire, group, 2, leader) == UNKNOWN_MEMBER_ID
        assert heartbeat(wire, group, 2, follower) == 27
        assert wire.call(join_request(group, topic, follower)).generation_id == 3

        silent.wire = wire
        assert silent.step().interval == 33
        wait_until(lambda: describe(wire, silent.group).state == "Empty", "its session to end", 20)
    server.reload_and_wait({SESSION: "45s"})


def test_members_that_start_together_need_one_rebalance(server):
    group = topic = server.topic()
    server.reload_and_wait({DELAY: "1s"})
    with server.wire() as first, server.wire() as second:
        first.send(join_request(group, topic))
        wait_until(lambda: state(second, group) == "PreparingRebalance", "the first")
        assert second.call(join_request(group, topic)).generation_id == 1
        assert len(first.receive().members) == 2

        server.reload_and_wait({DELAY: "1h"})
        assert first.call(join_request(f"{group}-hasty", topic, rebalance=50)).generation_id == 1
    server.reload_and_wait({DELAY: 0})
    boot = "SELECT boot_val FROM pg_settings WHERE name = %s"
    assert server.value(boot, DELAY) == "3000"


@pytest.mark.slow
def test_a_dump_has_offsets_but_no_members_or_leader_epochs(new_broker):
    source, target = new_broker(), new_broker()
    group = topic = source.topic()
    with source.wire() as wire:
        member = Consumer(wire, group, topic).step()
        assert commit(wire, group, topic, 0, 0, member.id, member.epoch, 1, "a\0b") == 0
    dump = target.write_file("dump.sql", source.client("pg_dump").stdout)
    target.client("psql", "--set=ON_ERROR_STOP=1", "--file", str(dump))
    with restart(target).wire() as wire:
        member.wire = wire
        assert member.beat() == UNKNOWN_MEMBER_ID
        assert committed(wire, topic, group) == [(0, -1, "a\0b")]
