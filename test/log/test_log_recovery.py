"""No skips and no reuse of offsets: across crashes, prepared transactions and standbys."""

import contextlib
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import wait_until

READ = """SELECT "offset", value FROM topics.read('t', 0, 0, 10000000)"""


@pytest.fixture
def server(new_cluster):
    started = new_cluster({"autovacuum": "off"})
    started.sql("SELECT topics.create_topic('t'), topics.create_group('t', 'g')")
    return started


def send(cluster, value):
    cluster.sql("SELECT topics.produce('t', NULL, %s)", value)


def prepare(cluster, value):
    with cluster.connect() as db:
        db.execute("BEGIN")
        db.execute("SELECT topics.produce('t', NULL, %s)", [value])
        db.execute(f"PREPARE TRANSACTION '{value}'")


def crash(cluster):
    cluster.kill()
    cluster.start()


@pytest.mark.parametrize(
    "observe",
    [
        "SELECT count(*) FROM topics.read('t', 0)",
        "SELECT count(*) FROM topics.consume('t', 'g')",
        "SELECT high_watermark FROM topics.partitions",
        "SELECT topics.offset_for_time('t', 0, 'infinity')",
    ],
)
def test_what_a_reader_saw_survives_a_crash(server, observe):
    wal_writer = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"
    idle = f"{wal_writer} AND wait_event = 'WalWriterMain'"
    [(pid,)] = wait_until(lambda: server.sql(idle), "the WAL writer to be idle")
    os.kill(pid, signal.SIGSTOP)

    with server.connect() as db:
        db.execute("SET synchronous_commit = off")
        db.execute("SELECT topics.produce('t', NULL, 'seen')")
        seen = db.execute(observe).fetchone()
    crash(server)

    assert seen == (1,)
    send(server, "next")
    assert server.sql(READ) == [(0, "seen"), (1, "next")]


def test_crashes_under_load_lose_nothing_that_was_read_or_confirmed(server):
    confirmed, seen = set(), []

    def write(name, synchronous):
        with contextlib.suppress(psycopg.OperationalError), server.connect() as db:
            db.execute(f"SET synchronous_commit = {synchronous}")
            for serial in range(10**9):
                call = "append" if serial % 3 else "produce"
                db.execute(f"SELECT topics.{call}('t', NULL, %s)", [f"{name}.{serial}"])
                if synchronous:
                    confirmed.add(f"{name}.{serial}")

    def follow():
        with contextlib.suppress(psycopg.OperationalError), server.connect() as db:
            query = """SELECT "offset", value FROM topics.read('t', 0, %s, wait => '1 s')"""
            while True:
                seen.extend(db.execute(query, [seen[-1][0] + 1 if seen else 0]).fetchall())

    for attempt in range(3):
        goal = len(seen) + 500
        with ThreadPoolExecutor(5) as pool:
            jobs = [pool.submit(write, f"{attempt}.{n}", n == 0) for n in range(4)]
            jobs.append(pool.submit(follow))
            try:
                wait_until(lambda goal=goal: len(seen) > goal, "records to flow")
            finally:
                server.kill()
        for job in jobs:
            job.result()
        server.start()

        log = server.sql(READ)
        assert log[: len(seen)] == seen
        assert confirmed <= {value for _, value in log}


def test_a_crashed_writer_holds_nobody_back(server):
    with contextlib.suppress(psycopg.OperationalError), server.connect() as db:
        db.execute("BEGIN")
        db.execute("SELECT topics.append('t', NULL, 'lost')")
        send(server, "kept")
        assert server.sql(READ) == []
        crash(server)
    send(server, "next")
    assert server.sql(READ) == [(1, "kept"), (2, "next")]


def test_prepared_records_keep_their_place_across_a_crash(server):
    prepare(server, "first")
    prepare(server, "abandoned")
    send(server, "third")
    prepare(server, "fourth")
    crash(server)
    send(server, "fifth")

    assert server.sql(READ) == []
    assert "first" in str(server.value("SELECT blocked_by FROM topics.partitions"))
    server.sql("COMMIT PREPARED 'fourth'")
    server.sql("COMMIT PREPARED 'first'")
    assert server.sql(READ) == [(0, "first")]
    server.sql("ROLLBACK PREPARED 'abandoned'")
    assert server.sql(READ) == [(0, "first"), (2, "third"), (3, "fourth"), (4, "fifth")]


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_the_end_of_a_prepared_transaction_ends_a_wait(server, ending):
    prepare(server, "first")
    send(server, "second")
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(server.sql, "SELECT value FROM topics.read('t', 0, wait => '5 min')")
        waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Extension'"
        wait_until(lambda: server.sql(waiting), "the reader to wait")
        server.sql(f"{ending} PREPARED 'first'")
        assert reading.result(120)[-1] == ("second",)


def test_a_prepared_consume_keeps_its_partition_across_a_crash(server):
    consume = "SELECT value FROM topics.consume('t', 'g')"
    send(server, "first")
    server.sql(f"BEGIN; {consume}; PREPARE TRANSACTION 'consumer'")
    send(server, "second")
    crash(server)
    assert server.sql(consume) == []
    server.sql("COMMIT PREPARED 'consumer'")
    assert server.sql(consume) == [("second",)]


def test_a_standby_follows_the_same_rule_and_carries_on_when_promoted(server):
    with server.standby() as standby, server.connect() as open_one:
        send(server, "first")
        open_one.execute("BEGIN")
        open_one.execute("SELECT topics.append('t', NULL, 'second')")
        server.sql("SELECT topics.roll('t')")
        send(server, "third")
        standby.wait_for_replay(server)
        assert standby.sql(READ) == [(0, "first")]
        assert standby.value("SELECT high_watermark FROM topics.partitions") == 1
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            send(standby, "refused")

        with ThreadPoolExecutor(1) as pool:
            wait = "SELECT value FROM topics.read('t', 0, 1, wait => '5 min')"
            reading = pool.submit(standby.sql, wait)
            open_one.execute("COMMIT")
            assert reading.result(120) == [("second",), ("third",)]

        open_one.execute("BEGIN")
        open_one.execute("SELECT topics.append('t', NULL, 'lost in the failover')")
        send(server, "fifth")
        standby.wait_for_replay(server)
        with standby.connect() as survivor:
            assert len(survivor.execute(READ).fetchall()) == 3
            standby.promote()
            survivor.execute("SELECT topics.produce('t', NULL, 'sixth')")
            assert survivor.execute(READ).fetchall()[3:] == [(4, "fifth"), (5, "sixth")]


def test_a_record_is_unreadable_until_the_synchronous_standby_has_it(server):
    with server.standby() as standby:
        standby.stop()
        server.restart({"synchronous_standby_names": "*"})
        stuck = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        sender = threading.Thread(target=send, args=(server, "replicated"), daemon=True)
        sender.start()
        wait_until(lambda: server.sql(stuck), "the commit to wait for the standby")
        assert server.sql(READ) == []
        standby.start()
        sender.join()
        assert server.sql(READ) == [(0, "replicated")]
