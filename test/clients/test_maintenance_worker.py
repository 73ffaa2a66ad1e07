"""The background workers: nobody here calls topics.maintain()."""

import json
import time

import pytest

from cluster import wait_until

WORKERS = """SELECT pid FROM pg_stat_activity
             WHERE backend_type IN ('pg_topics maintenance', 'pg_topics compaction')
             AND datname = current_database()"""
FILL = """SELECT count(topics.produce(%s, 'k' || n %% 10, md5(n::text) || md5((-n)::text)))
          FROM generate_series(1, %s::int) n"""
COMPACTED = """SELECT count(DISTINCT topic_id) FROM topics_data.segment
               WHERE compacted_at IS NOT NULL"""


def value(db, query, *parameters):
    return db.execute(query, parameters or None).fetchone()[0]


def create(db, name, **config):
    db.execute("SELECT topics.create_topic(%s, config => %s)", [name, json.dumps(config)])


def await_no_worker(db):
    wait_until(lambda: not db.execute(WORKERS).fetchall(), "the workers to exit")


def await_first_look(db):
    """The workers' first look at a database vacuums every active segment."""
    idle = "SELECT last_run IS NOT NULL AND next_run IS NULL FROM topics.maintenance"
    wait_until(lambda: value(db, idle), "the workers' first look")
    await_no_worker(db)


def start_offsets(db, name):
    """Straight from the catalog, which does not count as using the topic."""
    return value(db, "SELECT start_offsets FROM topics_data.topic WHERE name = %s", name)


def heap_rows(db, table):
    """Dead ones too."""
    db.execute("CREATE EXTENSION IF NOT EXISTS pgstattuple")
    return value(db, "SELECT tuple_count + dead_tuple_count FROM pgstattuple(%s::text)", table)


def active_segment(db):
    return value(db, "SELECT relation::text FROM topics.segments WHERE state = 'active'")


def test_writing_is_enough_for_a_size_limit(db):
    create(db, "t", retention_bytes="1MB")
    for _ in range(60):
        db.execute(FILL, ["t", 1000])
    within = """SELECT sum(bytes) <= 1048576 + 2 * max(bytes) AND count(*) > 1
                       AND bool_and(state <> 'unlinked') FROM topics.segments"""
    wait_until(lambda: db.execute(FILL, ["t", 200]) and value(db, within), "the limit to hold")
    wait_until(lambda: db.execute(FILL, ["t", 200]) and start_offsets(db, "t"), "an expiry")
    await_no_worker(db)


def test_a_sealed_segment_is_compacted(db):
    create(db, "t", cleanup="compact")
    db.execute(FILL, ["t", 1000])
    db.execute("SELECT topics.roll('t')")
    wait_until(lambda: value(db, "SELECT count(*) FROM topic.t") == 10, "compaction")


def test_topics_whose_ids_differ_by_a_power_of_two_are_all_compacted(db):
    with db.transaction():
        for n in range(3):
            db.execute("SELECT setval('topics_data.topic_ids', %s, false)", [1 + n * 8192])
            create(db, f"t{n}", cleanup="compact")
            db.execute(FILL, [f"t{n}", 100])
            db.execute("SELECT topics.roll(%s)", [f"t{n}"])
    assert value(db, "SELECT array_agg(id ORDER BY id) FROM topics_data.topic") == [1, 8193, 16385]
    wait_until(lambda: value(db, COMPACTED) == 3, "the compaction of each", timeout=30)


def test_more_topics_than_the_schedule_starts_with_are_all_compacted(new_cluster):
    """The first block has 1,024 slots.  Passes also race with the rolls that ask for them."""
    cluster = new_cluster()
    with cluster.connect() as db:
        for n in range(1100):
            create(db, f"t{n}", cleanup="compact")
            db.execute(FILL, [f"t{n}", 20])
            if n % 10 == 0 or n > 1000:
                db.execute("SELECT topics.roll(%s)", [f"t{n}"])
        wait_until(lambda: value(db, COMPACTED) == 200, "the compaction of each", timeout=60)
        passed = "SELECT count(last_run) FROM topics.maintenance"
        wait_until(lambda: value(db, passed) == 1100, "a pass over each", timeout=60)
    assert "WARNING" not in cluster.log()


def test_a_write_after_a_long_pause_does_not_save_older_records(db):
    create(db, "t", retention="1 hour")
    for _ in range(3):
        db.execute(FILL, ["t", 1])
    marked = "SELECT marked_offsets = '{3}' FROM topics_data.segment"
    wait_until(lambda: value(db, marked), "the worker to note that the topic is idle")
    await_no_worker(db)

    db.execute("UPDATE topics_data.segment SET marked_at = marked_at - interval '2 hours'")
    db.execute(FILL, ["t", 1])
    wait_until(lambda: start_offsets(db, "t") == [3], "the old records to expire")
    assert value(db, "SELECT count(*) FROM topic.t") == 1


@pytest.mark.parametrize("use", ["read('t', 0)", "consume('t', 'g')"])
def test_reading_is_enough_for_an_age_limit(db, use):
    create(db, "t", retention="3s", segment_age="1 hour")
    with db.transaction():
        db.execute(
            "SELECT topics.create_group('t', 'g', config => '{\"out_of_range\": \"latest\"}')"
        )
        db.execute(FILL, ["t", 5])
    wait_until(
        lambda: db.execute(f"SELECT topics.{use}") and start_offsets(db, "t") == [5], "the expiry"
    )


def test_a_large_abort_is_vacuumed(db):
    create(db, "t")
    await_first_look(db)
    with db.transaction(force_rollback=True):
        db.execute("SELECT topics.append('t', 'k', 'v') FROM generate_series(1, 500)")
    table = active_segment(db)
    wait_until(lambda: heap_rows(db, table) == 0, "the vacuum")


def test_aborted_rows_that_a_reader_meets_are_vacuumed(db):
    create(db, "t")
    await_first_look(db)
    db.execute("BEGIN; SELECT topics.append('t', 'k', 'v') FROM generate_series(1, 500)")
    db.execute("PREPARE TRANSACTION 'aborted'")
    db.execute("ROLLBACK PREPARED 'aborted'")
    table = active_segment(db)
    db.execute("SELECT topics.read('t', 0)")
    wait_until(lambda: heap_rows(db, table) == 0, "the vacuum")


def test_one_failing_topic_does_not_stop_the_others(cluster, db):
    db.execute("SET pg_topics.maintenance = off")
    for name in ("a", "b"):
        create(db, name, cleanup="compact")
        db.execute(FILL, [name, 20])
        db.execute("SELECT topics.roll(%s)", [name])
    db.execute("UPDATE pg_class SET relkind = 'r', relhasrules = false WHERE relname = 'segment_1'")
    db.execute("ALTER TABLE topics_data.segment_1 ALTER batch TYPE bytea USING batch || 'x'")
    db.execute("RESET pg_topics.maintenance")
    wait_until(lambda: value(db, "SELECT count(*) FROM topic.b") == 10, "the sound topic")
    problem = "SELECT problem FROM topics.maintenance WHERE topic = 'a'"
    wait_until(lambda: value(db, problem), "the failure to show", timeout=20)
    assert 'could not maintain topic "a"' in cluster.log()

    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.sqlstate))
    db.execute("CALL topics.maintain()")
    assert notices == ["XX001"]


@pytest.mark.parametrize("command", ["DROP DATABASE busy", "CREATE DATABASE copy TEMPLATE busy"])
def test_a_busy_worker_yields_to_database_commands(new_cluster, command):
    cluster = new_cluster()
    cluster.create_database("busy")
    with cluster.connect("busy") as db:
        db.execute(
            """CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN PERFORM pg_sleep(600); RETURN NULL; END'"""
        )
        create(db, "t", segment_age="1 ms")
        db.execute(
            "CREATE TRIGGER stall AFTER UPDATE ON topics_data.topic EXECUTE FUNCTION stall()"
        )
        db.execute(FILL, ["t", 1])
        stalled = WORKERS + " AND wait_event = 'PgSleep'"
        wait_until(lambda: db.execute(stalled).fetchall(), "the worker to stall")
    cluster.sql(command)


def test_consumers_alone_keep_their_positions_trimmed(new_cluster):
    cluster = new_cluster({"autovacuum": "off"})
    with cluster.connect() as db:
        create(db, "t")
        db.execute(FILL, ["t", 30_000])
        await_no_worker(db)
        consume = """DO $$ BEGIN FOR i IN 1..6000 LOOP
                         PERFORM topics.consume('t', 'g', 1); COMMIT;
                     END LOOP; END $$"""
        with cluster.connect() as old:
            old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            db.execute(consume)
        db.execute(consume)
        wait_until(
            lambda: heap_rows(db, "topics_data.stored_cursor") < 10_000, "a trim and a vacuum"
        )
        assert value(db, "SELECT \"offset\" FROM topics.consume('t', 'g', 1)") == 12_000


def test_without_a_worker_slot_the_log_says_why(new_cluster):
    cluster = new_cluster({"max_worker_processes": 0})
    with cluster.connect() as db:
        create(db, "t", cleanup="compact", segment_age="1 ms")
        db.execute(FILL, ["t", 100])
        assert "no background worker slot is free" in cluster.log()
        assert value(db, "SELECT problem FROM topics.maintenance WHERE late > '0'") == (
            "no background worker slot is free"
        )

    # One slot does for everything.
    cluster.restart({"max_worker_processes": 1, "max_logical_replication_workers": 0})
    wait_until(lambda: cluster.value("SELECT count(*) FROM topic.t") == 10, "compaction")


def test_preload_serves_idle_databases(new_cluster):
    cluster = new_cluster(preload=True)
    with cluster.connect() as db:
        create(db, "t", retention="3s")
        db.execute(FILL, ["t", 5])
    cluster.restart()
    with cluster.connect() as db:
        wait_until(lambda: start_offsets(db, "t") == [5], "the expiry")


def test_a_crashed_writer_does_not_stall_a_standby(new_cluster):
    """An older prepared transaction keeps the standby from learning that the writer died."""
    primary = new_cluster({"autovacuum": "off"})
    with primary.connect() as db:
        create(db, "t")
        db.execute("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'older'")
    standby = new_cluster(standby_of=primary)
    writer = primary.connect()
    writer.execute("BEGIN; SELECT topics.append('t', 'k', 'crashed')")
    primary.sql("SELECT topics.produce('t', 'k', 'committed')")
    standby.wait_for_replay(primary)
    assert standby.sql("SELECT value FROM topics.read('t', 0)") == []

    primary.kill()
    writer.close()
    primary.start()
    primary.sql("SELECT topics.read('t', 0)")
    wait_until(lambda: standby.sql("SELECT value FROM topics.read('t', 0)"), "the standby")
    assert standby.sql(WORKERS) == []


@pytest.mark.slow
def test_many_topics_partitions_and_segments(new_cluster):
    """With the default lock table."""
    cluster = new_cluster({"max_prepared_transactions": 0})
    with cluster.connect() as db:
        for n in range(1000):
            create(db, f"t{n}", retention="1s")
            db.execute(FILL, [f"t{n}", 1])
        db.execute(
            """SELECT topics.create_topic('wide', 10000, config => '{"cleanup": "compact"}')"""
        )
        for _ in range(2):
            db.execute(
                "SELECT topics.produce('wide', n::text, 'v') FROM generate_series(1, 30000) n"
            )
            db.execute("SELECT topics.roll('wide')")
        for name in ("expired", "merged", "dropped"):
            create(db, name)
            for _ in range(2000):
                db.execute(FILL, [name, 1])
                db.execute("SELECT topics.roll(%s)", [name])

        assert value(db, "SELECT count(*) FROM topics.verify('merged')") == 0
        assert (
            value(db, "SELECT topics.metrics()").count("\npg_topics_partition_blocked{") == 11_003
        )
        db.execute("""SELECT topics.configure('expired', '{"retention_bytes": 0}')""")
        db.execute("""SELECT topics.configure('merged', '{"cleanup": "compact"}')""")
        db.execute("SELECT topics.drop_topic('dropped')")

        def is_done():
            time.sleep(1)
            assert value(db, "SELECT count(*) FROM topics.maintenance") == 1003
            return (
                value(db, "SELECT count(*) FROM pg_class WHERE relname ~ '^segment_\\d+$'") < 1010
            )

        wait_until(is_done, "the workers to catch up", timeout=600)
        assert value(db, "SELECT count(*) FROM topic.wide") == 30_000
        assert value(db, "SELECT count(*) FROM topic.merged") == 1
        assert value(db, "SELECT count(*) FROM topic.t999") == 0
    assert "WARNING" not in cluster.log()
