"""The two brokers."""

import contextlib
import itertools
import os
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from broker import ApacheKafka
from cluster import Cluster, Settings, accepts_connections, free_port, process_status, wait_until
from framework.database import process_cpu_seconds, server_cpu_seconds

PATIENCE = 30  # seconds for one step of a run
TOPIC_NUMBERS = itertools.count()
RANDOM, JSON = "random", "JSON"

# Only a lasting run writes enough to have checkpoints within it.
WAL_FILES = 256
POSTGRESQL_SETTINGS: Settings = {
    "fsync": "on",
    "shared_buffers": "1GB",
    "min_wal_size": f"{WAL_FILES * 16}MB",
    "max_wal_size": f"{WAL_FILES * 16}MB",
    "checkpoint_timeout": "1h",
    "max_worker_processes": 16,
    "pg_topics.kafka_database": "postgres",
    "pg_topics.kafka_anonymous_role": "client",
    "pg_topics.kafka_initial_rebalance_delay": 0,
}


@dataclass(frozen=True)
class Topic:
    server: "Server"
    name: str
    partitions: int
    values: str  # what the clients write


class Server:
    name: str
    port: int

    def pids(self) -> list[int]:
        raise NotImplementedError

    def cpu_seconds(self) -> float:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def start(self) -> None:
        raise NotImplementedError

    def prepare(self, durable: bool) -> dict[str, str]:
        """Returns the settings for a topic whose acknowledged records are on disk, or are not."""
        raise NotImplementedError

    def tidy(self) -> None:
        """Does now the work that a deleted topic leaves, so that it falls in nobody's run."""
        raise NotImplementedError

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def await_port(self) -> None:
        wait_until(lambda: accepts_connections(self.port), f"{self.name} to listen")

    def megabytes(self, field: str) -> list[float]:
        """A field of /proc/PID/status, for each process."""
        sizes = (process_status(pid).get(field, "0").split()[0] for pid in self.pids())
        return [int(size) * 1024 / 1e6 for size in sizes]

    @cached_property
    def admin(self) -> Any:
        # It is installed only when a Kafka workload runs.
        from confluent_kafka.admin import AdminClient

        return AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def records_in(self, topic: Topic) -> int:
        from confluent_kafka import Consumer, TopicPartition

        settings = {"bootstrap.servers": self.address, "group.id": topic.name}
        with contextlib.closing(Consumer(settings)) as consumer:
            partitions = (TopicPartition(topic.name, p) for p in range(topic.partitions))
            return sum(consumer.get_watermark_offsets(each, PATIENCE)[1] for each in partitions)

    @contextlib.contextmanager
    def topic(self, partitions: int, durable: bool, values: str = RANDOM) -> Iterator[Topic]:
        from confluent_kafka.admin import NewTopic

        name = f"bench-{next(TOPIC_NUMBERS)}"
        wanted = NewTopic(name, partitions, 1, config=self.prepare(durable))
        self.admin.create_topics([wanted], request_timeout=PATIENCE)[name].result()
        try:
            yield Topic(self, name, partitions, values)
        finally:
            self.admin.delete_topics([name], request_timeout=PATIENCE)[name].result()
            self.tidy()


class Listener(Server):
    name = "pg_topics"

    def __init__(self, bindir: Path | None = None) -> None:
        self.port = free_port()
        self.durable = True
        settings: Settings = {**POSTGRESQL_SETTINGS, "pg_topics.kafka_listen": self.address}
        self.cluster = Cluster(settings, preload=True, bindir=bindir)
        self.cluster.sql("CREATE ROLE client; GRANT CREATE ON SCHEMA topic TO client")
        self.await_port()

    def destroy(self) -> None:
        self.cluster.destroy()

    def pids(self) -> list[int]:
        return self.cluster.pids()

    def cpu_seconds(self) -> float:
        return server_cpu_seconds(self.cluster)

    def stop(self) -> None:
        self.cluster.stop()

    def start(self) -> None:
        self.cluster.start()
        self.await_port()

    def prepare(self, durable: bool) -> dict[str, str]:
        if durable != self.durable:
            value = "on" if durable else "off"
            self.cluster.reload({"synchronous_commit": value})
            reloaded = "SELECT 1 WHERE current_setting('synchronous_commit') = %s"
            wait_until(lambda: self.cluster.sql(reloaded, value), "a reload")
            self.durable = durable
        return {}

    def tidy(self) -> None:
        self.cluster.sql("CHECKPOINT")

    def make_wal_files(self, count: int) -> None:
        """A server that has run for a while reuses them, and fills no new ones with zeros."""
        with self.cluster.connect() as connection:
            for _ in range(count):
                connection.execute("SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()")
        self.tidy()


class Kafka(Server):
    name = "Kafka"
    HEAP = "1g"  # as kafka-server-start.sh has it

    def __init__(self) -> None:
        prompt_deletion = {"log.segment.delete.delay.ms": 0, "log.initial.task.delay.ms": 0}
        self.node = ApacheKafka(prompt_deletion, heap=self.HEAP, quick=False)
        self.port = self.node.port

    def destroy(self) -> None:
        self.node.destroy()

    def pids(self) -> list[int]:
        return self.node.pids()

    def cpu_seconds(self) -> float:
        return process_cpu_seconds(self.node.process.pid)

    def compiler_seconds(self) -> float:
        nanoseconds = 0
        for thread in Path(f"/proc/{self.node.process.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if "Compiler" in (thread / "comm").read_text():
                    nanoseconds += int((thread / "schedstat").read_text().split()[0])
        return nanoseconds / 1e9

    def stop(self) -> None:
        self.node.process.terminate()
        self.node.process.wait(PATIENCE)

    def start(self) -> None:
        with self.node.log_path.open("a") as log:
            self.node.process = subprocess.Popen(
                self.node.process.args, cwd=self.node.home, stdout=log, stderr=log
            )
        self.await_port()

    def prepare(self, durable: bool) -> dict[str, str]:
        return {"flush.messages": "1"} if durable else {}

    def tidy(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while any(name.startswith("bench-") for name in os.listdir(self.node.data)):
            if time.monotonic() > deadline:
                raise TimeoutError("Kafka has not removed a deleted topic's files")
            time.sleep(0.01)
