"""Members in several sessions: fencing, long polls and rebalancing."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from group_support import FENCED, Client

from cluster import wait_until
from pooler import pgbouncer


@pytest.fixture
def connect(dsn):
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(Client(dsn))


@pytest.fixture
def client(connect):
    return connect()


def sleepers(db):
    return db.execute(
        """SELECT pid FROM pg_stat_activity WHERE datname = current_database()
           AND backend_type = 'client backend' AND wait_event_type = 'Extension'"""
    ).fetchall()


@pytest.fixture
def in_background(db, connect):
    """Runs a function of a new client in a thread, and returns once that sleeps in a wait."""

    def start(function):
        before = len(sleepers(db))
        future = threads.submit(function, connect())
        wait_until(lambda: len(sleepers(db)) > before or future.done(), "the call to sleep")
        assert not future.done(), future.result()
        return future

    with ThreadPoolExecutor() as threads:
        yield start
        db.execute(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
               WHERE datname = current_database() AND pid <> pg_backend_pid()"""
        )


def poll_until_records(member):
    def poll(client):
        while not (deliveries := client.poll(member, wait="5 min")):
            pass
        return deliveries

    return poll


def values(records):
    return sorted(record.value for record in records)


def test_a_former_owner_cannot_rewind_the_group(client, connect):
    client.create(1)
    client.sql("SELECT topics.produce('t', NULL, n::text) FROM generate_series(1, 50) n")
    former = connect()
    stale = former.poll("a", 10)
    assert client.ack(client.time_out_others("b"))

    assert not former.ack(stale)
    assert not former.nack(stale[0], "1 hour")
    with pytest.raises(psycopg.Error) as raised:
        former.heartbeat("a")
    assert raised.value.sqlstate == FENCED
    assert client.value("SELECT committed_offset FROM topics.lag") == 50
    assert client.value("SELECT state FROM topics.lanes") == "caught up"


def test_consume_fences_a_member_that_has_timed_out(client):
    client.create(1)
    client.produce("k", "v")
    stale = client.poll("a")
    client.configure(session_timeout="10ms")
    assert values(wait_until(client.consume, "the time-out")) == ["v"]
    assert not client.ack(stale)


def test_a_new_owner_waits_for_an_ack_that_is_not_yet_committed(client, connect):
    client.create(1)
    client.produce("k", "first")
    client.produce("k", "second")
    former = connect()
    first = former.poll("a", 1)
    client.configure(session_timeout="10ms")
    with former.connection.transaction():
        assert former.ack(first)
        client.sql("SELECT pg_sleep(0.012)")
        assert client.poll("b") == []
        assert client.sql("SELECT state, member, locking_pid FROM topics.lanes") == [
            ("locked", "b", former.value("SELECT pg_backend_pid()"))
        ]
    assert values(client.poll("b")) == ["second"]


def test_a_rebalance_stops_only_the_lanes_that_move(client):
    client.create(6)
    for member in "abab":
        client.poll(member)
    for partition in range(6):
        client.produce(None, str(partition), partition)
    of_a, of_b = client.poll("a"), client.poll("b")

    # "a" hands over at its next poll, while "b" is slow and keeps everything.
    assert client.poll("c") == []
    assert values(client.poll("a")) == ["0", "1"]
    assert [client.ack([delivery]) for delivery in of_a] == [True, True, False]
    assert values(client.poll("c")) == ["2"]
    assert client.ack(of_b)
    assert client.shares() == {"a": [0, 1], "b": [3, 4, 5], "c": [2]}


def test_a_long_poll_holds_up_nothing(client, in_background):
    client.create(2)
    waiting = in_background(poll_until_records("a"))

    # It hands over a partition without being asked twice.
    client.poll("b")
    wait_until(lambda: client.shares() == {"a": [0], "b": [1]}, "the hand-over")
    client.produce(None, "for b", 1)
    assert client.ack(client.poll("b"))
    assert client.lag() == 0

    client.heartbeat("a")
    client.sql("SELECT topics.pause('t', 'g')")
    client.sql("SELECT topics.resume('t', 'g')")
    client.configure(lanes=2)
    client.sql("SELECT topics.seek('t', 'g', 'latest')")
    client.sql("SELECT topics.resize('t', 3)")
    client.leave("b")
    assert not waiting.done()

    client.produce("k", "for a", 2)
    assert values(waiting.result(120)) == ["for a"]


def test_a_long_poll_returns_in_time_for_a_heartbeat(client):
    client.create(1, session_timeout="200ms")
    client.poll("a")
    last_seen = "SELECT last_seen FROM topics.members"
    before = client.value(last_seen)
    with client.connection.transaction():
        client.sql("SET LOCAL statement_timeout = '2 min'")
        assert client.poll("a", wait="5 min") == []
    assert client.value(last_seen) > before


def test_a_long_poll_takes_over_from_a_member_that_times_out(client, in_background):
    client.create(1)
    client.produce("k", "v")
    client.poll("a")
    waiting = in_background(poll_until_records("b"))
    client.configure(session_timeout="500ms")
    assert [(each.value, each.attempt) for each in waiting.result(120)] == [("v", 2)]


def test_a_long_poll_wakes_when_its_group_resumes(client, in_background):
    client.create(1)
    client.sql("SELECT topics.pause('t', 'g')")
    client.produce("k", "v")
    waiting = in_background(poll_until_records("a"))
    client.sql("SELECT topics.resume('t', 'g')")
    assert values(waiting.result(120)) == ["v"]


def test_a_long_poll_can_be_cancelled_and_its_topic_dropped(db, client, in_background):
    client.create(1)
    waiting = in_background(poll_until_records("a"))
    db.execute("SELECT pg_cancel_backend(%s)", wait_until(lambda: sleepers(db), "the poll")[0])
    assert isinstance(waiting.exception(120), psycopg.errors.QueryCanceled)

    waiting = in_background(poll_until_records("a"))
    client.sql("SELECT topics.drop_topic('t')")
    assert isinstance(waiting.exception(120), psycopg.errors.UndefinedObject)


def test_wait_and_read_wake_at_a_commit(client, in_background):
    client.create(1)
    waiting = in_background(lambda other: other.value("SELECT topics.wait('t', 'g', '5 min')"))
    reading = in_background(
        lambda other: other.sql("SELECT * FROM topics.read('t', 0, wait => '5 min')")
    )
    client.produce("k", "v")
    assert waiting.result(120) is True
    assert values(reading.result(120)) == values(client.consume()) == ["v"]


def test_the_pooler_moves_a_client_between_servers_and_resets_them(cluster, database):
    with pgbouncer(cluster, database) as dsn, Client(dsn) as one, Client(dsn) as another:
        with another.connection.transaction():
            another.sql("SELECT 1")
            one.sql("SET work_mem = '77MB'")
        assert len({one.value("SELECT pg_backend_pid()") for _ in range(200)}) > 1
        assert "77MB" not in {one.value("SHOW work_mem") for _ in range(10)}
