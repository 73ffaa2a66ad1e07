"""A capture's snapshot beside writers, on a large table, and through a dump."""

import random
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from cluster import wait_until

SNAPSHOT = """SELECT topics.capture('accounts', 'changes', config => '{"snapshot": true}')"""


def replay(db):
    """Checks that the records lead to the table's rows, and counts each kind."""
    rows, operations = {}, Counter()
    for key, change in db.execute('SELECT key, value FROM topic.changes ORDER BY "offset"'):
        assert change["old"] == rows.get(key)
        rows[key] = change["new"]
        operations[change["op"]] += 1
    table = dict(db.execute("SELECT id::text, to_jsonb(a) FROM accounts a").fetchall())
    assert {key: row for key, row in rows.items() if row} == table
    return operations


def write_until(stop, connection, seed):
    """Each change to a row raises its version by one."""
    choose = random.Random(seed).randrange
    upsert = """INSERT INTO accounts VALUES (%s, 0)
        ON CONFLICT (id) DO UPDATE SET version = accounts.version + 1"""
    with connection:
        while not stop.is_set():
            with connection.transaction():
                if choose(10) == 0:
                    connection.execute("DELETE FROM accounts WHERE id = %s", [choose(40)])
                else:
                    connection.execute(upsert, [choose(40)])
                connection.execute("SELECT pg_sleep(0.001), nextval('writes')")


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_misses_and_repeats_no_change(cluster, database, db, isolation):
    db.execute("""
        CREATE SEQUENCE writes;
        CREATE TABLE accounts (id int PRIMARY KEY, version int) PARTITION BY HASH (id);
        CREATE TABLE even PARTITION OF accounts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE odd PARTITION OF accounts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO accounts SELECT i, 0 FROM generate_series(0, 2000) i;
        SELECT topics.create_topic('changes', 4, value_type => 'jsonb')""")

    def await_writes():
        count = "SELECT last_value FROM writes"
        before = cluster.value(count, dbname=database)
        wait_until(lambda: cluster.value(count, dbname=database) > before + 50, "writes")

    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write_until, stop, cluster.connect(database), n) for n in range(3)]
        try:
            db.execute(f"BEGIN ISOLATION LEVEL {isolation}; SELECT count(*) FROM accounts")
            await_writes()
            db.execute(f"{SNAPSHOT}; COMMIT")
            await_writes()
        finally:
            stop.set()
        for writer in writers:
            writer.result()
    assert {"read", "update"} <= replay(db).keys()


@pytest.mark.parametrize("rows", [50, pytest.param(20000, marks=pytest.mark.slow)])
def test_writers_go_on_while_the_rows_are_read(cluster, database, db, rows):
    """A cast holds the scan at a gate.  Keys change hands meanwhile, also between partitions."""
    db.execute(f"""
        CREATE TYPE gate AS ENUM ('gate');
        CREATE FUNCTION pass(gate) RETURNS json LANGUAGE sql
            AS $$ SELECT pg_advisory_xact_lock_shared(1); SELECT '"gate"'::json $$;
        CREATE CAST (gate AS json) WITH FUNCTION pass;
        CREATE TABLE accounts (id int PRIMARY KEY, version int, g gate) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF accounts FOR VALUES FROM (MINVALUE) TO (20);
        CREATE TABLE high PARTITION OF accounts DEFAULT;
        INSERT INTO accounts SELECT i, 0, 'gate' FROM generate_series(1, {rows}) i;
        SELECT topics.create_topic('changes', 4, value_type => 'jsonb');
        SET lock_timeout = '10s'; SELECT pg_advisory_lock(1)""")
    db.execute("VACUUM accounts")
    with cluster.connect(database) as capturer, ThreadPoolExecutor() as pool:
        capturing = pool.submit(capturer.execute, SNAPSHOT)
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
        wait_until(lambda: db.execute(waiting).fetchone(), "the scan")
        try:
            for change in (
                "UPDATE accounts SET version = 1 WHERE id IN (1, 2, 40)",
                "UPDATE accounts SET version = 2 WHERE id = 1",
                "DELETE FROM accounts WHERE id IN (3, 4, 30)",
                "INSERT INTO accounts VALUES (3, 9), (0, 9), (-1, 9)",
                "DELETE FROM accounts WHERE id = -1",
                "UPDATE accounts SET id = 4 WHERE id = 6",
                "UPDATE accounts SET id = 6, version = 5 WHERE id = 5",
                "UPDATE accounts SET id = 30, version = 7 WHERE id = 7",
                "BEGIN; DELETE FROM accounts; ROLLBACK",
            ):
                db.execute(change)
        finally:
            db.execute("SELECT pg_advisory_unlock(1)")
        capturing.result()
    assert replay(db) == {"read": rows, "update": 3, "delete": 6, "insert": 5}


@pytest.mark.slow
def test_a_large_table_takes_little_memory(db):
    db.execute("""
        CREATE TABLE accounts AS
            SELECT id, repeat(md5(id::text), 10) FROM generate_series(1, 400000) id;
        ALTER TABLE accounts ADD PRIMARY KEY (id);
        SELECT topics.create_topic('changes', 4)""")
    status = Path(f"/proc/{db.info.backend_pid}/status")

    def private_kilobytes():
        return int(re.search(r"RssAnon:\s+(\d+)", status.read_text())[1])

    peak = before = private_kilobytes()
    with ThreadPoolExecutor() as pool:
        capturing = pool.submit(db.execute, SNAPSHOT)
        while wait([capturing], 0.01).not_done:
            peak = max(peak, private_kilobytes())
        capturing.result()
    assert peak - before < 30_000
    assert db.execute("SELECT count(*) FROM topic.changes").fetchone() == (400000,)


def test_options_survive_a_dump(cluster, database, db):
    db.execute("""
        CREATE TABLE accounts (gone int, id int PRIMARY KEY, pin text, "it's" text)
            PARTITION BY HASH (id);
        CREATE TABLE part PARTITION OF accounts FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        INSERT INTO accounts VALUES (0, 1, '1234', 'a');
        SELECT topics.create_topic('changes', value_type => 'jsonb');
        SELECT topics.capture('accounts', 'changes', config =>
            '{"exclude": ["pin"], "old": false, "unchanged": false, "snapshot": true}');
        ALTER TABLE accounts DROP gone;
        ALTER TABLE accounts RENAME pin TO code""")
    copy = f"{database}_copy"
    cluster.create_database(copy, extension=False)
    dump = cluster.client("pg_dump", database).stdout
    cluster.client("psql", "-v", "ON_ERROR_STOP=1", copy, input=dump)
    with cluster.connect(copy) as restored:
        restored.execute("""UPDATE accounts SET code = '0'; UPDATE accounts SET "it's" = 'b'""")
        changes = "SELECT value ->> 'op', value -> 'old', value -> 'new' FROM topic.changes"
        assert restored.execute(changes).fetchall() == [
            ("read", None, {"id": 1, "gone": 0, "it's": "a"}),
            ("update", None, {"id": 1, "it's": "b"}),
        ]
        assert restored.execute("SELECT config FROM topics.captures").fetchone() == (
            {"exclude": ["pin", "code"], "old": False, "unchanged": False},
        )
