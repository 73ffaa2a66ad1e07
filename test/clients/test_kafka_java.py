"""Kafka's own tools and Java client.  Tests that take "address" run against Apache Kafka too."""

import json
import re
import select
import subprocess
from pathlib import Path

import pytest
from kafka_proxy import IN_FLIGHT, behind_proxy
from kafka_support import PATIENCE

from broker import TOOLS, java
from cluster import wait_until

pytestmark = pytest.mark.slow

CODECS = ["gzip", "snappy", "lz4", "zstd"]
KEYED = "--reader-property parse.key=true --reader-property key.separator=:"
VERBOSE = " ".join(f"--formatter-property print.{x}=true" for x in ["key", "partition", "offset"])


class Tools:
    """Every tool runs in one JVM."""

    def __init__(self):
        self.process = None

    def attempt(self, tool, *arguments, input=""):
        """The status, the output, and the errors and warnings."""
        if self.process is None:
            command = java(Path(__file__).parent / "drivers/KafkaTools.java")
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen(command, **pipes, text=True)
        request = [input, TOOLS.get(tool, tool), *arguments]
        print(json.dumps(request), file=self.process.stdin, flush=True)
        if not select.select([self.process.stdout], [], [], 3 * PATIENCE)[0]:
            self.stop()
            raise TimeoutError(f"{tool} did not finish")
        return json.loads(self.process.stdout.readline())

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None

    def at(self, address):
        """A function that takes a command line, and returns all that the tool prints."""

        def run(line, input="", fails=False):
            tool, *arguments = line.split()
            status, out, err = self.attempt(
                tool, "--bootstrap-server", address, *arguments, input=input
            )
            assert fails is None or bool(status) == fails, out + err
            return out if fails is False else out + err

        return run


@pytest.fixture(scope="module")
def tools():
    shared = Tools()
    yield shared
    shared.stop()


@pytest.fixture
def run(tools, address):
    return tools.at(address)


def await_partitions(run, topic, count):
    """Apache Kafka answers before its broker knows of a change."""
    last = f"{topic}:{count - 1}:"
    wait_until(lambda: last in run(f"get-offsets --topic {topic}", fails=None), "the partitions")


def create(run, topic, partitions, options=""):
    created = run(f"topics --create --topic {topic} --partitions {partitions} {options}")
    assert created == f"Created topic {topic}.\n"
    await_partitions(run, topic, partitions)


def consume(run, topic, count, options=""):
    limits = f"--max-messages {count} --timeout-ms {PATIENCE * 1000}"
    quick = "--command-property fetch.max.wait.ms=50"
    printed = run(f"console-consumer --topic {topic} --from-beginning {limits} {quick} {options}")
    return printed.splitlines()


def table(text, *columns):
    head, *rows = (line.split() for line in text.splitlines() if line.strip())
    return sorted(tuple(row[head.index(column)] for column in columns) for row in rows)


def test_topics(run):
    create(run, "java-topics", 3, "--replication-factor 1 --config retention.ms=86400000")
    assert "java-topics" in run("topics --list").split()
    assert "already exists" in run("topics --create --topic java-topics", fails=True)
    assert run("topics --create --topic java-topics --if-not-exists") == ""
    run("topics --alter --topic java-topics --partitions 6")
    await_partitions(run, "java-topics", 6)
    run("topics --alter --topic java-topics --partitions 2", fails=True)

    summary, *partitions = run("topics --describe --topic java-topics").splitlines()
    assert re.search(r"PartitionCount: 6\tReplicationFactor: 1\t.*retention.ms=86400000", summary)
    assert [line.split("\t")[2:6] for line in partitions] == [
        [f"Partition: {n}", "Leader: 1", "Replicas: 1", "Isr: 1"] for n in range(6)
    ]
    for trouble in ["under-replicated", "unavailable", "under-min-isr"]:
        assert run(f"topics --describe --topic java-topics --{trouble}-partitions") == ""
    run("topics --delete --topic java-topics")
    wait_until(lambda: "java-topics" not in run("topics --list").split(), "the topic to go")
    assert "does not exist" in run("topics --describe --topic java-topics", fails=True)


def test_configs(run):
    create(run, "java-configs", 2, "--config segment.ms=600000")
    configs = "configs --entity-type topics --entity-name java-configs"
    run(f"{configs} --alter --add-config retention.bytes=5000000,cleanup.policy=[compact,delete]")
    run(f"{configs} --alter --delete-config segment.ms")
    expected = ["cleanup.policy=compact,delete", "retention.bytes=5000000"]

    def described():
        return sorted(re.findall(r"(?m)^  (\S+) sensitive", run(f"{configs} --describe")))

    wait_until(lambda: described() == expected, "the settings")
    assert "compression.type=producer" in run(f"{configs} --describe --all")
    refusal = run(f"{configs} --alter --add-config nonsense=1", fails=True)
    assert "Unknown topic config name: nonsense" in refusal
    assert "num.partitions=1" in run("configs --describe --all --broker 1")


def test_console_tools_and_offsets(run, tmp_path):
    create(run, "java-console", 3)
    lines = "user-42:one\nabc:two\nuser-42:three\n"
    run(f"console-producer --topic java-console {KEYED}", lines)
    assert sorted(consume(run, "java-console", 3, VERBOSE)) == [
        "Partition:0\tOffset:0\tabc\ttwo",
        "Partition:1\tOffset:0\tuser-42\tone",
        "Partition:1\tOffset:1\tuser-42\tthree",
    ]
    trim = tmp_path / "trim.json"
    trim.write_text('{"partitions": [{"topic": "java-console", "partition": 1, "offset": 1}]}')
    assert "low_watermark: 1" in run(f"delete-records --offset-json-file {trim}")
    for time, offsets in [("latest", [1, 2, 0]), ("earliest", [0, 1, 0]), (1000, [0, 1])]:
        printed = run(f"get-offsets --topic java-console --time {time}").split()
        assert printed == [f"java-console:{n}:{offset}" for n, offset in enumerate(offsets)]


def test_consumer_groups(run):
    create(run, "java-groups", 1)
    run("console-producer --topic java-groups", "a\nb\nc\nd\ne\n")
    assert consume(run, "java-groups", 2, "--group billing") == ["a", "b"]
    groups = "consumer-groups --group billing"
    positions = "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG"
    assert "billing" in run("consumer-groups --list").split()
    assert ("billing", "Empty") in table(run("consumer-groups --list --state"), "GROUP", "STATE")
    described = run(f"{groups} --describe").replace(
        "Consumer group 'billing' has no active members.", ""
    )
    assert table(described, *positions) == [("2", "5", "3")]

    reset = f"{groups} --topic java-groups --reset-offsets --execute"
    for how, offset in [
        ("--to-latest", "5"),
        ("--to-datetime 2001-01-01T00:00:00.000", "0"),
        ("--to-offset 1", "1"),
        ("--shift-by 2", "3"),
    ]:
        assert table(run(f"{reset} {how}"), "NEW-OFFSET") == [(offset,)]
    assert consume(run, "java-groups", 1, "--group billing") == ["d"]
    assert "Successful" in run(f"{groups} --delete-offsets --topic java-groups")
    assert consume(run, "java-groups", 1, "--group billing") == ["a"]
    assert "was successful" in run(f"{groups} --delete")
    assert "billing" not in run("consumer-groups --list").split()
    assert "GroupIdNotFoundException" in run(f"{groups} --delete", fails=None)


def test_cooperative_and_static_members(tools, run, address):
    create(run, "java-members", 4)
    status, out, err = tools.attempt("Rebalances", address, "java-members")
    assert status == 0, err
    joining = ["first +4", "first -2", "second +2"]
    restarting = ["first -2", "first +2", "rebalances: 0"]
    assert out.splitlines()[:6] == joining + restarting

    # Static members stay in the group after they have stopped.
    describe = "consumer-groups --group java-members --describe"
    members = table(run(f"{describe} --members"), "GROUP-INSTANCE-ID", "#PARTITIONS")
    assert members == [("first", "2"), ("second", "2")]
    assert re.search(r"cooperative-sticky +Stable +2", run(f"{describe} --state"))
    refusal = run("consumer-groups --group java-members --delete", fails=None)
    assert "GroupNotEmptyException" in refusal


@pytest.mark.parametrize("codec", CODECS)
def test_codecs(tools, broker, codec):
    run, topic = tools.at(broker.address), broker.topic()
    values = [f"{n} {'padding ' * 100}" for n in range(300)]
    # Batches that span several of the codec's blocks.
    batches = "--command-property batch.size=500000 --command-property linger.ms=60000"
    run(
        f"console-producer --topic {topic} --compression-codec {codec} {batches}", "\n".join(values)
    )
    assert broker.values(topic) == [value.encode() for value in values]
    assert consume(run, topic, len(values)) == values


@pytest.mark.parametrize("compression", ["none", "lz4", "zstd"])
def test_reads_what_sql_wrote(tools, broker, compression):
    topic = broker.topic(config=json.dumps({"compression": compression}))
    values = [f"{n} {'padding ' * 100}" for n in range(300)] + ["large " * 50000]
    broker.produce(topic, *values)
    assert consume(tools.at(broker.address), topic, len(values)) == values


def test_scram_and_privileges(tools, broker, tmp_path):
    run, topic = tools.at(broker.address), broker.topic()
    broker.produce(topic, "hello")
    broker.sql(f"CREATE ROLE java LOGIN PASSWORD 'secret'; GRANT SELECT ON topic.{topic} TO java")

    def login(password):
        (path := tmp_path / password).write_text(
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\n"
            "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required "
            f'username="java" password="{password}";\n'
        )
        return f"--command-config {path}"

    assert run(f"topics --list {login('secret')}").split() == [topic]
    assert consume(run, topic, 1, login("secret")) == ["hello"]
    denied = run(f"console-producer --sync --topic {topic} {login('secret')}", "no\n", fails=True)
    assert "TopicAuthorizationException" in denied
    assert broker.values(topic) == [b"hello"]
    assert "wrong user name or password" in run(f"topics --list {login('wrong')}", fails=True)


def test_what_is_missing_fails_without_a_timeout(tools, broker):
    run, topic = tools.at(broker.address), broker.topic()
    wait = f"--topic {topic} --timeout-ms {PATIENCE * 1000}"
    new_protocol = run(
        f"console-consumer {wait} --command-property group.protocol=consumer", fails=None
    )
    assert "does not support the new CONSUMER group protocol" in new_protocol
    share = run(f"console-share-consumer {wait}", fails=None)
    assert "does not support the share group protocol" in share


def test_idempotent_producer_with_dropped_connections(tools):
    with behind_proxy() as (broker, address, dropped):
        topic = broker.topic()
        values = [f"{n:0100}" for n in range(1000)]
        settings = ["batch.size=600", "retry.backoff.ms=5", "reconnect.backoff.ms=5"]
        options = " ".join(f"--command-property {each}" for each in settings)
        retries = "--message-send-max-retries 1000 --request-timeout-ms 60000"
        tools.at(address)(
            f"console-producer --topic {topic} {retries} {options}", "\n".join(values)
        )
        assert broker.values(topic) == [value.encode() for value in values]
        assert dropped.count(IN_FLIGHT) >= 5
