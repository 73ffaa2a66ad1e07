"""Kafka's clients on a Citus cluster."""

import collections
import contextlib
import itertools
import os
import signal
import subprocess
import threading
import time

import confluent_kafka
import psycopg
import pytest
from broker_support import metadata
from confluent_kafka import KafkaException, TopicPartition, admin
from kafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from kafka.protocol.group import LeaveGroupRequest
from kafka_schemas import SchemaClient
from kafka_support import PATIENCE, Broker, batch, join_request

from broker import java
from citus import HOST, CitusCluster, citus_is_installed
from cluster import ROOT, Cluster, wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not citus_is_installed(), reason="Citus is not installed"),
]

LEADER_NOT_AVAILABLE, LOAD_IN_PROGRESS, INCONSISTENT_PROTOCOL, TOPIC_DENIED = 5, 14, 23, 29
NON_EMPTY_GROUP = 68

numbers = itertools.count()


class CitusBrokers(CitusCluster):
    def _start(self):
        node = Broker(self._settings, tcp=True)
        node.sql("CREATE EXTENSION citus")
        return node

    def standby(self, node):
        return Broker(self._settings, standby_of=node, tcp=True)

    def topic(self):
        name = f"spread_{next(numbers)}"
        self.coordinator.as_guest("SELECT topics.create_topic(%s, 4, 'text', 'text')", name)
        self.coordinator.as_guest("SELECT topics.distribute_topic(%s)", name)
        self.wait_for_leaders(name)
        return name

    def wait_for_leaders(self, topic):
        for node in self.nodes:
            wait_until(lambda n=node: len(metadata(n, topic).brokers) == 3, "all brokers")

    def move(self, topic, partition, target=None):
        owner = self.owner(topic, partition)
        target = target or next(worker for worker in self.workers if worker is not owner)
        call = "CALL topics.move_partition(%s, %s, %s, %s)"
        allow = "SELECT citus_set_node_property(%s, %s, 'shouldhaveshards', %s)"
        self.coordinator.sql(allow, HOST, target.port, True)
        self.coordinator.sql(call, topic, partition, HOST, target.port)
        self.coordinator.sql(allow, HOST, self.coordinator.port, False)


@pytest.fixture(scope="module")
def cluster():
    with CitusBrokers() as shared:
        yield shared


def ask(node, api, version, fields):
    with SchemaClient(node.kafka_port) as client:
        client.ask(api, version, fields)
        return client.answer()


def commit(cluster, group, topic, offsets):
    """Each partition's error."""
    wanted = [(topic, [(partition, offset, "note") for partition, offset in enumerate(offsets)])]
    with cluster.coordinator.wire() as wire:
        return [
            p[1] for p in wire.call(OffsetCommitRequest[2](group, -1, "", -1, wanted)).topics[0][1]
        ]


def committed(cluster, group, topic):
    """Each partition's offset, or None if it has an error."""
    with cluster.coordinator.wire() as wire:
        found = wire.call(OffsetFetchRequest[1](group, [(topic, [0, 1, 2, 3])])).topics[0][1]
    return [None if error else offset for _, offset, _, error in found]


def fill(cluster, topic):
    for partition in range(4):
        cluster.coordinator.produce(topic, *"abcdefgh", partition=partition)


def test_a_database_without_distributed_topics_has_one_broker_for_each_node():
    with CitusBrokers(workers=1) as fresh:
        answers = [metadata(node, node.topic()) for node in fresh.nodes]
        for node, answer in zip(fresh.nodes, answers, strict=True):
            assert [broker[::2] for broker in answer.brokers] == [(1, node.kafka_port)]
            assert answer.topics[0][0] == 0
        assert answers[0].cluster_id != answers[1].cluster_id


def test_positions_lie_with_their_partitions_and_move_with_them(cluster):
    topic = cluster.topic()
    fill(cluster, topic)
    assert committed(cluster, "g", topic) == [-1] * 4
    assert commit(cluster, "g", topic, [1, 2, 3, 4]) == [0] * 4
    for target in (None, cluster.coordinator, cluster.workers[0]):
        cluster.move(topic, 1, target)
        assert committed(cluster, "g", topic) == [1, 2, 3, 4]
    lag = "SELECT lag FROM topics.lag WHERE topic = %s ORDER BY partition"
    assert cluster.coordinator.sql(lag, topic) == [(7,), (6,), (5,), (4,)]
    with Cluster() as restored:
        restored.sql("CREATE ROLE guest; DROP EXTENSION pg_topics")
        dump = cluster.coordinator.client("pg_dump").stdout
        restored.client("psql", input=dump)
        assert restored.sql(lag, topic) == [(7,), (6,), (5,), (4,)]
    consume = "SELECT partition, min(\"offset\") FROM topics.consume(%s, 'g', 100) GROUP BY 1"
    first = dict(row for node in cluster.nodes for row in node.as_guest(consume, topic))
    assert first == {0: 1, 1: 2, 2: 3, 3: 4}
    assert committed(cluster, "g", topic) == [8] * 4


def test_groups_can_be_listed_described_and_deleted(cluster):
    topic = cluster.topic()
    client = admin.AdminClient({"bootstrap.servers": cluster.workers[0].address})

    def offsets():
        [future] = client.list_consumer_group_offsets(
            [confluent_kafka.ConsumerGroupTopicPartitions("old")]
        ).values()
        return {p.partition: p.offset for p in future.result().topic_partitions}

    def listed():
        return [group.group_id for group in client.list_consumer_groups().result().valid]

    fill(cluster, topic)
    assert commit(cluster, "old", topic, [1, 2, 3]) == [0] * 3
    assert offsets() == {0: 1, 1: 2, 2: 3}
    assert listed().count("old") == 1
    assert client.describe_consumer_groups(["old"])["old"].result().state.name == "EMPTY"
    doomed = [{"Name": topic, "Partitions": [{"PartitionIndex": 1}]}]
    deleted = ask(cluster.coordinator, "OffsetDelete", 0, {"GroupId": "old", "Topics": doomed})
    assert deleted["Topics"][0]["Partitions"][0]["ErrorCode"] == 0
    assert offsets() == {0: 1, 2: 3}
    client.delete_consumer_groups(["old"])["old"].result()
    assert "old" not in listed()
    assert committed(cluster, "old", topic) == [-1] * 4


def test_kafka_members_and_sql_consumers_keep_each_other_out_on_every_node(cluster):
    topic = cluster.topic()
    fill(cluster, topic)

    def may_consume(node):
        with contextlib.suppress(psycopg.errors.ObjectInUse):
            node.as_guest("SELECT FROM topics.consume(%s, 'mixed', 1)", topic)
            return True
        return False

    with cluster.coordinator.wire() as wire:
        joined = wire.call(join_request("mixed", topic))
        assert joined.error_code == 0
        assert not any(map(may_consume, cluster.nodes))
        held = "SELECT members FROM topics_data.kafka_leases() WHERE group_name = 'mixed'"
        for node in cluster.workers:
            wait_until(lambda n=node: n.value(held) == [joined.member_id], "the member list")
        wire.call(LeaveGroupRequest[0]("mixed", joined.member_id))
        for node in cluster.nodes:
            wait_until(lambda n=node: may_consume(n), "the lease to end", timeout=15)

        cluster.workers[1].as_guest("SELECT FROM topics.poll(%s, 'polled', 'member')", topic)
        assert wire.call(join_request("polled", topic)).error_code == INCONSISTENT_PROTOCOL
    deleted = ask(cluster.coordinator, "DeleteGroups", 2, {"GroupsNames": ["polled"]})
    assert deleted["Results"][0]["ErrorCode"] == NON_EMPTY_GROUP


def test_any_broker_serves_the_topics_that_are_not_distributed(cluster):
    spread = cluster.topic()
    worker = cluster.workers[0]
    new = {"Topics": [{"Name": "plain", "NumPartitions": 2, "ReplicationFactor": 1}]}
    assert ask(worker, "CreateTopics", 7, new)["Topics"][0]["ErrorCode"] == 0
    assert metadata(worker, "automatic", create=True).topics[0][0] == 0
    cluster.coordinator.sql("SELECT topics.create_topic('secret')")
    assert metadata(worker, "secret").topics[0][0] == TOPIC_DENIED
    assert metadata(worker).topics == metadata(cluster.coordinator).topics
    assert {"plain", "automatic", spread} <= {each[1] for each in metadata(worker).topics}
    worker.kcat("-P", "-t", "plain", input="one\n")
    assert (
        worker.kcat("-G", "readers", "-X", "auto.offset.reset=earliest", "-e", "plain") == "one\n"
    )

    resources = [{"ResourceType": 2, "ResourceName": name} for name in ("plain", spread)]
    change = {"Configs": [{"Name": "retention.ms", "Value": "7200000"}]}
    altered = ask(
        worker, "IncrementalAlterConfigs", 1, {"Resources": [r | change for r in resources]}
    )
    assert [r["ErrorMessage"] for r in altered["Responses"]] == [None, None]
    keys = {"ConfigurationKeys": ["retention.ms"]}
    for node, resource in itertools.product(cluster.nodes, resources):
        [result] = ask(node, "DescribeConfigs", 4, {"Resources": [resource | keys]})["Results"]
        assert result["Configs"][0]["Value"] == "7200000"

    deleted = ask(worker, "DeleteTopics", 5, {"TopicNames": ["plain", spread]})
    assert [r["ErrorMessage"] for r in deleted["Responses"]] == [None, None]
    for node in cluster.nodes:
        assert node.sql("SELECT FROM topics_data.topic WHERE name IN ('plain', %s)", spread) == []


def test_records_can_be_deleted_at_their_owners(cluster):
    topic = cluster.topic()
    fill(cluster, topic)
    client = admin.AdminClient({"bootstrap.servers": cluster.coordinator.address})
    futures = client.delete_records([TopicPartition(topic, p, p + 1) for p in range(4)])
    assert sorted(future.result().low_watermark for future in futures.values()) == [1, 2, 3, 4]


def test_a_transaction_fails_and_says_why(cluster):
    topic = cluster.topic()
    settings = {"bootstrap.servers": cluster.workers[0].address, "transactional.id": "t"}
    producer = confluent_kafka.Producer(settings)
    producer.init_transactions(PATIENCE)
    producer.begin_transaction()
    producer.produce(topic, b"never")
    with pytest.raises(KafkaException, match="(?i)policy"):
        producer.commit_transaction(PATIENCE)


def test_a_stopped_worker_fails_only_its_own_partitions(cluster):
    topic = cluster.topic()
    fill(cluster, topic)
    victim, survivor = cluster.workers
    lost = [cluster.owner(topic, partition) is victim for partition in range(4)]
    assert commit(cluster, "g", topic, [1] * 4) == [0] * 4
    victim.kill()
    try:
        assert commit(cluster, "g", topic, [2] * 4) == [LOAD_IN_PROGRESS * gone for gone in lost]
        assert committed(cluster, "g", topic) == [None if gone else 2 for gone in lost]
        wait_until(lambda: len(metadata(survivor, topic).brokers) == 2, "the loss to be known")
        errors = [partition[0] for partition in metadata(survivor, topic).topics[0][3]]
        assert errors == [LEADER_NOT_AVAILABLE * gone for gone in lost]
    finally:
        victim.start()
    cluster.wait_for_leaders(topic)
    assert committed(cluster, "g", topic) == [1 if gone else 2 for gone in lost]


def test_a_node_that_hangs_keeps_no_listener_waiting(cluster):
    topic = cluster.topic()
    frozen, other = cluster.workers
    lost = [cluster.owner(topic, partition) is frozen for partition in range(4)]
    pids = frozen.pids()
    try:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: len(metadata(other, topic).brokers) == 2, "the loss", timeout=30)
        assert commit(cluster, "g", topic, [0] * 4) == [LOAD_IN_PROGRESS * gone for gone in lost]
    finally:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
    cluster.wait_for_leaders(topic)


def test_workers_serve_their_partitions_while_the_coordinator_is_down(cluster):
    topic = cluster.topic()
    first = cluster.workers[0]
    cluster.coordinator.kill()
    try:
        wait_until(lambda: len(metadata(first, topic).brokers) == 2, "the loss to be known")
        for partition in "0123":
            first.kcat("-P", "-t", topic, "-p", partition, input=f"{partition}\n")
        assert sorted(first.kcat("-C", "-t", topic, "-e").split()) == list("0123")
        assert metadata(first, "unknown", create=True).topics[0][0] == LEADER_NOT_AVAILABLE
    finally:
        cluster.coordinator.start()
        cluster.coordinator.wait_for_listener()
    cluster.wait_for_leaders(topic)


def test_a_failover_raises_the_epoch_and_rewinds_positions_with_the_log():
    with CitusBrokers() as cluster:
        topic = cluster.topic()
        cluster.move(topic, 0)
        old = cluster.owner(topic, 0)
        fill(cluster, topic)
        assert commit(cluster, "g", topic, [8]) == [0]
        with cluster.standby(old) as new:
            new.wait_for_replay(old)
            new.stop()
            with old.wire() as wire:
                assert wire.produce(topic, batch(b"lost")) == (0, 8)
            assert commit(cluster, "g", topic, [9]) == [0]
            _, _, broker, epoch, *_ = metadata(cluster.coordinator, topic).topics[0][3][0]
            old.kill()
            new.start()
            new.promote()
            cluster.coordinator.sql(
                "SELECT citus_update_node(nodeid, %s, %s) FROM pg_dist_node WHERE nodeport = %s",
                *(HOST, new.port, old.port),
            )
            new.wait_for_listener()

            def knows(node):
                answer = metadata(node, topic)
                return (broker, new.kafka_port) in [b[::2] for b in answer.brokers] and (
                    answer.topics[0][3][0][2:4] == (broker, epoch + 1)
                )

            for node in (new, *(node for node in cluster.nodes if node is not old)):
                wait_until(lambda n=node: knows(n), "the new leader", timeout=PATIENCE)
            assert committed(cluster, "g", topic)[0] == 8


class Traffic:
    """Idempotent producers of Java's and librdkafka's, and a group of each protocol for each."""

    GROUPS = ("java-classic", "java-consumer", "rd-classic", "rd-consumer")

    def __init__(self, address, topic):
        self.address, self.topic = address, topic
        self.stopped = self.ended = False
        self.sent, self.errors = {}, []
        self.read = {group: [] for group in self.GROUPS}
        self.java = subprocess.Popen(
            java(ROOT / "test/clients/drivers/Traffic.java", address, topic),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.threads = [
            threading.Thread(target=self.follow_java),
            threading.Thread(target=self.produce),
            threading.Thread(target=self.consume, args=["classic"]),
            threading.Thread(target=self.consume, args=["consumer"]),
        ]
        for thread in self.threads:
            thread.start()

    def follow_java(self):
        for line in self.java.stdout:
            match line.split():
                case ["sent", count]:
                    self.sent["java"] = int(count)
                case [group, key, value]:
                    self.read[group].append((key, int(value)))

    def produce(self):
        settings = {
            "enable.idempotence": True,
            "on_delivery": lambda e, _: e and self.errors.append(e),
        }
        producer = confluent_kafka.Producer({"bootstrap.servers": self.address, **settings})
        count = 0
        while not self.stopped:
            producer.produce(self.topic, str(count), f"rd{count % 20}")
            producer.poll(0)
            count += 1
            time.sleep(0.005)
        producer.flush(PATIENCE)
        self.sent["rd"] = count

    def consume(self, protocol):
        settings = {"group.id": f"rd-{protocol}", "group.protocol": protocol}
        settings |= {"auto.offset.reset": "earliest", "auto.commit.interval.ms": 200}
        consumer = confluent_kafka.Consumer({"bootstrap.servers": self.address, **settings})
        consumer.subscribe([self.topic])
        while not self.ended:
            if (record := consumer.poll(0.1)) is not None and not record.error():
                self.read[f"rd-{protocol}"].append((record.key().decode(), int(record.value())))
        consumer.close()

    def wait_for_every_key(self):
        """Until each group has read something new of both producers from every partition."""
        for group, read in self.read.items():
            start = len(read)
            wait_until(lambda r=read, s=start: len({key for key, _ in r[s:]}) == 40, group)

    def stop_producing(self):
        self.stopped = True
        print(file=self.java.stdin, flush=True)
        wait_until(lambda: len(self.sent) == 2, "the producers to finish")

    def close(self):
        self.stopped = self.ended = True
        self.java.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.java.wait(PATIENCE)
        self.java.kill()
        for thread in self.threads:
            thread.join()


def test_clients_lose_and_reorder_nothing_through_moves_and_a_killed_node(cluster):
    topic = cluster.topic()
    with contextlib.closing(Traffic(cluster.workers[0].address, topic)) as traffic:
        traffic.wait_for_every_key()
        for partition, target in [(0, None), (1, cluster.coordinator), (0, None), (1, None)]:
            cluster.move(topic, partition, target)
            traffic.wait_for_every_key()
        victim = cluster.owner(topic, 0)
        victim.kill()
        victim.start()
        traffic.wait_for_every_key()
        cluster.move(topic, 0)
        members = (
            "SELECT array_agg(p ORDER BY p) FROM topics.members, unnest(partitions) p"
            " WHERE topic = %s AND group_name = 'rd-classic'"
        )
        wait_until(lambda: victim.value(members, topic) == [0, 1, 2, 3], "each partition once")
        traffic.stop_producing()
        total = sum(traffic.sent.values())
        for group, read in traffic.read.items():
            wait_until(lambda r=read: len(r) >= total, group)

    assert traffic.errors == []
    expected = {
        f"{client}{key}": list(range(key, count, 20))
        for client, count in traffic.sent.items()
        for key in range(20)
    }
    for group, read in traffic.read.items():
        by_key = collections.defaultdict(list)
        for key, value in read:
            by_key[key].append(value)
        assert by_key == expected, group
        assert sum(committed(cluster, group, topic)) == total, group
