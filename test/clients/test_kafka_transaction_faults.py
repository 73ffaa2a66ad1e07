"""Kafka's transactions through crashes, failovers and dumps, and among zombies."""

import contextlib
import copy
import itertools
import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from kafka_support import PATIENCE
from transaction_support import (
    BAD_STATE,
    FENCED,
    OLD_EPOCH,
    UNKNOWN_ID,
    UNSTABLE,
    Producer,
    stable_offset,
)

from cluster import wait_until


def reconnect(broker, *producers):
    broker.wait_for_listener()
    wire = broker.wire()
    for producer in producers:
        producer.wire = wire
    return wire


def test_transactions_go_on_or_time_out_after_a_crash(new_broker):
    broker = new_broker({"synchronous_commit": "off", "wal_writer_delay": "10s"})
    kept, late = broker.topic(), broker.topic()
    with broker.wire() as wire:
        patient = Producer(wire, "patient", version=1).started()
        hasty = Producer(wire, "hasty", timeout_ms=1).started()
        assert patient.send(kept, b"a") == patient.send_offset("g", kept, 0) == 0
        assert hasty.send(late, b"late") == patient.produce(kept, b"b") == 0
    broker.kill()
    broker.start()
    with reconnect(broker, patient, hasty) as wire:
        assert (broker.values(kept), stable_offset(wire, "g", kept)) == ([], (UNSTABLE, -1))
        assert patient.produce(kept, b"c") == patient.commit() == 0
        assert (broker.values(kept), stable_offset(wire, "g", kept)) == ([b"a", b"b", b"c"], (0, 0))
        broker.produce(late, "behind it")
        assert wait_until(lambda: broker.values(late), "the time-out") == [b"behind it"]
        assert hasty.produce(late, b"later") == OLD_EPOCH


@pytest.mark.slow
def test_batches_that_abort_after_their_topic_has_gone_are_forgotten(new_broker):
    broker = new_broker()
    dropped, kept = broker.topic(), broker.topic()
    with broker.wire() as wire:
        producer = Producer(wire, "id").started()
        assert producer.send(dropped, b"a") == producer.send(kept, b"a") == 0
        broker.sql("SELECT topics.drop_topic(%s)", dropped)
        assert producer.abort() == 0
    broker.restart()
    listed = "SELECT count(*) FROM topics_data.uncommitted_batch"
    wait_until(lambda: broker.value(listed) == 1, "the expiry")
    assert broker.values(kept) == []


@pytest.mark.slow
def test_a_transaction_times_out_without_a_listener(new_broker):
    broker = new_broker()
    topic = broker.topic()
    with broker.wire() as wire:
        assert Producer(wire, "id", timeout_ms=3000).started().send(topic, b"open") == 0
    broker.restart({"pg_topics.kafka_database": "", "shared_preload_libraries": ""})
    broker.produce(topic, "behind it")
    assert wait_until(lambda: broker.values(topic), "the time-out") == [b"behind it"]


@pytest.mark.slow
@pytest.mark.parametrize("synchronous", [False, True])
def test_a_failover_tears_no_transaction(new_broker, synchronous):
    primary = new_broker()
    first, second = primary.topic(), primary.topic()
    standby = new_broker(standby_of=primary)
    if synchronous:
        primary.reload_and_wait({"synchronous_standby_names": "*"})
    with primary.wire() as wire:
        begun, idle = Producer(wire, "begun").started(), Producer(wire, "idle").started()
        done = Producer(wire, "done", version=1).started()
        assert done.send_offset("g", first, 0) == done.commit() == 0
        assert begun.send(first, b"replicated") == 0
        if not synchronous:
            standby.wait_for_replay(primary)
            standby.stop()
        assert begun.send(second, b"lost") == idle.send(second, b"lost") == 0
    primary.stop("immediate")
    if not synchronous:
        standby.start()
    standby.promote()
    with reconnect(standby, begun, idle, done):
        if synchronous:
            assert begun.commit() == idle.commit() == done.commit() == 0
            assert standby.values(first) + standby.values(second) == [
                b"replicated",
                b"lost",
                b"lost",
            ]
        else:
            assert (begun.commit(), idle.send(first, b"the rest")) == (BAD_STATE, UNKNOWN_ID)
            assert done.commit() == FENCED, "it must not be told that this was aborted"
            assert begun.init() == begun.send(first, b"again") == begun.commit() == 0
            assert standby.values(first) == [b"again"]


def test_a_dump_aborts_what_is_open_and_fences_its_producer(new_broker):
    source, target = new_broker(), new_broker()
    topic = source.topic()
    with source.wire() as wire:
        producer = Producer(wire, "id").started()
        assert producer.send(topic, b"a") == producer.send_offset("g", topic, 0) == 0
        assert producer.commit() == 0
        assert producer.send(topic, b"open") == producer.send_offset("g", topic, 1) == 0
    source.produce(topic, "b")
    target.sql("DROP EXTENSION pg_topics")
    target.client("psql", "-v", "ON_ERROR_STOP=1", input=source.client("pg_dump").stdout)
    with reconnect(target, producer) as wire:
        assert producer.produce(topic, b"more") == producer.commit() == UNKNOWN_ID
        assert stable_offset(wire, "g", topic) == (0, 0)
        assert producer.init() == producer.send(topic, b"c") == producer.commit() == 0
    assert target.values(topic) == [b"a", b"b", b"c"]


def test_unused_ids_are_forgotten(new_broker):
    broker = new_broker({"pg_topics.kafka_workers": 1})
    topic = broker.topic()
    names = "SELECT array_agg(DISTINCT name) FROM topics_data.transactional_id"
    age = (
        "UPDATE topics_data.transactional_id SET written_at = now() - %s::interval WHERE name ~ %s"
    )
    with broker.wire() as wire:
        old, recent, busy = (Producer(wire, name).started() for name in ("old", "recent", "busy"))
        assert old.send_offset("g", topic, 0) == old.commit() == busy.send(topic, b"a") == 0
    broker.sql(age, "8 days", "old|busy")
    broker.sql(age, "6 days", "recent")
    broker.restart()
    wait_until(lambda: broker.value(names) == ["busy", "recent"], "the expiry")

    fill = """
        INSERT INTO topics_data.transactional_id
        SELECT 'copy' || n, 1, owner, n, 0, -1, -1, 0, 1, began, now(), 0, '{}', '{}', ''
        FROM topics_data.transactional_id, generate_series(1, 19998) n WHERE name = 'recent'"""
    broker.sql(fill)
    with reconnect(broker, old, recent, busy) as wire:
        assert old.send(topic, b"b") == UNKNOWN_ID
        assert old.init() == 0, "it takes the place of the oldest"
        assert recent.send(topic, b"b") == UNKNOWN_ID
        assert recent.init() == 44
        assert busy.commit() == 0


class Torture:
    """Instances of a few producers move numbers from a source to every partition of two topics.

    A transaction claims the next number by committing the offset after it, as an exactly-once
    application does.  Instances stall, and wake as zombies that ignore errors.
    """

    IDS, PARTITIONS, INSTANCES = 3, 2, 2

    def __init__(self, broker, seed):
        self.broker, self.seed, self.stopping = broker, seed, threading.Event()
        self.source = broker.topic()
        broker.produce(self.source, *["n"] * 100_000)
        topics = [broker.topic(self.PARTITIONS) for _ in range(2)]
        self.places = [*itertools.product(topics, range(self.PARTITIONS))]
        self.serials = itertools.count()
        self.outcomes = {}  # by label, "committed", "in doubt" or "aborted"
        self.fenced = 0

    def transact(self, producer, dice):
        """Returns whether the instance may go on."""
        error, number = stable_offset(producer.wire, producer.name, self.source)
        if error:
            return False
        number = max(number, 0)
        label = f"{producer.name} {number} {next(self.serials)}".encode()
        self.outcomes[label] = "aborted"
        steps = [
            lambda p=place: producer.send(p[0], label, partition=p[1]) for place in self.places
        ]
        steps.append(lambda: producer.send_offset(producer.name, self.source, number + 1))
        dice.shuffle(steps)
        errors = []
        for step in steps:
            if dice.random() < 0.01:
                time.sleep(dice.choice([0.05, 0.2, 1.5]))
            errors.append(step())
        if any(errors) and not set(errors) <= {0, OLD_EPOCH, FENCED}:
            return False
        if dice.random() < 0.2:
            return producer.abort() == 0

        self.outcomes[label] = "in doubt"
        if dice.random() < 0.1:
            copy.copy(producer).commit()
        error = producer.commit()
        self.outcomes[label] = "in doubt" if error else "committed"
        self.fenced += error == FENCED
        return error == 0

    def run_instances(self, name, instance):
        dice = random.Random(f"{self.seed} {name} {instance}")
        while not self.stopping.wait(dice.random() / 2):
            with contextlib.suppress(OSError), self.broker.wire() as wire:
                producer = Producer(wire, name, dice.choice([1, 2]), dice.choice([100, 5000]))
                going = producer.init() == 0
                while going and not self.stopping.is_set():
                    going = self.transact(producer, dice)

    def read_with_kafka(self, place, found):
        with self.broker.wire() as wire:
            while not self.stopping.wait(0.01):
                offset = found[-1][0] + 1 if found else 0
                found += [r for r in wire.fetch(place[0], offset, place[1])[2] if r[0] >= offset]

    def read_with_sql(self, place, found):
        read = 'SELECT "offset", value FROM topics.read_bytes(%s, %s, %s)'
        with self.broker.connect() as session:
            while not self.stopping.wait(0.01):
                found += session.execute(read, (*place, found[-1][0] + 1 if found else 0))

    def follow(self, read, place):
        found = []
        while not self.stopping.wait(0.05):
            with contextlib.suppress(OSError, psycopg.OperationalError):
                read(place, found)
        return [value for _, value in found]

    def run(self, seconds):
        """Returns, for each reader that followed along, its partition and what it saw."""
        dice, names = random.Random(self.seed), [f"id{n}" for n in range(self.IDS)]
        ways = zip([self.read_with_kafka, self.read_with_sql] * 2, self.places, strict=True)
        with ThreadPoolExecutor(20) as pool:
            readers = [(place, pool.submit(self.follow, read, place)) for read, place in ways]
            pairs = itertools.product(names, range(self.INSTANCES))
            writers = [pool.submit(self.run_instances, *pair) for pair in pairs]
            try:
                deadline = time.monotonic() + seconds
                while time.monotonic() < deadline or not self.fenced:
                    assert time.monotonic() < deadline + PATIENCE, "nobody has been fenced"
                    time.sleep(1 + 3 * dice.random())
                    self.broker.kill()
                    self.broker.start()
                    self.broker.wait_for_listener()
            finally:
                self.stopping.set()
            for writer in writers:
                writer.result()
        with self.broker.wire() as wire:
            for name in names:
                Producer(wire, name).started()
        return [(place, reader.result()) for place, reader in readers]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_torture(new_broker, seed):
    broker = new_broker({"synchronous_commit": "off" if seed % 2 else "on"})
    torture = Torture(broker, seed)
    followed = torture.run(seconds=10)
    logs = {place: broker.values(*place) for place in torture.places}
    labels = set(logs[torture.places[0]])
    by_outcome = defaultdict(set)
    for label, outcome in torture.outcomes.items():
        by_outcome[outcome].add(label)
    print({outcome: len(each) for outcome, each in by_outcome.items()}, torture.fenced, "fenced")

    assert by_outcome["committed"] and by_outcome["aborted"]
    assert by_outcome["committed"] - labels == set(), "lost writes"
    assert by_outcome["aborted"] & labels == set(), "aborted reads"
    for log in logs.values():
        assert sorted(log) == sorted(labels), "torn transactions"
    for place, values in followed:
        assert values and values == logs[place][: len(values)], "a reader saw another history"
    with broker.wire() as wire:
        for name, log in itertools.product(
            (b"id%d" % n for n in range(Torture.IDS)), logs.values()
        ):
            numbers = [int(label.split()[1]) for label in log if label.startswith(name)]
            _, offset = stable_offset(wire, name.decode(), torture.source)
            assert numbers == [*range(offset)], "numbers were skipped or repeated"
