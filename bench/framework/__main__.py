"""Compares pg_topics with its peers on one private server, and prints Markdown."""

import argparse
import importlib
import inspect
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cluster import Cluster

from . import chart, report
from .comparison import SETTINGS, WORKLOADS, Bench, Result, Workload

SCRIPTED_PEERS = ("pgmq", "PgQue")


def find_workloads() -> dict[str, Workload]:
    """Every workload, under the name FILE.FUNCTION."""
    for path in sorted(Path(__file__).parents[1].glob("workloads/*.py")):
        importlib.import_module(f"workloads.{path.stem}")
    return {f"{run.__module__.removeprefix('workloads.')}.{run.__name__}": run for run in WORKLOADS}


def parse_arguments(workloads: dict[str, Workload]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="WORKLOAD", help="FILE, FUNCTION or FILE.FUNCTION; see --list"
    )
    parser.add_argument("--list", action="store_true", help="name the workloads and stop")
    parser.add_argument("--quick", action="store_true", help="one round, at a tenth of the size")
    parser.add_argument("--rounds", type=int, help="runs of each contender (default 5)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every sample there")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the headlines as SVG")
    for peer in SCRIPTED_PEERS:
        parser.add_argument(
            f"--{peer.lower()}", type=Path, metavar="FILE", help=f"the SQL file of {peer}"
        )
    arguments = parser.parse_args()

    if arguments.rounds is None:
        arguments.rounds = 1 if arguments.quick else 5
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    for output in (arguments.json, arguments.chart):
        if output and not output.parent.is_dir():
            parser.error(f"there is no directory {output.parent}")
    scripts = {peer: getattr(arguments, peer.lower()) for peer in SCRIPTED_PEERS}
    arguments.peer_scripts = {peer: path for peer, path in scripts.items() if path}
    for path in arguments.peer_scripts.values():
        if not path.is_file():
            parser.error(f"there is no file {path}")
    for name in arguments.names:
        if not any(is_called(full_name, name) for full_name in workloads):
            parser.error(f"there is no workload {name!r}; see --list")
    return arguments


def is_called(full_name: str, name: str) -> bool:
    return name in (full_name, *full_name.split("."))


def run_all(bench: Bench, chosen: dict[str, Workload]) -> Iterator[tuple[str, Result]]:
    for _, names in itertools.groupby(chosen, key=lambda name: chosen[name].__module__):
        try:
            for name in names:
                yield from ((name, result) for result in chosen[name](bench))
        finally:
            bench.end_sharing()


def main() -> None:
    workloads = find_workloads()
    arguments = parse_arguments(workloads)
    chosen = {
        full_name: run
        for full_name, run in workloads.items()
        if not arguments.names or any(is_called(full_name, name) for name in arguments.names)
    }
    if arguments.list:
        for name, run in chosen.items():
            summary, _, _ = (inspect.getdoc(run) or "").partition("\n")
            print(f"{name:28}{summary}")
        return

    with Cluster(SETTINGS) as cluster:
        bench = Bench(cluster, arguments.quick, arguments.rounds, arguments.peer_scripts)
        conditions = report.conditions(bench)
        print(conditions, end="\n\n", flush=True)
        saved: list[dict[str, Any]] = []
        results = []
        for name, result in run_all(bench, chosen):
            results.append(result)
            print(report.markdown(result), flush=True)
            saved.append({"workload": name, **report.as_json(result)})
            if arguments.json:
                document = {"conditions": conditions, "results": saved}
                arguments.json.write_text(json.dumps(document, indent=1) + "\n")

    verdicts = [target["met"] for result in saved for target in result["targets"]]
    print(f"{verdicts.count(True)} targets met, {verdicts.count(False)} missed")
    if arguments.chart:
        arguments.chart.write_text(chart.svg(results))
    if failures := sum(len(result.failures) for result in results):
        sys.exit(f"{failures} runs FAILED")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
