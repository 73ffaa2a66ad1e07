"""A snapshot holds the segments that it can see, and no others."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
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

REPEATABLE = "BEGIN ISOLATION LEVEL REPEATABLE READ"
CONFIGS = pytest.mark.parametrize(
    "config", [{"retention_bytes": 0}, {"cleanup": "compact"}], ids=["delete", "compact"]
)

# PostgreSQL cannot tell that this reads a topic, and neither can we until it does.
INDIRECT = """CREATE FUNCTION indirect() RETURNS SETOF text STABLE LANGUAGE plpgsql
              AS 'BEGIN RETURN QUERY SELECT value FROM topic.t; END'"""


@pytest.fixture(params=["alone", "beside a writer"])
def writer(request, cluster):
    """While a transaction with an id is open, in any database, all snapshots have one xmin."""
    with cluster.connect() as connection:
        if request.param != "alone":
            connection.execute("BEGIN; SELECT pg_current_xact_id()")
        yield


def churn(db, rounds=3):
    for _ in range(rounds):
        seal(db, "x", "y")
        db.execute(MAINTAIN)


def settle(db, held):
    """Beside a running statement, segments stay for a second more."""
    wait_until(lambda: db.execute(MAINTAIN) and len(unlinked(db)) <= held, "the drops", 10)


@contextlib.contextmanager
def running(db, connection, query):
    """Runs a query that stops at pg_advisory_xact_lock(1) until the block ends."""
    waiting = "SELECT FROM pg_locks WHERE pid = %s AND NOT granted"
    pid = connection.info.backend_pid
    db.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(column, connection, query)
        try:
            wait_until(lambda: db.execute(waiting, [pid]).fetchall(), "the query to wait")
            yield result
        finally:
            db.execute("SELECT pg_advisory_unlock(1)")


@CONFIGS
def test_an_idle_snapshot_holds_only_what_it_sees(db, other, writer, config):
    create(db, **config)
    seal(db, "1", "2")
    seen = column(db, "SELECT relation::text FROM topics.segments")
    other.execute(f"{REPEATABLE}; SELECT 1")
    db.execute(MAINTAIN)
    churn(db)
    assert unlinked(db) == seen
    assert values(other) == ["1", "2"]
    other.execute("COMMIT")
    db.execute(MAINTAIN)
    assert unlinked(db) == []


def test_a_running_query_holds_only_what_it_sees(db, other, writer):
    create(db, retention_bytes=0)
    db.execute(INDIRECT)
    seal(db, "1")
    query = "SELECT indirect() FROM (SELECT pg_advisory_xact_lock(1) OFFSET 0) s"
    with running(db, other, query) as result:
        db.execute(MAINTAIN)
        churn(db)
        settle(db, held=2)
    assert result.result() == ["1"]


@pytest.mark.parametrize("source", ["topic.t", "topics.read('t', 0)", "indirect() value"])
@pytest.mark.parametrize("cursors", [2, pytest.param(11, marks=pytest.mark.slow)])
def test_each_cursor_of_a_transaction_keeps_its_own(db, other, source, cursors):
    """Eleven are more than a backend has pins for."""
    create(db, retention_bytes=0)
    db.execute(INDIRECT)
    other.execute("SELECT FROM topic.t; BEGIN")
    for n in range(cursors):
        seal(db, str(n))
        hold = "WITH HOLD" if n % 2 else ""
        other.execute(f"DECLARE c{n} CURSOR {hold} FOR SELECT value FROM {source}")
        db.execute(MAINTAIN)
    held = unlinked(db)
    churn(db, 2)
    assert len(unlinked(db)) == len(held) + 1
    for n in range(0, cursors, 2):
        assert column(other, f"FETCH ALL c{n}") == [str(n)]
    other.execute("COMMIT")
    db.execute(MAINTAIN)
    assert unlinked(db) == []
    for n in range(1, cursors, 2):
        assert column(other, f"FETCH ALL c{n}") == [str(n)]


STOP = "(SELECT pg_advisory_xact_lock(1) OFFSET 0) s"
AT_STOP = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = 1 AND NOT granted"


@pytest.mark.parametrize(
    ("loaded", "later"),
    [
        (False, "(SELECT value FROM topic.t WHERE (SELECT pg_advisory_xact_lock(1)::text) = '')"),
        (False, f"(SELECT value FROM {STOP}, topics.read('t', length(s::text) * 0))"),
        (True, f"(SELECT indirect() FROM {STOP})"),
        (True, "stops_between_queries()"),
    ],
    ids=["scan", "late call", "late function", "expression"],
)
def test_a_long_function_keeps_what_its_later_query_reads(db, other, loaded, later):
    create(db, retention_bytes=0)
    db.execute(INDIRECT)
    db.execute(
        f"""CREATE FUNCTION stops_between_queries() RETURNS text STABLE LANGUAGE plpgsql AS $$
            DECLARE stopped text;
            BEGIN
                PERFORM FROM pg_am;
                stopped := pg_advisory_xact_lock(1);
                RETURN (SELECT value FROM topic.t);
            END $$;
            CREATE FUNCTION long() RETURNS text LANGUAGE plpgsql AS $$ BEGIN
                PERFORM pg_advisory_xact_lock(2);
                RETURN {later};
            END $$"""
    )
    if loaded:
        other.execute("SELECT FROM topic.t")
    db.execute("SELECT pg_advisory_lock(2)")
    with running(db, other, "SELECT long()") as result:
        churn(db, 2)
        seal(db, "1")
        db.execute("SELECT pg_advisory_unlock(2)")
        wait_until(lambda: db.execute(AT_STOP).fetchall(), "the later query")
        db.execute(MAINTAIN)
        churn(db, 2)
        time.sleep(1)  # Until then, any snapshot of a running statement is safe.
        settle(db, held=4)
    assert result.result() == ["1"]


def test_a_loop_that_has_written_holds_no_more_as_it_goes(db, other):
    """All of its snapshots have one xmin, its own id."""
    create(db, retention_bytes=0)
    db.execute(
        """CREATE FUNCTION loops() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
               PERFORM pg_current_xact_id();
               WHILE NOT pg_try_advisory_xact_lock(1) LOOP
                   PERFORM pg_sleep(0.02), count(*) FROM topic.t;
               END LOOP;
           END $$;
           SELECT pg_advisory_lock(1)"""
    )
    asleep = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(other.execute, "SELECT loops()")
        try:
            wait_until(lambda: db.execute(asleep).fetchall(), "the loop")
            db.execute(MAINTAIN)
            churn(db, 4)
            wait_until(
                lambda: db.execute("SELECT pg_current_xact_id()")
                and db.execute(MAINTAIN)
                and len(unlinked(db)) <= 1,
                "the drops",
                10,
            )
        finally:
            db.execute("SELECT pg_advisory_unlock(1)")
    result.result()


def test_a_cursor_that_loads_the_library_keeps_its_own(db, other):
    """It does so as the executor starts, which is too late for a hook."""
    create(db, retention_bytes=0)
    db.execute(INDIRECT)
    other.execute("BEGIN; DECLARE old CURSOR FOR SELECT 1")
    churn(db, 2)
    seal(db, "1")
    other.execute("DECLARE loading CURSOR FOR SELECT indirect(), topics.timeline()")
    db.execute(MAINTAIN)
    assert column(other, "FETCH ALL loading") == ["1"]


def test_a_later_statement_beside_an_old_cursor_keeps_its_own(db, other):
    create(db, retention_bytes=0)
    db.execute(INDIRECT)
    other.execute("BEGIN; DECLARE old CURSOR FOR SELECT 1")
    churn(db, 2)
    seal(db, "1")
    query = "SELECT indirect() FROM (SELECT pg_advisory_xact_lock(1) OFFSET 0) s"
    with running(db, other, query) as result:
        db.execute(MAINTAIN)
        churn(db, 2)
        settle(db, held=4)
    assert result.result() == ["1"]


def test_a_snapshot_that_nobody_could_know_of_gets_an_error(db, other):
    """The session has not loaded the library, and PostgreSQL shows only its oldest snapshot."""
    create(db, retention_bytes=0)
    db.execute(INDIRECT)
    other.execute("BEGIN; DECLARE old CURSOR FOR SELECT 1")
    churn(db, 2)
    seal(db, "1")
    other.execute("DECLARE unknown CURSOR FOR SELECT indirect()")
    db.execute(MAINTAIN)
    with pytest.raises(psycopg.errors.SerializationFailure):
        other.execute("FETCH ALL unknown")


@CONFIGS
def test_an_imported_snapshot_outlives_its_exporter(cluster, database, db, other, writer, config):
    create(db, **config)
    seal(db, "1", "2")
    other.execute(f"{REPEATABLE}; SELECT 1")
    db.execute(MAINTAIN)
    [snapshot] = column(other, "SELECT pg_export_snapshot()")
    with cluster.connect(database) as importer:
        importer.execute(f"{REPEATABLE}; SET TRANSACTION SNAPSHOT '{snapshot}'")
        other.execute("COMMIT")
        churn(db)
        assert values(importer) == ["1", "2"]
        held = unlinked(db)
        churn(db, 2)
        assert unlinked(db) == held


def test_overlapping_transactions_do_not_hand_a_segment_on_for_ever(cluster, database, db, writer):
    create(db, retention_bytes=0)
    seal(db, "1")
    with cluster.connect(database) as a, cluster.connect(database) as b:
        a.execute(f"{REPEATABLE}; SELECT 1")
        db.execute(MAINTAIN)
        assert len(unlinked(db)) == 1
        for ending, beginning in [(a, b), (b, a)]:
            beginning.execute(f"{REPEATABLE}; SELECT 1")
            ending.execute("COMMIT")
            db.execute(MAINTAIN)
        assert unlinked(db) == []
        assert values(a) == []


def test_other_databases_and_prepared_transactions_hold_nothing(cluster, db, other):
    create(db, retention_bytes=0)
    seal(db, "1")
    with cluster.connect() as elsewhere:
        elsewhere.execute(f"{REPEATABLE}; SELECT pg_current_xact_id()")
        other.execute(f"{REPEATABLE}; SELECT value FROM topic.t; PREPARE TRANSACTION 'reader'")
        try:
            db.execute(MAINTAIN)
            assert column(db, "SELECT state FROM topics.segments") == ["active"]
        finally:
            other.execute("COMMIT PREPARED 'reader'")


@CONFIGS
def test_a_slow_dump_gets_its_records_and_holds_no_more(cluster, database, db, other, config):
    create(db, **config)
    db.execute("CREATE TABLE application (n int)")
    seal(db, "1", "2")
    other.execute("BEGIN; LOCK application")
    waiting = "SELECT FROM pg_locks WHERE relation = 'application'::regclass AND NOT granted"
    with ThreadPoolExecutor(1) as pool:
        dump = pool.submit(cluster.client, "pg_dump", database)
        try:
            wait_until(lambda: db.execute(waiting).fetchall(), "the dump to wait")
            db.execute(MAINTAIN)
            churn(db)
            settle(db, held=2)
        finally:
            other.execute("COMMIT")
    assert restored_values(cluster, dump.result().stdout) == ["1", "2"]


@pytest.mark.parametrize("slot", [False, True], ids=["no slot", "slot"])
def test_a_standby_with_feedback_holds_what_it_sees(new_cluster, slot):
    primary = new_cluster({"pg_topics.maintenance": "off"})
    settings = {"hot_standby_feedback": "on", "wal_receiver_status_interval": 1}
    if slot:
        primary.sql("SELECT pg_create_physical_replication_slot('standby')")
        settings["primary_slot_name"] = "standby"
    standby = new_cluster(settings, standby_of=primary)
    feedback = """SELECT FROM pg_stat_replication WHERE backend_xmin IS NOT NULL
                  UNION ALL SELECT FROM pg_replication_slots WHERE xmin IS NOT NULL"""
    with primary.connect() as db, standby.connect() as reader:
        create(db, retention_bytes=0)
        seal(db, "1")
        standby.wait_for_replay(primary)
        reader.execute(f"{REPEATABLE}; SELECT 1")
        wait_until(lambda: db.execute(feedback).fetchall(), "the feedback")
        db.execute(MAINTAIN)
        churn(db)
        assert len(unlinked(db)) <= 4
        standby.wait_for_replay(primary)
        assert values(reader) == ["1"]
        reader.execute("COMMIT")
        settle(db, held=0)


@pytest.mark.parametrize(
    "config",
    [{"retention_bytes": "1MB"}, {"cleanup": "compact", "segment_bytes": "128kB"}],
    ids=["delete", "compact"],
)
def test_the_workers_keep_to_twice_the_limit(cluster, database, config):
    fill = """SELECT count(topics.produce('t', 'k' || n, md5(random()::text)))
              FROM generate_series(1, 2000) n"""
    size = "SELECT sum(bytes) FROM topics.segments"
    with cluster.connect(database) as db, cluster.connect(database) as old:
        create(db, **config)
        for n in range(150):
            if n == 20:
                old.execute(REPEATABLE)
                seen = values(old)
            db.execute(fill)
            time.sleep(0.01)
        # They have written 10 MB.
        wait_until(lambda: column(db, size)[0] < 3.5 * 2**20, "the drops", 20)
        assert values(old) == seen != []
