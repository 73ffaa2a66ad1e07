"""A throw-away Prometheus on loopback, and promtool's verdict on the project's alert rules."""

import contextlib
import http.server
import json
import subprocess
import threading
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from cluster import ROOT, free_port, wait_until

RULES = ROOT / "monitoring/alerts.yml"
MINUTES = 20


def samples(metrics: str) -> dict[str, float]:
    """Each series of a scrape, with its value."""
    lines = (line.rpartition(" ") for line in metrics.split("\n") if line and line[0] != "#")
    return {series: float(value) for series, _, value in lines}


def promtool(*arguments: str | Path, stdin: bytes = b"") -> None:
    done = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def check_alerts(before: str, after: str, expected: Iterable[str], directory: Path) -> None:
    """Repeats one scrape for a while, then another.  No rule may fire in the first part."""
    scrapes = [samples(before), samples(after)]
    series = [
        {
            "series": name,
            "values": " ".join(
                f"{s[name]:f}" if name in s else "_" for s in scrapes for _ in range(MINUTES)
            ),
        }
        for name in scrapes[0] | scrapes[1]
    ]
    checks = [
        {
            "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": f'{{alertname="PgTopics{n}"}}', "value": 1} for n in names],
        }
        for minute, names in ((MINUTES - 1, []), (2 * MINUTES - 1, expected))
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    path = directory / "rules_test.yml"
    path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    promtool("test", "rules", path)


@contextlib.contextmanager
def _exporter(collect: Callable[[], str]) -> Iterator[int]:
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = collect().encode()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextlib.contextmanager
def prometheus(collect: Callable[[], str], directory: Path) -> Iterator[Callable[..., Any]]:
    """Scrapes collect() every second.  Yields a function that calls the HTTP API."""
    port = free_port()
    no_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(path: str, parameters: dict[str, str] | None = None) -> Any:
        query = urllib.parse.urlencode(parameters or {})
        with no_proxy.open(f"http://127.0.0.1:{port}/api/v1/{path}?{query}") as response:
            return json.load(response)["data"]

    with _exporter(collect) as exporter_port:
        target = {"targets": [f"127.0.0.1:{exporter_port}"]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES)],
            "scrape_configs": [{"job_name": "pg_topics", "static_configs": [target]}],
        }
        (directory / "prometheus.yml").write_text(json.dumps(config))
        log = directory / "prometheus.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [
                    "prometheus",
                    f"--config.file={directory / 'prometheus.yml'}",
                    f"--storage.tsdb.path={directory / 'data'}",
                    f"--web.listen-address=127.0.0.1:{port}",
                ],
                stderr=output,
            )
        try:
            wait_until(
                lambda: "Server is ready" in log.read_text() or process.poll() is not None,
                "Prometheus to start",
            )
            assert process.returncode is None, log.read_text()
            yield call
        finally:
            process.kill()
            process.wait()
