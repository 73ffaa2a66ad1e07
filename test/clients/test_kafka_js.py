"""KafkaJS, unmodified.  Tests that take "address" run against Apache Kafka too."""

import json
import subprocess
from pathlib import Path

import pytest
from kafka_proxy import behind_proxy
from kafka_support import PATIENCE

from cluster import wait_until

pytestmark = pytest.mark.slow


def kafkajs(*arguments):
    command = ["node", Path(__file__).parent / "drivers/kafka.js", *map(str, arguments)]
    return json.loads(subprocess.check_output(command, timeout=3 * PATIENCE))


def test_interleaved_sends_keep_their_order_in_each_partition(address):
    result = kafkajs("interleave", address, "js-order")
    sent = [[n % 2, n // 2, None, str(n), [["n", str(n)]]] for n in range(20)]
    assert result["acknowledged"] == [record[:2] for record in sent]
    for partition in (0, 1):
        assert [each for each in result["records"] if each[0] == partition] == sent[partition::2]
    assert result["committed"] == [10, 10]


def test_key_moves_when_partitions_are_added(address):
    assert kafkajs("grow", address, "js-grow") == [1, 4]


def test_administration(address):
    assert kafkajs("administer", address, "js-admin") == {
        "again": False,
        "low": "1",
        "high": "5",
        "byTime": "2",
        "resumed": [3, 4],
        "listed": True,
        "state": "Empty",
        "errorCode": 0,
    }


@pytest.mark.parametrize("compression", ["lz4", "zstd"])
def test_reads_what_sql_wrote_without_a_codec(broker, compression):
    topic = broker.topic(3, config=json.dumps({"compression": compression}))
    values = [f"{n} {'padding ' * 50}" for n in range(100)]
    broker.produce(topic, *values, key="user-42", partition=None)
    expected = [[1, offset, "user-42", value, []] for offset, value in enumerate(values)]
    assert kafkajs("consume", broker.address, topic, 100) == expected
    lag = "SELECT sum(lag) FROM topics.lag WHERE topic = %s"
    assert broker.value(lag, topic) == 0


def test_does_not_spin_at_a_gap(broker):
    """KafkaJS never moves past an empty batch, so it keeps asking for the same offset."""
    topic = broker.topic(config='{"cleanup": "compact", "tombstone_retention": "0"}')
    broker.produce(topic, "v", key="kept")
    broker.produce(topic, None, key="deleted")

    def is_compacted():
        broker.sql("SELECT topics.roll(%s)", topic)
        broker.sql("CALL topics.maintain(%s)", topic)
        return broker.values(topic) == [b"v"]

    wait_until(is_compacted, "the tombstone to go")
    with broker.wire() as wire:
        assert wire.fetch(topic, 1) == (0, 2, [])
    assert kafkajs("idle", broker.address, topic) > 500


def test_scram(broker):
    topic = broker.topic()
    broker.sql(f"CREATE ROLE js LOGIN PASSWORD 'secret'; GRANT SELECT ON topic.{topic} TO js")
    assert kafkajs("login", broker.address, "", "js", "secret") == [topic]
    refusal = kafkajs("login", broker.address, "", "js", "wrong")
    assert "wrong user name or password" in refusal["error"]


def test_idempotent_producer_with_dropped_connections():
    with behind_proxy() as (broker, address, dropped):
        topic = broker.topic(2)
        assert kafkajs("idempotent", address, topic, 60) is None
        for partition in range(2):
            assert broker.values(topic, partition) == [b"%d" % n for n in range(60)]
        assert len(dropped) >= 5
