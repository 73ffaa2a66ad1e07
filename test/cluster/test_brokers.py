"""What each broker of a cluster answers by itself.  These tests need no Citus."""

import contextlib
import itertools
import re
import struct

import pytest
from broker_support import metadata
from kafka.protocol.admin import CreatePartitionsRequest, ListGroupsRequest
from kafka.protocol.commit import GroupCoordinatorRequest
from kafka.protocol.fetch import FetchRequest
from kafka.protocol.produce import ProduceRequest
from kafka_support import (
    PATIENCE,
    Broker,
    array,
    batch,
    call_by_hand,
    fetch_request,
    fetched,
    join_request,
    produced,
    string,
)

from plain_nodes import PlainNodes

LEADER_NOT_AVAILABLE, NOT_LEADER = 5, 6
LOAD_IN_PROGRESS, COORDINATOR_NOT_AVAILABLE, NOT_COORDINATOR = 14, 15, 16
POLICY_VIOLATION, FENCED_LEADER_EPOCH = 44, 74

numbers = itertools.count()


class PlainBrokers(PlainNodes):
    def _start(self, settings):
        return Broker(settings, tcp=True)

    def survey(self):
        """Does for each node what its survey worker would."""
        rows = [node.value("SELECT topics_data.describe_broker()::text") for node in self.nodes]
        for node in self.nodes:
            node.sql("SELECT topics_data.note_brokers(%s::jsonb)", f"[{','.join(rows)}]")

    def topic(self, owners):
        name = f"spread_{next(numbers)}"
        self.nodes[0].as_guest("SELECT topics.create_topic(%s, %s)", name, len(owners))
        self.distribute(name, owners)
        for node in self.nodes:
            metadata(node, name)
        return name


@pytest.fixture(scope="module")
def shared():
    with PlainBrokers() as cluster:
        cluster.nodes[0].topic()  # so that the nodes number their topics differently
        yield cluster


@pytest.fixture
def brokers(shared):
    shared.survey()
    return shared


def leaders(node, topic):
    """Each partition's error, leader and leader epoch."""
    return [(p[0], p[2], p[3]) for p in metadata(node, topic).topics[0][3]]


def topic_id(node, topic):
    name = bytes([len(topic) + 1]) + topic.encode()
    with node.wire() as wire:
        reply = call_by_hand(wire, 3, 12, b"\0\2" + bytes(16) + name + b"\0\0\0\0")
    return re.search(re.escape(b"\0\0" + name) + b"(.{16})", reply, re.DOTALL)[1]


def epoch_end(wire, topic, current, epoch):
    """OffsetForLeaderEpoch's error, epoch and offset."""
    body = array([string(topic) + array([struct.pack(">iii", 0, current, epoch)])])
    error, _, *found = struct.unpack(">hiiq", call_by_hand(wire, 23, 2, body)[-18:])
    return error, *found


def test_every_broker_describes_the_same_cluster(brokers):
    first, second = brokers.nodes
    alone = metadata(first).cluster_id
    topic = brokers.topic([1, 0])
    for node in brokers.nodes:
        answer = metadata(node, topic)
        assert [b[::2] for b in answer.brokers] == [(1, first.kafka_port), (2, second.kafka_port)]
        assert (answer.cluster_id, answer.controller_id) == (alone, 1)
        assert leaders(node, topic) == [(0, 2, 1), (0, 1, 1)]
    assert topic_id(first, topic) == topic_id(second, topic)


def test_a_stopped_node_leaves_only_its_own_partitions_without_a_leader(brokers):
    topic = brokers.topic([1, 0])
    for node in brokers.nodes:
        node.sql("UPDATE topics_data.kafka_broker SET address = NULL, timeline = 3")
    first, second = brokers.nodes
    assert leaders(first, topic) == [(LEADER_NOT_AVAILABLE, -1, 3), (0, 1, 1)]
    assert [b[0] for b in metadata(second, topic).brokers] == [2]

    # Only the controller knows whether such a topic exists, so none is made here.
    assert metadata(second, "new", create=True).topics[0][0] == LEADER_NOT_AVAILABLE
    with second.wire() as wire:
        assert wire.call(GroupCoordinatorRequest[0]("g")).error_code == COORDINATOR_NOT_AVAILABLE


def test_a_broker_refuses_another_nodes_partition(brokers):
    topic = brokers.topic([1])
    with brokers.nodes[0].wire() as stranger, brokers.nodes[1].wire() as owner:
        assert stranger.produce(topic, batch(b"1"))[0] == NOT_LEADER
        assert stranger.fetch(topic, 0)[0] == NOT_LEADER
        assert stranger.list_offset(topic, -1)[0] == NOT_LEADER
        assert epoch_end(stranger, topic, -1, 1)[0] == NOT_LEADER
        trim = array([string(topic) + array([struct.pack(">iq", 0, 0)])]) + struct.pack(">i", 5000)
        assert call_by_hand(stranger, 21, 0, trim)[-1] == NOT_LEADER
        assert owner.produce(topic, batch(b"1")) == (0, 0)
        assert owner.fetch(topic, 0) == (0, 1, [(0, b"1")])


def test_a_hand_over_ends_waiting_fetches_and_raises_the_epoch(brokers):
    topic = brokers.topic([0])
    old, new = brokers.nodes

    def in_session(session, epoch, wait, partitions):
        wanted = [(topic, partitions)] if partitions else []
        return FetchRequest[7](-1, wait, 1, 2**20, 0, session, epoch, wanted, [])

    with contextlib.ExitStack() as stack:
        waiting, idle, wire = (stack.enter_context(node.wire()) for node in (old, old, new))
        session = idle.call(in_session(0, 0, 0, [(0, 0, -1, 2**20)])).session_id
        assert idle.call(in_session(session, 1, 0, [])).topics == []
        idle.send(in_session(session, 2, 4000 * PATIENCE, []))
        waiting.send(fetch_request(topic, 0, wait=4000 * PATIENCE))
        assert leaders(old, topic) == [(0, 1, 1)]
        assert not waiting.has_input()

        for node in brokers.nodes:
            node.sql("UPDATE topics_data.topic SET epoch_bases = '{1}' WHERE name = %s", topic)
        brokers.set_owners(topic, [1])
        assert fetched(waiting.receive())[0] == NOT_LEADER
        assert idle.receive().topics[0][1][0][1] == NOT_LEADER
        assert leaders(old, topic) == leaders(new, topic) == [(0, 2, 2)]
        assert wire.produce(topic, batch(b"1")) == (0, 0)
        assert epoch_end(wire, topic, 1, 1)[0] == FENCED_LEADER_EPOCH
        assert epoch_end(wire, topic, 2, 2) == (0, 2, 1)


def test_a_producer_waits_for_a_hand_over_that_is_committing(brokers):
    topic = brokers.topic([0])
    with brokers.nodes[1].connect(autocommit=False) as move, brokers.nodes[1].wire() as wire:
        move.execute("SELECT topics_data.set_owners(%s, '{1}')", [topic])
        assert wire.produce(topic, batch(b"1"), timeout=200)[0] == 7  # REQUEST_TIMED_OUT
        move.commit()
        assert wire.produce(topic, batch(b"1")) == (0, 0)


def test_the_controller_coordinates_every_group(brokers):
    topic = brokers.topic([1])
    first, second = brokers.nodes
    for node in brokers.nodes:
        with node.wire() as wire:
            found = wire.call(GroupCoordinatorRequest[0]("g"))
            assert (found.coordinator_id, found.port) == (1, first.kafka_port)
    with second.wire() as wire:
        assert wire.call(join_request("g", topic)).error_code == NOT_COORDINATOR
        assert wire.commit("g", topic, 0) == NOT_COORDINATOR
        assert wire.committed("g", topic)[2] == NOT_COORDINATOR
        assert wire.call(ListGroupsRequest[0]()).groups == []

    # Without Citus the owner cannot be reached, and that must not pass for a commit, or for none.
    with first.wire() as wire:
        assert wire.commit("g", topic, 0) == LOAD_IN_PROGRESS
        assert wire.committed("g", topic)[::2] == (-1, LOAD_IN_PROGRESS)


def test_transactions_and_new_partitions_are_refused(brokers):
    topic = brokers.topic([0])
    with brokers.nodes[0].wire() as wire:
        request = ProduceRequest[7]("txn", -1, 5000, [(topic, [(0, batch(b"1"))])])
        assert produced(wire.call(request))[0] == POLICY_VIOLATION
        grown = wire.call(CreatePartitionsRequest[0]([(topic, (2, None))], 5000, False))
        assert grown.topic_errors[0][1] == POLICY_VIOLATION
        assert "distributed" in grown.topic_errors[0][2]
