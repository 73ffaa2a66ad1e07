"""Consumer groups: the cost of idling, and how far lanes scale."""

import contextlib
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from cluster import Connection, wait_until
from framework import Bench, Database, Result, Sample, Target, json_values, workload

POLL_TIME = "µs/poll"
SERVER_TIME = "µs/poll inside the server"
RATE = "records/s"
IDLE_CPU = "% of a core"
LANES = 64
WAITERS = 100


def poll_nothing(partitions: int, polls: int, db: Database) -> Sample:
    db.sql("SELECT topics.create_topic('events', %s)", partitions)
    db.sql(
        "SELECT topics.produce('events', 'k', 'v', partition => n) FROM generate_series(0, %s) n",
        partitions - 1,
    )
    acknowledged = db.sql(
        """SELECT count(*), topics.ack_all(array_agg(receipt))
           FROM topics.poll('events', 'g', 'm', %s)""",
        partitions,
    )
    assert acknowledged[0][0] == partitions
    seconds = db.time_in_server(
        f"""FOR n IN 1 .. {polls} LOOP
                PERFORM FROM topics.poll('events', 'g', 'm');
                ASSERT NOT FOUND;
            END LOOP;"""
    )
    rate = db.pgbench("SELECT * FROM topics.poll('events', 'g', 'm')", transactions=polls)
    return {POLL_TIME: 1e6 / rate, SERVER_TIME: seconds * 1e6 / polls}


@workload
def empty_poll(bench: Bench) -> Iterator[Result]:
    """A poll that finds nothing, on 1 and on 1,000 partitions."""
    polls = bench.scaled(20_000)
    yield bench.compare(
        "An empty poll",
        {
            "1 partition": partial(poll_nothing, 1, polls),
            "1,000 partitions": partial(poll_nothing, 1000, polls),
        },
        [
            Target("1,000 partitions", metric, against="1 partition", at_most=3)
            for metric in (POLL_TIME, SERVER_TIME)
        ],
    )


@contextlib.contextmanager
def connections(db: Database, count: int) -> Iterator[list[Connection]]:
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(db.cluster.connect(db.name)) for _ in range(count)]


def work_through(connection: Connection, member: str) -> list[int]:
    """Spends 1 ms on each record, as a call to another service would.  Returns the offsets."""
    offsets: list[int] = []
    poll = """SELECT "offset", receipt FROM topics.poll('events', 'g', %s, 100)"""
    while rows := connection.execute(poll, [member]).fetchall():
        time.sleep(len(rows) / 1000)
        connection.execute("SELECT topics.ack_all(%s)", [[receipt for _, receipt in rows]])
        offsets += (offset for offset, _ in rows)
    return offsets


def share_lanes(workers: int, records_each: int, db: Database) -> Sample:
    records = workers * records_each
    members = [f"worker-{n}" for n in range(workers)]
    db.sql("SELECT topics.create_topic('events')")
    db.sql("SELECT topics.create_group('events', 'g', config => %s)", f'{{"lanes": {LANES}}}')
    db.load_input(json_values(records), keys=10_000)
    for member in members * 2:
        db.sql("SELECT topics.poll('events', 'g', %s)", member)
    db.sql("SELECT count(topics.produce('events', key, value)) FROM input")

    with connections(db, workers) as pool, ThreadPoolExecutor(workers) as threads:
        started = time.perf_counter()
        shares = list(threads.map(work_through, pool, members))
        seconds = time.perf_counter() - started
    assert sorted(offset for share in shares for offset in share) == list(range(records))
    return {RATE: records / seconds}


@workload
def lanes(bench: Bench) -> Iterator[Result]:
    """Workers that spend 1 ms a record, on one partition with 64 lanes."""
    records_each = bench.scaled(3000)
    yield bench.compare(
        f"1 ms of work a record, 1 partition, {LANES} lanes",
        {
            "1 worker": partial(share_lanes, 1, records_each),
            "16 workers": partial(share_lanes, 16, records_each),
        },
        [Target("16 workers", RATE, against="1 worker", at_least=10)],
    )


def cpu_seconds(pids: list[int]) -> dict[int, float]:
    """To the nanosecond: clock ticks would round a hundred small shares down to nothing."""
    seconds = {}
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            seconds[pid] = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    return seconds


def stay_idle(call: str, seconds: int, db: Database) -> Sample:
    db.sql("SELECT topics.create_topic('events', %s)", WAITERS)
    db.sql("SELECT topics.create_group('events', 'g')")
    members = [f"worker-{n}" for n in range(WAITERS)]
    if "topics.poll" in call:
        for member in members * 2:
            db.sql("SELECT topics.poll('events', 'g', %s)", member)
    stop_at = math.inf

    def wait(connection: Connection, member: str) -> None:
        while time.monotonic() < stop_at:
            connection.execute(call, {"member": member})

    sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Extension'"
    with connections(db, WAITERS) as pool, ThreadPoolExecutor(WAITERS) as threads:
        waits = threads.map(wait, pool, members)
        try:
            wait_until(lambda: int(db.value(sleeping)) >= WAITERS, "the consumers to wait")
            before = cpu_seconds(db.cluster.pids())
            time.sleep(seconds)
            used = {pid: cpu - before[pid] for pid, cpu in cpu_seconds(list(before)).items()}
        finally:
            stop_at = 0
            db.sql(
                """SELECT topics.produce('events', 'k', 'v', partition => n)
                   FROM generate_series(0, %s) n""",
                WAITERS - 1,
            )
        list(waits)
    return {IDLE_CPU: 100 * sum(used.values()) / seconds}


@workload
def waiting(bench: Bench) -> Iterator[Result]:
    """100 consumers that wait on an idle topic, for as long as a session's time-out."""
    seconds = bench.scaled(45)
    calls = {
        "poll": "SELECT * FROM topics.poll('events', 'g', %(member)s, wait => '30s')",
        "wait": "SELECT topics.wait('events', 'g', '30s')",
    }
    with bench.restarted_with({"max_connections": WAITERS + 20}):
        yield bench.compare(
            f"{WAITERS} waiting consumers",
            {name: partial(stay_idle, call, seconds) for name, call in calls.items()},
            [Target(name, IDLE_CPU, at_most=1) for name in calls],
            rounds=1,
        )
