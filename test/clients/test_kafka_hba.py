"""pg_hba.conf, pg_ident.conf and client certificates on the Kafka port."""

import contextlib
import os
import signal
import socket
import ssl
import struct
import subprocess

import kafka
import psycopg
import pytest
from kafka.protocol.metadata import MetadataRequest
from kafka_support import PATIENCE, Broker, batch, produce_request, produced

from cluster import wait_until

ROLES = """
    CREATE ROLE staff;
    CREATE ROLE alice LOGIN PASSWORD 'secret' IN ROLE guest, staff;
    CREATE ROLE bob LOGIN PASSWORD 'secret' IN ROLE guest;
    CREATE ROLE "é" LOGIN PASSWORD 'secret';
    ALTER ROLE postgres PASSWORD 'secret';
    SET password_encryption = md5;
    CREATE ROLE old LOGIN PASSWORD 'secret';
"""
ANYONE = "host all all all scram-sha-256"
SUBJECTS = {"alice": "/CN=alice", "billing": "/O=Shop/CN=bob.example.com", "revoked": "/CN=bob"}


@pytest.fixture(scope="module")
def plain():
    with Broker(tcp=True) as broker:
        broker.sql(ROLES)
        yield broker


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority and what it has signed, and "forged", which signed itself."""
    directory = tmp_path_factory.mktemp("keys")

    def openssl(command):
        subprocess.run(f"openssl {command}".split(), cwd=directory, check=True, capture_output=True)

    def make(name, subject, options=""):
        key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        openssl(f"req -x509 {key} -out {name}.crt -subj {subject} {options}")

    signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
    make("ca", "/CN=authority", "-addext keyUsage=keyCertSign,cRLSign")
    make("forged", "/CN=alice")
    make("server", "/CN=127.0.0.1", f"{signed} -addext subjectAltName=IP:127.0.0.1")
    for name, subject in SUBJECTS.items():
        make(name, subject, signed)
    (directory / "index").touch()
    (directory / "ca.conf").write_text("[ca]\ndefault_ca=a\n[a]\ndatabase=index\ndefault_md=sha256")
    authority = "ca -config ca.conf -cert ca.crt -keyfile ca.key"
    openssl(f"{authority} -revoke revoked.crt")
    openssl(f"{authority} -gencrl -crldays 2 -out ca.crl")
    return directory


@pytest.fixture(scope="module")
def secure(keys):
    with Broker() as broker:
        broker.sql(ROLES)
        for name in ("server.key", "server.crt", "ca.crt", "ca.crl"):
            broker.write_file(name, (keys / name).read_text())
        files = {"ssl_ca_file": "ca.crt", "ssl_crl_file": "ca.crl"}
        broker.restart({"pg_topics.kafka_tls": "on"} | files)
        broker.wait_for_listener()
        yield broker


def tls(keys, name=None):
    context = ssl.create_default_context(cafile=keys / "ca.crt")
    if name:
        context.load_cert_chain(keys / f"{name}.crt", keys / f"{name}.key")
    return context


def refusal(broker, user="alice", password="secret", **options):
    """What a SCRAM client is told; None if it gets in."""
    with broker.wire(**options) as wire:
        response = wire.login(user, password)
        assert response.error_code == 0 or wire.is_closed()
        return response.error_message if response.error_code else None


def sql_port_admits(broker, user):
    try:
        address = {"host": "127.0.0.1", "port": broker.port, "dbname": "postgres"}
        psycopg.connect(**address, user=user, password="secret").close()
    except psycopg.OperationalError:
        return False
    return True


def role_of(broker, wire):
    """Makes a request, and returns the role that it was made as; None if it was refused."""
    port = wire.socket.getsockname()[1]
    try:
        wire.call(MetadataRequest[1]([]))
    except (ConnectionError, ssl.SSLError):
        return None
    return broker.value("SELECT role FROM topics.kafka_connections WHERE client_port = %s", port)


def role_without_sasl(broker, context=None):
    with broker.wire(context) as wire:
        return role_of(broker, wire)


@pytest.mark.parametrize(
    ("lines", "admitted"),
    [
        ([], ""),
        (["host all postgres all reject", ANYONE], "alice bob"),
        ([ANYONE, "host all postgres all reject"], "alice bob postgres"),
        (["host all +staff 127.0.0.1/32 md5"], "alice"),
        (["host template1,sameuser all samehost password"], "postgres"),
        (["host all all 10.0.0.0/8 scram-sha-256", "host replication all all trust"], ""),
        (["hostssl all alice all md5", "hostnossl all bob all md5"], "bob"),
        (["host all bob localhost reject", "host all all localhost md5"], "alice postgres"),
        (["host all all .example.com md5"], ""),
    ],
)
def test_both_ports_admit_the_same_roles(plain, lines, admitted):
    plain.set_rules(*lines)
    for user in ("alice", "bob", "postgres"):
        assert sql_port_admits(plain, user) == (user in admitted)
        assert (refusal(plain, user) is None) == (user in admitted)


def test_regular_expressions_read_names_as_on_the_sql_port(plain):
    if int(plain.value("SHOW server_version_num")) < 160000:
        pytest.skip("they came in PostgreSQL 16")
    plain.set_rules("host all /^é$ all reject", ANYONE)
    for _ in ("reloaded", "inherited"):
        assert not sql_port_admits(plain, "é")
        assert "rejects" in refusal(plain, "é")
        restart_listener(plain)


def test_the_clients_address_counts(plain):
    plain.set_rules("host all all 127.0.0.2/32 scram-sha-256")
    assert refusal(plain, source="127.0.0.2") is None
    assert "no pg_hba.conf entry" in refusal(plain)


def test_a_rejected_client_cannot_test_passwords(plain):
    plain.set_rules("host all all all reject")
    assert refusal(plain) == refusal(plain, password="wrong") == refusal(plain, "nobody")
    assert (
        'The role is "alice", and the connection does not use TLS. It matched line 2' in plain.log()
    )
    options = "security.protocol=sasl_plaintext sasl.mechanism=SCRAM-SHA-256 sasl.username=postgres"
    with pytest.raises(AssertionError, match=r"pg_hba\.conf rejects"):
        plain.kcat(
            *(f"-X{each}" for each in options.split()), "-Xsasl.password=secret", "-L", "-m2"
        )


def test_trust_still_needs_the_password(plain):
    plain.set_rules("host all all all trust")
    assert "wrong user name or password" in refusal(plain, "postgres", "wrong")
    assert refusal(plain, "postgres") is None


def test_other_methods_are_refusals(plain):
    plain.set_rules("host all all all ident")
    assert 'method "ident"' in refusal(plain)
    assert 'Kafka login failed: pg_hba.conf asks for method "ident"' in plain.log()


def test_anonymous_role_needs_a_trust_line(plain):
    for lines in ([], [ANYONE], ["host all guest all reject", "host all all all trust"]):
        plain.set_rules(*lines)
        assert role_without_sasl(plain) is None
    assert '"guest" needs a "trust" line in place of line 2, or above it' in plain.log()
    plain.set_rules("host postgres guest 127.0.0.1/32 trust", ANYONE)
    assert role_without_sasl(plain) == "guest"
    assert not sql_port_admits(plain, "guest")


def restart_listener(broker):
    pid = broker.pid_of("listener")
    broker.sql("SELECT pg_terminate_backend(%s, 60000)", pid)
    broker.wait_for_listener()


def test_rules_are_those_of_the_last_good_reload(plain):
    plain.set_rules("host all alice all md5")
    plain.set_rules("host all bob all md5", "this is no rule")
    assert (refusal(plain, "alice"), bool(refusal(plain, "bob"))) == (None, True)
    plain.write_file("pg_hba.conf", f"local all all trust\n{ANYONE}\n")
    restart_listener(plain)
    assert (refusal(plain, "alice"), bool(refusal(plain, "bob"))) == (None, True)
    plain.reload_and_wait()
    assert refusal(plain, "bob") is None


def test_a_slow_name_server_delays_only_those_who_need_it(plain):
    topic = plain.topic()
    plain.set_rules("host all bob 127.0.0.1/32 md5", "host all all localhost trust")
    assert refusal(plain, "alice") is None
    resolver = plain.pid_of("login worker")
    os.kill(resolver, signal.SIGSTOP)
    with plain.wire() as small, plain.wire() as large, plain.wire() as other:
        try:
            small.send(produce_request(topic, batch(b"v")))
            large.send(produce_request(topic, batch(b"v" * 20000)))
            assert other.login("bob", "secret").error_code == 0
            assert other.produce(topic, batch(b"v")) == (0, 0)
            assert not small.has_input() and not large.has_input()
        finally:
            os.kill(resolver, signal.SIGCONT)
        assert {produced(small.receive()), produced(large.receive())} == {(0, 1), (0, 2)}


def sql_port_challenge(broker, user):
    """The salt and iterations."""

    def receive():
        _, length = struct.unpack(">ci", stream.read(5))
        return stream.read(length - 4)

    with socket.create_connection(("127.0.0.1", broker.port), PATIENCE) as connection:
        stream = connection.makefile("rb")
        startup = f"user\0{user}\0database\0postgres\0\0".encode()
        connection.sendall(struct.pack(">ihh", len(startup) + 8, 3, 0) + startup)
        receive()
        first = b"SCRAM-SHA-256\0" + struct.pack(">i", 9) + b"n,,n=,r=x"
        connection.sendall(b"p" + struct.pack(">i", len(first) + 4) + first)
        return receive()[4:].decode().split(",")[1:]


@pytest.mark.parametrize("user", ["alice", "nobody", "old", "guest", "nö", "n" * 100])
def test_salts_do_not_show_who_exists(plain, user):
    plain.set_rules(ANYONE)
    with plain.wire() as wire:
        assert wire.scram_challenge(user).split(",")[1:] == sql_port_challenge(plain, user)


def test_password_that_saslprep_changes(secure, keys):
    secure.set_rules(ANYONE)
    secure.sql("CREATE ROLE prepared LOGIN PASSWORD 'pass²wort'")
    assert refusal(secure, "prepared", "pass²wort", tls=tls(keys))
    assert "Give the client normalize(password, NFKC), or use PLAIN" in secure.log()
    normalized = secure.value("SELECT normalize('pass²wort', NFKC)")
    assert refusal(secure, "prepared", normalized, tls=tls(keys)) is None
    with secure.wire(tls(keys)) as wire:
        assert wire.plain_login("prepared", "pass²wort").error_code == 0


@pytest.mark.parametrize(
    ("line", "user", "error"),
    [
        ("hostssl all all all scram-sha-256", "alice", 0),
        ("hostssl all all all scram-sha-256", "old", 58),
        ("hostssl all all all md5", "old", 0),
        ("hostssl all all localhost password", "alice", 0),
        ("hostnossl all all all password", "alice", 58),
        ("hostssl all all all reject", "alice", 58),
    ],
)
def test_plain_over_tls(secure, keys, line, user, error):
    secure.set_rules(line)
    with secure.wire(tls(keys)) as wire:
        assert wire.plain_login(user, "secret").error_code == error


def test_certificate_with_real_clients(secure, keys):
    secure.set_rules("hostssl all all all cert")
    topic = secure.topic()
    files = {"ca": "ca.crt", "certificate": "alice.crt", "key": "alice.key"}
    options = [f"-Xssl.{kind}.location={keys / name}" for kind, name in files.items()]
    secure.kcat("-Xsecurity.protocol=ssl", *options, "-P", "-t", topic, input="a\n")
    producer = kafka.KafkaProducer(
        bootstrap_servers=secure.address, security_protocol="SSL", ssl_context=tls(keys, "alice")
    )
    with contextlib.closing(producer):
        producer.send(topic, b"b").get(PATIENCE)
    assert secure.values(topic) == [b"a", b"b"]


def test_only_a_good_certificate_for_the_role_logs_in(secure, keys):
    secure.set_rules("hostssl all all all cert")
    assert role_without_sasl(secure, tls(keys, "alice")) == "alice"
    for name in (None, "forged", "revoked", "billing"):
        assert role_without_sasl(secure, tls(keys, name)) is None
    for name, user, error in (("alice", "alice", 0), ("alice", "bob", 58), (None, "alice", 58)):
        with secure.wire(tls(keys, name)) as wire:
            assert wire.plain_login(user, "secret" if error else "unused").error_code == error


def test_certificate_logins_ignore_the_passwords_expiry_but_not_nologin(secure, keys):
    secure.set_rules("hostssl all all all cert")
    secure.sql("ALTER ROLE alice VALID UNTIL '2000-01-01'")
    with secure.wire(tls(keys, "alice")) as wire:
        assert role_of(secure, wire) == "alice"
        secure.sql("ALTER ROLE alice NOLOGIN VALID UNTIL 'infinity'")
        assert wire.is_closed()
    assert role_without_sasl(secure, tls(keys, "alice")) is None
    secure.sql("ALTER ROLE alice LOGIN")


@pytest.mark.parametrize(
    ("options", "mapping", "role"),
    [
        ("all cert map=m", "m bob.example.com alice", "alice"),
        ("localhost cert map=m", r"m /^(.*)\.example\.com$ \1", "bob"),
        ("all cert map=m clientname=DN", 'm "CN=bob.example.com,O=Shop" bob', "bob"),
        ("all cert map=m", "other bob.example.com bob", None),
        ("all cert map=m", "m bob.example.com bob\nm bob.example.com alice", None),
    ],
)
def test_maps_give_a_certificate_its_role(secure, keys, options, mapping, role):
    secure.write_file("pg_ident.conf", mapping + "\n")
    secure.set_rules(f"hostssl all all {options}")
    assert role_without_sasl(secure, tls(keys, "billing")) == role
    if "\n" in mapping:
        wait_until(lambda: "to several roles" in secure.log(), "the reason")
        with secure.wire(tls(keys, "billing")) as wire:
            assert wire.plain_login("bob", "unused").error_code == 0
            assert role_of(secure, wire) == "bob"


def test_certificate_as_well_as_a_password(secure, keys):
    def admits(name, password="secret"):
        return refusal(secure, "alice", password, tls=tls(keys, name)) is None

    secure.set_rules("hostssl all all all scram-sha-256 clientcert=verify-ca")
    assert [admits(name) for name in ("alice", "billing", None)] == [True, True, False]
    secure.set_rules("hostssl all all all scram-sha-256 clientcert=verify-full")
    assert [admits(name) for name in ("alice", "billing", None)] == [True, False, False]
    assert not admits("alice", "wrong")
    assert role_without_sasl(secure, tls(keys, "alice")) is None

    secure.set_rules("hostssl all all all trust clientcert=verify-ca")
    assert role_without_sasl(secure, tls(keys, "alice")) == "guest"
    assert role_without_sasl(secure, tls(keys)) is None
