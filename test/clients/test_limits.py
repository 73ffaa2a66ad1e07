"""Limits that docs/limits.md states for SQL, at their full values and on stock settings."""

import json
import threading

import psycopg
import pytest
from maintenance_support import column

from cluster import Cluster, wait_until

USED = "SELECT sum(total_bytes) FROM pg_backend_memory_contexts"


@pytest.fixture(scope="module")
def cluster():
    with Cluster({"max_prepared_transactions": 0}) as stock:
        yield stock


@pytest.mark.parametrize(
    "call",
    [
        "SELECT count(*) FROM topics.read('t', 1, wait => '1 min')",
        "SELECT topics.wait('t', 'g', '1 min')::int",
        "SELECT count(*) FROM topics.poll('t', 'g', 'm', wait => '1 min')",
    ],
    ids=["read", "wait", "poll"],
)
def test_a_wait_stays_flat_in_memory_through_rolls(cluster, database, db, call):
    """Each layout takes half a megabyte."""
    db.execute("SET pg_topics.maintenance = off")
    db.execute("SELECT topics.create_topic('t', 1000)")
    config = json.dumps({"filter": '$.key == "last"', "session_timeout": "5 min"})
    db.execute("SELECT topics.create_group('t', 'g', config => %s)", [config])
    roll = "SELECT topics.produce('t', 'k', 'v', partition => 0), topics.roll('t')"
    for _ in range(60):
        db.execute(roll)
    if "poll" in call:
        # A poll that passes over records returns, so their lane is made to wait.
        db.execute("SELECT topics.produce('t', 'last', 'v', partition => 0)")
        [receipt] = column(db, "SELECT receipt FROM topics.poll('t', 'g', 'm')")
        db.execute("SELECT topics.nack(%s, '1 hour')", [receipt])
    rows = []
    with cluster.connect(database) as waiter:
        thread = threading.Thread(
            target=lambda: rows.extend(waiter.execute(f"SELECT ({call}), ({USED})"))
        )
        asleep = "SELECT FROM pg_stat_activity WHERE pid = %s AND wait_event = 'Extension'"
        thread.start()
        for _ in range(40):
            wait_until(lambda: db.execute(asleep, [waiter.info.backend_pid]).fetchall(), "it", 10)
            db.execute(roll)
        db.execute("SELECT topics.produce('t', 'last', 'v', partition => 1)")
        thread.join()
    [(found, used)] = rows
    assert found == 1
    assert used < 10 * 2**20


def drain(db, call):
    """The number of records that calls return, until one returns none."""
    total = 0
    while count := column(db, call)[0]:
        total += count
    return total


@pytest.mark.parametrize(("partitions", "lanes"), [(10_000, 1), (40, 256)])
def test_the_most_partitions_and_lanes(db, partitions, lanes):
    db.execute("SELECT topics.create_topic('t', %s::int)", [partitions])
    for group in ("consumes", "polls"):
        db.execute(
            f"SELECT topics.create_group('t', '{group}', config => '{{\"lanes\": {lanes}}}')"
        )
    db.execute(
        """SELECT topics.produce('t', n::text, 'v', partition => n %% %s::int)
           FROM generate_series(0, 9999) n""",
        [partitions],
    )
    assert drain(db, "SELECT count(*) FROM topics.consume('t', 'consumes', 10000)") == 10_000
    acked = 0
    while receipts := column(db, "SELECT receipt FROM topics.poll('t', 'polls', 'm', 10000)"):
        db.execute("SELECT topics.ack_all(%s)", [receipts])
        acked += len(receipts)
    assert acked == 10_000
    assert column(db, "SELECT sum(lag) FROM topics.lag") == [0]
    db.execute("SELECT topics.seek('t', 'consumes', 'earliest')")
    db.execute("SELECT topics.roll('t')")
    db.execute("SELECT topics.drop_topic('t')")


def test_the_longest_names(db):
    topic, name = "t" * 249, "é" * 127 + "n"
    db.execute("SELECT topics.create_topic(%s), topics.create_topic(%s)", [topic, topic[1:] + "u"])
    db.execute("SELECT topics.produce(%s, 'k', 'v', producer => %s, sequence => 0)", [topic, name])
    [receipt] = column(db, "SELECT receipt FROM topics.poll(%s, %s, %s)", topic, name, name)
    db.execute("SELECT topics.nack(%s, reason => %s)", [receipt, "é" * 3000])
    assert column(db, "SELECT octet_length(last_error) FROM topics.lanes") == [4096]
    with pytest.raises(psycopg.Error):
        db.execute("SELECT topics.create_group(%s, %s)", [topic, name + "n"])


@pytest.mark.slow
def test_the_largest_record(db):
    config = '{"max_record_bytes": "64MB", "cleanup": "compact"}'
    db.execute("SELECT topics.create_topic('t', config => %s)", [config])
    db.execute(
        """CREATE TABLE input AS SELECT substr(string_agg(md5(n::text), ''), 2) AS value
           FROM generate_series(1, 2 * 1024 * 1024) n"""
    )
    db.execute("SELECT topics.produce('t', 'k', 'old'), topics.produce('t', 'k', value) FROM input")
    db.execute("SELECT topics.roll('t')")
    db.execute("CALL topics.maintain()")
    same = "SELECT c.value = i.value FROM topics.consume('t', 'g') c, input i"
    assert column(db, same) == [True]
