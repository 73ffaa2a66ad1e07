"""Kafka connections and their roles: the view, limits, read-only settings and being closed."""

import contextlib
import struct

import kafka
import psycopg
import pytest
from kafka.protocol.admin import CreateTopicsRequest, DeleteGroupsRequest, DeleteTopicsRequest
from kafka.protocol.metadata import MetadataRequest
from kafka_support import PATIENCE, Broker, batch, encode, frame, join_request, produce_request

from cluster import wait_until


@pytest.fixture(scope="module")
def server():
    with Broker({"log_connections": "on"}) as broker:
        broker.sql("""
            CREATE ROLE monitor LOGIN IN ROLE pg_read_all_stats;
            CREATE ROLE operator LOGIN IN ROLE pg_signal_backend;
            CREATE ROLE stranger LOGIN;
            CREATE ROLE connectors;
            REVOKE CONNECT ON DATABASE postgres FROM PUBLIC;
            GRANT CONNECT ON DATABASE postgres TO connectors, monitor, operator, stranger;
            CREATE ROLE bystander LOGIN PASSWORD 'secret' IN ROLE guest, connectors;
            ALTER ROLE postgres PASSWORD 'secret';
        """)
        yield broker


@pytest.fixture
def role(server):
    name = f"role_{server.new_name()}"
    server.sql(f"CREATE ROLE {name} LOGIN PASSWORD 'secret' IN ROLE guest, connectors")
    return name


@contextlib.contextmanager
def logged_in(server, role):
    with server.wire() as wire:
        assert wire.login(role, "secret").error_code == 0
        yield wire


def id_of(server, wire):
    find = "SELECT id FROM topics.kafka_connections WHERE client_port = %s"
    return wait_until(lambda: server.sql(find, wire.socket.getsockname()[1]), "its row")[0][0]


def as_role(server, role, query, *parameters):
    with server.connect(user=role) as connection:
        return connection.execute(query, parameters).fetchall()


def test_view_shows_a_real_client(server, role):
    topic = server.topic()
    producer = kafka.KafkaProducer(
        bootstrap_servers=server.address,
        client_id="till-7",
        security_protocol="SASL_PLAINTEXT",
        sasl_mechanism="SCRAM-SHA-256",
        sasl_plain_username=role,
        sasl_plain_password="secret",
    )
    with contextlib.closing(producer):
        producer.send(topic, b"v" * 50000).get(PATIENCE)
        assert server.sql(
            """SELECT client_id, host(client_addr), tls, login_method, last_request,
                      bytes_sent > 0 AND requests > 1 AND last_request_at > connected_at
               FROM topics.kafka_connections WHERE role = %s AND bytes_received > 50000""",
            role,
        ) == [("till-7", "127.0.0.1", False, "SCRAM-SHA-256", "Produce", True)]
    left = "SELECT 1 FROM topics.kafka_connections WHERE role = %s"
    wait_until(lambda: not server.sql(left, role), "the rows to go")
    assert f"Kafka connection authorized: host=127.0.0.1 user={role}" in server.log()


def test_counts_are_exact_and_client_ids_are_made_text(server, role):
    show = "SELECT client_id, requests, bytes_received, bytes_sent FROM topics.kafka_connections"
    with server.wire() as wire:
        show += f" WHERE id = {id_of(server, wire)}"
        assert server.sql(show) == [(None, 0, 0, 0)]
        received = sent = 0
        names = [("kö\n\0".encode(), "kö??"), (b"a\xff", "a?"), (b"x" * 500, "x" * 128)]
        for count, (name, shown) in enumerate(names, 1):
            request = frame(struct.pack(">hhih", 18, 0, 1, len(name)) + name)
            wire.socket.sendall(request)
            received, sent = received + len(request), sent + 4 + len(wire.read_frame())
            row = [(shown, count, received, sent)]
            wait_until(lambda row=row: server.sql(show) == row, f"{row}", PATIENCE)


def test_who_sees_and_ends_a_connection(server, role):
    show = "SELECT role, client_id, client_addr IS NULL, bytes_sent IS NULL, last_request IS NULL"
    show += " FROM topics.kafka_connections WHERE id = %s"
    end = "SELECT topics.terminate_kafka_connection(%s)"
    with logged_in(server, "postgres") as superusers, server.wire() as unknown:
        for ender in (role, "operator", "postgres"):
            with logged_in(server, role) as wire:
                number = id_of(server, wire)
                for viewer in (role, "monitor", "stranger"):
                    hidden = [viewer == "stranger"] * 3
                    assert as_role(server, viewer, show, number) == [(role, "test", *hidden)]
                for other in ("monitor", "stranger"):
                    with pytest.raises(psycopg.errors.InsufficientPrivilege):
                        as_role(server, other, end, number)
                assert as_role(server, ender, end, number) == [(True,)]
                assert wire.is_closed()
            assert server.value(end, number) is False
        for wire in (superusers, unknown):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                as_role(server, "operator", end, id_of(server, wire))
            assert server.value(end, id_of(server, wire))
            assert wire.is_closed()


def test_view_is_empty_without_a_listener(db):
    assert db.execute("SELECT * FROM topics.kafka_connections").fetchall() == []
    assert db.execute("SELECT topics.terminate_kafka_connection(1)").fetchall() == [(False,)]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("ALTER ROLE {} NOLOGIN", "the role is not permitted to log in"),
        ("DROP ROLE {}", "the role does not exist"),
        ("REVOKE connectors FROM {}", "the role lacks the CONNECT privilege"),
        ("ALTER ROLE {} VALID UNTIL '{soon}'", "the role's password has expired"),
    ],
)
def test_closed_when_the_role_may_no_longer_log_in(server, role, change, reason):
    with logged_in(server, role) as wire, logged_in(server, "bystander") as bystander:
        server.sql(change.format(role, soon=server.value("SELECT now() + '1 s'")))
        assert wire.is_closed()
        assert f"closing Kafka connection from 127.0.0.1: {reason}" in server.log()
        bystander.call(MetadataRequest[1]([]))


def test_connection_limit_of_a_role(server, role):
    def refusal():
        with server.wire() as wire:
            return wire.login(role, "secret").error_message

    server.sql(f"ALTER ROLE {role} CONNECTION LIMIT 2")
    with logged_in(server, role) as first:
        with logged_in(server, role), logged_in(server, "bystander"):
            assert "too many connections for the role" in refusal()
        with server.connect(user=role):
            assert "too many connections for the role" in refusal()
        wait_until(lambda: not refusal(), "room")
        first.call(MetadataRequest[1]([]))


def test_one_roles_waiting_changes_leave_an_admin_worker(server, role):
    locked, free = [server.topic() for _ in range(4)], server.topic()
    with contextlib.ExitStack() as stack, server.connect() as session:
        waiting = [stack.enter_context(logged_in(server, role)) for _ in locked]
        with session.transaction():
            for wire, topic in zip(waiting, locked, strict=True):
                session.execute("SELECT topics.produce(%s, 'k', 'v')", [topic])
                wire.send(DeleteTopicsRequest[1]([topic], 300_000))
            with logged_in(server, "bystander") as wire:
                assert wire.call(DeleteTopicsRequest[1]([free], 0)).topic_error_codes == [(free, 0)]
        for wire, topic in zip(waiting, locked, strict=True):
            assert wire.receive().topic_error_codes == [(topic, 0)]


def test_limits_of_the_database(new_broker):
    broker = new_broker()
    broker.sql("ALTER ROLE postgres PASSWORD 'secret'; ALTER DATABASE postgres CONNECTION LIMIT 1")
    sessions = "SELECT 1 FROM pg_stat_activity WHERE backend_type = 'client backend' OFFSET 1"
    wait_until(lambda: not broker.sql(sessions, dbname="template1"), "the session to end")
    with broker.wire() as first, broker.wire() as second:
        first.call(MetadataRequest[1]([]))
        second.send(MetadataRequest[1]([]))
        assert second.is_closed()
        assert "too many connections for the database" in broker.log()
        with logged_in(broker, "postgres") as superusers:
            broker.sql("ALTER DATABASE postgres ALLOW_CONNECTIONS off", dbname="template1")
            assert first.is_closed() and superusers.is_closed()


READ_ONLY = "default_transaction_read_only"


def test_read_only_role_reads_and_changes_nothing(server, role):
    group = topic = server.topic()
    with logged_in(server, "bystander") as bystander:
        assert bystander.produce(topic, batch(b"v")) == (0, 0)
        assert bystander.commit(group, topic, 0) == 0
        server.sql(f"ALTER ROLE {role} SET {READ_ONLY} = on")
        with logged_in(server, role) as wire:
            assert wire.fetch(topic, 0) == (0, 1, [(0, b"v")])
            assert wire.committed(group, topic) == (0, "", 0)
            assert wire.produce(topic, batch(b"w")) == (44, -1)
            assert wire.commit(group, topic, 1) == 30
            assert wire.call(join_request("new", topic)).error_code == 30
            assert wire.call(DeleteGroupsRequest[0]([group])).results == [(group, 44)]
            assert wire.call(DeleteTopicsRequest[1]([topic], 0)).topic_error_codes == [(topic, 44)]
            create = CreateTopicsRequest[2]([("unmade", 1, 1, [], [])], 0, False)
            assert wire.call(create).topic_errors[0][1] == 44
            assert wire.call(MetadataRequest[0](["unmade"])).topics[0][0] != 0

            # Their requests share commits.
            for each in (bystander, wire):
                each.socket.sendall(encode(produce_request(topic, batch(b"x"))) * 50)
            for each in (bystander, wire) * 50:
                each.read_frame()
    assert server.values(topic) == [b"v"] + [b"x"] * 50
    assert server.sql("SELECT 1 FROM topics.list WHERE topic = 'unmade'") == []
    assert server.sql("SELECT group_name FROM topics.groups WHERE topic = %s", topic) == [(group,)]
    assert f'{READ_ONLY} is on for role "{role}"' in server.log()


def test_read_only_settings_override_each_other_as_in_sql(new_broker):
    broker = new_broker()
    topic = broker.topic()
    broker.sql("CREATE ROLE alice LOGIN PASSWORD 'secret' IN ROLE guest")

    def alter(command):
        with broker.connect() as connection:
            connection.execute(f"SET {READ_ONLY} = off")
            connection.execute(f"ALTER {command}")

    def check(writes):
        assert as_role(broker, "alice", f"SHOW {READ_ONLY}") == [("off" if writes else "on",)]
        error = 0 if writes else 44
        with logged_in(broker, "alice") as new:
            assert new.produce(topic, batch(b"v"))[0] == error
        wait_until(lambda: old.produce(topic, batch(b"v"))[0] == error, "the open connection")

    # The workers connect as this role, and its setting is not the clients'.
    alter(f"ROLE postgres SET {READ_ONLY} = off")
    broker.restart()
    broker.wait_for_listener()
    with logged_in(broker, "alice") as old:
        check(True)
        broker.reload_and_wait({READ_ONLY: "on"})
        check(False)
        with pytest.raises(AssertionError, match="Policy violation"):
            broker.kcat("-P", "-t", topic, input="v\n")
        scopes = ["ROLE ALL", "DATABASE postgres", "ROLE alice", "ROLE alice IN DATABASE postgres"]
        for scope, value in zip(scopes, ["off", "true", "0", "on"], strict=True):
            alter(f"{scope} SET {READ_ONLY} = '{value}'")
            check(value in ("off", "0"))
