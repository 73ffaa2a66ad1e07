"""librdkafka, through client.c, and Kafka's own performance tools."""

import contextlib
import functools
import json
import os
import re
import signal
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

from broker import TOOLS, java
from framework import Sample, incompressible_values, json_values
from framework.loads import RATE

from .servers import JSON, PATIENCE, Server, Topic

HERE = Path(__file__).parent
CPU = "server CPU µs/record"
CEILING = f"clients' limit, {RATE}"


def _scratch(name: str) -> Path:
    return Path(os.environ["PG_TOPICS_SCRATCH"], name)


def install() -> None:
    classpath = subprocess.check_output([HERE / "prepare", _scratch("kafka_client")], text=True)
    os.environ["CLASSPATH"] = classpath.strip()


@contextlib.contextmanager
def cpu_used(server: Server) -> Iterator[dict[str, float]]:
    """The result gets "cpu seconds" when the block ends."""
    figures: dict[str, float] = {}
    before = server.cpu_seconds()
    yield figures
    figures["cpu seconds"] = server.cpu_seconds() - before


@functools.cache
def _json_text() -> Path:
    path = _scratch("json_text")
    path.write_text("".join(json_values(3000, 1000)))
    return path


def librdkafka(topic: Topic, **options: float) -> Sample:
    """The options and the figures are those of client.c."""
    command = [str(_scratch("kafka_client")), f"--address={topic.server.address}"]
    command += [f"--topic={topic.name}", f"--partitions={topic.partitions}"]
    command += [f"--{name}={float(value)}" for name, value in options.items()]
    command += [f"--text={_json_text()}"] if topic.values == JSON else []
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as client:
        assert client.stdout
        client.stdout.readline()
        with cpu_used(topic.server) as figures:
            output, errors = client.communicate()
    if client.returncode:
        how = "timed out" if client.returncode == -signal.SIGALRM else "failed"
        raise RuntimeError(f"the client {how}: {errors[-500:].strip()}")
    figures |= json.loads(output)
    return figures


def throughput(figures: Sample) -> Sample:
    """The limit is the rate at which the clients' own work would fill the cores, or one thread."""
    shared = figures["client cpu seconds"] / len(os.sched_getaffinity(0))
    return {
        RATE: figures["timed"] / figures["seconds"],
        CPU: figures["cpu seconds"] * 1e6 / max(figures["timed"], 1),
        CEILING: figures["timed"] / max(shared, figures["thread cpu seconds"]),
    }


class JavaTools:
    """kafka-producer-perf-test and kafka-consumer-perf-test, with the clients' defaults."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[str] | None = None

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None

    def _run(self, tool: str, *arguments: object) -> str:
        self.process = self.process or subprocess.Popen(
            java(HERE / "ToolRunner.java", heap="512m", quick=False),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert self.process.stdin and self.process.stdout
        print(TOOLS[tool], *arguments, sep="\t", file=self.process.stdin, flush=True)
        watchdog = threading.Timer(4 * PATIENCE, self.process.kill)
        watchdog.start()
        output = ""
        try:
            for line in self.process.stdout:
                if line == "END OF TOOL\n":
                    return output
                output += line
        finally:
            watchdog.cancel()
        self.close()
        raise RuntimeError(f"{tool} failed or timed out: {output[-500:].strip()}")

    def produce(self, topic: Topic, size: int, records: int) -> Sample:
        # Without a file, the tool spends its time drawing random letters.
        payloads = _scratch(f"payloads_{size}")
        payloads.write_text("\n".join(incompressible_values(1000, size)))
        with cpu_used(topic.server) as figures:
            output = self._run(
                "producer-perf-test",
                *("--bootstrap-server", topic.server.address, "--topic", topic.name),
                *("--num-records", records, "--throughput", -1, "--payload-file", payloads),
            )
        summary = re.search(rf"^{records} records sent, ([\d.]+) records/sec.*99th", output, re.M)
        if not summary:
            raise RuntimeError(f"not every record was sent: {output[-500:].strip()}")
        return {RATE: float(summary[1]), CPU: figures["cpu seconds"] * 1e6 / records}

    def consume(self, topic: Topic, records: int) -> Sample:
        """The rate leaves out the time taken to join the group."""
        with cpu_used(topic.server) as figures:
            output = self._run(
                "consumer-perf-test",
                *("--bootstrap-server", topic.server.address, "--topic", topic.name),
                *("--num-records", records, "--group", topic.name),
            )
        names, values = (line.split(", ") for line in output.splitlines() if line.count(", ") == 9)
        summary = dict(zip(names, values, strict=True))
        if int(summary["data.consumed.in.nMsg"]) != records:
            raise RuntimeError(f"not every record was read: {output[-500:].strip()}")
        return {RATE: float(summary["fetch.nMsg.sec"]), CPU: figures["cpu seconds"] * 1e6 / records}
