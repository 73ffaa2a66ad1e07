"""What a record costs a Citus cluster, beside a row of a distributed table."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

from citus import CitusCluster, citus_is_installed
from cluster import Connection
from framework import Bench, Database, Result, Sample, Target, json_values, workload
from framework.comparison import SETTINGS
from framework.database import server_cpu_seconds

CLUSTER = "cluster CPU µs/record"
BATCH = 1000

Write = Callable[[Connection, list[int], list[str]], object]


def insert_row(db: Connection, keys: list[int], values: list[str]) -> None:
    db.execute("INSERT INTO events VALUES (%s, %s)", (str(keys[0]), values[0]))


def produce(db: Connection, keys: list[int], values: list[str]) -> None:
    db.execute("SELECT topics.produce('events', %s, %s)", (str(keys[0]), values[0]))


def insert_and_produce(db: Connection, keys: list[int], values: list[str]) -> None:
    with db.transaction():
        insert_row(db, keys, values)
        produce(db, keys, values)


def insert_rows(db: Connection, keys: list[int], values: list[str]) -> None:
    db.execute("INSERT INTO events SELECT * FROM unnest(%s::text[], %b::text[])", (keys, values))


def produce_batch(db: Connection, keys: list[int], values: list[str]) -> None:
    db.execute("SELECT topics.produce_batch('events', %s::text[], %b::text[])", (keys, values))


def stored(citus: CitusCluster) -> int:
    own = "SELECT count(*) FROM topics.consume('events', 'g', 10000000)"
    records = sum(worker.value(own) for worker in citus.workers)
    return int(max(records, citus.coordinator.value("SELECT count(*) FROM events")))


def cpu_of(citus: CitusCluster, write: Write, each: int, count: int, _: Database) -> Sample:
    """A tenth as many go first, to open connections and make plans."""
    values = json_values(count + count // 10)
    calls = [(list(range(n, n + each)), values[n : n + each]) for n in range(0, len(values), each)]
    with citus.coordinator.connect(user="app") as db:
        db.execute("CREATE TABLE events (key text PRIMARY KEY, value text)")
        db.execute("SELECT create_distributed_table('events', 'key')")
        db.execute("SELECT topics.create_topic('events', 16)")
        db.execute("SELECT topics.distribute_topic('events')")
        for call in calls[count // each :]:
            write(db, *call)

        before = [server_cpu_seconds(node) for node in citus.nodes]
        for call in calls[: count // each]:
            write(db, *call)
        after = [server_cpu_seconds(node) for node in citus.nodes]

        assert stored(citus) == len(values)
        db.execute("DROP TABLE events")
        db.execute("SELECT topics.drop_topic('events')")
    coordinator, *workers = ((b - a) * 1e6 / count for a, b in zip(before, after, strict=True))
    return {
        CLUSTER: coordinator + sum(workers),
        "coordinator": coordinator,
        "busiest worker": max(workers),
    }


@workload
def citus_cpu(bench: Bench) -> Iterator[Result]:
    """Each node's CPU for a record that is written through the coordinator."""
    if not citus_is_installed():
        print("citus_cpu is skipped, as Citus is not installed", file=sys.stderr)
        return
    for workers in (1, 2, 4):
        with CitusCluster(workers, {**SETTINGS, "shared_buffers": "128MB"}) as citus:
            citus.coordinator.sql("CREATE ROLE app LOGIN")
            citus.coordinator.sql("GRANT CREATE ON SCHEMA topic, public TO app")
            singly = {"produce": produce, "INSERT": insert_row, "both": insert_and_produce}
            yield bench.compare(
                f"Citus, {workers} workers: one a transaction",
                {
                    name: partial(cpu_of, citus, write, 1, bench.scaled(2000))
                    for name, write in singly.items()
                },
                [Target("produce", CLUSTER, against="INSERT", at_most=1.5)],
            )
            batched = {"produce_batch": produce_batch, "INSERT": insert_rows}
            yield bench.compare(
                f"Citus, {workers} workers: {BATCH:,} a transaction",
                {
                    name: partial(cpu_of, citus, write, BATCH, bench.scaled(100_000))
                    for name, write in batched.items()
                },
                [Target("produce_batch", CLUSTER, against="INSERT", at_most=1 / 3)],
            )
