"""Acks and nacks: in any order, from workers that share a name, and as signs of life."""

import random
import time

import psycopg
import pytest
from group_support import NEVER, Client

from cluster import wait_until


@pytest.fixture
def dsn(cluster, database):
    """With no pooler, as these tests depend on their sessions.  None should wait for a lock."""
    cluster.sql(f"ALTER DATABASE {database} SET statement_timeout = '30s'")
    return cluster.dsn(database)


@pytest.fixture
def client(dsn):
    with Client(dsn) as client:
        yield client


@pytest.fixture
def other(dsn):
    with Client(dsn) as client:
        yield client


def fill(client, count):
    client.sql(
        "SELECT count(topics.produce('t', n::text, n::text)) FROM generate_series(1, %s) n", count
    )


def offsets(records):
    return sorted(record.offset for record in records)


def stored_ranges(client):
    return client.value("SELECT count(*) FROM topics_data.done_range")


def with_dead_letters(client, partitions=1, **config):
    client.sql("SELECT topics.create_topic('dead')")
    client.create(partitions, dead_letter_topic="dead", **config)


def dead_letters(client):
    return [row.value for row in client.sql("SELECT value FROM topic.dead")]


@pytest.mark.parametrize("lanes", [1, 3])
def test_scattered_acks_match_a_model(client, lanes):
    """With repeats, receipts of older polls, nacks of what is done, and rollbacks."""
    chance = random.Random(lanes)
    with_dead_letters(client, lanes=lanes, max_attempts=1_000_000)
    fill(client, 600)
    pending = set(range(600))
    held = client.poll("a", 1000)
    most_stored = 0
    while pending:
        fresh = [each for each in held if each.offset in pending]
        chosen = chance.sample(fresh, min(len(fresh), chance.choice([1, 1, 3, 20])))
        chosen += chance.sample(held, 1)
        commits = chance.random() < 0.8
        with client.connection.transaction(force_rollback=not commits):
            if chance.random() < 0.5:
                assert client.ack(chosen)
            else:
                receipts = [each.receipt for each in chosen]
                client.sql("SELECT topics.ack(r) FROM unnest(%s::text[]) r", receipts)
            assert client.nack(chance.choice(chosen), "1 hour")
        pending -= set(offsets(chosen) if commits else [])
        most_stored = max(most_stored, stored_ranges(client))
        [(committed, lag)] = client.sql("SELECT committed_offset, lag FROM topics.lag")
        assert lag == len(pending)
        assert lanes > 1 or committed == min(pending, default=600)
        if chance.random() < 0.2:
            again = client.poll("a", 1000)
            assert offsets(again) == sorted(pending)
            held += again
    assert most_stored > 50 and stored_ranges(client) == 0


def test_scattered_acks_survive_changes_of_lanes_but_not_a_seek(client):
    client.create(1, lanes=2)
    fill(client, 400)
    pending = set(range(400))
    for lanes, step in [(3, 3), (2, 4), (1, 5), (2, 3)]:
        deliveries = client.poll("a", 1000)
        assert offsets(deliveries) == sorted(pending)
        assert client.ack(deliveries[1::step]) and stored_ranges(client) > 0
        pending -= set(offsets(deliveries[1::step]))
        client.leave("a")
        client.configure(lanes=lanes)
    deliveries = client.poll("a", 1000)
    assert offsets(deliveries) == sorted(pending) and client.ack(deliveries[1::2])
    client.sql("SELECT topics.seek('t', 'g', 'earliest')")
    deliveries = client.poll("a", 1000)
    assert offsets(deliveries) == list(range(400)) and client.ack(deliveries[1::3])
    assert stored_ranges(client) > 0
    client.sql("SELECT topics.drop_group('t', 'g')")
    assert stored_ranges(client) == 0


def test_many_stored_ranges_that_add_up_to_one_are_folded(client):
    client.create(1)
    fill(client, 200)
    stuck, *rest = client.poll("a")
    assert client.ack(rest[::2]) and client.ack(rest[1::2]) and stored_ranges(client) > 100
    assert offsets(client.poll("a")) == [0] and stored_ranges(client) == 0
    assert client.ack([stuck]) and client.lag() == 0


def wal_of_answers(client, call, order):
    client.sql("SELECT topics.seek('t', 'g', 'earliest')")
    receipts = order([each.receipt for each in client.poll("a", 4000)])
    [explained] = client.value(
        f"EXPLAIN (ANALYZE, WAL, FORMAT JSON) SELECT {call} FROM unnest(%s::text[]) r", receipts
    )
    return explained["Plan"]["WAL Bytes"]


def test_the_order_of_answers_hardly_changes_their_wal(client):
    client.create(1)
    fill(client, 4000)
    in_order = wal_of_answers(client, "topics.ack(r)", list)
    for order in (lambda r: random.Random(1).sample(r, len(r)), lambda r: r[1::2] + r[::2]):
        assert wal_of_answers(client, "topics.ack(r)", order) < 3 * in_order
        assert client.lag() == 0
    assert wal_of_answers(client, "topics.nack(r, '1 hour', 'down')", list) < 3 * in_order


def test_no_record_comes_before_its_delay_however_many_are_nacked(client):
    client.create(1)
    fill(client, 40)
    deliveries = client.poll("a")
    not_before = {}
    for delivery in random.Random(1).sample(deliveries, 40):
        delay = delivery.offset * 0.01
        not_before[delivery.offset] = time.time() + delay
        assert client.nack(delivery, f"{delay} s")
    while not_before:
        again = client.poll("a", wait="10s")
        assert all(time.time() >= not_before.pop(each.offset) for each in again)
        assert client.ack(again)


def test_workers_that_share_a_name_make_no_dead_letter(client, other):
    with_dead_letters(client, 2)
    client.produce("k", "slow", 0)
    first = client.poll("a")
    attempts = [[each.attempt for each in worker.poll("a")] for worker in [other, client] * 5]
    assert attempts == [[2], [3], [4], [5]] + [[]] * 6

    client.produce("k", "elsewhere", 1)
    [elsewhere] = other.poll("a")
    assert client.ack([*first, elsewhere])
    assert dead_letters(client) == [] and client.lag() == 0


def test_a_long_poll_sleeps_through_a_last_attempt_and_then_gives_up(client):
    with_dead_letters(client, max_attempts=2)
    client.produce("k", "fatal")
    client.produce("k", "next")
    assert [len(client.poll("a")) for _ in range(2)] == [2, 1]
    started = time.time()
    assert client.poll("a", wait="100ms") == [] and time.time() - started >= 0.1
    client.configure(session_timeout="300ms")
    [delivery] = wait_until(lambda: client.poll("a", wait="10s"), "the lane to move on")
    assert delivery.value == "next" and dead_letters(client) == ["fatal"]


def test_a_last_attempt_is_repeated_once_if_its_lane_changes_hands(client):
    with_dead_letters(client, max_attempts=2)
    client.produce("k", "v")
    assert [len(client.poll("a")) for _ in range(3)] == [1, 1, 0]
    client.leave("a")
    assert [each.attempt for each in client.poll("b")] == [3]
    client.leave("b")
    assert client.poll("c") == [] and dead_letters(client) == []


@pytest.mark.parametrize("restarted", [False, True])
def test_heartbeats_extend_a_last_attempt_unless_the_worker_has_restarted(
    dsn, client, other, restarted
):
    with_dead_letters(client, max_attempts=2)
    client.produce("k", "v")
    assert [len(client.poll("a")) for _ in range(2)] == [1, 1]
    time.sleep(1)
    client.configure(session_timeout="1s")
    with Client(dsn) as newcomer:
        (newcomer if restarted else client).heartbeat("a")
    assert other.poll("a") == []
    assert dead_letters(client) == (["v"] if restarted else [])


def test_heartbeats_cannot_extend_a_last_attempt_for_ever(client):
    with_dead_letters(client, max_attempts=2)
    client.produce("k", "v")
    assert [len(client.poll("a")) for _ in range(2)] == [1, 1]
    client.configure(session_timeout="50ms")
    beat_and_poll = """SELECT topics.heartbeat('t', 'g', 'a'), count(*)
                       FROM topics.poll('t', 'g', 'a')"""
    wait_until(lambda: client.sql(beat_and_poll) and dead_letters(client), "a dead letter")


@pytest.mark.parametrize("answer", ["ack", "nack"])
def test_an_answer_keeps_a_member_alive(client, other, answer):
    client.create(1)
    fill(client, 2)
    first, second = client.poll("a")
    assert other.poll("b") == []
    time.sleep(1.2)
    client.configure(session_timeout="1s")
    assert client.ack([first]) if answer == "ack" else client.nack(first)
    assert other.poll("b") == []
    assert client.ack([second])

    wait_until(lambda: other.poll("b") or "a" not in other.shares(), "a to time out")
    client.configure(session_timeout=NEVER)
    assert not client.ack([second])


def test_an_open_ack_does_not_block_its_members_polls(client, other):
    client.create(2, session_timeout="10ms")
    client.produce("k", "v", 0)
    deliveries = client.poll("a")
    time.sleep(0.02)
    other.sql("SET lock_timeout = '5s'")
    with client.connection.transaction():
        assert client.ack(deliveries)
        assert other.poll("a") == []


def test_a_drop_waits_for_a_group_that_is_naming_the_topic(client, other):
    client.sql("SELECT topics.create_topic('dead')")
    client.create(1)
    other.sql("SET lock_timeout = '50ms'")
    with client.connection.transaction():
        client.configure(dead_letter_topic="dead")
        with pytest.raises(psycopg.errors.LockNotAvailable):
            other.sql("SELECT topics.drop_topic('dead')")
    with pytest.raises(psycopg.errors.DependentObjectsStillExist):
        other.sql("SELECT topics.drop_topic('dead')")


def test_a_locked_dead_letter_topic_holds_up_no_poll(client, other):
    with_dead_letters(client, 2, max_attempts=2, session_timeout="10ms")
    client.produce("k", "fatal", 0)
    assert [len(client.poll("a")) for _ in range(2)] == [1, 1]
    client.produce("k", "healthy", 1)
    time.sleep(0.02)
    client.sql("SET lock_timeout = '5s'")
    with other.connection.transaction():
        other.sql("SELECT topics.set_types('dead', 'bytea', 'bytea')")
        [healthy] = client.poll("a")
        assert client.ack([healthy])
    assert client.poll("a") == [] and dead_letters(client) == [b"fatal"]


def test_a_reason_that_is_not_utf8_does_not_block_a_dead_letter(cluster, database):
    name = f"{database}_ascii"
    cluster.sql(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE 'C'")
    with Client(cluster.dsn(name) + " client_encoding=UTF8") as client:
        client.sql("CREATE EXTENSION pg_topics")
        with_dead_letters(client, max_attempts=1)
        client.produce("k", "v")
        client.sql(r"SELECT topics.nack(receipt, '0', E'\xff') FROM topics.poll('t', 'g', 'a')")
        reason = client.value("SELECT headers -> 'dead_letter.reason' FROM topic.dead")
    cluster.sql(f"DROP DATABASE {name} WITH (FORCE)")
    assert reason == {"base64": "/w=="}


def test_the_largest_record_can_become_a_dead_letter(client):
    with_dead_letters(client, max_attempts=1)
    client.sql("""SELECT topics.configure('t', '{"max_record_bytes": "64MB"}')""")
    client.sql("SELECT topics.produce('t', NULL, repeat('x', 64 << 20))")
    client.sql(
        "SELECT topics.nack(receipt, '0', repeat('y', 5000)) FROM topics.poll('t', 'g', 'a')"
    )
    assert client.value("SELECT length(value) FROM topic.dead") == 64 << 20
