"""A reply that confirms a write comes no sooner than an SQL commit would return."""

import contextlib

import kafka
import pytest
from kafka.protocol.admin import AlterConfigsRequest
from kafka.protocol.commit import OffsetCommitRequest
from kafka_support import PATIENCE, Broker, batch, produce_request, produced

from cluster import wait_until

WAITING = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
WAITING += " AND backend_type LIKE 'pg_topics kafka%'"


@pytest.fixture(scope="module")
def server():
    with Broker() as broker:
        yield broker


@pytest.fixture
def topic(server):
    name = server.topic()
    server.produce(name, *"abc")
    return name


@contextlib.contextmanager
def absent_standby(server):
    server.reload_and_wait({"synchronous_standby_names": "absent"})

    # The setting counts only once the checkpointer has published it.
    server.sql("CHECKPOINT")
    try:
        yield
    finally:
        server.reload_and_wait({"synchronous_standby_names": ""})


def waiting_worker(server, wire):
    """Fails if the reply comes instead."""
    found = wait_until(lambda: server.sql(WAITING) or wire.has_input(), "the commit", PATIENCE)
    assert not wire.has_input()
    return found[0][0]


def send_plain(wire, topic):
    wire.send(produce_request(topic, batch(b"v")))
    return lambda: produced(wire.receive())[0]


def send_idempotent(wire, topic):
    wire.send(produce_request(topic, batch(b"v", producer=7, sequence=0)))
    return lambda: produced(wire.receive())[0]


def send_commit(wire, topic):
    wire.send(OffsetCommitRequest[2](topic, -1, "", -1, [(topic, [(0, 2, "")])]))
    return lambda: wire.receive().topics[0][1][0][1]


def send_setting(wire, topic):
    wire.send(AlterConfigsRequest[0]([(2, topic, [("retention.ms", "3600000")])], False))
    return lambda: wire.receive().resources[0][0]


RETRIABLE = {send_plain: 7, send_idempotent: 7, send_commit: 14, send_setting: 7}


@pytest.mark.parametrize("send", RETRIABLE)
def test_neither_a_canceled_commit_nor_its_repeat_is_confirmed(server, topic, send):
    with server.wire() as wire:
        with absent_standby(server):
            for _ in ("first", "repeat"):
                error = send(wire, topic)
                server.sql("SELECT pg_cancel_backend(%s)", waiting_worker(server, wire))
                assert error() == RETRIABLE[send]
            error = send(wire, topic)
            waiting_worker(server, wire)
        assert error() == 0
    if send is send_idempotent:
        assert server.values(topic) == [b"a", b"b", b"c", b"v"]


@pytest.mark.parametrize("send", [send_idempotent, send_commit])
@pytest.mark.parametrize("ending", ["terminate", "restart"])
def test_repeat_waits_after_its_worker_has_gone(server, topic, send, ending):
    with contextlib.ExitStack() as stack:
        with absent_standby(server):
            wire = stack.enter_context(server.wire())
            send(wire, topic)
            pid = waiting_worker(server, wire)
            if ending == "terminate":
                server.sql("SELECT pg_terminate_backend(%s)", pid)
            else:
                server.restart()
                server.wait_for_listener()
            assert wire.is_closed()

            wire = stack.enter_context(server.wire())
            error = send(wire, topic)
            waiting_worker(server, wire)
        assert error() == 0


def test_real_producer_retries_until_it_is_safe(server, topic):
    producer = kafka.KafkaProducer(bootstrap_servers=server.address, acks="all", retries=5)
    with contextlib.closing(producer):
        with absent_standby(server):
            sent = producer.send(topic, b"v")
            [(pid,)] = wait_until(lambda: server.sql(WAITING), "the commit")
            server.sql("SELECT pg_cancel_backend(%s)", pid)
            wait_until(lambda: len(server.values(topic)) == 4, "the local commit")
            wait_until(lambda: sent.is_done or server.sql(WAITING), "the retry")
            assert not sent.is_done
        sent.get(PATIENCE)


def test_cancel_between_commits_costs_nothing(server, topic):
    with server.wire() as wire:
        assert wire.commit(topic, topic, 1) == 0
        server.sql("SELECT pg_cancel_backend(%s)", server.pid_of("group worker"))
        assert wire.commit(topic, topic, 2) == 0


@pytest.mark.parametrize("send", [send_plain, send_commit, send_setting])
def test_the_clients_own_synchronous_commit_applies(new_broker, send):
    broker = new_broker({"synchronous_commit": "local"})
    topic = broker.topic()
    broker.produce(topic, *"abc")
    with absent_standby(broker), broker.wire() as wire:
        assert send(wire, topic)() == 0
    broker.sql("ALTER ROLE guest SET synchronous_commit = remote_apply")
    with absent_standby(broker), broker.wire() as wire:
        assert wire.produce(topic, batch(b"v"), acks=1)[0] == 0
        send(wire, topic)
        waiting_worker(broker, wire)


def test_the_superusers_synchronous_commit_does_not(new_broker):
    broker = new_broker()
    topic = broker.topic()
    broker.sql("ALTER ROLE postgres SET synchronous_commit = off")
    broker.restart()
    broker.wait_for_listener()
    with absent_standby(broker), broker.wire() as wire:
        send_plain(wire, topic)
        waiting_worker(broker, wire)
