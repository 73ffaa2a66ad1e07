"""Retention under full load, and compaction against a full scan."""

import contextlib
import json
import subprocess
import time
from collections.abc import Iterator
from functools import partial

from framework import Bench, Database, Result, Sample, Target, json_values, workload

RATE = "records/s"
LAST_TO_FIRST = "last part / first part"
OVER_LIMIT = "segments over the limit"
BATCH = 100
SEGMENTS_PER_LIMIT = 8
SOAK_PARTS = 3

SOAK_SCRIPT = f"""
SELECT count(topics.produce('events', key, value)) FROM input;
SELECT count(*) FROM topics.consume('events', 'readers', {2 * BATCH});
"""
PROGRESS = """SELECT (SELECT sum(high_watermark)::bigint FROM topics.partitions),
                     (SELECT sum(bytes)::bigint FROM topics.segments)"""


@contextlib.contextmanager
def full_load(db: Database, seconds: float) -> Iterator[None]:
    command = ["pgbench", "--no-vacuum", "--protocol=prepared", "--file=-", "--client=4"]
    with subprocess.Popen(
        [*command, f"--time={seconds + 60:.0f}"],
        env=db.cluster.env(db.name),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
    ) as load:
        assert load.stdin is not None
        load.stdin.write(SOAK_SCRIPT)
        load.stdin.close()
        try:
            yield
            if load.poll() is not None:
                raise RuntimeError("pgbench ended early")
        finally:
            load.terminate()


def soak_run(part_seconds: float, limit: int, db: Database, old_snapshot: bool = False) -> Sample:
    config = json.dumps({"retention_bytes": limit})
    db.sql("SELECT topics.create_topic('events', 8, config => %s)", config)
    db.sql("SELECT topics.create_group('events', 'readers')")
    db.load_input(json_values(BATCH))
    rates = []
    peak = 0
    with db.cluster.connect(db.name) as holder, full_load(db, SOAK_PARTS * part_seconds):
        if old_snapshot:
            holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        for _ in range(SOAK_PARTS):
            started = time.perf_counter()
            [(first, size)] = db.sql(PROGRESS)
            last = first
            while (elapsed := time.perf_counter() - started) < part_seconds:
                time.sleep(0.1)
                [(last, size)] = db.sql(PROGRESS)
                peak = max(peak, size)
            rates.append((last - first) / elapsed)
    if not db.value("SELECT min(start_offset) FROM topics.partitions"):
        raise AssertionError("the run was too short to reach the size limit")
    return {
        RATE: sum(rates) / len(rates),
        LAST_TO_FIRST: rates[-1] / rates[0],
        "peak MB": peak / 1e6,
        OVER_LIMIT: (peak - limit) / (limit / SEGMENTS_PER_LIMIT),
    }


@workload
def soak(bench: Bench) -> Iterator[Result]:
    """Producing and consuming at full load for three minutes, under a size limit."""
    part_seconds = 3 if bench.quick else 60
    megabytes = 32 if bench.quick else 256
    run = partial(soak_run, part_seconds, megabytes * 2**20)
    yield bench.compare(
        f"Soak: 4 clients produce and consume for {SOAK_PARTS} parts of {part_seconds} s,"
        f" with a limit of {megabytes} MB",
        {"size limit": run, "with an old snapshot": partial(run, old_snapshot=True)},
        [
            Target("size limit", OVER_LIMIT, at_most=2),
            Target("size limit", LAST_TO_FIRST, at_least=0.9),
            Target("with an old snapshot", LAST_TO_FIRST, at_least=0.9),
            Target("with an old snapshot", RATE, against="size limit", at_least=0.9),
        ],
        rounds=1,
    )


def fill_for_compaction(batches: int, keys: int, db: Database) -> int:
    """Draws the keys at random, so that survivors are scattered over the batches."""
    db.sql("SET pg_topics.maintenance = off")
    db.sql("""SELECT topics.create_topic('events', 8, config => '{"cleanup": "compact"}')""")
    db.load_input(json_values(1000))
    db.sql("SELECT setseed(0)")
    for number in range(1, batches + 1):
        db.sql(
            """SELECT count(topics.produce('events', 'order-' || (random() * %s)::int, value))
               FROM input""",
            keys,
        )
        if number % 500 == 0 or number == batches:
            db.sql("SELECT topics.roll('events')")
    db.sql("CHECKPOINT")
    return batches * 1000


def scan(batches: int, keys: int, db: Database, parallel: bool = False) -> Sample:
    records = fill_for_compaction(batches, keys, db)
    if not parallel:
        db.sql("SET max_parallel_workers_per_gather = 0")
    with db.usage() as usage:
        [(found, _)] = db.sql(
            "SELECT count(*), sum(octet_length(key) + octet_length(value)) FROM topic.events"
        )
    assert found == records
    return {RATE: records / usage.seconds, **usage.per_record(records)}


def compact(batches: int, keys: int, db: Database) -> Sample:
    records = fill_for_compaction(batches, keys, db)
    latest = db.digest(
        '(SELECT DISTINCT ON (key) key, value FROM topic.events ORDER BY key, "offset" DESC) latest'
    )
    with db.usage() as usage:
        db.sql("CALL topics.maintain('events')")
    db.digest("topic.events").must_equal(latest)
    return {RATE: records / usage.seconds, **usage.per_record(records)}


@workload
def compaction(bench: Bench) -> Iterator[Result]:
    """Compacting a topic, against reading all of it, in one process each."""
    batches = bench.scaled(3000)
    for keys in (batches * 10, batches * 500):
        yield bench.compare(
            f"Compacting {batches * 1000:,} records with keys drawn from {keys:,}",
            {
                "compaction": partial(compact, batches, keys),
                "full scan": partial(scan, batches, keys),
                "parallel scan": partial(scan, batches, keys, parallel=True),
            },
            [Target("compaction", RATE, against="full scan", at_least=0.25)],
        )
