"""Work and memory stay in proportion to the job.  Pages are counted, as time is noisy."""

import pytest

from cluster import process_status

MB = 1024 * 1024


def peak_memory(db):
    """The most that the backend has had resident, the shared buffers included."""
    return int(process_status(db.info.backend_pid)["VmHWM"].split()[0]) * 1024


def pages_touched(db, query):
    [[[explained]]] = db.execute(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}").fetchall()
    return explained["Plan"]["Shared Hit Blocks"] + explained["Plan"]["Shared Read Blocks"]


def test_ten_million_records_in_one_transaction(new_cluster):
    server = new_cluster({"shared_buffers": "16MB", "jit": "off"})
    server.sql("SELECT topics.create_topic('t', 8)")
    with server.connect() as db:
        db.execute("""SELECT count(topics.produce('t', i::text, 'a value of some thirty bytes'))
                      FROM (SELECT generate_series(1, 10000000) AS i) AS numbers""")
        assert peak_memory(db) < 100 * MB
    assert server.value("SELECT sum(high_watermark) FROM topics.partitions") == 10_000_000

    # The backlog does not arrive as one batch, at its start or in its middle.
    with server.connect() as db:
        consume = "SELECT count(*) FROM topics.consume('t', 'g', 100)"
        assert db.execute(consume).fetchone() == (100,)
        assert pages_touched(db, consume) < 300
        db.execute(
            "SELECT topics.commit_offset('t', 'g', p, 600000) FROM generate_series(0, 7) AS p"
        )
        assert pages_touched(db, consume) < 300
        assert peak_memory(db) < 50 * MB


def test_a_transaction_can_reach_every_partition_of_the_widest_topic(db):
    db.execute("SELECT topics.create_topic('t', 10000)")
    before = peak_memory(db)
    db.execute("""SELECT count(topics.produce('t', NULL, repeat('v', 100), partition => i % 10000))
                  FROM generate_series(1, 200000) AS i""")
    assert peak_memory(db) - before < 100 * MB
    consume = "SELECT count(*), count(DISTINCT partition) FROM topics.consume('t', 'g', 1000000)"
    assert db.execute(consume).fetchone() == (200_000, 10_000)


@pytest.mark.parametrize("calls", [5000, pytest.param(50_000, marks=pytest.mark.slow)])
def test_an_old_snapshot_does_not_slow_a_consumer(cluster, database, db, calls):
    consume = "SELECT count(*) FROM topics.consume('t', 'g', 1)"
    db.execute("SELECT topics.create_topic('t')")
    db.execute("SELECT topics.produce('t', NULL, 'v') FROM generate_series(1, %s)", [calls + 10])

    with cluster.connect(database) as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.execute(consume)
        early = pages_touched(db, consume)
        db.execute(f"""DO $$ BEGIN FOR i IN 1..{calls} LOOP
                           PERFORM topics.consume('t', 'g', 1); COMMIT;
                       END LOOP; END $$""")
        assert min(pages_touched(db, consume) for _ in range(3)) <= early + 10
    assert db.execute("SELECT lag FROM topics.lag").fetchone() == (5,)


def test_an_idle_consumer_writes_nothing(db):
    db.execute("SELECT topics.create_topic('t', 4), topics.produce('t', NULL, 'v')")
    db.execute("SELECT topics.consume('t', 'g')")
    with db.transaction():
        db.execute("SELECT topics.consume('t', 'g')")
        db.execute("SELECT topics.wait('t', 'g', '1 ms')")
        assert db.execute("SELECT pg_current_xact_id_if_assigned()").fetchone() == (None,)


def test_finding_a_place_does_not_read_the_whole_partition(db):
    db.execute("SELECT topics.create_topic('t')")
    db.execute("""DO $$ BEGIN FOR i IN 1..20000 LOOP
                      PERFORM topics.produce('t', NULL, repeat('v', 400), ts => to_timestamp(i));
                      COMMIT;
                  END LOOP; END $$""")
    for query in [
        "SELECT high_watermark FROM topics.partitions",
        "SELECT topics.offset_for_time('t', 0, to_timestamp(15000))",
        "SELECT * FROM topics.read('t', 0, 15000, 1)",
    ]:
        db.execute(query)
        assert pages_touched(db, query) < 200, query
