"""What a resize costs the producers, and what the reports on keys cost."""

import itertools
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

from framework import Bench, Database, Result, Sample, Target, json_values, workload

PRODUCERS = 16
PAUSE = "worst pause / normal commit"
BASELINE = "GROUP BY"


def fill(db: Database, statement: str, records: int, keys: int) -> None:
    """Runs the statement over rows (key, value) that come in no order of key."""
    db.load_input(json_values(1000))
    db.sql(
        f"""{statement} FROM (
            SELECT 'order-' || (i * 1000 + n) * 7919::bigint % {keys} AS key, value
            FROM generate_series(0, {records // 1000 - 1}) i, input) records"""
    )
    db.sql("VACUUM ANALYZE")
    db.sql("CHECKPOINT")


def create_events(db: Database, records: int, keys: int) -> None:
    db.sql("SELECT topics.create_topic('events', 6)")
    fill(db, "SELECT count(topics.produce('events', key, value))", records, keys)


def read_commits(directory: str) -> list[tuple[float, float]]:
    """When each transaction in pgbench's logs began and ended."""
    commits = []
    for log in Path(directory).iterdir():
        for line in log.read_text().splitlines():
            _, _, latency, _, seconds, microseconds = map(int, line.split())
            ended = seconds + microseconds / 1e6
            commits.append((ended - latency / 1e6, ended))
    return commits


def resize_under_load(records: int, transactions: int, db: Database) -> Sample:
    create_events(db, records, 1000)
    resizes = []
    with tempfile.TemporaryDirectory() as logs, ThreadPoolExecutor() as pool:
        load = pool.submit(
            db.pgbench,
            "\\set key random(1, 100000)\nSELECT topics.produce('events', :key, :value)",
            clients=PRODUCERS,
            transactions=transactions,
            variables={"value": json_values(1)[0]},
            options=["--log", f"--log-prefix={logs}/log"],
        )
        for partitions in itertools.cycle([8, 3, 7, 1, 12, 6]):
            if wait([load], timeout=0.25).done:
                break
            began = time.time()
            db.sql("SELECT topics.resize('events', %s::int)", partitions)
            resizes.append((began, time.time()))
        load.result()
        commits = read_commits(logs)

    stored = db.value("SELECT records FROM topics.remap_impact('events', 1)")
    if stored != records + PRODUCERS * transactions:
        raise AssertionError(f"the topic has {stored} records")

    paused: list[float] = []
    normal: list[float] = []
    for began, ended in commits:
        overlaps = any(began <= until and since <= ended for since, until in resizes)
        (paused if overlaps else normal).append(ended - began)
    return {
        PAUSE: max(paused) / statistics.median(normal),
        "worst pause ms": max(paused) * 1000,
        "normal commit ms": statistics.median(normal) * 1000,
        "worst other commit ms": max(normal) * 1000,
        "resize ms": statistics.median(until - since for since, until in resizes) * 1000,
    }


@workload
def resize_pause(bench: Bench) -> Iterator[Result]:
    """How long a resize holds up 16 producers, on a small topic and on a large one."""
    transactions = max(bench.scaled(2500), 1000)
    contenders = {
        f"{records:,} records": partial(resize_under_load, records, transactions)
        for records in (1000, bench.scaled(5_000_000))
    }
    yield bench.compare(
        f"Resizing four times a second under {PRODUCERS} producers",
        contenders,
        [Target(name, PAUSE, at_most=100) for name in contenders],
    )


def measure_query(db: Database, source: str, check: str) -> Sample:
    """Runs on a new connection, so that the peak of its memory is its own."""
    with db.cluster.connect(db.name) as connection, db.usage() as usage:
        peak = Database(db.cluster, db.name, connection).peak_private_bytes(
            f"DO $$ BEGIN ASSERT (SELECT {check} FROM {source} r); END $$"
        )
    return {"seconds": usage.seconds, "server CPU s": usage.cpu_seconds, "private MB": peak / 1e6}


@workload
def key_reports(bench: Bench) -> Iterator[Result]:
    """The reports on 10 million records with 1 million keys, against a GROUP BY."""
    records, keys = bench.scaled(10_000_000), bench.scaled(1_000_000)
    with Database.fresh(bench.cluster) as db:
        create_events(db, records, keys)
        db.sql("SELECT topics.create_group('events', 'behind')")
        db.sql("DROP TABLE input")
        fill(db, "CREATE TABLE plain AS SELECT key, value", records, keys)
        moved = db.value(
            f"""SELECT count(*) FROM generate_series(0, {keys - 1}) n, concat('order-', n) key
                WHERE topics.partition_for(key, 6) <> topics.partition_for(key, 8)"""
        )

        # Each with a check that it gave the right answer.
        reports = {
            "remap_keys('events', 8)": f"count(key) FILTER (WHERE moved) = {moved}",
            "remap_impact('events', 8)": f"sum(moved_keys) = {moved}",
            "remap_risk('events', 8)": f"count(key) = {moved}",
            "skew('events', 8)": f"sum(records) = {records}",
            "hot_keys('events')": f"sum(records) = {10 * records // keys}",
            "advise_partitions('events', 4)": f"bool_or((partitions, moved_keys) = (8, {moved}))",
            "split_keys('events')": "count(*) = 0",
            "key_history('events', 'order-1')": f"count(*) = {records // keys}",
        }
        queries = {
            call.partition("(")[0]: (f"topics.{call}", check) for call, check in reports.items()
        }
        names = list(queries)
        queries[BASELINE] = (
            "(SELECT key, count(*) FROM plain GROUP BY key)",
            f"sum(count) = {records}",
        )
        samples: dict[str, list[Sample]] = {name: [] for name in queries}
        for _ in range(bench.rounds):
            for name, (source, check) in queries.items():
                samples[name].append(measure_query(db, source, check))

    yield Result(
        f"Reports on {records:,} records with {keys:,} keys",
        samples,
        [
            *(Target(name, "seconds", against=BASELINE, at_most=2) for name in names),
            *(Target(name, "private MB", at_most=40) for name in names),
        ],
    )
