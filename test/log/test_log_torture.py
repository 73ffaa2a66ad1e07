"""Writers, readers, consumers and maintenance race; what they saw is checked against a model.

The seed fixes each thread's choices, though not how the threads interleave.
TORTURE_SEED and TORTURE_TRANSACTIONS (for each writer) vary a run.
"""

import contextlib
import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import psycopg
import pytest

from cluster import wait_until

SEED = int(os.environ.get("TORTURE_SEED", "1"))
TRANSACTIONS = int(os.environ.get("TORTURE_TRANSACTIONS", "150"))
WRITERS = 6
PARTITIONS = 3
KEYS = [f"key-{number}" for number in range(12)]
LEVELS = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]
NAME = "split_part(value, ' ', 1)"

clock = itertools.count()


@dataclass
class Sent:
    name: str
    partition: int
    offset: int | None = None


@dataclass
class Transaction:
    records: list[Sent] = field(default_factory=list)
    first_write: int | None = None
    committed: int | None = None

    def may_write_from_now(self):
        if self.first_write is None:
            self.first_write = next(clock)


class Writer:
    """Runs random transactions, and remembers what each should have published."""

    def __init__(self, db, number):
        self.db = db
        self.number = number
        self.random = random.Random(f"{SEED} writer {number}")
        self.names = (f"{number}.{serial}" for serial in itertools.count())
        places = "SELECT k, topics.partition_for(k, %s) FROM unnest(%s::text[]) AS k"
        self.partition_of = dict(db.execute(places, [PARTITIONS, KEYS]).fetchall())

    def run(self):
        if self.number % 2:
            self.db.execute("SET work_mem = '64kB'")
        transactions = [self.transaction() for _ in range(TRANSACTIONS)]
        return [each for each in transactions if each.committed is not None]

    def new_values(self, count):
        """Each record comes with a row in the ledger, and padding of any size."""
        names = list(itertools.islice(self.names, count))
        self.db.execute("INSERT INTO ledger SELECT unnest(%s::text[])", [names])
        size = self.random.choice([0, 0, 20, 200, 30_000 // count])
        return names, [f"{name} {self.random.randbytes(size).hex()}" for name in names]

    def send_one(self, call):
        [name], [value] = self.new_values(1)
        key = self.random.choice([*KEYS, None])
        query = f"SELECT * FROM topics.{call}('t', %s, %s)"
        sent = Sent(name, *self.db.execute(query, [key, value]).fetchone())
        assert key is None or sent.partition == self.partition_of[key]
        return sent

    def send_many(self):
        names, values = self.new_values(self.random.choice([2, 10, 200]))
        keys = self.random.choices(KEYS, k=len(names))
        self.db.execute("SELECT topics.produce_batch('t', %s, %s)", [keys, values])
        return [Sent(name, self.partition_of[key]) for name, key in zip(names, keys, strict=True)]

    def linger(self):
        time.sleep(self.random.choice([0, 0, 0.002, 0.01]))

    def transaction(self):
        model = Transaction()
        savepoints = []
        self.db.execute(f"BEGIN ISOLATION LEVEL {self.random.choice(LEVELS)}")
        for _ in range(self.random.randint(1, 8)):
            [step] = self.random.choices(
                ["produce", "batch", "append", "savepoint", "undo", "release"], [6, 1, 2, 3, 2, 1]
            )
            if step == "produce":
                model.records.append(self.send_one("produce"))
            elif step == "batch":
                model.records += self.send_many()
            elif step == "append":
                model.may_write_from_now()
                model.records.append(self.send_one("append"))
                self.linger()
            elif step == "savepoint":
                self.db.execute("SAVEPOINT s")
                savepoints.append(len(model.records))
            elif step == "undo" and savepoints:
                self.db.execute("ROLLBACK TO s")
                del model.records[savepoints[-1] :]
            elif step == "release" and savepoints:
                self.db.execute("RELEASE s")
                savepoints.pop()

        model.may_write_from_now()
        ending = "COMMIT" if self.random.random() < 0.8 else "ROLLBACK"
        if self.random.random() < 0.2:
            self.db.execute(f"PREPARE TRANSACTION 'w{self.number}'")
            self.linger()
            self.db.execute(f"{ending} PREPARED 'w{self.number}'")
        else:
            self.db.execute(ending)
        if ending == "COMMIT":
            model.committed = next(clock)
        return model


class Tailer:
    """Follows every partition with read, never looking back."""

    def __init__(self, db, name):
        self.db = db
        self.random = random.Random(f"{SEED} {name}")
        self.seen = [[] for _ in range(PARTITIONS)]

    def step(self):
        found = 0
        for partition, seen in enumerate(self.seen):
            query = f"""SELECT "offset", {NAME} FROM topics.read('t', %s, %s, %s, %s::interval)"""
            start = seen[-1][0] + 1 if seen else 0
            size = self.random.choice([1, 50, 2000])
            wait = self.random.choice(["0", "5 ms"])
            rows = self.db.execute(query, [partition, start, size, wait]).fetchall()
            seen += rows
            found += len(rows)
        return found


class Watcher:
    """Checks that the high watermark never falls, and follows a readable record."""

    def __init__(self, db):
        self.db = db
        self.marks = [0] * PARTITIONS

    def step(self):
        marks = "SELECT partition, high_watermark FROM topics.partitions"
        last = """SELECT "offset" FROM topics.read('t', %s, %s, 1)"""
        for partition, mark in self.db.execute(marks).fetchall():
            assert mark >= self.marks[partition]
            if mark > 0:
                assert self.db.execute(last, [partition, mark - 1]).fetchall() == [(mark - 1,)]
            self.marks[partition] = mark
        time.sleep(0.01)


class Consumer:
    """Copies the topic into a table, with the ledger's row for each record."""

    def __init__(self, db, name):
        self.db = db
        self.random = random.Random(f"{SEED} {name}")

    def step(self):
        copy = f"""
            INSERT INTO copied (partition, "offset", name, in_ledger)
            SELECT partition, "offset", {NAME}, EXISTS (SELECT FROM ledger WHERE name = {NAME})
            FROM topics.consume('t', 'g', %s)"""
        ending = "COMMIT" if self.random.random() < 0.8 else "ROLLBACK"
        self.db.execute("SELECT topics.wait('t', 'g', '5 ms')")
        self.db.execute(f"BEGIN ISOLATION LEVEL {self.random.choice(LEVELS[:2])}")
        with contextlib.suppress(psycopg.errors.SerializationFailure):
            self.db.execute(copy, [self.random.choice([1, 50, 2000])])
        self.db.execute(ending)


class Janitor:
    """Rolls, and vacuums the newest segments in every way."""

    def __init__(self, db):
        self.db = db
        self.random = random.Random(f"{SEED} janitor")

    def step(self):
        newest = r"""SELECT oid::regclass::text FROM pg_class WHERE relname ~ '^segment_\d+$'
                     ORDER BY oid DESC LIMIT 2"""
        [table] = self.random.choice(self.db.execute(newest).fetchall())
        chores = [f"VACUUM {table}", f"VACUUM FREEZE {table}", f"VACUUM FULL {table}"]
        self.db.execute(self.random.choice([*chores, "SELECT topics.roll('t')"]))
        time.sleep(0.05)


def check_log(log, transactions):
    """The log holds just the committed records, in an order that the promises allow."""
    sent = {
        record.name: (transaction, position, record)
        for transaction in transactions
        for position, record in enumerate(transaction.records)
    }
    assert sorted(name for partition in log for _, name in partition) == sorted(sent)

    for partition, records in enumerate(log):
        offsets = [offset for offset, _ in records]
        assert offsets == sorted(set(offsets))
        last_position = {}
        latest_start = -1
        for offset, name in records:
            transaction, position, record = sent[name]
            assert record.partition == partition
            assert record.offset in (None, offset), f"{name} is not where append said"
            assert position > last_position.get(id(transaction), -1), f"{name} is out of call order"
            assert transaction.committed > latest_start, f"{name} is behind a later transaction"
            last_position[id(transaction)] = position
            latest_start = max(latest_start, transaction.first_write)


def race(writers, others):
    """Keeps the others busy until the writers finish, and returns what those committed."""
    finished = threading.Event()

    def closing_on_failure(actor, work):
        try:
            return work()
        except BaseException:
            actor.db.close()  # or the rest could wait for its locks for ever
            raise

    def repeat(actor):
        while not finished.is_set():
            actor.step()

    with ThreadPoolExecutor(len(writers) + len(others)) as pool:
        running = [pool.submit(closing_on_failure, a, lambda a=a: repeat(a)) for a in others]
        try:
            writing = [pool.submit(closing_on_failure, w, w.run) for w in writers]
            transactions = [each for future in writing for each in future.result()]
        finally:
            finished.set()
        for future in running:
            future.result()
    return transactions


@pytest.mark.parametrize("preload", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_torture(new_cluster, preload):
    primary = new_cluster({"statement_timeout": "2min", "wal_keep_size": "1GB"}, preload=preload)
    primary.sql(f"""
        SELECT topics.create_topic('t', {PARTITIONS}), topics.create_group('t', 'g');
        CREATE TABLE ledger (name text PRIMARY KEY);
        CREATE TABLE copied (id serial, partition int, "offset" bigint, name text, in_ledger bool)
    """)
    standby = primary.standby({"hot_standby_feedback": "on", "max_standby_streaming_delay": -1})

    with contextlib.ExitStack() as stack:

        def connect(cluster=primary):
            return stack.enter_context(cluster.connect())

        writers = [Writer(connect(), number) for number in range(WRITERS)]
        tailers = [Tailer(connect(), "tailer"), Tailer(connect(standby), "standby")]
        consumers = [Consumer(connect(), f"consumer {number}") for number in range(2)]
        transactions = race(writers, [*tailers, *consumers, Watcher(connect()), Janitor(connect())])

        whole = f"""SELECT "offset", {NAME} FROM topics.read('t', %s, 0, 10000000)"""
        log = [primary.sql(whole, partition) for partition in range(PARTITIONS)]
        assert sum(map(len, log)) > WRITERS * TRANSACTIONS
        check_log(log, transactions)

        # The standby learns of an aborted savepoint only from the flushed WAL.
        primary.sql("CHECKPOINT")
        standby.wait_for_replay(primary)
        for tailer in tailers:
            while tailer.step():
                pass
            assert tailer.seen == log

        def drained():
            consumers[0].step()
            return not primary.value("SELECT topics.wait('t', 'g', '0')")

        wait_until(drained, "the group to finish")
        copied = 'SELECT "offset", name FROM copied WHERE partition = %s ORDER BY id'
        assert [primary.sql(copied, partition) for partition in range(PARTITIONS)] == log
        assert primary.sql("SELECT name FROM copied WHERE NOT in_ledger") == []

    assert "WARNING" not in primary.log()
