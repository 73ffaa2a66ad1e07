"""A healthy Kafka client's worst delay beside a heavy one, at two sizes of the heavy one.

The healthy client has its own process.  It produces 64 kB, fetches that, commits its offset and
runs an INSERT, fifty times a second.  The lock table and the listener have stock settings.
"""

import contextlib
import itertools
import multiprocessing
import resource
import socket
import ssl
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection

import heavy_clients as kafka
from brokers.servers import Listener
from framework import Bench, Result, Sample, Target, workload
from heavy_clients import MEGABYTE

DELAYS = PRODUCE, FETCH, COMMIT = "worst produce ms", "worst fetch ms", "worst commit ms"
HEAVY = "heavy client s"
NUMBERS = itertools.count()


class Host(Listener):
    tls: ssl.SSLContext | None = None

    def __enter__(self) -> "Host":
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def new_topics(self, count: int, partitions: int = 1) -> list[str]:
        names = [f"t{next(NUMBERS)}" for _ in range(count)]
        create = """SELECT topics.create_topic(name, %s, 'text', 'text', '{"compression": "none"}')
                    FROM unnest(%s::text[]) name"""

        def create_some(first: int) -> None:
            with self.cluster.connect() as session:
                session.execute("SET ROLE client")
                session.execute(create, (partitions, names[first : first + 50]))

        with ThreadPoolExecutor(3) as threads:
            list(threads.map(create_some, range(0, count, 50)))
        return names

    def connect(self) -> socket.socket:
        plain = kafka.connect(self.port)
        return self.tls.wrap_socket(plain) if self.tls else plain

    @contextlib.contextmanager
    def crowd(self, count: int) -> Iterator[list[socket.socket]]:
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(kafka.connect(self.port)) for _ in range(count)]


def healthy(host: Host, topic: str, parent: Connection) -> None:
    value = b"v" * 64 * 1024
    write = kafka.produce([topic], [kafka.batch_of(kafka.records(value))])
    worst = dict.fromkeys(DELAYS, 0.0)
    producer, consumer, session = host.connect(), host.connect(), host.cluster.connect()
    session.execute("CREATE TEMPORARY TABLE unrelated (n int PRIMARY KEY)")

    def timed(metric: str, connection: socket.socket, frame: bytes) -> bytes:
        began = time.monotonic()
        response = kafka.call(connection, frame)
        worst[metric] = max(worst[metric], (time.monotonic() - began) * 1000)
        return response

    for offset in itertools.count():
        assert kafka.produced(timed(PRODUCE, producer, write)) == [(0, offset)]
        assert value in timed(FETCH, consumer, kafka.fetch([topic], offset))
        assert timed(COMMIT, consumer, kafka.commit(topic, [topic], offset)).endswith(bytes(2))
        session.execute("INSERT INTO unrelated VALUES (%s)", (offset,))
        if offset == 2:
            worst = dict.fromkeys(DELAYS, 0.0)
            parent.send("ready")
        if parent.poll(0.02):
            parent.send(worst)
            return


def beside(host: Host, heavy: Callable[[], object]) -> Sample:
    ours, theirs = multiprocessing.Pipe()
    arguments = (host, *host.new_topics(1), theirs)
    process = multiprocessing.get_context("fork").Process(target=healthy, args=arguments)
    process.start()
    theirs.close()
    try:
        ours.recv()
        began = time.monotonic()
        heavy()
        seconds = time.monotonic() - began
        ours.send("stop")
        return {**ours.recv(), HEAVY: seconds}
    finally:
        process.kill()
        process.join()


def judged(title: str, samples: dict[str, Sample], produce_ms: int = 1000) -> Result:
    bounds = {PRODUCE: produce_ms, FETCH: 1000, COMMIT: 1000}
    targets = [Target(name, each, at_most=bounds[each]) for name in samples for each in DELAYS]
    return Result(title, {name: [sample] for name, sample in samples.items()}, targets)


def at_once(host: Host, connections: int, frame: bytes, times: int = 1) -> list[bytes]:
    with host.crowd(connections) as crowd, ThreadPoolExecutor(min(connections, 100)) as threads:
        for _ in range(times):
            list(threads.map(socket.socket.sendall, crowd, itertools.repeat(frame)))
        return [response for _ in range(times) for response in threads.map(kafka.receive, crowd)]


def produce_beside(host: Host, connections: int, batches: list[bytes]) -> Sample:
    frame = kafka.produce(host.new_topics(1), batches)
    return beside(host, partial(at_once, host, connections, frame))


@workload
def inflating(bench: Bench) -> Iterator[Result]:
    """Produce requests of 200 zstd batches, each of which inflates to many megabytes."""
    host = bench.shared(Host)
    samples = {
        f"{connections} requests, {size} MB batches": produce_beside(
            host, connections, [kafka.inflating_batch(size)] * 200
        )
        for size in (60, 16)
        for connections in (2, 20)
    }
    yield judged("Beside requests that inflate", samples, produce_ms=100)


@workload
def huge(bench: Bench) -> Iterator[Result]:
    """Produce requests near the largest size, and a crowd of ordinary ones."""
    host = bench.shared(Host)
    large, small = (kafka.batch_of(kafka.records(b"v" * size)) for size in (1_000_000, 1))
    cases = {
        "requests of 100 MB": (2, [large] * bench.scaled(100)),
        "requests of 190,000 batches": (2, [small] * bench.scaled(190_000)),
        "requests of 1 MB": (bench.scaled(200), [large]),
    }
    samples = {
        f"{connections * times:,} {name}": produce_beside(host, connections * times, batches)
        for name, (connections, batches) in cases.items()
        for times in (1, 10)
    }
    crowd, frame = bench.scaled(400), kafka.produce(host.new_topics(1), [large])
    samples[f"{crowd:,} producers of 4 times 1 MB"] = beside(
        host, partial(at_once, host, crowd, frame, times=4)
    )
    yield judged("Beside huge Produce requests", samples)


def stall(host: Host, connections: int, frame: bytes, seconds: float) -> None:
    with host.crowd(connections) as crowd:
        for connection in crowd:
            connection.setblocking(False)
            connection.send(frame)
        time.sleep(seconds)


@workload
def stalled(bench: Bench) -> Iterator[Result]:
    """Connections that fetch 8 MB and never read, or begin a large request and never finish."""
    host = bench.shared(Host)
    topics = host.new_topics(1)
    batch = kafka.batch_of(kafka.records(b"v" * 1_000_000))
    at_once(host, 1, kafka.produce(topics, [batch] * 9))
    frames = {
        "never read": kafka.fetch(topics, size=8 * MEGABYTE, least=8 * MEGABYTE) * 4,
        "never finish": struct.pack(">i", 8 * MEGABYTE) + bytes(300_000),
    }
    samples = {
        f"{count:,} {name}": beside(host, partial(stall, host, count, frame, bench.scaled(30) / 10))
        for name, frame in frames.items()
        for count in (bench.scaled(400), bench.scaled(4000))
    }
    yield judged("Beside connections that stall", samples)


def use_topics(host: Host, topics: list[str]) -> None:
    group = f"g{next(NUMBERS)}"
    with host.connect() as connection:
        results = kafka.call(
            connection, kafka.produce(topics, [kafka.batch_of(kafka.records(b""))])
        )
        assert [error for error, _ in kafka.produced(results)] == [0] * len(topics)
        for frame in (
            kafka.ALL_METADATA,
            kafka.list_offsets(topics),
            kafka.fetch(topics),
            kafka.commit(group, topics, 1),
            kafka.all_offsets(group),
        ):
            assert kafka.string(topics[-1]) in kafka.call(connection, frame)
        assert kafka.call(connection, kafka.join(group, topics)).startswith(bytes(2))
    for frame in (kafka.ALL_METADATA, kafka.LIST_GROUPS):
        at_once(host, 20, frame)


@workload
def many_topics(bench: Bench) -> Iterator[Result]:
    """One client that uses thousands of topics, up to the most that a group may subscribe to."""
    samples = {}
    with Host() as host:
        topics: list[str] = []
        for count in (bench.scaled(3000), bench.scaled(30_000)):
            topics += host.new_topics(count - len(topics))
            samples[f"{count:,} topics"] = beside(host, partial(use_topics, host, topics))
    yield judged("Beside a client of many topics", samples)


def shake_hands(host: Host, connections: int, context: ssl.SSLContext) -> None:
    """Every connection sends its first message, which costs the server a signature."""
    output = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), output).do_handshake()
    hello = output.read()
    with host.crowd(connections) as crowd:
        for connection in crowd:
            connection.sendall(hello)
        assert all(connection.recv(1) for connection in crowd)


@workload
def handshakes(bench: Bench) -> Iterator[Result]:
    """A crowd of connections that begin TLS at once."""
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout - -subj /CN=localhost"
    pem = subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout
    with Host() as host:
        for name in ("server.key", "server.crt"):
            host.cluster.write_file(name, pem)
        host.cluster.restart({"pg_topics.kafka_tls": "on"})
        host.await_port()
        host.tls = context = ssl.create_default_context(cadata=pem[pem.index("-----BEGIN CERT") :])
        context.check_hostname = False
        samples = {
            f"{count:,} handshakes": beside(host, partial(shake_hands, host, count, context))
            for count in (bench.scaled(400), bench.scaled(4000))
        }
    yield judged("Beside TLS handshakes", samples)
