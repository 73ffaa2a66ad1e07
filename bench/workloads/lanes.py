"""What lanes cost: many of them against one, for the same records."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cluster import Connection
from framework import Bench, Database, Result, Sample, Target, json_values, workload
from workloads.groups import connections, cpu_seconds

TIME = "µs/record"
CPU = "server CPU µs/record"
ONE = "1 lane"
KEYS = 10_000
IN_BATCHES = "1,000 a transaction"
SINGLY = "one a transaction"


def fill(db: Database, written: str, records: int, lanes: int) -> int:
    """Returns how many records there are, which is a whole number of thousands."""
    pages = max(records // 1000, 1)
    db.sql("SELECT topics.create_topic('t')")
    db.sql("SELECT topics.create_group('t', 'g', config => %s)", f'{{"lanes": {lanes}}}')
    db.load_input(json_values(1000))
    produce = f"topics.produce('t', 'order-' || (page * 1000 + item.n) % {KEYS}, item.value)"
    page = f"PERFORM {produce} FROM input item; COMMIT;"
    if written == SINGLY:
        page = f"""FOREACH item IN ARRAY ARRAY(SELECT input FROM input) LOOP
                       PERFORM {produce}; COMMIT;
                   END LOOP;"""
    db.sql("SET synchronous_commit = off")
    db.time_in_server(
        f"FOR page IN 1 .. {pages} LOOP {page} END LOOP;",
        "item input;" if written == SINGLY else "",
    )
    db.sql("RESET synchronous_commit")
    return pages * 1000


def by_consume(db: Database, _records: int, max_records: int) -> tuple[int, float]:
    take = f"SELECT count(value) FROM topics.consume('t', 'g', {max_records})"
    total, started = 0, time.perf_counter()
    while count := db.value(take):
        total += count
    return total, time.perf_counter() - started


def poll_and_ack(connection: Connection, member: str, max_records: int) -> int:
    take = f"""SELECT count(value), topics.ack_all(array_agg(receipt))
               FROM topics.poll('t', 'g', %s, {max_records})"""
    total = 0
    while count := connection.execute(take, [member]).fetchall()[0][0]:
        total += count
    return total


def by_poll(db: Database, _records: int, max_records: int) -> tuple[int, float]:
    started = time.perf_counter()
    return poll_and_ack(db.connection, "m", max_records), time.perf_counter() - started


def by_subscription(db: Database, records: int, max_records: int) -> tuple[int, float]:
    """The time of the first batch is not known, so it is taken to be like the others."""
    db.sql(
        f"""CREATE TABLE batches (records int, at timestamptz);
        CREATE FUNCTION handle(batch topics.record[]) RETURNS void LANGUAGE plpgsql
            AS $$ BEGIN INSERT INTO batches VALUES (cardinality(batch), clock_timestamp()); END $$;
        SELECT topics.subscribe('t', 'g', 'handle', '{{"max_records": {max_records}}}')"""
    )
    handled = 0
    while handled < records:
        time.sleep(0.2)
        handled = db.value("SELECT coalesce(sum(records), 0) FROM batches")
    [(total, batches, seconds)] = db.sql(
        "SELECT sum(records), count(*), extract(epoch FROM max(at) - min(at))::float FROM batches"
    )
    return total, seconds * batches / max(batches - 1, 1)


WAYS = {"consume": by_consume, "poll": by_poll, "a subscription": by_subscription}


def drain(
    way: str, written: str, records: int, max_records: int, lanes: int, db: Database
) -> Sample:
    records = fill(db, written, records, lanes)
    total, seconds = WAYS[way](db, records, max_records)
    assert total == records
    return {TIME: seconds * 1e6 / records}


def compare_lanes(bench: Bench, way: str) -> Iterator[Result]:
    names = {ONE: 1, "64 lanes": 64, "256 lanes": 256}
    for written, records, max_records in [
        (IN_BATCHES, 400_000, 500),
        (IN_BATCHES, 400_000, 10_000),
        (SINGLY, 100_000, 500),
    ]:
        run = partial(drain, way, written, max(bench.scaled(records), 3 * max_records), max_records)
        yield bench.compare(
            f"One caller drains by {way}, {max_records:,} at a time, what was written {written}",
            {name: partial(run, lanes) for name, lanes in names.items()},
            [Target(name, TIME, against=ONE, at_most=1.5) for name in names if name != ONE],
            rounds=min(bench.rounds, 3),
        )


@workload
def lanes_consume(bench: Bench) -> Iterator[Result]:
    """One caller of consume drains 1, 64 and 256 lanes."""
    yield from compare_lanes(bench, "consume")


@workload
def lanes_poll(bench: Bench) -> Iterator[Result]:
    """One member drains 1, 64 and 256 lanes with poll and ack_all."""
    yield from compare_lanes(bench, "poll")


@workload
def lanes_subscription(bench: Bench) -> Iterator[Result]:
    """A subscription drains 1, 64 and 256 lanes."""
    yield from compare_lanes(bench, "a subscription")


def fetch_and_ack(connection: Connection, member: str) -> int:
    """As a worker does it: the records go to the client, and the receipts come back."""
    poll = "SELECT receipt, key, value FROM topics.poll('t', 'g', %s)"
    total = 0
    while rows := connection.execute(poll, [member]).fetchall():
        connection.execute("SELECT topics.ack_all(%s)", [[row[0] for row in rows]])
        total += len(rows)
    return total


def share(written: str, records: int, workers: int, lanes: int, db: Database) -> Sample:
    records = fill(db, written, records, lanes)
    members = [f"worker-{n}" for n in range(workers)]
    with connections(db, workers) as pool, ThreadPoolExecutor(workers) as threads:
        for connection, member in list(zip(pool, members, strict=True)) * 2:
            connection.execute("SELECT topics.poll('t', 'g', %s, 1)", [member])
        backends = [connection.info.backend_pid for connection in pool]
        before = sum(cpu_seconds(backends).values())
        assert sum(threads.map(fetch_and_ack, pool, members)) == records
        return {CPU: (sum(cpu_seconds(backends).values()) - before) * 1e6 / records}


@workload
def lanes_members(bench: Bench) -> Iterator[Result]:
    """16 members on 64 lanes, against one member on one lane."""
    one, many = "1 member, 1 lane", "16 members, 64 lanes"
    for written, records in [(IN_BATCHES, 400_000), (SINGLY, 100_000)]:
        run = partial(share, written, bench.scaled(records))
        yield bench.compare(
            f"Members poll and acknowledge what was written {written}",
            {one: partial(run, 1, 1), many: partial(run, 16, 64)},
            [Target(many, CPU, against=one, at_most=4)],
            rounds=min(bench.rounds, 3),
        )
