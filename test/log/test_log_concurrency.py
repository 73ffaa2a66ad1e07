"""Producers, readers and waits beside each other."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import wait_until

# Far below the waits that the tests ask for, and far above what a slow machine needs.
PATIENCE = 120

WAITS = {
    "read": "SELECT count(*) = 1 FROM topics.read('t', 0, wait => '5 min')",
    "wait": "SELECT topics.wait('t', 'g', '5 min')",
}


@pytest.fixture
def connect(cluster, database, db):
    """Opens further connections to a database that has the topic t and its group g."""
    db.execute("SELECT topics.create_topic('t'), topics.create_group('t', 'g')")
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(cluster.connect(database))


@pytest.fixture
def pool(db, connect):
    with ThreadPoolExecutor(20) as threads:
        yield threads
        db.execute("""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                      WHERE datname = current_database() AND pid <> pg_backend_pid()
                        AND state <> 'idle'""")


def value(db, query, *parameters):
    return db.execute(query, parameters or None).fetchone()[0]


def start_blocked(db, pool, other, query, on):
    """Runs the query on the other connection, until it waits for that kind of event."""
    pid = other.info.backend_pid
    future = pool.submit(value, other, query)
    event = "SELECT wait_event_type FROM pg_stat_activity WHERE pid = %s"
    wait_until(lambda: future.done() or value(db, event, pid) == on, "the call to wait")
    assert not future.done(), future.result()
    return future


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_every_commit_to_one_key_is_stored(db, connect, pool, level):
    def produce(other, name):
        other.execute(f"SET default_transaction_isolation = '{level}'")
        for serial in range(50):
            other.execute("SELECT topics.produce('t', 'one key', %s)", [f"{name} {serial}"])

    for job in [pool.submit(produce, connect(), name) for name in range(20)]:
        job.result()

    rows = db.execute("""SELECT "offset", value FROM topics.read('t', 0, 0, 2000)""").fetchall()
    assert [offset for offset, _ in rows] == list(range(1000))
    for name in range(20):
        own = [text for _, text in rows if text.startswith(f"{name} ")]
        assert own == [f"{name} {serial}" for serial in range(50)]


def test_producers_get_in_between_the_batches_of_a_large_commit(db, connect, pool):
    large = connect()

    def interleaves():
        start = value(db, "SELECT high_watermark FROM topics.partitions")
        large.execute("BEGIN")
        large.execute("""SELECT count(topics.produce('t', 'large', md5(i::text)))
                         FROM generate_series(1, 300000) AS i""")
        committing = pool.submit(large.execute, "COMMIT")
        while not committing.done():
            db.execute("SELECT topics.produce('t', 'small', '')")
        committing.result()
        span = """SELECT max("offset") - min("offset") + 1 > count(*)
                  FROM topics.read('t', 0, %s, 10000000) WHERE key = 'large'"""
        return value(db, span, start)

    # The scheduler may give the small producer no turn in any one attempt.
    assert any(interleaves() for _ in range(20))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT topics.produce('t', NULL, 'v')",
        "SELECT topics.append('t', NULL, 'v')",
        "SELECT count(*) FROM topics.read('t', 0)",
        "SELECT count(*) FROM topics.consume('t', 'g')",
    ],
)
def test_rewriting_a_segment_does_not_deadlock(db, connect, pool, query):
    """Like VACUUM FULL, the rewriter locks the table and only later its index."""
    other, rewriter = connect(), connect()
    other.execute(query)
    db.execute("SELECT topics.produce('t', NULL, 'v')")
    table = value(db, r"SELECT oid::regclass::text FROM pg_class WHERE relname ~ '^segment_\d+$'")

    rewriter.execute(f"BEGIN; ALTER TABLE {table} SET TABLESPACE pg_default")
    blocked = start_blocked(db, pool, other, query, on="Lock")
    rewriter.execute(f"REINDEX TABLE {table}; COMMIT")
    blocked.result(PATIENCE)


@pytest.mark.parametrize("call", WAITS)
def test_a_commit_ends_a_wait(db, connect, pool, call):
    waiting = start_blocked(db, pool, connect(), WAITS[call], on="Extension")
    db.execute("BEGIN; SELECT topics.append('t', NULL, 'undone'); ROLLBACK")
    db.execute("SELECT topics.roll('t')")
    assert not waiting.done()
    db.execute("SELECT topics.produce('t', NULL, 'v')")
    assert waiting.result(PATIENCE) is True


@pytest.mark.parametrize("call", WAITS)
def test_a_rollback_that_uncovers_a_record_ends_a_wait(db, connect, pool, call):
    blocker = connect()
    blocker.execute("BEGIN; SELECT topics.append('t', NULL, 'undone')")
    db.execute("SELECT topics.produce('t', NULL, 'v')")
    blocked_by = value(db, "SELECT blocked_by FROM topics.partitions")
    assert str(blocker.info.backend_pid) in str(blocked_by)

    waiting = start_blocked(db, pool, connect(), WAITS[call], on="Extension")
    blocker.execute("ROLLBACK")
    assert waiting.result(PATIENCE) is True


def test_a_consumer_that_rolls_back_ends_a_wait(db, connect, pool):
    db.execute("SELECT topics.produce('t', NULL, 'v')")
    consumer = connect()
    consumer.execute("BEGIN; SELECT topics.consume('t', 'g')")
    waiting = start_blocked(db, pool, connect(), WAITS["wait"], on="Extension")
    consumer.execute("ROLLBACK")
    assert waiting.result(PATIENCE) is True


@pytest.mark.parametrize("call", WAITS)
def test_a_waiting_reader_holds_nobody_up_and_can_be_cancelled(db, connect, pool, call):
    db.execute("SELECT topics.create_topic('busy')")
    reader = connect()
    waiting = start_blocked(db, pool, reader, WAITS[call], on="Extension")

    xmin = "SELECT backend_xid FROM pg_stat_activity WHERE pid = %s"
    assert value(db, xmin, reader.info.backend_pid) is None
    db.execute(f"SET statement_timeout = '{PATIENCE}s'")
    db.execute("SELECT topics.produce('busy', NULL, 'v'), topics.configure('t', '{}')")

    reader.cancel()
    with pytest.raises(psycopg.errors.QueryCanceled):
        waiting.result(PATIENCE)
    assert value(reader, "SELECT count(*) FROM topics.read('busy', 0)") == 1


def test_drop_topic_waits_for_a_producer_without_holding_up_others(db, connect, pool):
    idle = connect()
    idle.execute("BEGIN; SELECT topics.produce('t', NULL, 'idle')")
    dropping = start_blocked(db, pool, connect(), "SELECT topics.drop_topic('t')", on="Lock")

    db.execute(f"SET statement_timeout = '{PATIENCE}s'")
    db.execute("SELECT topics.produce('t', NULL, 'v')")
    assert value(db, "SELECT count(*) FROM topics.read('t', 0)") == 1
    assert not dropping.done()

    idle.execute("COMMIT")
    dropping.result(PATIENCE)
    with pytest.raises(psycopg.errors.UndefinedObject):
        idle.execute("SELECT topics.produce('t', NULL, 'v')")


def test_no_state_lives_in_a_connection(db, connect):
    """As behind a pooler: each call is on another connection, which is then reset."""
    pooled = [connect() for _ in range(3)]

    def call(query, *parameters):
        pooled.append(pooled.pop(0))
        result = pooled[0].execute(query, parameters or None, prepare=False).fetchone()[0]
        pooled[0].execute("DISCARD ALL", prepare=False)
        return result

    for n in range(5):
        produce = "SELECT topics.produce('t', NULL, %s, producer => 'p', sequence => %s)"
        assert call(produce, str(n), n) == 0
        assert call(produce, "repeat", n) is None
        assert call("SELECT topics.wait('t', 'g', '1 min')") is True
        assert call("SELECT array_agg(value) FROM topics.consume('t', 'g')") == [str(n)]


def test_keyless_records_spread_over_short_lived_connections(cluster, database, db):
    db.execute("SELECT topics.create_topic('clicks', 4)")
    produce = "SELECT topics.produce('clicks', NULL, 'v')"
    partitions = [cluster.value(produce, dbname=database) for _ in range(100)]
    assert all(partitions.count(partition) >= 5 for partition in range(4))
