"""Scheduled records, redrive and wait_any, where sessions meet or the server fails."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import wait_until

VALUES = 'SELECT value FROM topic.t ORDER BY partition, "offset"'
DELIVER = "CALL topics.run_subscriptions('t')"


def column(db, query, *parameters):
    return [row[0] for row in db.execute(query, parameters or None)]


def schedule(db, value, id=None, after="0"):
    query = "SELECT topics.schedule('t', 'k', %s::text, clock_timestamp() + %s, id => %s)"
    return db.execute(query, [value, after, id]).fetchone()[0]


def await_values(db, values):
    wait_until(lambda: len(column(db, VALUES)) >= len(values), "the records", 30)
    assert column(db, VALUES) == values


def await_event(db, other, event_type):
    query = "SELECT 1 FROM pg_stat_activity WHERE pid = %s AND wait_event_type = %s"
    pid = other.info.backend_pid
    wait_until(lambda: column(db, query, pid, event_type), "the other session to wait", 30)


@pytest.fixture
def other(cluster, database, db):
    """A second session, in a transaction, on a database that has topic "t"."""
    db.execute("SELECT topics.create_topic('t')")
    with cluster.connect(database, autocommit=False) as connection:
        yield connection


def test_records_come_by_themselves_and_never_early(db, other):
    schedule(db, "far", after="1 hour")
    db.execute(
        """SELECT topics.schedule('t', 'k', at::text, at) FROM generate_series(
            now() + '300 ms', now(), '-7 ms') at"""
    )
    while len(column(db, VALUES)) < 43:
        assert not column(db, "SELECT 1 FROM topic.t WHERE value::timestamptz > clock_timestamp()")
    assert column(db, VALUES) == column(db, "SELECT value FROM topic.t ORDER BY value::timestamptz")
    assert not column(db, "SELECT 1 FROM topic.t WHERE ts < value::timestamptz")


@pytest.mark.parametrize("end", ["COMMIT", "ROLLBACK", "COMMIT PREPARED", "ROLLBACK PREPARED"])
def test_an_open_transaction_holds_up_only_its_own_ids(db, other, end):
    with db.transaction():
        db.execute("SELECT topics.schedule('t', 'k', 'old', now() + '300 ms', id => 'a')")
    schedule(other, "new", "a")
    schedule(other, "newer", "b")
    if "PREPARED" in end:
        other.execute("PREPARE TRANSACTION 'held'")
    schedule(db, "free", "c", after="300 ms")
    wait_until(lambda: "free" in column(db, VALUES), "the free record", 30)
    # On a slow machine the old record can go before it is replaced.
    before = column(db, VALUES)
    assert before in (["free"], ["old", "free"])
    db.execute(DELIVER)

    if "PREPARED" in end:
        db.execute(f"{end} 'held'")
    else:
        other.execute(end)
    late = ["new", "newer"] if "COMMIT" in end else ["old"] * ("old" not in before)
    await_values(db, before + late)
    assert not column(db, "SELECT id FROM topics.scheduled")


def test_many_open_transactions_lose_nothing(cluster, database, db, other):
    sessions = [cluster.connect(database, autocommit=False) for _ in range(12)]
    for number, session in enumerate(sessions):
        schedule(session, str(number))
    schedule(db, "free")
    db.execute(DELIVER)
    expected = ["free"]
    for number in (11, 0, 8, 7, 9, 1, 2, 3, 4, 5, 6, 10):
        sessions[number].commit()
        sessions[number].close()
        db.execute(DELIVER)
        expected.append(str(number))
        assert column(db, VALUES) == expected


@pytest.mark.parametrize("end", ["COMMIT", "ROLLBACK"])
def test_calls_for_one_id_take_turns(cluster, database, db, other, end):
    schedule(other, "first", "a", after="1 hour")
    with cluster.connect(database) as third, ThreadPoolExecutor() as pool:
        removed = pool.submit(column, third, "SELECT topics.unschedule('t', 'a')")
        await_event(db, third, "Lock")
        other.execute(end)
        assert removed.result() == [end == "COMMIT"]
    assert not column(db, "SELECT id FROM topics.scheduled")


@pytest.mark.slow
def test_a_record_is_either_withdrawn_or_delivered_once(cluster, database, db, other):
    def work(seed):
        chance = random.Random(seed)
        added = removed = 0
        with cluster.connect(database) as session:
            for _ in range(300):
                id = str(chance.randrange(4))
                with session.transaction() as transaction:
                    # This keeps other sessions from coming between the next two calls.
                    schedule(session, "turn", f"lock {id}", after="1 hour")
                    [gone] = column(session, "SELECT topics.unschedule('t', %s)", id)
                    schedule(session, f"{seed} {added}", id, after=f"{chance.randrange(4)} ms")
                    if chance.random() < 0.2:
                        raise psycopg.Rollback(transaction)
                    added, removed = added + 1, removed + gone
                time.sleep(chance.random() / 500)
        return added - removed

    with ThreadPoolExecutor() as pool:
        kept = sum(pool.map(work, range(3)))
    waiting = "SELECT id FROM topics.scheduled ORDER BY id"
    wait_until(lambda: column(db, waiting) == [f"lock {n}" for n in range(4)], "delivery", 30)
    values = column(db, VALUES)
    assert 0 < len(values) == len(set(values)) == kept


@pytest.mark.slow
def test_dead_rows_are_not_read_again_beside_an_old_snapshot(db, other):
    other.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    schedule(other, "undecided")
    db.execute(
        """SELECT count(topics.schedule('t', 'k', 'v', now())),
                  count(topics.schedule('t', 'k', 'v', now() + '1 hour', id => 'same'))
           FROM generate_series(1, 5000)"""
    )
    db.execute(DELIVER)
    db.execute(DELIVER)

    def rows_read():
        db.execute("SELECT pg_stat_force_next_flush()")
        query = "SELECT sum(idx_tup_read) FROM pg_stat_all_indexes WHERE relname = %s"
        return column(db, query, "stored_scheduled")[0]

    # The background process reports what it has read a little later, or as it ends.
    db.execute(
        "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND backend_type LIKE 'pg_topics%'"
    )
    before = rows_read()
    for _ in range(20):
        db.execute("SELECT topics.schedule('t', 'k', 'v', '2001-01-01', id => 'same')")
        db.execute(DELIVER)
    assert 20 < rows_read() - before < 5000
    assert len(column(db, VALUES)) == 5020


@pytest.mark.slow
def test_a_row_that_cannot_be_read_holds_up_no_other(new_cluster):
    cluster = new_cluster({"max_worker_processes": 0})
    with cluster.connect() as db:
        warnings = []
        db.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
        db.execute("SELECT topics.create_topic('t')")
        schedule(db, random.Random(1).randbytes(20000).hex(), "damaged")
        schedule(db, "sound")
        [toast] = column(
            db,
            "SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 'stored_scheduled'",
        )
        [path] = column(db, "SELECT pg_relation_filepath(%s)", toast)
    cluster.stop()
    file = cluster.data / path
    file.write_bytes(bytes(file.stat().st_size))
    cluster.start()
    with cluster.connect() as db:
        db.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
        db.execute(DELIVER)
        assert column(db, VALUES) == ["sound"]
        assert column(db, "SELECT id FROM topics.scheduled") == ["damaged"]
    assert ["could not deliver scheduled records" in text for text in warnings] == [True]


@pytest.mark.slow
@pytest.mark.parametrize("preload", [True, False])
def test_exactly_once_through_crashes_and_resizes(new_cluster, preload):
    cluster = new_cluster(preload=preload)
    chance = random.Random(1)
    cluster.sql("SELECT topics.create_topic('t'); CREATE TABLE sent (n serial)")
    for round in range(5):
        cluster.sql(
            """WITH new AS (INSERT INTO sent SELECT FROM generate_series(1, 30000) RETURNING n)
               SELECT count(topics.schedule('t', (n %% 50)::text, n::text, now() + %s)) FROM new""",
            "100 ms",
        )
        if round % 2:
            cluster.sql("SELECT topics.resize('t', %s)", round + 2)
        time.sleep(chance.random() / 10)
        cluster.kill()
        cluster.start()
    if not preload:
        cluster.sql("SELECT count(*) FROM topics.consume('t', 'first use', 1)")
    waiting = "SELECT 1 FROM topics_data.stored_scheduled LIMIT 1"
    wait_until(lambda: not cluster.sql(waiting), "delivery")

    by_key = {}
    while records := cluster.sql("SELECT key, value::int FROM topics.consume('t', 'g', 50000)"):
        for key, value in records:
            by_key.setdefault(key, []).append(value)
    assert all(values == sorted(values) for values in by_key.values())
    got = sorted(value for values in by_key.values() for value in values)
    assert got == [n for (n,) in cluster.sql("SELECT n FROM sent ORDER BY n")]


@pytest.mark.slow
def test_a_promoted_standby_delivers_what_was_waiting(new_cluster):
    primary = new_cluster(preload=True)
    with primary.standby() as standby:
        with primary.connect() as db:
            db.execute("SELECT topics.create_topic('t')")
            schedule(db, "before")
            await_values(db, ["before"])
            schedule(db, "after", after="3 s")
        primary.stop()
        assert (
            standby.value("SELECT count(*) FROM topics.scheduled") + len(standby.sql(VALUES)) == 2
        )
        standby.promote()
        waiting = "SELECT 1 FROM topics_data.stored_scheduled"
        wait_until(lambda: not standby.sql(waiting), "delivery")
        assert standby.sql(VALUES) == [("before",), ("after",)]


@pytest.mark.slow
def test_the_table_does_not_grow_under_a_steady_load(new_cluster):
    cluster = new_cluster({"autovacuum": "off"})
    with cluster.connect() as db:
        db.execute("SELECT topics.create_topic('t')")
        sizes = []
        for _ in range(20):
            db.execute(
                "SELECT count(topics.schedule('t', 'k', repeat('v', 100), now()))"
                " FROM generate_series(1, 10000)"
            )
            sizes += column(db, "SELECT pg_total_relation_size('topics_data.stored_scheduled')")
            db.execute(DELIVER)
            time.sleep(0.3)
        assert sizes[-1] < 8 * sizes[0]


@pytest.fixture
def dead_letter(db, other):
    """Group "g" has given up on the record "bad", and has yet to read "good"."""
    db.execute("SELECT topics.create_topic('dead')")
    db.execute(
        """SELECT topics.create_group('t', 'g', config => '{"dead_letter_topic": "dead"}')"""
    )
    db.execute("SELECT topics.produce_batch('t', '{k,k}', '{bad,good}')")
    db.execute("SELECT topics.skip('t', 'g', 0, 0)")


CONSUME = "SELECT value FROM topics.consume('t', 'g', %s)"
REDRIVE = "SELECT topics.redrive('t', 'g')"


def test_two_redrives_give_a_record_once(db, other, dead_letter, cluster, database):
    assert column(other, REDRIVE) == [1]
    with cluster.connect(database) as third, ThreadPoolExecutor() as pool:
        third.execute("SET default_transaction_isolation = 'repeatable read'")
        second = pool.submit(column, third, REDRIVE)
        await_event(db, third, "Lock")
        other.commit()
        assert second.result() == [0]
    assert column(db, CONSUME, 10) == ["bad", "good"]


def test_a_lane_stays_with_whoever_has_its_redriven_record(db, other, dead_letter):
    db.execute(REDRIVE)
    assert column(other, CONSUME, 1) == ["bad"]
    assert column(db, CONSUME, 10) == []
    other.rollback()
    assert column(db, CONSUME, 10) == ["bad", "good"]


def test_receipts_outlast_a_redrive(db, other, dead_letter):
    poll = "SELECT value, receipt FROM topics.poll('t', 'g', 'm')"
    [(_, receipt)] = db.execute(poll)
    db.execute(REDRIVE)
    db.execute("SELECT topics.ack(%s)", [receipt])
    assert column(db, poll) == ["bad"]


def test_a_redrive_wakes_a_waiting_consumer(db, other, dead_letter):
    assert column(db, CONSUME, 10) == ["good"]
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(column, other, "SELECT topics.wait('t', 'g', '1 min')")
        await_event(db, other, "Extension")
        started = time.monotonic()
        db.execute(REDRIVE)
        assert waited.result() == [True]
    assert time.monotonic() - started < 30


def test_wait_any_wakes_for_its_topics_alone_and_holds_no_lock(db, other):
    db.execute("SELECT topics.create_topic('u'), topics.create_topic('unrelated')")
    db.execute("SELECT topics.create_group('t', 'g'), topics.create_group('u', 'g')")
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(column, other, "SELECT topics.wait_any('{t,u}', 'g', '1 min')")
        await_event(db, other, "Extension")
        locks = "SELECT 1 FROM pg_locks WHERE pid = %s AND locktype IN ('relation', 'advisory')"
        assert not column(db, locks, other.info.backend_pid)
        db.execute("SELECT topics.produce('unrelated', 'k', 'v')")
        started = time.monotonic()
        db.execute("SELECT topics.produce('u', 'k', 'v')")
        assert waited.result() == ["u"]
    assert time.monotonic() - started < 30
