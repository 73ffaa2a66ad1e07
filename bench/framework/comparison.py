"""Runs contenders in turn, and judges their medians against targets."""

import contextlib
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from cluster import Cluster, Settings

from .database import Database

T = TypeVar("T")

# Checkpoints come between runs, when a database is dropped, and not during them.
SETTINGS = {
    "fsync": "on",
    "shared_buffers": "512MB",
    "max_wal_size": "8GB",
    "checkpoint_timeout": "1h",
    "max_connections": 200,
    "jit": "off",
}

# One run's figures, by a name that includes the unit, such as "records/s".
Sample = Mapping[str, float]
# Sets up a fresh database, measures, and checks that what it reads is what it wrote.
Contender = Callable[[Database], Sample]


@dataclass(frozen=True)
class Target:
    """A bound on a contender's median or, with `against`, on its ratio to another's.

    Against several, the ratio is to the best of those that ran.
    """

    contender: str
    metric: str
    against: str | tuple[str, ...] = ()
    at_least: float | None = None
    at_most: float | None = None

    def is_met_by(self, value: float) -> bool:
        too_low = self.at_least is not None and value < self.at_least
        too_high = self.at_most is not None and value > self.at_most
        return not (too_low or too_high)


@dataclass(frozen=True)
class Result:
    title: str
    samples: Mapping[str, Sequence[Sample]]
    targets: Sequence[Target]
    # For the chart: the contenders to draw, ours first, and the metric.
    headline: tuple[Sequence[str], str] | None = None
    # The runs that gave no sample, and why.
    failures: Sequence[str] = ()

    def values(self, contender: str, metric: str) -> list[float]:
        return [sample[metric] for sample in self.samples[contender] if metric in sample]

    def median(self, contender: str, metric: str) -> float:
        return statistics.median(self.values(contender, metric))

    def rival(self, target: Target) -> str | None:
        names = (target.against,) if isinstance(target.against, str) else target.against
        best = max if target.at_most is None else min
        ran = [name for name in names if name in self.samples]
        return best(ran, key=lambda name: self.median(name, target.metric)) if ran else None

    def measured(self, target: Target) -> float:
        value = self.median(target.contender, target.metric)
        rival = self.rival(target)
        return value / self.median(rival, target.metric) if rival else value


@dataclass(frozen=True)
class Bench:
    cluster: Cluster
    quick: bool
    rounds: int
    # The install scripts of the peers that the user has pointed to, by name.
    peer_scripts: Mapping[str, Path]
    _shared: dict[object, Any] = field(default_factory=dict)
    _exits: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def shared(self, start: Callable[[], contextlib.AbstractContextManager[T]]) -> T:
        """Something that is slow to start, which the workloads of one file use in turn."""
        if start not in self._shared:
            self._shared[start] = self._exits.enter_context(start())
        return cast(T, self._shared[start])

    def end_sharing(self) -> None:
        self._shared.clear()
        self._exits.close()

    def turns(self, contenders: Sequence[T], rounds: int | None = None) -> Iterator[T]:
        """Each round starts with a different contender, so that none always runs first."""
        for round_number in range(rounds or self.rounds):
            first = round_number % len(contenders)
            yield from (*contenders[first:], *contenders[:first])

    def scaled(self, size: int) -> int:
        """The size to use in place of the full one, which --quick divides by ten."""
        return max(size // 10, 1) if self.quick else size

    def compare(
        self,
        title: str,
        contenders: Mapping[str, Contender],
        targets: Sequence[Target] = (),
        rounds: int | None = None,
        headline: tuple[Sequence[str], str] | None = None,
    ) -> Result:
        samples: dict[str, list[Sample]] = {name: [] for name in contenders}
        for name in self.turns(list(contenders), rounds):
            with Database.fresh(self.cluster) as database:
                samples[name].append(contenders[name](database))
        result = Result(title, samples, targets)
        judged = [target for target in targets if not target.against or result.rival(target)]
        return Result(title, samples, judged, headline)

    @contextlib.contextmanager
    def restarted_with(self, settings: Settings) -> Iterator[None]:
        """For settings that need a restart, such as shared_preload_libraries."""
        original = (self.cluster.data / "postgresql.conf").read_text()
        self.cluster.restart(settings)
        yield
        self.cluster.write_file("postgresql.conf", original)
        self.cluster.restart()


Workload = Callable[[Bench], Iterator[Result]]
WORKLOADS: list[Workload] = []


def workload(run: Workload) -> Workload:
    """Registers a function that yields the results of Bench.compare()."""
    WORKLOADS.append(run)
    return run
