"""Positions against snapshots and the log's end, and what a backend keeps of groups."""

import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

OUT_OF_RANGE = "TP002"


def consume(connection, topic="t", group="g"):
    rows = connection.execute("SELECT value FROM topics.consume(%s, %s, 1000000)", [topic, group])
    return [value for (value,) in rows]


def test_a_group_starts_where_an_imported_snapshot_ends(cluster, database, db):
    db.execute("SELECT topics.create_topic('t')")
    db.execute("SELECT topics.produce('t', NULL, 'in the snapshot')")
    with cluster.connect(database) as exporter:
        exporter.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        [(snapshot,)] = exporter.execute("SELECT pg_export_snapshot()")
        db.execute("SELECT topics.produce('t', NULL, 'after it')")
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        db.execute(f"SET TRANSACTION SNAPSHOT '{snapshot}'")
        db.execute("SELECT topics.create_group('t', 'g', 'latest')")
        db.execute("COMMIT")
    assert consume(db) == ["after it"]


def test_each_row_is_in_the_copy_or_the_stream_and_not_both(cluster, database, db):
    db.execute("SELECT topics.create_topic('t', 2)")
    db.execute("CREATE TABLE item (id serial)")
    stop = threading.Event()

    def write():
        with cluster.connect(database) as writer:
            while not stop.is_set():
                writer.execute(
                    "WITH new AS (INSERT INTO item DEFAULT VALUES RETURNING id)"
                    " SELECT topics.append('t', id::text, id::text), pg_sleep(random() / 200)"
                    " FROM new"
                )

    copies = []
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write) for _ in range(4)]
        try:
            for i in range(30):
                db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
                copies.append([n for (n,) in db.execute("SELECT id FROM item")])
                db.execute("SELECT pg_sleep(0.01)")
                config = f'{{"lanes": {1 + i % 3}}}'
                db.execute("SELECT topics.create_group('t', %s, 'latest', %s)", [f"g{i}", config])
                db.execute("COMMIT")
        finally:
            stop.set()
    for writer in writers:
        writer.result()

    everything = [n for (n,) in db.execute("SELECT id FROM item ORDER BY id")]
    assert 0 < len(copies[-1]) < len(everything)
    for i, copy in enumerate(copies):
        assert sorted(copy + [int(value) for value in consume(db, group=f"g{i}")]) == everything


def commit_beyond_the_end(broker, wire, db, policy):
    """The connection has seen the group caught up, and has that in its cache."""
    topic = broker.topic()
    broker.produce(topic, "a", "b", "c")
    config = f'{{"out_of_range": "{policy}"}}'
    db.execute("SELECT topics.create_group(%s, 'g', config => %s)", [topic, config])
    assert consume(db, topic) == ["a", "b", "c"]
    assert wire.commit("g", topic, 5) == 0
    assert wire.committed("g", topic)[0] == 5
    return topic


def test_a_commit_beyond_the_end_stays_out_of_range(broker, wire):
    with broker.connect() as db:
        topic = commit_beyond_the_end(broker, wire, db, "error")
        for more in [], ["d", "e"], ["f"]:
            for value in more:
                broker.produce(topic, value)
            assert db.execute("SELECT topics.wait(%s, 'g', '0')", [topic]).fetchone() == (True,)
            with pytest.raises(psycopg.Error, match="beyond the end") as raised:
                consume(db, topic)
            assert raised.value.sqlstate == OUT_OF_RANGE
        assert wire.commit("g", topic, 4) == 0
        assert consume(db, topic) == ["e", "f"]


@pytest.mark.parametrize(("policy", "expected"), [("earliest", "abcdef"), ("latest", "")])
def test_a_commit_beyond_the_end_follows_the_policy(broker, wire, policy, expected):
    with broker.connect() as db:
        topic = commit_beyond_the_end(broker, wire, db, policy)
        warnings = []
        db.add_notice_handler(lambda notice: warnings.append(notice.sqlstate))
        broker.produce(topic, "d", "e", "f")
        assert consume(db, topic) == list(expected)
        broker.produce(topic, "g")
        assert consume(db, topic) == ["g"]
    assert warnings == [OUT_OF_RANGE]
    assert f'beyond the end of partition 0 of topic "{topic}"' in broker.log()


def test_peek_works_on_a_standby(new_cluster):
    primary = new_cluster()
    primary.create_database("shop")
    with primary.connect("shop") as db:
        db.execute("SELECT topics.create_topic('t')")
        db.execute("SELECT topics.produce('t', NULL, 'read')")
        consume(db)
        db.execute("SELECT topics.produce('t', NULL, 'unread')")
    with primary.standby() as standby:
        standby.wait_for_replay(primary)
        query = "SELECT array_agg(value) FROM topics.peek('t', %s)"
        assert standby.value(query, "g", dbname="shop") == ["unread"]
        assert standby.value(query, "new", dbname="shop") == ["read", "unread"]


def test_memory_stays_flat_as_others_drop_groups(cluster, database, db):
    db.execute("SELECT topics.create_topic('t', 50)")
    used = []
    with cluster.connect(database) as other:
        for connection in db, other:
            connection.execute("SET synchronous_commit = off")
        for i in range(1500):
            consume(db, group=f"g{i}")
            other.execute("SELECT topics.drop_group('t', %s)", [f"g{i}"])
            if i % 100 == 99:
                used += db.execute(
                    "SELECT sum(total_bytes) FROM pg_backend_memory_contexts"
                    " WHERE name LIKE 'pg_topics group%'"
                ).fetchone()
    assert 0 < max(used) < 200_000
