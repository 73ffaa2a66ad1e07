"""Compares pg_topics with its peers on one private server, and prints Markdown."""

import argparse
import importlib
import inspect
import json
import sys
from pathlib import Path
from typing import Any

from cluster import Cluster

from . import report
from .comparison import WORKLOADS, Bench, Workload

# Checkpoints come between runs, when a database is dropped, and not during them.
SETTINGS = {
    "fsync": "on",
    "shared_buffers": "512MB",
    "max_wal_size": "8GB",
    "checkpoint_timeout": "1h",
    "max_connections": 200,
    "jit": "off",
}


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
    arguments = parser.parse_args()

    if arguments.rounds is None:
        arguments.rounds = 1 if arguments.quick else 5
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"there is no directory {arguments.json.parent}")
    for name in arguments.names:
        if not any(is_called(full_name, name) for full_name in workloads):
            parser.error(f"there is no workload {name!r}; see --list")
    return arguments


def is_called(full_name: str, name: str) -> bool:
    return name in (full_name, *full_name.split("."))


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
        bench = Bench(cluster, quick=arguments.quick, rounds=arguments.rounds)
        conditions = report.conditions(bench)
        print(conditions, end="\n\n", flush=True)
        saved: list[dict[str, Any]] = []
        for name, run in chosen.items():
            for result in run(bench):
                print(report.markdown(result), flush=True)
                saved.append({"workload": name, **report.as_json(result)})

    verdicts = [target["met"] for result in saved for target in result["targets"]]
    print(f"{verdicts.count(True)} targets met, {verdicts.count(False)} missed")
    if arguments.json:
        document = {"conditions": conditions, "results": saved}
        arguments.json.write_text(json.dumps(document, indent=1) + "\n")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
