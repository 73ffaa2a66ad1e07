"""The listener against Apache Kafka, with the same clients.

"Durable" is flush.messages=1 for Kafka and synchronous_commit = on for us: the reply follows a
flush.  "Not flushing" is Kafka's default, and synchronous_commit = off.  Producers use acks=all,
values are random, and nothing is compressed.  Each run has a new topic, and is read back in full.
"""

import contextlib
import itertools
import socket
import statistics
import struct
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from brokers.clients import CPU, JavaTools, cpu_used, librdkafka, throughput
from brokers.contest import Contest
from brokers.servers import PATIENCE, Listener, Server
from framework import Bench, Database, Result, Sample, Target, workload
from framework.loads import RATE

SIZES = {100: "100 B", 1000: "1 KB"}
PARTITIONS = (1, 8, 100)
GRID = list(itertools.product(SIZES, PARTITIONS, (1, 16)))  # the last is producers
READ_RATE = f"backlog {RATE}"
READ_CPU = f"backlog {CPU}"


def describe(size: int, **counts: int) -> str:
    parts = (f"{count} {name if count > 1 else name[:-1]}" for name, count in counts.items())
    return ", ".join((SIZES[size], *parts))


def duration(bench: Bench, seconds: float) -> float:
    return bench.scaled(int(seconds * 1000)) / 1000


def with_backlog(written: Sample, read: Sample) -> Sample:
    return {**written, READ_RATE: read[RATE], READ_CPU: read[CPU]}


def write_then_read(
    durable: bool, size: int, partitions: int, producers: int, seconds: float, server: Server
) -> Sample:
    with server.topic(partitions, durable) as topic:
        written = librdkafka(topic, size=size, producers=producers, seconds=seconds)
        read = librdkafka(topic, size=size, backlog=written["stored"])
    return with_backlog(throughput(written), throughput(read))


def client_bound_cases() -> list[str]:
    """Where librdkafka's own CPU time rules out twice Kafka's rate; see bench/README.md."""
    return [
        describe(size, partitions=partitions, producers=producers)
        for size, partitions, producers in GRID
        if size == 100 and partitions < 100
    ]


def produce_result(contest: Contest, client: str, durable: bool) -> Result:
    bound = client_bound_cases() if durable and "librdkafka" in client else []
    return contest.result(
        f"Produce, {'both durable' if durable else 'neither flushing'}, then consume: {client}",
        contest.ratios(RATE, at_least=2 if durable else 1, except_for=bound)
        + contest.ratios(READ_RATE, at_least=1),
    )


def grid(bench: Bench, durable: bool) -> Result:
    contest = Contest(bench)
    for size, partitions, producers in GRID:
        contest.run(
            describe(size, partitions=partitions, producers=producers),
            partial(write_then_read, durable, size, partitions, producers, duration(bench, 0.4)),
        )
    return produce_result(contest, "librdkafka", durable)


@workload
def durable(bench: Bench) -> Iterator[Result]:
    """librdkafka produces with a flush before each reply, then consumes the backlog."""
    yield grid(bench, durable=True)


@workload
def unflushed(bench: Bench) -> Iterator[Result]:
    """librdkafka produces with no flush, then consumes the backlog."""
    yield grid(bench, durable=False)


@workload
def sustained(bench: Bench) -> Iterator[Result]:
    """As durable and unflushed, for long enough to outgrow PostgreSQL's shared buffers."""
    for durable in (True, False):
        contest = Contest(bench)
        for size in SIZES:
            run = partial(write_then_read, durable, size, 8, 16, duration(bench, 5))
            contest.run(describe(size, partitions=8, producers=16), run)
        yield produce_result(contest, "5 seconds of librdkafka", durable)


def with_tools(
    java: JavaTools, durable: bool, size: int, partitions: int, records: int, server: Server
) -> Sample:
    with server.topic(partitions, durable) as topic:
        # Kafka's idempotent producer can get stuck if it starts before each partition is ready.
        stored = int(librdkafka(topic, size=size, producers=1)["stored"]) + records
        written = java.produce(topic, size, records)
        read = java.consume(topic, stored)
        librdkafka(topic, size=size, backlog=stored, unstamped=True)
    return with_backlog(written, read)


@workload
def tools(bench: Bench) -> Iterator[Result]:
    """Kafka's producer and consumer performance tools, durable and not."""
    with contextlib.closing(JavaTools()) as java:
        Contest(bench).run("warm-up", partial(with_tools, java, False, 100, 8, 500_000), rounds=1)
        for durable in (True, False):
            contest = Contest(bench)
            for size, partitions in itertools.product(SIZES, PARTITIONS):
                # Kafka flushes for each of this client's small batches, so it is slow to fill.
                records = bench.scaled(300_000 if size < 1000 else 40_000) * (1 if durable else 6)
                run = partial(with_tools, java, durable, size, partitions, records)
                contest.run(describe(size, partitions=partitions, producers=1), run)
            yield produce_result(contest, "Kafka's tools", durable)


def follow(partitions: int, server: Server, **load: float) -> Sample:
    with server.topic(partitions, durable=False) as topic:
        return throughput(librdkafka(topic, **load))


@workload
def tail(bench: Bench) -> Iterator[Result]:
    """1 and 10 groups follow producers that run flat out."""
    contest = Contest(bench)
    for (size, partitions, producers), groups in itertools.product(GRID, (1, 10)):
        clients = {"producers": producers, "groups": groups}
        run = partial(follow, partitions, size=size, seconds=duration(bench, 0.4), **clients)
        contest.run(describe(size, partitions=partitions, **clients), run)
    yield contest.result(
        "Records that reach every tailing group, neither flushing", contest.ratios(RATE, at_least=1)
    )


def delays(size: int, partitions: int, producers: int, seconds: float, server: Server) -> Sample:
    with server.topic(partitions, durable=True) as topic:
        load = {"size": size, "producers": producers, "rate": 10_000, "seconds": seconds}
        figures = librdkafka(topic, groups=1, latency=True, **load)
    return {
        "p50 ms": figures["p50"] * 1000,
        "p99 ms": figures["p99"] * 1000,
        CPU: throughput(figures)[CPU],
    }


@workload
def latency(bench: Bench) -> Iterator[Result]:
    """From when a record is due to be sent until a group has it, at 10,000 a second."""
    contest = Contest(bench)
    for size, partitions, producers in GRID:
        contest.run(
            describe(size, partitions=partitions, producers=producers),
            partial(delays, size, partitions, producers, duration(bench, 1)),
        )
    yield contest.result(
        "End-to-end latency at 10,000 records a second, both durable",
        contest.ratios("p99 ms", at_most=0.5),
    )


def peak_memory(seconds: float, server: Server) -> Sample:
    private = shared = 0.0
    with server.topic(8, durable=False) as topic, ThreadPoolExecutor() as pool:
        load = pool.submit(librdkafka, topic, size=1000, producers=16, groups=1, seconds=seconds)
        while wait([load], timeout=0.05).not_done:
            private = max(private, sum(server.megabytes("RssAnon")))
            shared = max(shared, *server.megabytes("RssShmem"))
        load.result()
    return {"private MB": private, "shared MB": shared}


@workload
def memory(bench: Bench) -> Iterator[Result]:
    """The peak memory of all the server's processes, under 16 producers and a group."""
    contest = Contest(bench)
    contest.run("", partial(peak_memory, duration(bench, 1)), rounds=1)
    yield contest.result("Memory under load", contest.ratios("private MB", at_most=0.25))


def first_record(server: Server) -> Sample:
    with server.topic(8, durable=False) as topic:
        written = librdkafka(topic, producers=1)
        read = librdkafka(topic, groups=1, backlog=written["stored"])
    return {"ms": read["first record"] * 1000}


@workload
def join(bench: Bench) -> Iterator[Result]:
    """From a new group's subscription to its first record; Kafka has no initial delay.

    On either broker, 100 ms of it is librdkafka's pause before it asks for the earliest offsets.
    """
    contest = Contest(bench)
    contest.run("", first_record)
    yield contest.result("A group's first record", contest.ratios("ms", at_most=1))


def ask_for_metadata(connection: socket.socket) -> None:
    """Version 4, for no topics."""
    request = struct.pack(">hhihi?", 3, 4, 7, -1, 0, False)
    connection.sendall(struct.pack(">i", len(request)) + request)
    length, correlation = struct.unpack(">ii", connection.recv(8, socket.MSG_WAITALL))
    if correlation != 7 or len(connection.recv(length - 4, socket.MSG_WAITALL)) != length - 4:
        raise RuntimeError("an idle connection got a wrong answer")


def idle_cost(seconds: float, server: Server) -> Sample:
    with contextlib.ExitStack() as exits:
        connections = []
        for _ in range(1000):
            connection = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
            connections.append(exits.enter_context(connection))
            ask_for_metadata(connection)
        time.sleep(seconds / 4)
        with cpu_used(server) as used:
            time.sleep(seconds)
        for connection in connections:
            ask_for_metadata(connection)
    return {"% of a core": used["cpu seconds"] / seconds * 100}


@workload
def idle(bench: Bench) -> Iterator[Result]:
    """The whole server's CPU time with 1,000 idle connections."""
    contest = Contest(bench)
    contest.run("", partial(idle_cost, duration(bench, 4)), rounds=1)
    yield contest.result(
        "1,000 idle connections", [Target(Listener.name, "% of a core", at_most=1)]
    )


STATEMENTS = {
    "SELECT": "SELECT balance FROM accounts WHERE id = :id",
    "UPDATE": "UPDATE accounts SET balance = balance + 1 WHERE id = :id",
}


def sql_latency(db: Database, transactions: int) -> Sample:
    """Of each statement, from one client at 500 a second."""
    sample = {}
    for name, statement in STATEMENTS.items():
        db.pgbench(
            f"\\set id random(1, 100000)\n{statement};",
            transactions=transactions,
            options=["--rate=500", "--log", f"--log-prefix={db.cluster.home}/latency"],
        )
        [log] = db.cluster.home.glob("latency.*")
        # pgbench counts from when a transaction was due; its last field is how late it began.
        rows = [line.split() for line in log.read_text().splitlines()]
        log.unlink()
        times = [(int(row[2]) - int(row[-1])) / 1000 for row in rows]
        sample[f"{name} mean ms"] = statistics.mean(times)
        sample[f"{name} p99 ms"] = statistics.quantiles(times, n=100)[-1]
    return sample


def beside(db: Database, transactions: int, size: int, ours: Listener, loaded: Server) -> Sample:
    """Half load is half of what one durable producer and a tailing group reach on the listener."""
    load = {"size": size, "producers": 1, "groups": 1}
    with ours.topic(8, durable=True) as topic:
        rate = throughput(librdkafka(topic, seconds=0.4, **load))[RATE] / 2
    with loaded.topic(8, durable=True) as topic, ThreadPoolExecutor() as pool:
        seconds = 0.6 + 1.2 * len(STATEMENTS) * transactions / 500
        running = pool.submit(librdkafka, topic, seconds=seconds, rate=rate, **load)
        time.sleep(0.3)
        sample = sql_latency(db, transactions)
        if running.done():
            raise RuntimeError("the load ended before the statements did")
        return {**sample, RATE: throughput(running.result())[RATE]}


@workload
def sql(bench: Bench) -> Iterator[Result]:
    """The latency of SQL on the same server, alone and with the listener at half load.

    The same load on Kafka shows how much of that is the sharing of a machine.
    """
    contest = Contest(bench)
    ours = contest.brokers.ours
    transactions = bench.scaled(500)
    ours.prepare(durable=True)
    with Database.fresh(ours.cluster) as db:
        db.sql("CREATE TABLE accounts (id int PRIMARY KEY, balance bigint DEFAULT 0)")
        db.sql("INSERT INTO accounts SELECT generate_series(1, 100000)")
        db.sql("VACUUM ANALYZE accounts")
        loaded = {
            f"half load, {name}": partial(beside, db, transactions, size, ours, ours)
            for size, name in SIZES.items()
        }
        on_kafka = {
            f"the same on Kafka, {name}": partial(
                beside, db, transactions, size, ours, contest.brokers.kafka
            )
            for size, name in SIZES.items()
        }
        runs = {"alone": partial(sql_latency, db, transactions), **loaded, **on_kafka}
        for name in bench.turns(list(runs)):
            contest.attempt(name, runs[name])
    targets = [
        Target(name, f"{statement} mean ms", against="alone", at_most=2)
        for name in loaded
        for statement in STATEMENTS
    ]
    yield contest.result("SQL beside the listener", targets)


def restart(server: Server) -> Sample:
    with server.topic(1, durable=False) as topic:
        written = librdkafka(topic, producers=1)
        server.stop()
        del server.admin
        started = time.perf_counter()
        server.start()
        librdkafka(topic, backlog=written["stored"])
        return {"seconds": time.perf_counter() - started}


# It comes last, as it leaves the brokers cold.
@workload
def start(bench: Bench) -> Iterator[Result]:
    """From starting the server, after a clean stop, until a consumer has a record."""
    contest = Contest(bench)
    contest.run("", restart, rounds=min(bench.rounds, 2))
    yield contest.result("From start to first record", contest.ratios("seconds", at_most=0.2))
