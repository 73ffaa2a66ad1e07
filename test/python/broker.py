"""A throw-away Apache Kafka broker, and Kafka's Java tools, to compare the listener with.

CLASSPATH must hold what test/clients/pom.xml lists, as it does under scripts/test --all.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from cluster import Settings, accepts_connections, free_port, wait_until

COMMON_OPTIONS = ("-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
# For a JVM that is short-lived or mostly idle: start quickly, at the cost of peak speed.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")

# The classes behind Kafka's scripts, such as kafka-topics.sh.
TOOLS = {
    "broker-api-versions": "org.apache.kafka.tools.BrokerApiVersionsCommand",
    "cluster": "org.apache.kafka.tools.ClusterTool",
    "configs": "org.apache.kafka.tools.ConfigCommand",
    "console-consumer": "org.apache.kafka.tools.consumer.ConsoleConsumer",
    "console-producer": "org.apache.kafka.tools.ConsoleProducer",
    "console-share-consumer": "org.apache.kafka.tools.consumer.ConsoleShareConsumer",
    "consumer-groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
    "consumer-perf-test": "org.apache.kafka.tools.ConsumerPerformance",
    "delete-records": "org.apache.kafka.tools.DeleteRecordsCommand",
    "e2e-latency": "org.apache.kafka.tools.EndToEndLatency",
    "get-offsets": "org.apache.kafka.tools.GetOffsetShell",
    "producer-perf-test": "org.apache.kafka.tools.ProducerPerformance",
    "storage": "kafka.tools.StorageTool",
    "topics": "org.apache.kafka.tools.TopicCommand",
}


def java(main: str | Path, *arguments: object, heap: str = "256m", quick: bool = True) -> list[str]:
    """The command that runs one of TOOLS, a class or a source file.  Measure with quick=False."""
    if "CLASSPATH" not in os.environ:
        raise RuntimeError("CLASSPATH must hold the jars that test/clients/pom.xml lists")
    options = [f"-Xmx{heap}", *COMMON_OPTIONS, *(QUICK_START if quick else ())]
    return ["java", *options, TOOLS.get(str(main), str(main)), *map(str, arguments)]


def run_tool(
    tool: str,
    *arguments: object,
    input: str = "",
    heap: str = "256m",
    quick: bool = True,
    timeout: float = 300,
) -> str:
    """Returns what the tool prints.  The arguments name the server, whichever kind it is."""
    command = java(tool, *arguments, heap=heap, quick=quick)
    done = subprocess.run(command, input=input, capture_output=True, text=True, timeout=timeout)
    if done.returncode:
        raise RuntimeError(f"{tool} failed:\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}")
    return done.stdout


class ApacheKafka:
    """One running KRaft node on loopback.  Use it as a context manager, or call destroy().

    With sasl, it also takes SCRAM logins on sasl_port, and holds those users to its ACLs.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        heap: str = "384m",
        quick: bool = True,
        sasl: bool = False,
    ) -> None:
        self.home = Path(tempfile.mkdtemp(prefix="k", dir=os.environ["PG_TOPICS_SCRATCH"]))
        self.data = self.home / "data"
        self.log_path = self.home / "kafka.log"
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        controller = f"127.0.0.1:{free_port()}"
        single_node = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": self.data,
            "log.cleaner.dedupe.buffer.size": 2**23,
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.replication.factor": 1,
        }
        if sasl:
            self.sasl_port = free_port()
            module = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            listeners = f"{single_node['listeners']},SASL_PLAINTEXT://127.0.0.1:{self.sasl_port}"
            single_node |= {
                "listeners": listeners,
                "listener.security.protocol.map": (
                    "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT"
                ),
                "sasl.enabled.mechanisms": "SCRAM-SHA-256",
                "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": module,
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": "User:ANONYMOUS",
            }
        properties = self.home / "server.properties"
        chosen = {**single_node, **(settings or {})}
        properties.write_text("".join(f"{name}={value}\n" for name, value in chosen.items()))
        run_tool("storage", "format", "--cluster-id", "pgTopicsTestCluster000", "-c", properties)

        command = java("kafka.Kafka", properties, heap=heap, quick=quick)
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(command, cwd=self.home, stdout=log, stderr=log)
        try:
            wait_until(self._is_listening, "Apache Kafka to start", timeout=300)
        except BaseException:
            self.destroy()
            raise

    def __enter__(self) -> ApacheKafka:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def _is_listening(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"Apache Kafka exited:\n{self.log_path.read_text()[-4000:]}")
        return accepts_connections(self.port)

    def pids(self) -> list[int]:
        return [self.process.pid]

    def destroy(self) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.home)
