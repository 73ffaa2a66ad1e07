"""Scheduled records: how late they come, and how many a second."""

import statistics
from collections.abc import Iterator
from functools import partial

from framework import Bench, Contender, Database, Result, Sample, Target, json_values, workload
from framework.stores import PAGE, Pgmq

RATE = "records/s"
MEDIAN = "ms late, median"
DELAY = "interval '1 ms'"


def fill(db: Database, waiting: int) -> None:
    db.sql("SELECT topics.create_topic('events', value_type => 'jsonb')")
    db.sql("SELECT topics.create_group('events', 'g')")
    db.sql(
        """SELECT count(topics.schedule('events', n::text, jsonb_build_object('n', n),
               now() + interval '1 day' + n * interval '1 s')) FROM generate_series(1, %s) n""",
        waiting,
    )


def lateness(waiting: int, old_snapshot: bool, db: Database) -> Sample:
    fill(db, waiting)
    with db.cluster.connect(db.name, autocommit=False) as idle:
        if old_snapshot:
            idle.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            idle.execute("SELECT 1")
            db.sql(
                """SELECT count(topics.schedule('events', 'k', '0', now()))
                   FROM generate_series(1, %s)""",
                waiting // 10,
            )
            db.sql("CALL topics.run_subscriptions()")
            db.sql("SELECT topics.seek('events', 'g', 'latest')")
        late = []
        for _ in range(100):
            db.sql(
                """SELECT topics.schedule('events', 'k', to_jsonb(at), at)
                   FROM (VALUES (clock_timestamp() + interval '10 ms')) due (at)"""
            )
            assert db.value("SELECT topics.wait('events', 'g', '1 min')")
            late.append(
                db.value(
                    """SELECT date_part('epoch', clock_timestamp() - btrim(value, '"')::timestamptz)
                       FROM topics.consume('events', 'g')"""
                )
            )
    assert min(late) >= 0
    return {MEDIAN: statistics.median(late) * 1e3, "ms late, worst": max(late) * 1e3}


@workload
def scheduled_lateness(bench: Bench) -> Iterator[Result]:
    """From a record's time until a waiting consumer has it, with a million others waiting."""
    waiting = bench.scaled(1_000_000)
    contenders = {
        "pg_topics": partial(lateness, waiting, False),
        "beside an old snapshot": partial(lateness, waiting, True),
    }
    yield bench.compare(
        f"A due record, with {waiting:,} waiting",
        contenders,
        [Target(name, MEDIAN, at_most=20) for name in contenders],
        rounds=min(bench.rounds, 3),
    )


def run_through(db: Database, records: int, send: str, take: str, idle: str) -> Sample:
    """Sends a page of "input" to a transaction, then takes all until none is missing."""
    db.load_input(json_values(records, 100))
    db.sql("CREATE TABLE pages AS SELECT n, key, value::jsonb FROM input")
    db.sql("CREATE INDEX ON pages (n)")
    db.sql("VACUUM ANALYZE pages")
    page = f"pages WHERE n >= low AND n < low + {PAGE}"
    with db.usage() as usage:
        db.sql(
            f"""DO $$ DECLARE
                taken int := 0; got int; total bigint := 0; bytes bigint; ids bigint[];
            BEGIN
                FOR low IN 0 .. {records - 1} BY {PAGE} LOOP
                    {send.format(page=page)}
                    COMMIT;
                END LOOP;
                WHILE taken < {records} LOOP
                    {take}
                    COMMIT;
                    taken := taken + got;
                    total := total + coalesce(bytes, 0);
                    IF got = 0 THEN {idle} END IF;
                END LOOP;
                PERFORM set_config('bench.bytes', total::text, false);
            END $$"""
        )
    sent = db.value("SELECT sum(octet_length(value::text)) FROM pages")
    assert int(db.value("SHOW bench.bytes")) == sent
    return {RATE: records / usage.seconds, **usage.per_record(records)}


def through_topics(records: int, waiting: int, db: Database) -> Sample:
    fill(db, waiting)
    db.sql("VACUUM ANALYZE")
    return run_through(
        db,
        records,
        f"""PERFORM count(topics.schedule('events', key, value, clock_timestamp() + {DELAY}))
            FROM {{page}};""",
        f"""SELECT count(*), sum(octet_length(value)) INTO got, bytes
            FROM topics.consume('events', 'g', {PAGE});""",
        "PERFORM topics.wait('events', 'g', '1 s');",
    )


def through_pgmq(pgmq: Pgmq, records: int, waiting: int, db: Database) -> Sample:
    pgmq.create(db)
    if waiting:
        db.sql(
            """SELECT count(*) FROM pgmq.send_batch('events', ARRAY(
                   SELECT jsonb_build_object('n', n) FROM generate_series(1, %s) n), 86400)""",
            waiting,
        )
    db.sql("VACUUM ANALYZE")
    return run_through(
        db,
        records,
        f"""PERFORM count(*) FROM pgmq.send_batch('events', ARRAY(SELECT value FROM {{page}}),
            clock_timestamp() + {DELAY});""",
        f"{pgmq.take_page} got := coalesce(cardinality(ids), 0);",
        "PERFORM pg_sleep(0.001);",
    )


@workload
def scheduled_rate(bench: Bench) -> Iterator[Result]:
    """Scheduling, delivering and consuming, against pgmq's delayed send, read and delete."""
    records = bench.scaled(100_000)
    for waiting in (0, bench.scaled(1_000_000)):
        contenders: dict[str, Contender] = {"pg_topics": partial(through_topics, records, waiting)}
        if script := bench.peer_scripts.get("pgmq"):
            contenders["pgmq"] = partial(through_pgmq, Pgmq(script), records, waiting)
        yield bench.compare(
            f"{records:,} delayed records, with {waiting:,} others waiting",
            contenders,
            [Target("pg_topics", RATE, against="pgmq", at_least=2)],
            rounds=min(bench.rounds, 3),
        )
