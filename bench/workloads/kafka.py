"""The listener against Apache Kafka, with the same clients.

"Durable" is flush.messages=1 for Kafka and synchronous_commit = on for us: the reply follows a
flush.  "Not flushing" is Kafka's default, and synchronous_commit = off.  Producers use acks=all
and do not compress.  Each run has a new topic.  A producer's rate is taken over 30 seconds, as a
shorter run would leave much of its writing to the page cache.
"""

import contextlib
import itertools
import os
import socket
import statistics
import struct
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from tempfile import TemporaryFile

from brokers.clients import CPU, JavaTools, cpu_used, librdkafka, throughput
from brokers.contest import Contest
from brokers.servers import JSON, PATIENCE, RANDOM, Listener, Server
from framework import Bench, Database, Result, Sample, Target, workload
from framework.limits import LIMIT
from framework.loads import RATE

SIZES = {100: "100 B", 1000: "1 KB"}
PARTITIONS = (1, 8, 100)
GRID = list(itertools.product(SIZES, PARTITIONS, (1, 16)))  # the last is producers
READ_RATE = f"backlog {RATE}"
READ_CPU = f"backlog {CPU}"
FETCH_CPU = "server CPU µs/fetched record"
LASTING_SECONDS = 30
GROUPS = 10


def describe(size: int, **counts: int) -> str:
    parts = (f"{count} {name if count > 1 else name[:-1]}" for name, count in counts.items())
    return ", ".join((SIZES[size], *parts))


def duration(bench: Bench, seconds: float) -> float:
    return bench.scaled(int(seconds * 1000)) / 1000


def with_backlog(written: Sample, read: Sample) -> Sample:
    return {**written, READ_RATE: read[RATE], READ_CPU: read[CPU]}


def produce_lasting(
    durable: bool, size: int, values: str, seconds: float, server: Server
) -> Sample:
    """To save time, only the runs that do not flush are read back.  The others are counted."""
    with server.topic(8, durable, values) as topic:
        written = librdkafka(topic, size=size, producers=16, seconds=seconds)
        if not durable:
            read = librdkafka(topic, size=size, backlog=written["stored"])
            return with_backlog(throughput(written), throughput(read))
        if server.records_in(topic) != written["stored"]:
            raise RuntimeError("the topic does not have the records that were acknowledged")
        return throughput(written)


def lasting_result(bench: Bench, durable: bool, size: int, kinds: Sequence[str]) -> Result:
    contest = Contest(bench)
    for values in kinds:
        run = partial(produce_lasting, durable, size, values, duration(bench, LASTING_SECONDS))
        contest.run(f"{SIZES[size]} {values}", run, rounds=1)
    targets = contest.ratios(RATE, at_least=1.5 if durable else 1)
    if not durable:
        targets += contest.ratios(READ_RATE, at_least=1)
    if not durable and size == 1000:
        targets += contest.ratios(READ_CPU, at_most=1)
    how = "both durable" if durable else "neither flushing, then one consumer"
    return contest.result(f"16 librdkafka producers on 8 partitions, {how}", targets)


@workload
def lasting(bench: Bench) -> Iterator[Result]:
    """librdkafka produces 1 KB of JSON or random bytes for 30 seconds, durable and not."""
    for durable in (True, False):
        yield lasting_result(bench, durable, 1000, (JSON, RANDOM))


@workload
def small(bench: Bench) -> Iterator[Result]:
    """The same with 100 bytes of JSON, not flushing."""
    yield lasting_result(bench, False, 100, (JSON,))


def write_twice(seconds: float) -> Sample:
    """To a file that is reused and flushed as the WAL is, and to one that is never flushed."""
    block = os.urandom(16 * 2**20)
    scratch = os.environ["PG_TOPICS_SCRATCH"]
    with TemporaryFile(dir=scratch) as log, TemporaryFile(dir=scratch, buffering=0) as table:
        started, blocks = time.monotonic(), 0
        with ThreadPoolExecutor(1) as pool:
            while time.monotonic() < started + seconds:
                second_write = pool.submit(table.write, block)
                os.pwrite(log.fileno(), block, blocks % 16 * len(block))
                os.fdatasync(log.fileno())
                second_write.result()
                blocks += 1
        return {RATE: blocks * len(block) / 1000 / (time.monotonic() - started)}


@workload
def disk(bench: Bench) -> Iterator[Result]:
    """The most 1 KB random records that the disk takes twice, with no client or server."""
    sample = write_twice(duration(bench, LASTING_SECONDS))
    yield Result("Writing each byte twice", {LIMIT: [sample]}, [])


def with_tools(java: JavaTools, seconds: float, server: Server) -> Sample:
    """The tool takes a number of records, so a short run first finds how many fill the time."""
    with server.topic(8, durable=True) as topic:
        # Kafka's idempotent producer can get stuck if it starts before each partition is ready.
        librdkafka(topic, size=1000, producers=1)
        java.produce(topic, 1000, 20_000)
        rate = java.produce(topic, 1000, 100_000)[RATE]
        written = java.produce(topic, 1000, int(rate * seconds))
        stored = server.records_in(topic)
        read = java.consume(topic, stored)
        librdkafka(topic, size=1000, backlog=stored, unstamped=True)
    return with_backlog(written, read)


@workload
def tools(bench: Bench) -> Iterator[Result]:
    """Kafka's performance tools produce random 1 KB records for about 30 seconds, and consume."""
    with contextlib.closing(JavaTools()) as java:
        contest = Contest(bench)
        run = partial(with_tools, java, duration(bench, LASTING_SECONDS))
        contest.run(f"{SIZES[1000]} {RANDOM}", run, rounds=1)
    yield contest.result(
        "Kafka's tools on 8 partitions, both durable",
        contest.ratios(RATE, at_least=2) + contest.ratios(READ_RATE, at_least=1),
    )


def follow(partitions: int, values: str, server: Server, **load: float) -> Sample:
    """The server's CPU time includes storing each record, shared among the groups."""
    with server.topic(partitions, durable=False, values=values) as topic:
        figures = throughput(librdkafka(topic, groups=GROUPS, **load))
    return {**figures, FETCH_CPU: figures[CPU] / GROUPS}


@workload
def tail(bench: Bench) -> Iterator[Result]:
    """10 groups follow producers that run flat out."""
    contest = Contest(bench)
    small_cases = []
    for size, partitions, producers in GRID:
        values = JSON if producers > 1 else RANDOM
        case = f"{describe(size, partitions=partitions, producers=producers)}, {values}"
        load = {"size": size, "producers": producers, "seconds": duration(bench, 1)}
        contest.run(case, partial(follow, partitions, values, **load), rounds=1)
        small_cases += [case] if size < 1000 else []
    yield contest.result(
        f"Records that reach all {GROUPS} tailing groups, neither flushing",
        contest.ratios(RATE, at_least=1)
        + contest.ratios(FETCH_CPU, at_most=0.7, except_for=small_cases),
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
            rounds=1,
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
        for name in bench.turns(list(runs), min(bench.rounds, 2)):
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
