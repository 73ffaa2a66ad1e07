"""Logins, privileges, TLS, limits and bad requests."""

import contextlib
import random
import socket
import ssl
import struct
import subprocess

import kafka
import pytest
from kafka.protocol.admin import (
    AlterConfigsRequest,
    ApiVersionRequest,
    CreatePartitionsRequest,
    CreateTopicsRequest,
    DeleteGroupsRequest,
    DeleteTopicsRequest,
    DescribeConfigsRequest,
    DescribeGroupsRequest,
    ListGroupsRequest,
)
from kafka.protocol.group import LeaveGroupRequest
from kafka.protocol.metadata import MetadataRequest
from kafka_support import (
    PATIENCE,
    Broker,
    batch,
    encode,
    fetch_request,
    frame,
    join_request,
    produce_request,
)

from cluster import accepts_connections, free_port, wait_until

ROLES = """
    CREATE ROLE alice LOGIN PASSWORD 'secret' IN ROLE guest;
    CREATE ROLE mallory LOGIN PASSWORD 'secret';
    CREATE ROLE "a,b=c" LOGIN PASSWORD 'secret';
    CREATE ROLE locked NOLOGIN PASSWORD 'secret';
    CREATE ROLE expired LOGIN PASSWORD 'secret' VALID UNTIL '2000-01-01';
    CREATE ROLE outsider LOGIN PASSWORD 'secret';
    CREATE ROLE passwordless LOGIN;
    REVOKE CONNECT ON DATABASE postgres FROM PUBLIC;
    GRANT CONNECT ON DATABASE postgres TO guest, mallory, "a,b=c", locked, expired, passwordless;
"""
REFUSED = [
    ("alice", "wrong"),
    ("nobody", "secret"),
    pytest.param("alice" + "e" * 100, "secret", id="overlong"),
    ("locked", "secret"),
    ("expired", "secret"),
    ("outsider", "secret"),
    ("passwordless", ""),
]


@pytest.fixture(scope="module")
def guarded():
    """Refuses anonymous clients."""
    with Broker({"pg_topics.kafka_anonymous_role": ""}) as broker:
        broker.sql(ROLES)
        yield broker


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """The same with TLS.  Its certificate's path is in .certificate."""
    directory = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout server.key -out server.crt"
    names = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command.split() + names, cwd=directory, check=True, capture_output=True)
    with Broker({"pg_topics.kafka_anonymous_role": ""}) as broker:
        broker.sql(ROLES)
        for name in ("server.key", "server.crt"):
            broker.write_file(name, (directory / name).read_text())
        broker.restart({"pg_topics.kafka_tls": "on"})
        broker.wait_for_listener()
        broker.certificate = directory / "server.crt"
        broker.tls = ssl.create_default_context(cafile=broker.certificate)
        yield broker


def sasl_options(protocol, mechanism):
    settings = [f"security.protocol={protocol}", f"sasl.mechanism={mechanism}"]
    return [f"-X{each}" for each in [*settings, "sasl.username=alice", "sasl.password=secret"]]


def test_scram_with_real_clients(guarded):
    topic = guarded.topic()
    guarded.kcat(*sasl_options("sasl_plaintext", "SCRAM-SHA-256"), "-P", "-t", topic, input="a\n")
    producer = kafka.KafkaProducer(
        bootstrap_servers=guarded.address,
        security_protocol="SASL_PLAINTEXT",
        sasl_mechanism="SCRAM-SHA-256",
        sasl_plain_username="alice",
        sasl_plain_password="secret",
    )
    with contextlib.closing(producer):
        producer.send(topic, b"b").get(PATIENCE)
    assert guarded.values(topic) == [b"a", b"b"]


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_tls_with_kcat(secure, mechanism):
    options = [*sasl_options("sasl_ssl", mechanism), f"-Xssl.ca.location={secure.certificate}"]
    topic = secure.topic()
    lines = "".join(f"{n:01000}\n" for n in range(5000))
    secure.kcat(*options, "-P", "-t", topic, input=lines)
    assert secure.kcat(*options, "-C", "-c", "5000", "-t", topic) == lines


@pytest.mark.parametrize(("user", "password"), REFUSED)
def test_refused_logins(secure, user, password):
    with secure.wire(secure.tls) as wire:
        assert wire.login(user, password).error_code == 58
        assert wire.is_closed()
    with secure.wire(secure.tls) as wire:
        assert wire.handshake("PLAIN") == 0
        assert wire.authenticate(f"\0{user}\0{password}").error_code == 58
        assert wire.is_closed()


@pytest.mark.parametrize(
    ("mechanism", "token"),
    [("PLAIN", t) for t in ("", "\0alice", "postgres\0alice\0secret", "\0alice\0secret\0")]
    + [("SCRAM-SHA-256", t) for t in ("", "n,", "n,,n=alice", "n,a=postgres,n=alice,r=x", "p=x,,")],
)
def test_malformed_tokens(secure, mechanism, token):
    with secure.wire(secure.tls) as wire:
        assert wire.handshake(mechanism) == 0
        assert wire.authenticate(token).error_code == 58


def test_tls_port_refuses_plain_text(secure):
    with secure.wire() as wire, pytest.raises((ConnectionError, struct.error)):
        wire.call(ApiVersionRequest[0]())


def test_sasl_rules(guarded):
    with guarded.wire() as wire:
        assert wire.handshake("PLAIN") == 33
    with guarded.wire() as wire:
        assert wire.authenticate("n,,n=alice,r=x").error_code == 34
    with guarded.wire() as wire:
        assert wire.login("a=2Cb=3Dc", "secret").error_code == 0
        assert wire.handshake("SCRAM-SHA-256") == 34
    with guarded.wire() as first, guarded.wire() as second:
        salts = {wire.scram_challenge("nobody").split(",")[1] for wire in (first, second)}
        assert len(salts) == 1


@pytest.mark.parametrize("half_way", [False, True])
def test_nothing_without_login(guarded, half_way):
    topic = guarded.topic()
    guarded.produce(topic, "private")
    requests = [
        MetadataRequest[0]([]),
        fetch_request(topic, 0),
        produce_request(topic, batch(b"v")),
    ]
    for request in requests:
        with guarded.wire() as wire:
            if half_way:
                wire.scram_challenge("alice")
            wire.send(request)
            assert wire.is_closed()
    assert guarded.values(topic) == [b"private"]


def test_privileges_apply_to_every_request(guarded):
    group = topic = guarded.topic()
    guarded.produce(topic, "private")
    with guarded.wire() as owner, guarded.wire() as wire:
        owner.login("alice", "secret")
        wire.login("mallory", "secret")
        assert owner.commit(group, topic, 1) == 0
        assert wire.call(MetadataRequest[0]([])).topics == []
        answers = wire.call(MetadataRequest[0]([topic, "unmade"])).topics
        assert answers == [(29, topic, []), (3, "unmade", [])]
        assert wire.produce(topic, batch(b"v")) == (29, -1)
        assert wire.fetch(topic, 0) == (29, -1, [])
        assert wire.list_offset(topic, -1) == (29, -1, -1)
        assert wire.commit(group, topic, 0) == 29
        assert wire.committed(group, topic) == (-1, "", 29)
        assert wire.call(join_request(group, topic)).error_code == 30
        assert wire.call(DescribeConfigsRequest[1]([(2, topic, None)], False)).resources[0][0] == 29

        guarded.sql(f"GRANT SELECT, INSERT ON topic.{topic} TO mallory")
        assert wire.produce(topic, batch(b"v")) == (0, 1)
        assert wire.fetch(topic, 1) == (0, 2, [(1, b"v")])
        assert wire.commit(group, topic, 0) == 30
        assert wire.committed(group, topic) == (-1, "", 30)
        assert wire.call(DeleteTopicsRequest[1]([topic], 0)).topic_error_codes == [(topic, 29)]
        assert wire.call(AlterConfigsRequest[0]([(2, topic, [])], False)).resources[0][0] == 29
        grow = CreatePartitionsRequest[0]([(topic, (2, []))], 0, False)
        assert wire.call(grow).topic_errors[0][1] == 29
        create = CreateTopicsRequest[2]([("unmade", 1, 1, [], [])], 0, False)
        assert wire.call(create).topic_errors[0][1] == 29

        for has_members in (False, True):
            if has_members:
                member = owner.call(join_request(group, topic)).member_id
                assert wire.call(LeaveGroupRequest[0](group, member)).error_code == 30
            assert wire.call(join_request(group, topic)).error_code == 30
            assert wire.call(ListGroupsRequest[0]()).groups == []
            assert wire.call(DescribeGroupsRequest[0]([group])).groups[0][0] == 30
            assert wire.call(DeleteGroupsRequest[0]([group])).results == [(group, 30)]

        guarded.sql(f"REVOKE ALL ON topic.{topic} FROM mallory")
        assert wire.produce(topic, batch(b"v")) == (29, -1)
        assert wire.fetch(topic, 0) == (29, -1, [])
        assert owner.committed(group, topic) == (1, "", 0)


def test_anonymous_role_is_never_a_superuser(new_broker):
    broker = new_broker()
    topic = broker.topic()
    with broker.wire() as before, broker.wire() as after:
        assert before.produce(topic, batch(b"v")) == (0, 0)
        broker.sql("ALTER ROLE guest SUPERUSER")
        with contextlib.suppress(ConnectionError):
            assert before.produce(topic, batch(b"v"))[0] != 0
            assert before.fetch(topic, 0)[2] == []
        after.send(MetadataRequest[0]([]))
        assert after.is_closed()
        assert before.is_closed()
    broker.sql("ALTER ROLE guest NOSUPERUSER")
    with broker.wire() as wire:
        assert wire.list_offset(topic, -1) == (0, -1, 1)
        broker.reload({"pg_topics.kafka_anonymous_role": ""})
        assert wire.is_closed()
    assert broker.values(topic) == [b"v"]


def test_other_addresses_need_tls(new_cluster):
    address = f"0.0.0.0:{free_port()}"
    settings = {"pg_topics.kafka_database": "postgres", "pg_topics.kafka_listen": address}
    cluster = new_cluster(settings, preload=True)
    wait_until(lambda: f'"{address}" without TLS' in cluster.log(), "the refusal")
    assert "listening for Kafka" not in cluster.log()


def test_bad_requests_close_only_their_connection(broker, wire):
    topic = broker.topic()
    good = [produce_request(topic, batch(b"v")), fetch_request(topic, 0), join_request("g", topic)]
    bad = [frame(b""), struct.pack(">i", -1), struct.pack(">i", 2**31 - 1), b"GET / HTTP/1.1\r\n"]
    bad += [frame(struct.pack(">hhih", key, 0, 1, 0)) for key in (-1, 24, 68, 76, 1000)]
    bad += [frame(struct.pack(">hhih", 3, 99, 1, 0))]
    bad += [frame(struct.pack(">hhihi", 3, 1, 1, 0, 2**31 - 1))]
    for request in good:
        content = encode(request)[4:]
        bad += [frame(content[:cut]) for cut in range(1, len(content), 3)]
    generator = random.Random(1)
    bad += [frame(generator.randbytes(100)) for _ in range(20)]
    for data in bad:
        with broker.wire() as victim:
            victim.call(MetadataRequest[1]([]))
            victim.socket.sendall(data)
            assert victim.is_closed(), data
    assert wire.produce(topic, batch(b"v")) == (0, 0)


def test_future_api_versions_gets_an_answer(wire):
    wire.socket.sendall(frame(struct.pack(">hhih", 18, 99, 1, 0)))
    assert wire.read_frame()[4:6] == struct.pack(">h", 35)
    advertised = {key for key, *_ in wire.call(ApiVersionRequest[0]()).api_versions}
    assert advertised.isdisjoint({76, 88})  # share groups, and the Streams protocol


def test_slow_clients_stall_nobody(broker, wire):
    topic = broker.topic()
    broker.sql(
        "SELECT topics.produce(%s, 'k', md5(n::text)) FROM generate_series(1, 20000) n", topic
    )
    request = encode(produce_request(topic, batch(b"v")))
    with broker.wire() as deaf, broker.wire() as halting:
        for _ in range(100):
            deaf.send(fetch_request(topic, 0))
        for byte in request[:-1]:
            halting.socket.sendall(bytes([byte]))
            assert wire.list_offset(topic, -1) == (0, -1, 20000)
        halting.socket.sendall(request[-1:])
        halting.read_frame()
        assert wire.list_offset(topic, -1) == (0, -1, 20001)
        for _ in range(100):
            assert len(deaf.receive().topics[0][1][0][-1]) > 500000


def test_size_limit_before_login(guarded):
    with guarded.wire() as wire:
        wire.socket.sendall(struct.pack(">i", 20000))
        assert wire.is_closed()


def test_limits_on_size_connections_and_time(new_broker):
    limits = {"pg_topics.kafka_max_connections": 200, "pg_topics.kafka_max_request_size": "64kB"}
    broker = new_broker(limits)
    topic = broker.topic()
    with broker.wire() as wire:
        assert wire.produce(topic, batch(b"x" * 60000)) == (0, 0)
        wire.socket.sendall(struct.pack(">i", 70000))
        assert wire.is_closed()

    with contextlib.ExitStack() as stack:
        wires = [stack.enter_context(broker.wire()) for _ in range(200)]
        for wire in wires[1:]:
            assert wire.list_offset(topic, -1) == (0, -1, 1)
        assert stack.enter_context(broker.wire()).is_closed()

        wires[1].send(fetch_request(topic, 1, wait=PATIENCE * 4000))
        wires[2].send(fetch_request(topic, 1, wait=PATIENCE * 4000))
        wires[2].socket.shutdown(socket.SHUT_WR)
        assert wires[2].is_closed()
        broker.reload({"authentication_timeout": "1s"})
        assert wires[0].is_closed()
        broker.reload({"pg_topics.kafka_idle_timeout": "1s"})
        assert all(wire.is_closed() for wire in wires[2:])
        assert not wires[1].has_input()
    assert accepts_connections(broker.kafka_port)


def test_large_requests_and_responses_over_tls(secure):
    topic = secure.topic(config='{"max_record_bytes": "4MB"}')
    with secure.wire(secure.tls) as wire:
        assert wire.login("alice", "secret").error_code == 0
        for offset, size in enumerate([20_000, 40_000, 300_000, 3_000_000]):
            assert wire.produce(topic, batch(b"v" * size)) == (0, offset)
            assert wire.fetch(topic, offset) == (0, offset + 1, [(offset, b"v" * size)])
