"""The database of one run, and the ways to load it and to measure it."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cluster import Cluster, Connection, process_status

from .data import Digest


@dataclass
class Usage:
    """What the whole server spent on a block of work."""

    seconds: float = 0
    cpu_seconds: float = 0
    wal_bytes: int = 0

    def per_record(self, records: int) -> dict[str, float]:
        return {
            "server CPU µs/record": self.cpu_seconds * 1e6 / records,
            "WAL bytes/record": self.wal_bytes / records,
        }


def _cpu_ticks(pid: int) -> list[int]:
    """User and system time of a process, then of the children that it has reaped."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return [0, 0, 0, 0]
    return [int(field) for field in fields[11:15]]


def process_cpu_seconds(pid: int) -> float:
    return sum(_cpu_ticks(pid)) / os.sysconf("SC_CLK_TCK")


def server_cpu_seconds(cluster: Cluster) -> float:
    postmaster = cluster.pids()[0]
    while True:
        reaped = _cpu_ticks(postmaster)[2:]
        total = sum(map(process_cpu_seconds, cluster.pids()))
        # A backend that ended meanwhile would be counted twice, or not at all.
        if _cpu_ticks(postmaster)[2:] == reaped:
            return total


@dataclass(frozen=True)
class Database:
    cluster: Cluster
    name: str
    connection: Connection

    @classmethod
    @contextlib.contextmanager
    def fresh(cls, cluster: Cluster, name: str = "bench") -> Iterator[Database]:
        cluster.create_database(name)
        with cluster.connect(name) as connection:
            yield cls(cluster, name, connection)
        cluster.sql(f"DROP DATABASE {name} WITH (FORCE)")

    def sql(self, query: str, *parameters: object) -> list[Any]:
        cursor = self.connection.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else []

    def value(self, query: str, *parameters: object) -> Any:
        [(result,)] = self.sql(query, *parameters)
        return result

    def load_input(self, values: Sequence[str], keys: int = 1000) -> Digest:
        """Fills the table input(n, key, value), from which contenders copy."""
        self.sql("CREATE TABLE input (n int PRIMARY KEY, key text, value text)")
        self.sql("ALTER TABLE input ALTER value SET STORAGE EXTERNAL")
        with self.connection.cursor().copy("COPY input FROM STDIN") as copy:
            for n, value in enumerate(values):
                copy.write_row((n, f"order-{n % keys}", value))
        self.sql("VACUUM ANALYZE input")
        return self.digest("input")

    def input_file(self) -> str:
        """Saves the keys and values of "input" for COPY.  Returns the path as a literal."""
        path = f"'{self.cluster.data / 'input.copy'}'"
        self.sql(f"COPY input (key, value) TO {path}")
        return path

    def digest(self, source: str, *parameters: object) -> Digest:
        """Of a FROM item that has the columns "key" and "value"."""
        [(records, hash_sum)] = self.sql(f"SELECT {Digest.SQL} FROM {source}", *parameters)
        return Digest(records, int(hash_sum))

    def topic_digest(self, topic: str) -> Digest:
        """Of all that a new group gets from the topic."""
        total = Digest()
        while (part := self.digest("topics.consume(%s, 'digest', 10000)", topic)).records:
            total += part
        self.sql("SELECT topics.drop_group(%s, 'digest')", topic)
        return total

    @contextlib.contextmanager
    def usage(self) -> Iterator[Usage]:
        """The result is filled in when the block ends."""
        usage = Usage()
        lsn = self.value("SELECT pg_current_wal_insert_lsn()")
        cpu = server_cpu_seconds(self.cluster)
        started = time.perf_counter()
        yield usage
        usage.seconds = time.perf_counter() - started
        usage.cpu_seconds = server_cpu_seconds(self.cluster) - cpu
        usage.wal_bytes = int(self.value("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", lsn))

    def time_in_server(self, body: str, declare: str = "") -> float:
        """Seconds that PL/pgSQL statements take by the server's clock, with their commit."""
        self.sql(
            f"""DO $timed$ DECLARE started timestamptz := clock_timestamp(); {declare} BEGIN
                {body}
                COMMIT;
                PERFORM set_config('bench.seconds',
                    extract(epoch FROM clock_timestamp() - started)::text, false);
            END $timed$"""
        )
        return float(self.value("SHOW bench.seconds"))

    def pgbench(
        self,
        script: str,
        *,
        transactions: int,
        clients: int = 1,
        variables: Mapping[str, object] | None = None,
        options: Sequence[str] = (),
    ) -> float:
        """Each client runs the script so many times, prepared.  Returns transactions/s."""
        threads = min(clients, max(len(os.sched_getaffinity(0)) // 2, 1))
        command = ["pgbench", "--no-vacuum", "--protocol=prepared", "--file=-", *options]
        command += [f"--client={clients}", f"--jobs={threads}", f"--transactions={transactions}"]
        command += [f"--define={name}={value}" for name, value in (variables or {}).items()]
        done = subprocess.run(
            command, input=script, env=self.cluster.env(self.name), capture_output=True, text=True
        )
        rate = re.search(r"^tps = ([\d.]+)", done.stdout, re.MULTILINE)
        if done.returncode or not rate:
            raise RuntimeError(f"pgbench failed:\n{done.stderr}")
        return float(rate[1])

    def peak_private_bytes(self, query: str) -> int:
        """Runs the query, and returns the most RssAnon seen in its backend meanwhile."""
        pid = self.connection.info.backend_pid
        finished = threading.Event()
        peak = 0

        def watch() -> None:
            nonlocal peak
            while True:
                kilobytes = process_status(pid).get("RssAnon", "0").split()[0]
                peak = max(peak, int(kilobytes) * 1024)
                if finished.wait(0.002):
                    return

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            self.sql(query)
        finally:
            finished.set()
            watcher.join()
        return peak
