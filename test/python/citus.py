"""A throw-away Citus cluster: a coordinator and its workers, all with the extension."""

from __future__ import annotations

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import Cluster, Settings

HOST = "127.0.0.1"


def citus_is_installed() -> bool:
    pg_config = Path(os.environ["PG_TOPICS_BINDIR"]) / "pg_config"
    share = subprocess.check_output([pg_config, "--sharedir"], text=True).strip()
    return (Path(share) / "extension" / "citus.control").exists()


class CitusCluster:
    """Use it as a context manager, or call destroy()."""

    def __init__(self, workers: int = 2, settings: Settings | None = None) -> None:
        self._settings = {
            "shared_preload_libraries": "citus,pg_topics",
            "wal_level": "logical",
            "max_prepared_transactions": 100,
            "max_worker_processes": 16,
            "citus.local_hostname": HOST,
            "citus.recover_2pc_interval": "1s",
            **(settings or {}),
        }
        with ThreadPoolExecutor() as pool:
            self.coordinator, *self.workers = pool.map(lambda _: self._start(), range(workers + 1))
        self.coordinator.sql(
            "SELECT citus_set_coordinator_host(%s, %s)", HOST, self.coordinator.port
        )
        for worker in self.workers:
            self.coordinator.sql("SELECT citus_add_node(%s, %s)", HOST, worker.port)

    def __enter__(self) -> CitusCluster:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def _start(self) -> Cluster:
        node = Cluster(self._settings, tcp=True)
        node.sql("CREATE EXTENSION citus")
        return node

    @property
    def nodes(self) -> list[Cluster]:
        return [self.coordinator, *self.workers]

    def add_worker(self) -> Cluster:
        self.workers.append(self._start())
        self.coordinator.sql("SELECT citus_add_node(%s, %s)", HOST, self.workers[-1].port)
        return self.workers[-1]

    def owner(self, topic: str, partition: int) -> Cluster:
        port = self.coordinator.value(
            "SELECT node_port FROM topics.placement WHERE topic = %s AND partition = %s",
            topic,
            partition,
        )
        return next(node for node in self.nodes if node.port == port)

    def destroy(self) -> None:
        for node in self.nodes:
            node.destroy()
