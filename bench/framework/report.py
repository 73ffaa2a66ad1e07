"""Results as Markdown and as JSON."""

import dataclasses
import os
import platform
import subprocess
from collections.abc import Sequence
from typing import Any

from .comparison import Bench, Result, Target


def conditions(bench: Bench) -> str:
    version = bench.cluster.value("SHOW server_version")
    df = subprocess.check_output(["df", "--output=fstype", bench.cluster.data], text=True)
    return (
        f"PostgreSQL {version}, {len(os.sched_getaffinity(0))} {platform.machine()} cores, "
        f"fsync on, data on {df.split()[-1]} (TMPDIR chooses where), "
        f"load average {os.getloadavg()[0]:.1f} at the start. "
        "Figures are medians, ± half the range of the rounds."
        + (" This is a quick run, too short to judge by." if bench.quick else "")
    )


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the heading.  Columns after the first are aligned to the right."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = []
    for row in (rows[0], rule, *rows[1:]):
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        lines.append(f"| {' | '.join(cells)} |\n")
    return "".join(lines)


def _figure(result: Result, contender: str, metric: str) -> str:
    values = result.values(contender, metric)
    if not values:
        return ""
    median = result.median(contender, metric)
    if len(values) == 1 or median == 0:
        return _number(median)
    return f"{_number(median)} ±{(max(values) - min(values)) / 2 / median:.0%}"


def _verdict(result: Result, target: Target) -> list[str]:
    rival = result.rival(target)
    subject = f"{target.contender} ÷ {rival}" if rival else target.contender
    bounds = (("≥", target.at_least), ("≤", target.at_most))
    measured = result.measured(target)
    return [
        f"{subject}: {target.metric}",
        _number(measured),
        ", ".join(f"{sign} {_number(bound)}" for sign, bound in bounds if bound is not None),
        "met" if target.is_met_by(measured) else "MISSED",
    ]


def markdown(result: Result) -> str:
    metrics = list(dict.fromkeys(name for runs in result.samples.values() for name in runs[0]))
    figures = [
        [contender, *(_figure(result, contender, metric) for metric in metrics)]
        for contender in result.samples
    ]
    parts = [f"### {result.title}\n", _table([["", *metrics], *figures])]
    if result.targets:
        verdicts = [_verdict(result, target) for target in result.targets]
        parts.append(_table([["", "measured", "target", ""], *verdicts]))
    parts += [f"FAILED: {failure}\n" for failure in result.failures]
    return "\n".join(parts)


def as_json(result: Result) -> dict[str, Any]:
    targets = [
        {
            **dataclasses.asdict(target),
            "against": result.rival(target),
            "measured": result.measured(target),
            "met": target.is_met_by(result.measured(target)),
        }
        for target in result.targets
    ]
    return {
        "title": result.title,
        "samples": result.samples,
        "targets": targets,
        "failures": result.failures,
    }
