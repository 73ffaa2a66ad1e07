"""Maintenance beside open transactions, old snapshots, pg_dump and producers."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from maintenance_support import (
    MAINTAIN,
    column,
    create,
    db,
    other,
    restored_values,
    seal,
    unlinked,
    values,
)

from cluster import wait_until

__all__ = ["db", "other"]


@pytest.mark.parametrize("config", [{"retention": "0"}, {"cleanup": "compact"}])
def test_a_prepared_row_is_not_overtaken(db, other, config):
    create(db, **config)
    other.execute("BEGIN; SELECT topics.produce('t', 'prepared', 'p'); PREPARE TRANSACTION 'p'")
    try:
        seal(db, "1", "2")
        db.execute(MAINTAIN)
        [problem] = column(db, "SELECT problem FROM topics.maintenance")
    finally:
        other.execute("COMMIT PREPARED 'p'")
    assert "waiting for a transaction" in problem
    assert values(db) == ["p", "1", "2"]
    db.execute(MAINTAIN)
    assert values(db) == ([] if "retention" in config else ["p", "2"])


def test_an_idle_producer_delays_nothing(db, other):
    create(db, retention="0")
    other.execute("BEGIN; SELECT pg_current_xact_id(), topics.produce('t', 'k', 'late')")
    seal(db, "1")
    db.execute(MAINTAIN)
    assert column(db, "SELECT state FROM topics.segments") == ["active"]
    other.execute("COMMIT")
    assert column(db, 'SELECT "offset" FROM topic.t') == [1]


@pytest.mark.parametrize(
    "locking", ["SELECT FROM {} LIMIT 0", "ALTER MATERIALIZED VIEW {} SET TABLESPACE pg_default"]
)
def test_a_locked_segment_is_left_for_later(db, other, locking):
    create(db, retention_bytes=0)
    seal(db, "1")
    [sealed] = column(db, "SELECT relation::text FROM topics.segments WHERE state = 'sealed'")
    other.execute("BEGIN; " + locking.format(sealed))
    db.execute("SET statement_timeout = '60s'")
    db.execute(MAINTAIN)
    assert column(db, "SELECT to_regclass(%s) IS NOT NULL", sealed) == [True]
    other.execute("COMMIT")
    db.execute(MAINTAIN)
    assert column(db, "SELECT state FROM topics.segments") == ["active"]


def test_a_rewrite_leaves_the_topic_free_and_checks_again(db, other):
    has_new_table = """SELECT FROM pg_locks
                       WHERE pid = %s AND locktype = 'relation' AND mode = 'AccessExclusiveLock'"""
    pid = db.info.backend_pid

    def change_during_the_copy():
        """No copy begins while the topic is locked, so we race a slow one, and may lose."""
        create(db, cleanup="compact", compression="gzip")
        db.execute("""SELECT count(topics.produce('t', (n / 2)::text, md5(n::text)))
                      FROM generate_series(1, 100000) n""")
        db.execute("SELECT topics.roll('t')")
        with ThreadPoolExecutor(1) as pool:
            call = pool.submit(db.execute, MAINTAIN)
            while not call.done() and not other.execute(has_new_table, [pid]).fetchall():
                pass
            other.execute("""BEGIN; SELECT topics.configure('t', '{"cleanup": "delete"}')""")
            in_time = column(other, "SELECT count(*) FROM topic.t") == [100000]
            other.execute("SELECT topics.resize('t', 2); COMMIT")
            call.result()
        if not in_time:
            db.execute("SELECT topics.drop_topic('t')")
            db.execute(MAINTAIN)
        return in_time

    wait_until(change_during_the_copy, "a change during the rewrite")
    assert column(db, "SELECT count(*) FROM topic.t") == [100000]
    tables = "SELECT count(*) FROM pg_matviews WHERE matviewname ~ '^segment_'"
    assert column(db, tables) == column(db, "SELECT count(*) FROM topics.segments") == [3]


def dump(cluster, database, *options):
    return subprocess.run(
        ["pg_dump", *options], env=cluster.env(database), check=True, capture_output=True, text=True
    ).stdout


def test_dumps_from_before_and_after_an_unlinking(cluster, database, db, other):
    create(db, cleanup="compact")
    seal(db, "1", "2")
    other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    [snapshot] = column(other, "SELECT pg_export_snapshot()")
    db.execute(MAINTAIN)
    [table] = unlinked(db)

    before = dump(cluster, database, f"--snapshot={snapshot}")
    with db.transaction():
        # A later dump must not even lock it, as it may be dropped at any moment.
        db.execute(f"ALTER MATERIALIZED VIEW {table} SET TABLESPACE pg_default")
        after = dump(cluster, database, "--lock-wait-timeout=10s")
    other.execute("COMMIT")
    assert restored_values(cluster, before) == ["1", "2"]
    assert restored_values(cluster, after) == ["2"]


def test_maintenance_may_run_between_the_sections_of_a_restore(cluster, database, db):
    create(db, retention_bytes=0)
    seal(db, "1")
    parts = [dump(cluster, database, f"--section={s}") for s in ("pre-data", "data", "post-data")]
    cluster.create_database("loading", extension=False)
    with cluster.connect("loading") as loading:
        for part in parts:
            cluster.client("psql", "-qX", "-v", "ON_ERROR_STOP=1", "loading", input=part)
            loading.execute(MAINTAIN)
        assert column(loading, "SELECT start_offset FROM topics.partitions") == [1]
    cluster.sql("DROP DATABASE loading")


def test_under_load_nothing_is_lost_or_revived(cluster, database, db):
    """Each writer has keys of its own, so it knows what they must hold at every moment."""
    config = {"cleanup": "compact", "tombstone_retention": "0", "segment_bytes": "24kB"}
    db.execute("SELECT topics.create_topic('t', 3, config => %s)", [json.dumps(config)])
    stop = threading.Event()
    latest = """SELECT key, max(value::int) FROM topic.t WHERE key LIKE %s
                GROUP BY key HAVING count(value) = count(*)"""

    def write(name, connection, turn):
        # Keys come and go; a deleted one is never written again.
        live = {f"{name}-{n}": turn for n in range(turn, turn + 5)}
        connection.execute("BEGIN")
        for record in [(f"{name}-{turn - 1}", None), *live.items()]:
            connection.execute("SELECT topics.produce('t', %s, %s::text)", record)
        connection.execute(f"PREPARE TRANSACTION '{name}'")
        connection.execute(f"COMMIT PREPARED '{name}'")
        # Another writer's prepared transaction may hold the records back for a moment.
        wait_until(
            lambda: dict(connection.execute(latest, [f"{name}-%"]).fetchall()) == live, name, 60
        )

    def resize(connection, turn):
        connection.execute("SELECT topics.resize('t', %s::int)", [turn % 4 + 4])
        stop.wait(0.1)

    def maintain(connection, _):
        connection.execute("CALL topics.maintain('t')")

    actions = [
        *(partial(write, name) for name in "abc"),
        *(maintain, maintain, resize, lambda *_: dump(cluster, database)),
    ]
    turns = [0] * len(actions)

    def repeat(number):
        try:
            with cluster.connect(database) as connection:
                while min(turns) < 15 and not stop.wait(0.005):
                    actions[number](connection, turns[number])
                    turns[number] += 1
        finally:
            stop.set()

    with ThreadPoolExecutor(len(actions)) as pool:
        list(pool.map(repeat, range(len(actions))))

    db.execute("SELECT topics.roll('t')")
    db.execute(MAINTAIN)
    assert sorted(map(int, values(db))) == sorted([turn - 1 for turn in turns[:3]] * 5)
    assert db.execute("SELECT * FROM topics.verify('t')").fetchall() == []
