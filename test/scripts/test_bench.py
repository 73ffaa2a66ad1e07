"""The benchmarks run and report; their figures are not judged here."""

import json
import subprocess

from cluster import ROOT


def test_quick_run_reports_its_targets(tmp_path):
    saved = tmp_path / "results.json"
    command = [ROOT / "bench/run", "--quick", "--rounds=2", f"--json={saved}", "produce.batch"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr

    [result] = json.loads(saved.read_text())["results"]
    rates = {name: [run["records/s"] for run in runs] for name, runs in result["samples"].items()}
    assert {len(runs) for runs in rates.values()} == {2}
    speed = result["targets"][0]
    assert abs(speed["measured"] - sum(rates["produce"]) / sum(rates["plain INSERT"])) < 1e-6
    assert speed["met"] == (speed["measured"] >= speed["at_least"])
    assert done.stdout.count("MISSED") == sum(not target["met"] for target in result["targets"])
