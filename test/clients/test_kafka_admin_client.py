"""Java's Admin interface, but for transactions and consumer groups, and @platformatic/kafka's."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from broker import run_tool

pytestmark = pytest.mark.slow

UNSUPPORTED = """createAcls deleteAcls alterReplicaLogDirs createDelegationToken
    renewDelegationToken expireDelegationToken electLeaders alterPartitionReassignments
    alterClientQuotas alterUserScramCredentials updateFeatures unregisterBroker
    unregisterController addRaftVoter removeRaftVoter describeShareGroups listShareGroupOffsets
    alterShareGroupOffsets deleteShareGroupOffsets describeStreamsGroups"""


def listed(*items):
    return f"[{', '.join(map(str, items))}]"


def test_each_call_gets_a_true_answer_or_a_clear_error(new_broker):
    broker = new_broker()
    broker.sql("""
        CREATE ROLE ann LOGIN PASSWORD 'secret';
        CREATE ROLE bob LOGIN SUPERUSER PASSWORD 'secret';
        GRANT CREATE ON SCHEMA topic TO ann;
        SELECT topics.create_topic('shared', 3), topics.create_topic('hidden');
        GRANT SELECT ON topic.shared TO ann;
        GRANT INSERT ON topic.shared TO PUBLIC""")
    broker.produce("shared", "a", "b", "c")
    broker.produce("shared", "d", partition=1)
    bytes_on_disk = "SELECT bytes FROM topics.list WHERE topic = 'shared'"
    least = broker.value(bytes_on_disk)
    program = Path(__file__).parent / "drivers/AdminCalls.java"
    _, *parts = run_tool(program, broker.address, "ann", "bob").split("role: ")
    ann, bob = (dict(line.split("\t") for line in part.splitlines()[1:]) for part in parts)

    # A vacuum may add to the segment meanwhile.
    size = sum(map(int, re.findall(r" (\d+)", ann["describeLogDirs"])))
    assert least <= size <= broker.value(bytes_on_disk)
    identifier = broker.value("SELECT system_identifier FROM pg_control_system()")
    assert ann == dict.fromkeys(UNSUPPORTED.split(), "UnsupportedVersionException") | {
        "createTopics": "[5, 1, 7]",
        "createPartitions": "null",
        "listTopics": "[made, shared]",
        "describeTopics": "[made 7, shared 3]",
        "describeTopics by id": "made",
        "describeTopics hidden": "TopicAuthorizationException",
        "incrementalAlterConfigs": "null",
        "describeConfigs": "37",
        "deleteRecords": "null",
        "deleteTopics": "null",
        "describeCluster": listed(identifier, broker.kafka_port, 1, "[CREATE, DESCRIBE]"),
        "describeAcls": listed(
            *[
                f"kafka-cluster User:{role} CREATE"
                for role in ("ann", "guest", "pg_database_owner")
            ],
            *[f"shared User:* {each}" for each in ("DESCRIBE", "DESCRIBE_CONFIGS", "WRITE")],
            *[f"shared User:ann {each}" for each in ("DESCRIBE", "DESCRIBE_CONFIGS", "READ")],
        ),
        "describeConfigs broker": "1048576",
        "describeConfigs logger": "WARN",
        "describeConfigs group": "45000",
        "describeConfigs metrics": "",
        "describeLogDirs": f"[shared-0 {size * 3 // 4}, shared-1 {size // 4}, shared-2 0]",
        "describeLogDirs disk": "false",
        "describeReplicaLogDirs": "base/5",
        "listOffsets": "3",
        "describeDelegationToken": "DelegationTokenDisabledException",
        "listPartitionReassignments": "{}",
        "describeClientQuotas": "{}",
        "describeUserScramCredentials": "[ann 4096]",
        "describeUserScramCredentials other": "ClusterAuthorizationException",
        "describeFeatures": "true",
        "describeMetadataQuorum": "1",
        "listConfigResources": "[BROKER 1, BROKER_LOGGER 1, TOPIC shared]",
        "listClientMetricsResources": "[]",
    }
    assert bob["listTopics"] == "[hidden, made, shared]"
    assert bob["describeLogDirs disk"] == "true"
    assert bob["describeUserScramCredentials"] == "[ann 4096, bob 4096]"


def test_platformatic_creates_uses_and_deletes_a_topic(broker):
    command = ["node", Path(__file__).parent / "drivers/platformatic.js", broker.address, "plt"]
    assert json.loads(subprocess.check_output(command, timeout=60)) == ["plt", 3, 2, "v"]
    assert broker.sql("SELECT FROM topics.list WHERE topic = 'plt'") == []
