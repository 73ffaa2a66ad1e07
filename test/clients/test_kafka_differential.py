"""The same requests, in every version that both serve, to Apache Kafka and to the listener."""

import contextlib
import itertools
import re

import pytest
from kafka.protocol.admin import ApiVersionRequest
from kafka_scenarios import SCENARIOS, create, new_topic
from kafka_schemas import SchemaClient, schema

from cluster import ROOT, wait_until

# By their rows in docs/kafka.md: the steps whose answers differ, and in which fields.
KNOWN_DIFFERENCES = {
    "Not there": {"fetch and ask for a session": "SessionId"},
    "The cluster": {
        "create with three replicas": "ErrorCode",
        "create by use": "ErrorCode",
    },
    "Committed offsets": {"offsets with an epoch": "CommittedLeaderEpoch"},
    "Empty groups": {
        "delete a group that never committed": "ErrorCode",
        "describe a group that never had members": "ProtocolType",
        "commit as a member of a missing group": "ErrorCode",
    },
    "Names": {
        "create a name that differs in a dot": "ErrorCode",
        "commit to a long name": "ErrorCode",
    },
    "Repeats": {
        "create twice in a request": "ErrorCode Topics",
        "grow twice in a request": "ErrorCode Results",
        "delete twice in a request": "ErrorCode Responses",
        "set twice": "ErrorCode",
        "first again": "LogAppendTimeMs",
        "the oldest that is remembered": "LogAppendTimeMs",
    },
    "Timestamps": {
        "produce append time": "ErrorCode",
    },
    "Sizes": {
        "produce a large batch": "ErrorCode",
        "produce a large record, compressed": "ErrorCode",
        "describe max.message.bytes": "ConfigType",
        "describe segment.bytes": "ConfigType",
    },
    "Settings": {
        "create with max.compaction.lag.ms=86400000": "ErrorCode",
        "create with message.timestamp.after.max.ms=86400000": "ErrorCode",
        "max.message.bytes after replacing": "ConfigType Value",
        "retention.ms after replacing": "Value",
        "segment.bytes after replacing": "ConfigType Value",
        "segment.ms after replacing": "Value",
        "retention.ms after changes": "ConfigSource",
        "describe what kafka-topics needs": "ConfigSource",
        "describe the broker": "ConfigSource",
        "after appending": "Value",
    },
}

WORDING = {"ErrorMessage", "BatchIndexErrorMessage", "Documentation"}
PARTICULAR = {"ClusterId", "Port", "ProducerId"}
NULL_IS_EMPTY = {"AbortedTransactions", "ProtocolName"}
MEMBER_ID_REQUIRED = 79
UNORDERED = {"Members": "MemberId", "Partitions": "PartitionIndex"}
markers = itertools.count()


def whole_batches(records):
    """Each without its leader epoch.  Kafka may end with part of one, which clients drop."""
    while len(records) >= (size := 12 + int.from_bytes(records[8:12], "big")):
        yield records[:12] + records[16:size]
        records = records[size:]


class Server:
    """Sends a scenario's requests, "age" versions below the listener's newest."""

    def __init__(self, stack, address, epoch, versions, prefix, age):
        self.stack, self.epoch, self.versions = stack, epoch, versions
        self.prefix, self.age = prefix, age
        self.port = int(address.rpartition(":")[2])
        self.client = self.connect()
        self.aliases = {}
        self.answers = {}
        self.changed = False

    def name(self, name):
        return f"{self.prefix}-{name}"

    def version(self, api):
        oldest, newest = self.versions[schema(f"{api}Request")["apiKey"]]
        kafkas_oldest = int(schema(f"{api}Request")["validVersions"].partition("-")[0])
        return max(oldest, kafkas_oldest, newest - self.age)

    def connect(self):
        return self.stack.enter_context(SchemaClient(self.port))

    def ask(self, client, api, fields):
        self.changed |= api.startswith(("Create", "DeleteTopics", "Metadata")) or "Alter" in api
        client.ask(api, self.version(api), fields)

    def answer(self, client, step):
        response = client.answer()
        assert step not in self.answers
        if step:
            self.answers[step] = response
        return response

    def call(self, step, api, **fields):
        self.ask(self.client, api, fields)
        return self.answer(self.client, step)

    def wait(self, condition):
        wait_until(condition, "the server")

    def settle(self):
        """The listener's changes show at once."""

    def flatten(self, value, path=()):
        """Yields (path, value), without what is peculiar to one server or beside an error."""
        field = path[-1] if path else None
        if isinstance(value, dict) and value.get("ErrorCode", 0) not in (0, MEMBER_ID_REQUIRED):
            yield (*path, "ErrorCode"), value["ErrorCode"]
        elif isinstance(value, dict):
            for name in value.keys() - WORDING:
                yield from self.flatten(value[name], (*path, name))
        elif field in NULL_IS_EMPTY and not value:
            yield path, None
        elif isinstance(value, list):
            if field == "Groups":
                value = [each for each in value if each["GroupId"].startswith(self.name(""))]
            if value and (key := UNORDERED.get(field)) and key in value[0]:
                value = sorted(value, key=lambda each: self.aliases.get(each[key], each[key]))
            yield path, len(value)
            for position, item in enumerate(value):
                yield from self.flatten(item, (*path, position))
        elif field == "Records":
            yield path, list(whole_batches(value or b""))
        elif field in PARTICULAR:
            yield path, value not in (None, -1)
        elif field == "LeaderEpoch" and value == self.epoch:
            yield path, "current"
        else:
            yield path, self.aliases.get(value, value)


class ApacheServer(Server):
    def settle(self):
        """Changes reach Kafka's broker later, in order: so make one more, and wait for it."""
        if not self.changed:
            return
        marker = f"marker-{next(markers)}"
        create(self, None, new_topic(marker))
        wanted = [{"Name": marker, "Partitions": [{"Timestamp": -1}]}]

        def has_arrived():
            response = self.call(None, "ListOffsets", ReplicaId=-1, Topics=wanted)
            return response["Topics"][0]["Partitions"][0]["ErrorCode"] == 0

        self.wait(has_arrived)
        self.changed = False


@pytest.fixture(scope="module")
def versions(broker):
    with broker.wire() as wire:
        apis = wire.call(ApiVersionRequest[0]()).api_versions
    return {key: (oldest, newest) for key, oldest, newest in apis}


@pytest.fixture(scope="module")
def ready_apache(apache, versions):
    """Kafka starts its group coordinator, and reserves producer ids, when first asked."""
    with contextlib.ExitStack() as stack:
        server = ApacheServer(stack, apache.address, 0, versions, "", 0)
        server.wait(
            lambda: not server.call(None, "InitProducerId", TransactionalId=None)["ErrorCode"]
        )
        server.call(None, "FindCoordinator", CoordinatorKeys=["g"])
        server.wait(lambda: not server.call(None, "OffsetFetch", GroupId="g")["ErrorCode"])
    return apache


def differences(kafka, listener):
    """Yields (step, field, Kafka's value, ours).  What only one side has shows as a length."""
    assert list(kafka.answers) == list(listener.answers)
    for step in kafka.answers:
        theirs = dict(kafka.flatten(kafka.answers[step]))
        ours = dict(listener.flatten(listener.answers[step]))
        for path in theirs.keys() & ours.keys():
            if theirs[path] != ours[path]:
                field = next(part for part in reversed(path) if isinstance(part, str))
                yield step, field, theirs[path], ours[path]


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_same_answers(ready_apache, broker, versions, scenario):
    found, steps = {}, set()
    for age in range(max(newest - oldest for oldest, newest in versions.values()) + 1):
        with contextlib.ExitStack() as stack:
            common = versions, f"{scenario.__name__}{age}", age
            kafka = ApacheServer(stack, ready_apache.address, 0, *common)
            listener = Server(stack, broker.address, 1, *common)
            scenario(kafka)
            scenario(listener)
        steps.update(listener.answers)
        for step, field, theirs, ours in differences(kafka, listener):
            found.setdefault((step, field), f"age {age}: Kafka {theirs!r:.70}, ours {ours!r:.70}")
    known = {
        (step, field)
        for row in KNOWN_DIFFERENCES.values()
        for step in row.keys() & steps
        for field in row[step].split()
    }
    assert [(*where, found[where]) for where in sorted(found.keys() - known)] == []
    assert known - found.keys() == set()


def test_the_manual_names_each_known_difference():
    manual = (ROOT / "docs/kafka.md").read_text()
    rows = re.findall(r"(?m)^\| (.+?) \|", manual.partition("## Differences from Kafka")[2])
    assert KNOWN_DIFFERENCES.keys() <= set(rows)


def test_the_manual_lists_each_version(versions):
    manual = (ROOT / "docs/kafka.md").read_text()
    cells = re.findall(r"\| (\d+) \| \w+ \| (\d+)(?:–(\d+))? (?=\|)", manual)
    listed = {int(key): (int(first), int(last or first)) for key, first, last in cells}
    assert listed == versions | {0: (3, versions[0][1])}
