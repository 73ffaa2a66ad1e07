"""index_keys: that the index is used, and kept wherever records go.  See test_keys_model.py too."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka_support import batch
from keys_support import create, erase, rows
from maintenance_support import MAINTAIN, column, db, other

from cluster import wait_until

__all__ = ["db", "other"]

ONE_KEY = "topic.t WHERE key = 'k7'"


def fill(db, count=20000):
    """Each key gets two records, far apart."""
    db.execute(
        "SELECT topics.produce('t', 'k' || n %% (%s / 2), md5(n::text))"
        " FROM generate_series(1, %s::int) n",
        [count, count],
    )


def set_index(db, on):
    db.execute("SELECT topics.configure('t', jsonb_build_object('index_keys', %s))", [on])


def batches_read(db, source=ONE_KEY):
    [[plan]] = column(db, f"EXPLAIN (ANALYZE, FORMAT JSON) SELECT * FROM {source}")
    return plan["Plan"]["Batches Read"]


def key_rows(db):
    return sum(
        column(db, f"SELECT count(*) FROM {table} WHERE partition = -2147483648")[0]
        for table in column(db, "SELECT relation::text FROM topics.segments")
    )


def test_on_and_off(db):
    create(db, 2)
    fill(db)
    expected = rows(db, ONE_KEY)
    assert len(expected) == 2 and batches_read(db) > 10 and key_rows(db) == 0
    for on in (True, False):
        set_index(db, on)
        assert rows(db, ONE_KEY) == expected
        db.execute(MAINTAIN)
        assert rows(db, ONE_KEY) == expected
        assert (batches_read(db) == 2) == on
        assert key_rows(db) == (20000 if on else 0)
        assert column(db, "SELECT * FROM topics.verify('t')") == []


def test_lists_joins_and_strays(db):
    create(db, 4, index_keys=True)
    fill(db)
    db.execute("SELECT topics.produce('t', 'k7', 'x', partition => p) FROM generate_series(0, 3) p")
    assert batches_read(db) == 6
    assert batches_read(db, "topic.t WHERE key IN ('k100', 'k5000', 'absent')") == 4
    join = "SELECT count(*) FROM unnest('{k1,k2,k7}'::text[]) k JOIN topic.t ON key = k"
    assert column(db, join) == [10]
    assert "Pushed Down: key = <parameter>" in str(column(db, f"EXPLAIN {join}"))


def test_a_key_in_more_batches_than_fit_in_memory(db):
    create(db, index_keys=True)
    db.execute("SET work_mem = '64kB'")
    db.execute("SELECT topics.append('t', 'k' || n % 2, n::text) FROM generate_series(1, 8000) n")
    assert column(db, "SELECT count(*) FROM topic.t WHERE key = 'k1'") == [4000]
    assert column(db, "SELECT value FROM topics.latest('t', 'k1')") == ["7999"]
    assert erase(db, "k1") == 4000


def test_nothing_past_an_undecided_row(db, other):
    create(db, index_keys=True)
    with other.transaction():
        other.execute("SELECT topics.append('t', 'k7', 'first')")
        db.execute("SELECT topics.produce('t', 'k7', 'second')")
        assert rows(db, ONE_KEY) == rows(db, "topics.latest('t', 'k7')") == []
    assert [row[3] for row in rows(db, ONE_KEY)] == ["first", "second"]


def test_a_later_snapshots_watermark_does_not_serve_an_earlier_one(cluster, database, db, other):
    create(db, index_keys=True)
    with cluster.connect(database) as slow, db.transaction():
        with slow.transaction():
            slow.execute("SELECT topics.append('t', 'k1', 'first')")
            other.execute("SELECT topics.produce('t', 'k7', 'second')")
            db.execute(f"DECLARE earlier CURSOR FOR SELECT value FROM {ONE_KEY}")
        assert len(rows(db, ONE_KEY)) == 1
        assert column(db, "FETCH ALL FROM earlier") == []


@pytest.mark.parametrize("pending_erasure", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_restore_keeps_it(cluster, database, db, pending_erasure):
    create(db, index_keys=True)
    fill(db, 2000)
    if pending_erasure:
        erase(db, "k8")
    script = cluster.client("pg_dump", database).stdout
    cluster.create_database("restored", extension=False)
    try:
        cluster.client("psql", "-qX", "-v", "ON_ERROR_STOP=1", "restored", input=script)
        with cluster.connect("restored") as restored:
            assert rows(restored, ONE_KEY) == rows(db, ONE_KEY)
            assert rows(restored) == rows(db)
            assert batches_read(restored) == 2
    finally:
        cluster.sql("DROP DATABASE restored WITH (FORCE)")


def test_kafka_producers_batches(broker, wire):
    topic = broker.topic(config='{"index_keys": true}')
    for number in range(6):
        wire.produce(topic, batch(b"a", b"b", key=b"k%d" % (number % 3), codec=number % 2))
    source = f"topic.\"{topic}\" WHERE key = 'k1'"
    with broker.connect() as session:
        assert [row[1] for row in rows(session, source)] == [2, 3, 8, 9]
        assert batches_read(session, source) == 2


@pytest.mark.slow
def test_the_worker_builds_it_beside_producers_and_erasures(new_cluster):
    primary = new_cluster()
    stop = threading.Event()

    def write():
        with primary.connect() as session:
            written = 0
            while not stop.is_set():
                session.execute("SELECT topics.produce('t', k, k) FROM unnest('{k7,x}'::text[]) k")
                written += 1
                if written % 50 == 0:
                    erase(session, "x")
            return written

    unindexed = "SELECT count(*) FROM topics_data.segment WHERE NOT keys_indexed"
    with primary.connect() as db, primary.standby() as standby, ThreadPoolExecutor() as pool:
        create(db, 2)
        fill(db)
        writers = [pool.submit(write) for _ in range(2)]
        try:
            set_index(db, True)
            wait_until(lambda: column(db, unindexed) == [0], "the index")
            wait_until(lambda: column(db, "SELECT erasures > 20 FROM topics_data.topic")[0], "load")
            db.execute(MAINTAIN)
        finally:
            stop.set()
        written = sum(writer.result() for writer in writers)
        erase(db, "x")
        wait_until(lambda: not column(db, "SELECT erasing FROM topics.maintenance")[0], "erasing")
        standby.wait_for_replay(primary)
        with standby.connect() as replica:
            for session in (db, replica):
                assert len(rows(session, ONE_KEY)) == written + 2
                assert len(rows(session)) == written + 20000
                assert batches_read(session, "topic.t WHERE key = 'k8'") == 2
