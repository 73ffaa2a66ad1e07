"""Runs each case on both brokers in turn, and keeps going when a run fails."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from framework import Bench, Result, Sample, Target

from . import clients
from .servers import WAL_FILES, Kafka, Listener, Server

Run = Callable[[Server], Sample]

WARM_COMPILER_SHARE = 0.05  # of a core
MAX_WARM_UP_SECONDS = 30


@dataclass(frozen=True)
class Brokers:
    ours: Listener
    kafka: Kafka


def exercise(server: Server) -> None:
    """A little of each kind of load."""
    for partitions, durable, load in (
        (100, False, {"size": 100, "producers": 16, "rate": 30_000, "latency": True}),
        (8, True, {"size": 100, "producers": 4, "rate": 10_000, "latency": True}),
        (8, False, {"size": 1000, "producers": 4}),
    ):
        with server.topic(partitions, durable) as topic:
            clients.librdkafka(topic, seconds=2, groups=1, **load)


def warm_up(kafka: Kafka) -> None:
    """Until the JVM's compilers have little left to do."""
    deadline = time.monotonic() + MAX_WARM_UP_SECONDS
    share = 1.0
    while share > WARM_COMPILER_SHARE and time.monotonic() < deadline:
        started, compiling = time.monotonic(), kafka.compiler_seconds()
        exercise(kafka)
        share = (kafka.compiler_seconds() - compiling) / (time.monotonic() - started)
    print(f"At the end of Kafka's warm-up, its compilers used {share:.0%} of a core.\n", flush=True)


@contextlib.contextmanager
def warm_brokers() -> Iterator[Brokers]:
    clients.install()
    with contextlib.ExitStack() as exits:
        ours = Listener()
        exits.callback(ours.destroy)
        with ThreadPoolExecutor() as pool:
            wal_files = pool.submit(ours.make_wal_files, WAL_FILES)
            kafka = Kafka()
            exits.callback(kafka.destroy)
            wal_files.result()
        warm_up(kafka)
        exercise(ours)
        yield Brokers(ours, kafka)


def label(server: type[Server] | Server, case: str) -> str:
    return f"{server.name}, {case}" if case else server.name


class Contest:
    """The samples of some cases.  A failed run is reported, and not repeated."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.brokers = bench.shared(warm_brokers)
        self.cases: list[str] = []
        self.samples: dict[str, list[Sample]] = defaultdict(list)
        self.failures: dict[str, str] = {}

    def attempt(self, name: str, run: Callable[[], Sample]) -> None:
        if name not in self.failures:
            try:
                sample = run()
            except Exception as error:
                self.failures[name] = f"{name}: {error}"
            else:
                self.samples[name].append(sample)

    def run(self, case: str, run: Run, rounds: int | None = None) -> None:
        self.cases.append(case)
        for server in self.bench.turns((self.brokers.ours, self.brokers.kafka), rounds):
            self.attempt(label(server, case), partial(run, server))

    def ratios(
        self,
        metric: str,
        at_least: float | None = None,
        at_most: float | None = None,
        except_for: Container[str] = (),
    ) -> list[Target]:
        """For each case, a bound on our figure divided by Kafka's."""
        return [
            Target(label(Listener, case), metric, label(Kafka, case), at_least, at_most)
            for case in self.cases
            if case not in except_for
        ]

    def result(self, title: str, targets: Sequence[Target]) -> Result:
        ran = {name: runs for name, runs in self.samples.items() if name not in self.failures}
        judged = [
            target
            for target in targets
            if target.contender in ran and (not target.against or target.against in ran)
        ]
        return Result(title, ran, judged, failures=list(self.failures.values()))
