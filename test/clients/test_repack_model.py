"""Repacking against a model, beside producers, a consumer, resizes and compaction."""

import contextlib
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from repack_support import segments

PRODUCERS = 2
TRANSACTIONS = 2000
COLUMNS = 'partition, "offset", key, value, headers, extract(epoch FROM ts)::int'
PRODUCE = "SELECT topics.produce('t', %s::text, %s::text, %s::jsonb, ts => to_timestamp(%s))"


def produce(connection, rng, name):
    """Returns what it committed.  Its keys are its own, and its values count up."""
    committed = []
    connection.execute("SET synchronous_commit = off")
    for n in range(TRANSACTIONS):
        key = f"{name}-{rng.randrange(1500)}"
        value = f"{n:06} " + "order " * rng.choices([10, 100, 5000], [200, 5, 1])[0]
        headers, second = rng.choice([None, {"n": str(n)}]), rng.randrange(1000)
        if rng.random() < 0.02:
            with connection.transaction(force_rollback=True):
                connection.execute("SELECT topics.append('t', %s::text, 'lost')", [key])
            continue
        connection.execute(PRODUCE, [key, value, headers and json.dumps(headers), second])
        committed.append((key, value, headers, second))
    return committed


def consume(connection, rng, done):
    consumed = []
    query = f"SELECT {COLUMNS} FROM topics.consume('t', 'g', %s::int)"
    while True:
        finished = done.wait(rng.random() / 20)
        page = connection.execute(query, [rng.choice([1, 7, 100, 300])]).fetchall()
        consumed += page
        lag = "SELECT sum(lag) FROM topics.lag"
        if finished and not page and connection.execute(lag).fetchone() == (0,):
            return consumed


def administer(connection, rng, done):
    """The first segment is left to grow until maintenance seals it."""
    first = segments(connection)[0]
    while not done.wait(0.05):
        connection.execute("CALL topics.maintain('t')")
        if first not in segments(connection) and rng.random() < 0.1:
            with contextlib.suppress(psycopg.errors.LockNotAvailable):
                connection.execute("SELECT topics.resize('t', %s::int)", [rng.randint(1, 4)])
    return first


def by_key(records):
    histories = {}
    for record in records:
        histories.setdefault(record[0], []).append(record)
    return histories


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))]
)
def test_repacking_matches_the_model(cluster, database, db, seed):
    compacts = seed % 2 == 1
    config = {"index_keys": seed % 4 == 2, "compression": ["lz4", "zstd", "none"][seed % 3]}
    if compacts:
        config |= {"cleanup": "compact", "segment_bytes": "256kB"}
    db.execute("SELECT topics.create_topic('t', 2, config => %s)", [json.dumps(config)])
    db.execute("SELECT topics.create_group('t', 'g', start => 'earliest')")
    done = threading.Event()

    def in_session(role, number, argument):
        with cluster.connect(database) as connection:
            return role(connection, random.Random(f"{seed} {number}"), argument)

    with ThreadPoolExecutor(PRODUCERS + 2) as pool:
        consumer = pool.submit(in_session, consume, -1, done)
        administrator = pool.submit(in_session, administer, -2, done)
        producers = [pool.submit(in_session, produce, n, f"p{n}") for n in range(PRODUCERS)]
        try:
            committed = by_key(record for each in producers for record in each.result())
        finally:
            done.set()
        consumed = consumer.result()
        assert administrator.result() not in segments(db), "something was rewritten meanwhile"

    db.execute("SELECT topics.roll('t')")
    db.execute("CALL topics.maintain('t')")
    stored = db.execute(f"SELECT {COLUMNS} FROM topic.t ORDER BY 1, 2").fetchall()
    histories = by_key(record[2:] for record in consumed)
    assert db.execute("SELECT * FROM topics.verify('t')").fetchall() == []
    assert histories.keys() == committed.keys()
    if compacts:
        for key, history in histories.items():
            assert history == [record for record in committed[key] if record in history]
            assert history[-1] == committed[key][-1]
        consumed = [record for record in consumed if record[2:] == committed[record[2]][-1]]
    else:
        assert histories == committed
    assert sorted(consumed, key=lambda record: record[:2]) == stored
