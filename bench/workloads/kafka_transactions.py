"""Kafka's transactions on the listener and on Apache Kafka, with the same clients.

Both are durable: Kafka has flush.messages=1 on the topic and on its log of transactions.  Each
producer commits 10 records of 100 bytes at a time, to a partition of its own.  Java's client speaks
the second version of the protocol, and librdkafka the first.  Each topic is read back in full.
"""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from broker import java, run_tool
from brokers.clients import HERE, cpu_used
from brokers.contest import Contest
from brokers.servers import PATIENCE, Server, Topic
from cluster import wait_until
from framework import Bench, Result, Sample, workload

RECORDS = 10
RATE = "transactions/s"
CPU = "server CPU µs/transaction"

# Takes the seconds to run for.  After one transaction for each partition, returns how many more
# committed, and in what time.
Load = Callable[[Topic, float], tuple[int, float]]


def librdkafka_load(topic: Topic, seconds: float) -> tuple[int, float]:
    from confluent_kafka import Producer

    value = os.urandom(100)

    def commit_until(deadline: float, producer: Any, partition: int) -> int:
        count = 0
        while count == 0 or time.monotonic() < deadline:
            producer.begin_transaction()
            for _ in range(RECORDS):
                producer.produce(topic.name, value, partition=partition)
            producer.commit_transaction(PATIENCE)
            count += 1
        return count

    def start(partition: int) -> Any:
        settings = {"bootstrap.servers": topic.server.address, "socket.nagle.disable": True}
        producer = Producer({**settings, "transactional.id": f"c-{partition}", "log_level": 0})
        producer.list_topics(topic.name, PATIENCE)
        producer.init_transactions(PATIENCE)
        commit_until(0, producer, partition)
        return producer

    partitions = range(topic.partitions)
    with ThreadPoolExecutor(topic.partitions) as threads:
        producers = list(threads.map(start, partitions))
        started = time.monotonic()
        count = sum(threads.map(partial(commit_until, started + seconds), producers, partitions))
        return count, time.monotonic() - started


@contextlib.contextmanager
def java_load() -> Iterator[Load]:
    command = java(HERE / "TransactionLoad.java", heap="768m", quick=False)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as jvm:

        def load(topic: Topic, seconds: float) -> tuple[int, float]:
            assert jvm.stdin and jvm.stdout
            words = topic.server.address, topic.name, topic.partitions, RECORDS, seconds
            print(*words, file=jvm.stdin, flush=True)
            if (answer := jvm.stdout.readline().strip()).startswith("failed"):
                raise RuntimeError(f"the client {answer}")
            count, elapsed = answer.split()
            return int(count), float(elapsed)

        yield load


def count_committed(topic: Topic) -> int:
    from confluent_kafka import Consumer, TopicPartition

    settings = {"group.id": topic.name, "enable.partition.eof": "true", "fetch.wait.max.ms": "20"}
    consumer = Consumer({"bootstrap.servers": topic.server.address, **settings})
    consumer.assign([TopicPartition(topic.name, p, 0) for p in range(topic.partitions)])
    count = 0
    ended: set[int] = set()
    while len(ended) < topic.partitions:
        for message in consumer.consume(10_000, 0.05):
            if message.error():
                ended.add(message.partition())
            else:
                count += 1
    consumer.close()
    return count


def measure(load: Load, producers: int, seconds: float, server: Server) -> Sample:
    with server.topic(producers, durable=True) as topic:
        with cpu_used(server) as figures:
            count, elapsed = load(topic, seconds)
        # Kafka answers the last commit before its records can be read.
        expected = (count + producers) * RECORDS
        wait_until(lambda: count_committed(topic) == expected, f"{expected} records", PATIENCE)
    return {RATE: count / elapsed, CPU: figures["cpu seconds"] * 1e6 / count}


@workload
def commits(bench: Bench) -> Iterator[Result]:
    """1 and 16 producers commit 10 records at a time, with a flush before each reply."""
    contest = Contest(bench)
    ours, kafka = contest.brokers.ours, contest.brokers.kafka
    seconds = bench.scaled(2000) / 1000
    with java_load() as from_java:
        # This warms both JVMs up, and makes Kafka create its log of transactions.
        for server in kafka, ours:
            try:
                measure(from_java, 16, 5 * seconds, server)
            except RuntimeError as error:
                print(f"In the warm-up of {server.name}, {error}\n", flush=True)
        durable = "--alter", "--topic", "__transaction_state", "--add-config", "flush.messages=1"
        run_tool("configs", "--bootstrap-server", kafka.address, *durable)
        for client, load in ("Java", from_java), ("librdkafka", librdkafka_load):
            for producers in 1, 16:
                contest.run(f"{client} × {producers}", partial(measure, load, producers, seconds))
    yield contest.result("Transactions of 10 records, both durable", contest.ratios(RATE, 3))
