"""A backend reads a partition once for all its lanes, and keeps what it has read ahead.

With the least work_mem, a few thousand records fill the lanes' queues many times over.
"""

import time
from collections import defaultdict

import pytest
from group_support import Client

LANES = 16


@pytest.fixture
def dsn(cluster, database):
    """No pooler, as these tests are about what one backend keeps."""
    return cluster.dsn(database)


@pytest.fixture
def main(dsn):
    with Client(dsn) as client:
        client.sql("SET work_mem = '64kB'")
        client.create(1, lanes=LANES)
        yield client


@pytest.fixture
def other(main, dsn):
    with Client(dsn) as client:
        yield client


def fill(client, count, key="'k' || n %% 200", padding="100"):
    client.sql(
        f"""SELECT count(topics.produce('t', {key},
                json_build_object('n', n, 'pad', repeat('x', {padding}))::text,
                headers => jsonb_build_object('n', n::text)))
            FROM generate_series(1, %s) n""",
        count,
    )


def drain(client, max_records=100):
    records = []
    while batch := client.consume(max_records):
        records += batch
    return records


def by_key(records):
    keys = defaultdict(list)
    for record in records:
        keys[record.key].append((record.offset, record.ts, record.value, record.headers))
    return keys


def stored(client, where="true"):
    return by_key(client.sql(f'SELECT * FROM topic.t WHERE {where} ORDER BY partition, "offset"'))


def segment_rows_read(client):
    """By this backend so far.  It must have been in one transaction since."""
    return client.value(
        """SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid))
           FROM pg_index JOIN pg_class ON oid = indrelid
           WHERE relnamespace = 'topics_data'::regnamespace AND relname ~ '[0-9]$'"""
    )


@pytest.mark.parametrize("max_records", [pytest.param(70, marks=pytest.mark.slow), 1100])
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"key": "CASE WHEN n %% 3 > 0 THEN 'hot' ELSE 'k' || n %% 200 END"},
        {"padding": "CASE n %% 97 WHEN 0 THEN 100000 WHEN 1 THEN 9000 ELSE 20 END"},
    ],
    ids=["even", "hot key", "large values"],
)
def test_each_key_comes_whole_and_in_order(main, shape, max_records):
    fill(main, 3000, **shape)
    records = []
    while True:
        peeked = main.sql("SELECT * FROM topics.peek('t', 'g', %s)", max_records)
        batch = main.consume(max_records)
        assert batch == peeked
        records += batch
        if len(batch) < max_records:
            break
    assert by_key(records) == stored(main)

    main.sql("SELECT topics.seek('t', 'g', 'earliest')")
    records = []
    while batch := main.poll("m", max_records):
        assert len(batch) == min(max_records, 3000 - len(records))
        assert {record.attempt for record in batch} == {1}
        assert main.ack(batch)
        records += batch
    assert by_key(records) == stored(main)
    assert main.value("SELECT committed_offset FROM topics.lag") == 3000


@pytest.mark.parametrize("trouble", ["none", "delayed", "locked", "lagging"])
def test_the_log_is_read_about_once(main, other, trouble):
    """Records without a key spread evenly.  A lane that had more of them would read alone."""
    main.sql("SET synchronous_commit = off")
    main.sql(
        """DO $$ BEGIN FOR n IN 1 .. 4000 LOOP
               PERFORM topics.produce('t', NULL, repeat('x', 100)); COMMIT;
           END LOOP; END $$"""
    )
    if trouble == "delayed":
        for _ in range(LANES // 2):
            other.nack(other.poll("m", 1)[0], "1 hour")
        other.leave("m")
    elif trouble == "locked":
        other.sql("BEGIN")
        for _ in range(LANES // 2):
            other.consume(1)
    elif trouble == "lagging":
        other.sql("BEGIN")
        other.consume(1)
        for _ in range(20):
            main.consume(100)
        other.sql("ROLLBACK")

    with main.connection.transaction():
        before = segment_rows_read(main)
        records = drain(main, 50)
        rows = segment_rows_read(main) - before
    assert len(records) > 1200
    assert 4000 <= rows < 4000 * (2 if trouble == "lagging" else 1.25)


def test_a_quiet_key_does_not_wait_for_the_backlog_of_others(main):
    lane = "((topics.murmur2({}) & 4294967295)::numeric * 2654435769 %% 4294967296)::bigint >> 28"
    keys = "'k' || n %% 200"
    fill(main, 8000, f"""CASE WHEN {lane.format(keys)} <> {lane.format("'quiet'")}
                         THEN {keys} ELSE 'busy' END""")  # fmt: skip
    main.produce("quiet", "v")
    a_round = [record.key for _ in range(LANES) for record in main.consume(50)]
    assert "quiet" in a_round


def test_a_filter_applies_to_what_was_read_ahead(main):
    fill(main, 3000)
    main.configure(filter="$.value.n % 3 == 0")
    records = []
    while main.value("SELECT topics.wait('t', 'g', '0')"):
        records += main.consume(40)
    assert by_key(records) == stored(main, "mod((value::jsonb->>'n')::int, 3) = 0")


def test_what_was_read_ahead_waits_at_a_resize(main):
    fill(main, 2000)
    main.sql("SELECT topics.resize('t', 3)")
    fill(main, 2000)
    main.sql("SELECT topics.resize('t', 2)")
    fill(main, 2000)
    records = drain(main, 70)
    assert len({(record.partition, record.offset) for record in records}) == len(records) == 6000
    for key, of_key in by_key(records).items():
        numbers = [int(headers["n"]) for _, _, _, headers in of_key]
        assert numbers == [n for n in range(1, 2001) if f"k{n % 200}" == key] * 3


@pytest.mark.parametrize(
    "removal",
    [
        ["SELECT count(topics.erase('t', 'k' || n)) FROM generate_series(0, 99) n"],
        [
            "SELECT count(topics.erase('t', 'k' || n)) FROM generate_series(0, 99) n",
            "CALL topics.maintain('t')",
        ],
        ["SELECT topics.delete_records('t', 0, 150)"],
        [
            """SELECT topics.configure('t', '{"cleanup": "compact"}')""",
            "SELECT topics.roll('t')",
            "CALL topics.maintain('t')",
        ],
    ],
    ids=["erased", "erased from the disk", "deleted", "compacted"],
)
def test_removed_records_are_not_delivered_from_memory(main, other, removal):
    main.configure(out_of_range="earliest")
    fill(main, 1000)
    first = {record.offset for record in main.consume(15)}
    for statement in removal:
        other.sql(statement)
    left = {row.offset for row in main.sql('SELECT "offset" FROM topic.t')}
    assert len(left) < 900
    assert sorted(record.offset for record in drain(main)) == sorted(left - first)


def test_an_older_snapshot_gets_no_newer_record(main, other):
    main.configure(filter="$.value.n > 100")
    fill(main, 100)
    other.sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
    snapshot = other.value("SELECT pg_export_snapshot()")
    fill(main, 300)

    # This reads ahead, and moves no position.
    assert main.value("SELECT topics.wait('t', 'g', '0')")
    main.sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
    main.sql(f"SET TRANSACTION SNAPSHOT '{snapshot}'")
    assert main.consume() == []
    main.sql("COMMIT")
    assert len(drain(main)) == 200


def test_a_subscription_gets_each_key_in_order(main):
    fill(main, 3000)
    main.sql(
        """CREATE TABLE seen (turn serial, record topics.record);
        CREATE FUNCTION handle(r topics.record) RETURNS void LANGUAGE sql
            AS 'INSERT INTO seen (record) VALUES (r)';
        SELECT topics.subscribe('t', 'g', 'handle', '{"max_records": 2000}')"""
    )
    deadline = time.monotonic() + 60
    while main.lag() and time.monotonic() < deadline:
        main.sql("CALL topics.run_subscriptions()")
    assert by_key(main.sql("SELECT (record).* FROM seen ORDER BY turn")) == stored(main)


def test_memory_is_bounded_and_given_back(main):
    held = """SELECT coalesce(sum(total_bytes), 0) FROM pg_backend_memory_contexts
              WHERE name = 'pg_topics lane queues'"""
    fill(main, 1000, padding="1000")
    for group in range(40):
        main.sql("SELECT topics.create_group('t', %s, config => '{\"lanes\": 16}')", f"g{group}")
        main.sql("SELECT count(*) FROM topics.consume('t', %s, 50)", f"g{group}")
    assert 64 * 1024 < main.value(held) < 24 * 64 * 1024
    for group in range(40):
        main.sql("SELECT count(*) FROM topics.consume('t', %s, 10000)", f"g{group}")
    assert main.value(held) <= 40 * 1024


@pytest.mark.parametrize(
    "removal",
    [
        "SELECT count(topics.erase('t', 'k' || n)) FROM generate_series(1, 50) n",
        "SELECT topics.delete_records('t', 0, 50)",
    ],
    ids=["erased", "deleted"],
)
def test_a_removal_that_is_rolled_back_hides_nothing(main, removal):
    main.configure(filter="$.value.n <= 50", out_of_range="earliest")
    fill(main, 100)
    main.sql("SELECT topics.consume('t', 'g', 1)")
    main.sql("BEGIN")
    main.sql(removal)
    main.sql("SELECT topics.wait('t', 'g', '0')")
    main.sql("ROLLBACK")
    assert len(drain(main)) == 49
