"""Throw-away PostgreSQL clusters for the tests and the benchmarks.

scripts/test and bench/run provide the private installation that these run from.
"""

from __future__ import annotations

import contextlib
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import psycopg
import psycopg.conninfo
import psycopg.sql

T = TypeVar("T")
Connection = psycopg.Connection[tuple[Any, ...]]
Settings = Mapping[str, object]

ROOT = Path(__file__).resolve().parents[2]
SUPERUSER = "postgres"

_given_ports: set[int] = set()


def free_port() -> int:
    """A TCP port on loopback that nothing listens on, and that we have not given out before."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = int(probe.getsockname()[1])
        if port not in _given_ports:
            _given_ports.add(port)
            return port


def wait_until(condition: Callable[[], T], what: str, timeout: float = 120) -> T:
    """Returns the first true result of condition()."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return result


def accepts_connections(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def process_status(pid: int) -> dict[str, str]:
    """The fields of /proc/PID/status; none once the process has gone."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return {}
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _has_exited(pid: int) -> bool:
    return process_status(pid).get("State", "Z").startswith("Z")


class Cluster:
    """A running server, whose database "postgres" has the extension.

    It listens on a private socket and, with tcp=True, on 127.0.0.1 too.  Use it as a
    context manager, or call destroy().
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        preload: bool = False,
        tcp: bool = False,
        standby_of: Cluster | None = None,
        bindir: Path | None = None,
    ) -> None:
        if "PG_TOPICS_BINDIR" not in os.environ:
            raise RuntimeError("there is no private installation; use scripts/test or bench/run")
        self.bindir = bindir or Path(os.environ["PG_TOPICS_BINDIR"])
        user = os.environ.get("PG_TOPICS_SERVER_USER")
        self._owner = pwd.getpwnam(user) if user else None
        self.home = Path(tempfile.mkdtemp(prefix="c", dir=os.environ["PG_TOPICS_SCRATCH"]))
        self._give_to_server(self.home)
        self.data = self.home / "data"
        self.log_path = self.home / "server.log"
        self.port = free_port()

        if standby_of:
            self.run_as_server(
                "pg_basebackup", "-d", standby_of.dsn(), "-R", "--checkpoint=fast", "--no-sync"
            )
        else:
            self.run_as_server(
                "initdb", "--no-sync", "-A", "trust", "-U", SUPERUSER, "-E", "UTF8", "--no-locale"
            )
        self.configure(
            {
                "listen_addresses": "127.0.0.1" if tcp else "",
                "unix_socket_directories": self.home,
                "port": self.port,
                "fsync": "off",
                "max_prepared_transactions": 20,
                **({"shared_preload_libraries": "pg_topics"} if preload else {}),
                **(settings or {}),
            }
        )
        self.start()
        if not standby_of:
            self.sql("CREATE EXTENSION pg_topics")

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def _give_to_server(self, path: Path) -> None:
        if self._owner:
            os.chown(path, self._owner.pw_uid, self._owner.pw_gid)

    def run_as_server(self, program: str, *arguments: str) -> None:
        """Runs one of PostgreSQL's programs as the owner of the data directory."""
        done = subprocess.run(
            [self.bindir / program, "-D", self.data, *arguments],
            cwd=self.home,
            env={**os.environ, "LC_ALL": "C", "HOME": str(self.home)},
            user=self._owner.pw_uid if self._owner else None,
            group=self._owner.pw_gid if self._owner else None,
            extra_groups=[] if self._owner else None,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed:\n{done.stderr}\n{self.log()[-4000:]}")

    def write_file(self, name: str, content: str) -> Path:
        """Writes a file, such as pg_hba.conf or a TLS key, in the data directory."""
        path = self.data / name
        path.write_text(content)
        path.chmod(0o600)
        self._give_to_server(path)
        return path

    def configure(self, settings: Settings) -> None:
        """The settings take effect at the next reload() or restart()."""
        with (self.data / "postgresql.conf").open("a") as conf:
            for name, value in settings.items():
                quoted = str(value).replace("\\", "\\\\").replace("'", "''")
                conf.write(f"{name} = '{quoted}'\n")

    def start(self) -> None:
        self.run_as_server("pg_ctl", "start", "-t", "180", "-l", str(self.log_path))

    def stop(self, mode: str = "fast") -> None:
        self.run_as_server("pg_ctl", "stop", "-t", "180", "-m", mode)

    def restart(self, settings: Settings | None = None, mode: str = "fast") -> None:
        self.stop(mode)
        self.configure(settings or {})
        self.start()

    def reload(self, settings: Settings | None = None) -> None:
        self.configure(settings or {})
        self.run_as_server("pg_ctl", "reload")

    def kill(self) -> None:
        """Sends SIGKILL to every process of the server; start() then recovers."""
        os.kill(self.pids()[0], signal.SIGSTOP)
        pids = self.pids()
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: all(map(_has_exited, pids)), "the server to die")
        # Where nothing reaps the postmaster, its lock files would look alive.
        for lock in (self.data / "postmaster.pid", *self.home.glob(".s.PGSQL.*.lock")):
            lock.unlink()

    def destroy(self) -> None:
        if self.pids():
            self.stop("immediate")
        shutil.rmtree(self.home)

    def standby(self, settings: Settings | None = None, *, tcp: bool = False) -> Cluster:
        """A streaming standby, which inherits this cluster's settings."""
        return Cluster(settings, tcp=tcp, standby_of=self, bindir=self.bindir)

    def wait_for_replay(self, primary: Cluster) -> None:
        lsn = primary.value("SELECT pg_current_wal_flush_lsn()")
        caught_up = "SELECT 1 WHERE pg_last_wal_replay_lsn() >= %s"
        wait_until(lambda: self.sql(caught_up, lsn), "the standby to catch up")

    def promote(self) -> None:
        self.run_as_server("pg_ctl", "promote")

    def pids(self) -> list[int]:
        """The postmaster, then its children; empty when the server is down."""
        try:
            postmaster = (self.data / "postmaster.pid").read_text().split()[0]
        except FileNotFoundError:
            return []
        if _has_exited(int(postmaster)):
            return []
        processes = (int(name) for name in os.listdir("/proc") if name.isdigit())
        children = [pid for pid in processes if process_status(pid).get("PPid") == postmaster]
        return [int(postmaster), *children]

    def log(self) -> str:
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def dsn(self, dbname: str = "postgres", user: str = SUPERUSER) -> str:
        return psycopg.conninfo.make_conninfo(
            host=str(self.home), port=self.port, dbname=dbname, user=user
        )

    def env(self, dbname: str = "postgres", user: str = SUPERUSER) -> dict[str, str]:
        """The environment in which a client program reaches this cluster."""
        address = {"PGHOST": str(self.home), "PGPORT": str(self.port)}
        return {**os.environ, **address, "PGDATABASE": dbname, "PGUSER": user}

    def client(
        self, program: str, *arguments: object, input: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Runs one of PostgreSQL's client programs, such as pg_dump, against this cluster."""
        command = [str(self.bindir / program), *map(str, arguments)]
        done = subprocess.run(command, env=self.env(), input=input, capture_output=True, text=True)
        if check and done.returncode:
            raise RuntimeError(f"{program} failed:\n{done.stderr[-4000:]}")
        return done

    def connect(
        self, dbname: str = "postgres", user: str = SUPERUSER, *, autocommit: bool = True
    ) -> Connection:
        return psycopg.connect(self.dsn(dbname, user), autocommit=autocommit)

    def sql(self, query: str, *parameters: object, dbname: str = "postgres") -> list[Any]:
        """Runs a query on a connection of its own, and returns its rows."""
        with self.connect(dbname) as connection:
            cursor = connection.execute(query, parameters or None)
            return cursor.fetchall() if cursor.description else []

    def value(self, query: str, *parameters: object, dbname: str = "postgres") -> Any:
        """The only column of the query's only row."""
        [(result,)] = self.sql(query, *parameters, dbname=dbname)
        return result

    def create_database(self, name: str, *, extension: bool = True) -> None:
        with self.connect() as connection:
            create = psycopg.sql.SQL("CREATE DATABASE {}")
            connection.execute(create.format(psycopg.sql.Identifier(name)))
        if extension:
            self.sql("CREATE EXTENSION pg_topics", dbname=name)
