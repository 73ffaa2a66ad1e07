"""A throw-away PgBouncer in front of a cluster."""

import contextlib
import os
import subprocess
from collections.abc import Iterator

import psycopg.conninfo

from cluster import SUPERUSER, Cluster, free_port, wait_until

# As hard on session state as a pooler gets: connections rotate, and are reset each time.
CONFIG = """
[databases]
{dbname} = host={home} port={server_port} user={user}

[pgbouncer]
unix_socket_dir = {home}
listen_port = {port}
auth_type = any
pool_mode = transaction
default_pool_size = 20
server_round_robin = 1
server_reset_query = DISCARD ALL
server_reset_query_always = 1
log_connections = 0
log_disconnections = 0
"""


@contextlib.contextmanager
def pgbouncer(cluster: Cluster, dbname: str) -> Iterator[str]:
    """Yields a connection string.  It listens only on the cluster's private socket directory."""
    port = free_port()
    config = cluster.home / f"pgbouncer-{port}.ini"
    config.write_text(
        CONFIG.format(
            dbname=dbname, home=cluster.home, server_port=cluster.port, port=port, user=SUPERUSER
        )
    )
    config.chmod(0o644)
    with (cluster.home / "pgbouncer.log").open("a") as log:
        process = subprocess.Popen(
            ["pgbouncer", config],
            env={"PATH": f"{os.environ['PATH']}:/usr/sbin"},
            user=cluster.home.stat().st_uid,
            stderr=log,
        )
    try:
        socket = cluster.home / f".s.PGSQL.{port}"
        wait_until(lambda: socket.exists() or process.poll() is not None, "PgBouncer to start")
        if process.returncode is not None:
            raise RuntimeError((cluster.home / "pgbouncer.log").read_text())
        yield psycopg.conninfo.make_conninfo(cluster.dsn(dbname), port=port)
    finally:
        process.kill()
        process.wait()
