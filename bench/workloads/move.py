"""What moving a partition to another node of a Citus cluster costs its producers."""

import contextlib
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from citus import HOST, CitusCluster, citus_is_installed
from cluster import Cluster
from framework import Bench, Result, Sample, Target, workload
from framework.comparison import SETTINGS

PAUSE = "worst pause ms"
RECORDS_PER_MB = 1000


def fill(node: Cluster, topic: str, megabytes: int) -> None:
    node.sql("""SELECT topics.create_topic(%s, 1, config => '{"compression": "none"}')""", topic)
    node.sql("SELECT topics.distribute_topic(%s)", topic)
    node.sql(
        "SELECT count(topics.produce(%s, i::text, repeat('x', 1000)))"
        " FROM generate_series(1, %s::int) i",
        topic,
        megabytes * RECORDS_PER_MB,
    )


@contextlib.contextmanager
def producers(nodes: list[Cluster], topic: str) -> Iterator[list[float]]:
    """One on each node, with a record a transaction.  Yields their commits' durations."""
    durations: list[float] = []
    stopping = threading.Event()
    started = threading.Barrier(len(nodes) + 1, timeout=60)

    def produce(node: Cluster) -> None:
        with node.connect() as connection:
            connection.execute("SELECT topics.produce(%s, 'k', 'v')", [topic])
            started.wait()
            while not stopping.wait(0.002):
                began = time.monotonic()
                connection.execute("SELECT topics.produce(%s, 'k', 'v')", [topic])
                durations.append(time.monotonic() - began)

    with ThreadPoolExecutor(len(nodes)) as pool:
        running = [pool.submit(produce, node) for node in nodes]
        try:
            started.wait()
            yield durations
        finally:
            stopping.set()
        for future in running:
            future.result()


def move_under_load(citus: CitusCluster, topic: str, megabytes: int) -> Sample:
    fill(citus.coordinator, topic, megabytes)
    target = next(node for node in citus.workers if node is not citus.owner(topic, 0))
    with producers(citus.nodes, topic) as durations:
        began = time.monotonic()
        citus.coordinator.sql("CALL topics.move_partition(%s, 0, %s, %s)", topic, HOST, target.port)
        seconds = time.monotonic() - began

    expected = megabytes * RECORDS_PER_MB + len(citus.nodes) + len(durations)
    stored = target.value("SELECT count(*) FROM topics.consume(%s, 'g', 1000000)", topic)
    if stored != expected:
        raise AssertionError(f"the partition has {stored} records, not {expected}")
    citus.coordinator.sql("SELECT topics.drop_topic(%s)", topic)
    return {
        PAUSE: max(durations) * 1000,
        "normal commit ms": statistics.median(durations) * 1000,
        "move s": seconds,
    }


@workload
def move_pause(bench: Bench) -> Iterator[Result]:
    """How long moving a small partition, and a large one, holds up its producers.  Needs Citus."""
    if not citus_is_installed():
        print("move_pause is skipped, as Citus is not installed", file=sys.stderr)
        return
    sizes = {f"{megabytes} MB": megabytes for megabytes in (1, bench.scaled(500))}
    samples: dict[str, list[Sample]] = {name: [] for name in sizes}
    with CitusCluster(settings={**SETTINGS, "shared_buffers": "128MB"}) as citus:
        for number, name in enumerate(bench.turns(list(sizes))):
            samples[name].append(move_under_load(citus, f"events_{number}", sizes[name]))
    yield Result(
        "Moving a partition under a producer on each of three nodes",
        samples,
        [Target(name, PAUSE, at_most=1000) for name in sizes],
    )
