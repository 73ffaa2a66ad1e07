"""Subscriptions: their rate against a hand-written loop, latency, and cost when idle."""

import time
from collections.abc import Iterator
from functools import partial

from cluster import wait_until
from framework import Bench, Database, Result, Sample, Target, loads, workload
from framework.loads import RATE, SMALL

BATCH = 500
LOOP = "a consume loop"
SUBSCRIPTION = "a batch subscription"
IDLE = 100

SETUP = """SELECT topics.create_topic('t', 8), topics.create_group('t', 'g');
    CREATE TABLE totals (key text PRIMARY KEY, bytes bigint NOT NULL);
    CREATE TABLE copies (key text, value text);
    CREATE TABLE batches (at timestamptz)"""

# What is done with a batch, which is the FROM item.
WORK = {
    "adds up each key": """INSERT INTO totals
        SELECT key, sum(octet_length(value)) FROM {} GROUP BY key
        ON CONFLICT (key) DO UPDATE SET bytes = totals.bytes + excluded.bytes""",
    "copies to a table": "INSERT INTO copies SELECT key, value FROM {}",
}
NOTE_TIME = "INSERT INTO batches VALUES (clock_timestamp())"
HANDLED_BYTES = """SELECT coalesce((SELECT sum(bytes) FROM totals), 0)
    + coalesce((SELECT sum(octet_length(value)) FROM copies), 0)"""


def by_loop(db: Database, work: str) -> None:
    statement = work.format(f"topics.consume('t', 'g', {BATCH})")
    db.time_in_server(f"LOOP {statement}; EXIT WHEN NOT FOUND; {NOTE_TIME}; COMMIT; END LOOP;")


def by_subscription(db: Database, work: str) -> None:
    db.sql(
        f"""CREATE FUNCTION handle(batch topics.record[]) RETURNS void LANGUAGE plpgsql
            AS $$ BEGIN {work.format("unnest(batch)")}; {NOTE_TIME}; END $$;
        SELECT topics.subscribe('t', 'g', 'handle', '{{"max_records": {BATCH}}}')"""
    )
    # Counting a backlog takes CPU time that the loop does not have to share, so that comes last.
    batches = None
    while batches != (batches := db.value("SELECT count(*) FROM batches")):
        time.sleep(0.2)
    wait_until(lambda: not db.value("SELECT sum(lag) FROM topics.lag"), "the handler")


def drain(contender: str, work: str, pages: int, db: Database) -> Sample:
    """Both are timed by the server's clock, from the end of the first batch to that of the last."""
    db.sql(SETUP)
    db.load_input(loads.values(SMALL, loads.page_size(SMALL)))
    db.pgbench("SELECT count(topics.produce('t', key, value)) FROM input", transactions=pages)
    db.sql("VACUUM ANALYZE input")
    (by_loop if contender == LOOP else by_subscription)(db, work)
    [(records, size)] = db.sql("SELECT count(*), sum(octet_length(value)) FROM input")
    assert db.value(HANDLED_BYTES) == size * pages
    seconds = db.value("SELECT extract(epoch FROM max(at) - min(at))::float FROM batches")
    return {RATE: (records * pages - BATCH) / seconds}


@workload
def rate(bench: Bench) -> Iterator[Result]:
    """A backlog, 500 small records at a time, with one statement in a loop and in a handler."""
    for name, work in WORK.items():
        yield bench.compare(
            f"Working off a backlog with a statement that {name}",
            {it: partial(drain, it, work, bench.scaled(300)) for it in (SUBSCRIPTION, LOOP)},
            [Target(SUBSCRIPTION, RATE, against=LOOP, at_least=0.9)],
        )


def delays(records: int, db: Database) -> Sample:
    """The producer notes the time just before it commits, so the figures include its flush."""
    db.sql(
        """SELECT topics.create_topic('t', 8);
        CREATE TABLE delays (micros float);
        CREATE FUNCTION handle(r topics.record) RETURNS void LANGUAGE plpgsql AS $$
        DECLARE called timestamptz := clock_timestamp();
        BEGIN
            INSERT INTO delays VALUES (1e6 * extract(epoch FROM called - r.value::timestamptz));
        END $$;
        SELECT topics.subscribe('t', 'g', 'handle')"""
    )
    db.pgbench(
        "SELECT topics.produce('t', random()::text, clock_timestamp()::text)",
        transactions=records,
        options=["--rate=500"],
    )
    wait_until(lambda: db.sql("SELECT 1 FROM delays OFFSET %s", records - 1), "the handler")
    median, p99 = db.value(
        "SELECT percentile_cont('{0.5,0.99}'::float[]) WITHIN GROUP (ORDER BY micros) FROM delays"
    )
    return {"median µs": median, "p99 µs": p99}


@workload
def latency(bench: Bench) -> Iterator[Result]:
    """From the start of a producer's commit to the handler, at 500 records a second."""
    yield bench.compare(
        "From commit to handler, 500 records a second",
        {"a subscription": partial(delays, bench.scaled(1000))},
        [Target("a subscription", "median µs", at_most=1000)],
    )


def idle_cost(seconds: float, db: Database) -> Sample:
    """All of the server's processes count, in the minute for which the workers stay."""
    db.sql(
        f"""CREATE FUNCTION handle(topics.record) RETURNS void LANGUAGE sql AS '';
        SELECT topics.create_topic('t' || n), topics.subscribe('t' || n, 'g', 'handle'),
               topics.produce('t' || n, 'k', 'v')
        FROM generate_series(1, {IDLE}) n"""
    )
    wait_until(lambda: not db.value("SELECT sum(lag) FROM topics.lag"), "the handlers")
    workers = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = %s"
    wait_until(lambda: not db.value(workers, "pg_topics maintenance"), "maintenance")
    with db.usage() as usage:
        time.sleep(seconds)
    assert db.value(workers, "pg_topics subscription") > 0
    return {"% of a core": 100 * usage.cpu_seconds / usage.seconds}


@workload
def idle(bench: Bench) -> Iterator[Result]:
    """100 subscriptions of topics that nobody writes to."""
    yield bench.compare(
        f"{IDLE} idle subscriptions",
        {"the server": partial(idle_cost, max(bench.scaled(20), 8))},
        [Target("the server", "% of a core", at_most=1)],
        rounds=1,
    )
