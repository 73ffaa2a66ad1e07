"""The same requests, in every version that both serve, to Apache Kafka and to the listener."""

import contextlib
import importlib
import itertools
import re
from pathlib import Path

import pytest
from kafka.protocol.admin import ApiVersionRequest
from kafka_servers import ApacheServer, ListenerServer

from cluster import ROOT

AREAS = [
    importlib.import_module(f"scenarios.{path.stem}")
    for path in sorted(Path(__file__).parent.glob("scenarios/*.py"))
]
KNOWN_DIFFERENCES = {
    scenario: area.KNOWN_DIFFERENCES for area in AREAS for scenario in area.SCENARIOS
}


@pytest.fixture(scope="module")
def versions(broker):
    with broker.wire() as wire:
        apis = wire.call(ApiVersionRequest[0]()).api_versions
    return {key: (oldest, newest) for key, oldest, newest in apis}


@pytest.fixture(scope="module")
def ready_apache(apache, versions):
    """Kafka starts its group coordinator, and reserves producer ids, when first asked."""
    with contextlib.ExitStack() as stack:
        server = ApacheServer(stack, apache, versions, "", 0)
        topics = [{"Name": "none", "PartitionIndexes": [0]}]
        server.wait(
            lambda: not server.call(None, "InitProducerId", TransactionalId=None)["ErrorCode"]
        )
        server.call_in(0, "FindCoordinator", Key="g")
        server.wait(
            lambda: not server.call_in(7, "OffsetFetch", GroupId="g", Topics=topics)["ErrorCode"]
        )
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
@pytest.mark.parametrize("scenario", KNOWN_DIFFERENCES, ids=lambda scenario: scenario.__name__)
def test_same_answers(ready_apache, broker, versions, scenario):
    found, steps = {}, set()
    for age in itertools.count():
        with contextlib.ExitStack() as stack:
            common = versions, f"{scenario.__name__}{age}", age
            kafka = ApacheServer(stack, ready_apache, *common)
            listener = ListenerServer(stack, broker, *common)
            scenario(kafka)
            scenario(listener)
        steps.update(listener.answers)
        for step, field, theirs, ours in differences(kafka, listener):
            found.setdefault((step, field), f"age {age}: Kafka {theirs!r:.70}, ours {ours!r:.70}")
        if not listener.has_older_versions:
            break
    known = {
        (step, field)
        for row in KNOWN_DIFFERENCES[scenario].values()
        for step in row.keys() & steps
        for field in row[step].split()
    }
    assert [(*where, found[where]) for where in sorted(found.keys() - known)] == []
    assert known - found.keys() == set()


def test_the_manual_names_each_known_difference():
    manual = (ROOT / "docs/kafka.md").read_text()
    rows = re.findall(r"(?m)^\| (.+?) \|", manual.partition("## Differences from Kafka")[2])
    assert {row for area in AREAS for row in area.KNOWN_DIFFERENCES} <= set(rows)


def test_the_manual_lists_each_version(versions):
    manual = (ROOT / "docs/kafka.md").read_text()
    cells = re.findall(r"\| (\d+) \| \w+ \| (\d+)(?:–(\d+))? (?=\|)", manual)
    listed = {int(key): (int(first), int(last or first)) for key, first, last in cells}
    assert listed == versions | {0: (3, versions[0][1])}
