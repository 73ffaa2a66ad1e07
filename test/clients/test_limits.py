"""Limits that docs/limits.md states for SQL, at their full values and on stock settings."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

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


@pytest.mark.parametrize(
    ("partitions", "lanes"),
    [(10_000, 1), (40, 256), pytest.param(10_000, 10, marks=pytest.mark.slow)],
)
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


CREATE_GROUP = "SELECT topics.create_group('t', 'g', config => %s)"
CONFIGURE_GROUP = "SELECT topics.configure_group('t', 'g', %s)"
POLL = "SELECT count(*) FROM topics.poll('t', 'g', %s)"


def assert_too_many_lanes(db, allowed, statement, *parameters):
    with pytest.raises(psycopg.errors.ProgramLimitExceeded) as refusal:
        db.execute(statement, parameters or None)
    assert f'"lanes" to {allowed} or less' in refusal.value.diag.message_hint


def test_too_many_lanes_in_all(db):
    db.execute("SELECT topics.create_topic('t', 1000)")
    assert_too_many_lanes(db, 100, CREATE_GROUP, '{"lanes": 101}')
    db.execute(CREATE_GROUP, ['{"lanes": 100}'])
    assert_too_many_lanes(db, 100, CONFIGURE_GROUP, '{"lanes": 101}')
    assert_too_many_lanes(db, 99, "SELECT topics.resize('t', 1001)")

    # The partitions that a shrink leaves behind keep their lanes.
    db.execute("SELECT topics.resize('t', 10)")
    assert_too_many_lanes(db, 100, CONFIGURE_GROUP, '{"lanes": 101}')
    assert column(db, "SELECT lanes FROM topics.groups") == [100]


def test_too_many_lanes_in_the_options_of_a_table(cluster, database, db):
    db.execute("SELECT topics.create_topic('t', 1000)")
    db.execute(CREATE_GROUP, ['{"lanes": 100}'])
    dump = cluster.client("pg_dump", "--schema-only", database).stdout
    [create] = re.findall(r"^CREATE FOREIGN TABLE .*?^\);", dump, re.MULTILINE | re.DOTALL)
    db.execute("SELECT topics.drop_topic('t')")
    assert_too_many_lanes(db, 99, create.replace("'1000'", "'1001'"))
    db.execute(create)
    assert column(db, "SELECT lanes FROM topics.groups") == [100]


@pytest.mark.parametrize("order", [1, -1], ids=["lanes first", "resize first"])
def test_more_lanes_beside_a_resize(cluster, database, db, order):
    first, second = [
        """SELECT topics.configure_group('t', 'g', '{"lanes": 200}')""",
        "SELECT topics.resize('t', 1000)",
    ][::order]
    db.execute("SELECT topics.create_topic('t')")
    db.execute("SELECT FROM topics.consume('t', 'g')")
    with cluster.connect(database) as other, ThreadPoolExecutor(1) as pool:
        waits = f"SELECT pg_blocking_pids({other.info.backend_pid}) <> '{{}}'"
        with db.transaction():
            db.execute(first)
            refused = pool.submit(assert_too_many_lanes, other, 100, second)
            wait_until(lambda: refused.done() or column(db, waits)[0], "the second to wait", 30)
        refused.result()


def test_a_stored_group_with_too_many_lanes(cluster, database, db):
    """Version 0.1.0 had no such limit."""
    db.execute("SELECT topics.create_topic('t', 400)")
    db.execute(CREATE_GROUP, ['{"lanes": 2}'])
    db.execute("""UPDATE topics_data.consumer_group SET lanes = 256, config = '{"lanes": 256}'""")
    db.execute(CONFIGURE_GROUP, ['{"max_attempts": 3}'])
    db.execute("SELECT topics.produce('t', 'k', 'v')")
    for name, options, records in [("whole", [], 1), ("bare", ["--schema-only"], 0)]:
        dump = cluster.client("pg_dump", *options, database).stdout
        cluster.create_database(name, extension=False)
        cluster.client("psql", "--set=ON_ERROR_STOP=1", name, input=dump)
        with cluster.connect(name) as restored:
            assert column(restored, "SELECT lanes FROM topics.groups") == [256]
            assert column(restored, POLL, "m") == [records]
    db.execute(CONFIGURE_GROUP, ['{"lanes": 255}'])
    db.execute("SELECT topics.resize('t', 399)")
    assert_too_many_lanes(db, 250, CONFIGURE_GROUP, '{"lanes": 256}')


@pytest.mark.slow
def test_the_most_members(db):
    db.execute("SELECT topics.create_topic('t', 2000)")
    db.execute(CREATE_GROUP, ['{"session_timeout": "1 hour"}'])
    for _ in ("join", "hand over", "take over"):
        for n in range(2000):
            db.execute(POLL, [f"m{n}"])
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="2000 members"):
        db.execute(POLL, ["another"])
    db.execute(
        "SELECT topics.produce('t', 'k', 'v', partition => n) FROM generate_series(0, 1999) n"
    )
    assert {column(db, POLL, f"m{n}")[0] for n in range(2000)} == {1}
    db.execute("SELECT topics.leave('t', 'g', 'm0')")
    db.execute(POLL, ["another"])
    assert column(db, "SELECT members FROM topics.groups") == [2000]


def test_a_stored_group_with_too_many_members(db):
    """Version 0.1.0 allowed 10,000."""
    db.execute("SELECT topics.create_topic('t'), topics.create_group('t', 'g')")
    db.execute("SELECT topics.produce('t', 'k', 'v')")
    db.execute(
        """INSERT INTO topics_data.roster
               (group_id, version, last_member_id, member_ids, member_names, owners)
           SELECT id, 1, 2500, array_agg(n ORDER BY n), array_agg('m' || n ORDER BY n), '{1}'
           FROM topics_data.consumer_group, generate_series(1, 2500) n GROUP BY id"""
    )
    beat = """INSERT INTO topics_data.heartbeat (group_id, member_id, version, seen_at)
              SELECT id, n, 1, now() FROM topics_data.consumer_group, generate_series(1, 2400) n"""
    db.execute(beat)
    assert column(db, POLL, "in place of those that timed out") == [0]
    assert column(db, POLL, "m1") == [1]
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        db.execute(POLL, ["another"])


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
