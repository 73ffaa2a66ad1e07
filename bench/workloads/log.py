"""Writing and reading the log, against a plain table with a primary key."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from framework import Bench, Database, Digest, Result, Sample, Target, json_values, workload

RATE = "records/s"
CLIENTS = 16
BATCH = 1000


@dataclass(frozen=True)
class Table:
    """The limit for a design that stores a row for each record."""

    write_one = "INSERT INTO plain (key, value) VALUES (:key, :value)"
    write_input = "INSERT INTO plain (key, value) SELECT key, value FROM input"

    def create(self, db: Database) -> None:
        db.sql(
            """CREATE TABLE plain (
                "offset" bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                key text, value text, ts timestamptz DEFAULT now())"""
        )

    def digest(self, db: Database) -> Digest:
        return db.digest("plain")


@dataclass(frozen=True)
class Topic:
    partitions: int = 1

    write_one = "SELECT topics.produce('events', :key, :value)"
    write_input = "SELECT count(topics.produce('events', key, value)) FROM input"

    def create(self, db: Database) -> None:
        db.sql("SELECT topics.create_topic('events', %s::int)", self.partitions)

    def digest(self, db: Database) -> Digest:
        return db.topic_digest("events")


def write_singly(
    store: Table | Topic, transactions: int, db: Database, flush_delay_us: int = 0
) -> Sample:
    store.create(db)
    # With no siblings required, whoever flushes first sleeps, holding the WAL write lock.
    db.sql(f"ALTER DATABASE {db.name} SET commit_delay = {flush_delay_us}")
    db.sql(f"ALTER DATABASE {db.name} SET commit_siblings = 0")
    [value] = json_values(1)
    script = f"\\set key :n * {CLIENTS} + :client_id\n\\set n :n + 1\n{store.write_one}"
    with db.usage() as usage:
        rate = db.pgbench(
            script, clients=CLIENTS, transactions=transactions, variables={"n": 0, "value": value}
        )
    records = CLIENTS * transactions
    sent = "(SELECT n::text, %s::text FROM generate_series(0, %s::int - 1) n) AS sent (key, value)"
    store.digest(db).must_equal(db.digest(sent, value, records))
    return {RATE: rate, **usage.per_record(records)}


@workload
def single(bench: Bench) -> Iterator[Result]:
    """One record a transaction, from 16 clients."""
    transactions = bench.scaled(1200)
    yield bench.compare(
        f"1 record a transaction, {CLIENTS} clients",
        {
            "1 partition": partial(write_singly, Topic(1), transactions),
            "8 partitions": partial(write_singly, Topic(8), transactions),
            "plain INSERT": partial(write_singly, Table(), transactions),
        },
        [
            Target("1 partition", RATE, against="plain INSERT", at_least=0.67),
            Target("8 partitions", RATE, against="plain INSERT", at_least=0.87),
        ],
    )


@workload
def slow_flush(bench: Bench) -> Iterator[Result]:
    """The same on one partition, with each WAL flush 1 ms slower."""
    transactions = bench.scaled(500)
    yield bench.compare(
        f"1 record a transaction, {CLIENTS} clients, each flush 1 ms slower (commit_delay)",
        {
            "1 partition": partial(write_singly, Topic(), transactions, flush_delay_us=1000),
            "plain INSERT": partial(write_singly, Table(), transactions, flush_delay_us=1000),
        },
        [Target("1 partition", RATE, against="plain INSERT", at_least=0.95)],
    )


def write_batches(store: Table | Topic, transactions: int, db: Database) -> Sample:
    store.create(db)
    written = db.load_input(json_values(BATCH)) * transactions
    with db.usage() as usage:
        rate = db.pgbench(store.write_input, transactions=transactions)
    store.digest(db).must_equal(written)
    return {RATE: rate * BATCH, **usage.per_record(written.records)}


@workload
def batch(bench: Bench) -> Iterator[Result]:
    """1,000 JSON records a transaction, from one client."""
    transactions = bench.scaled(300)
    yield bench.compare(
        f"{BATCH:,} JSON records a transaction, 1 client",
        {
            "produce": partial(write_batches, Topic(), transactions),
            "plain INSERT": partial(write_batches, Table(), transactions),
        },
        [
            Target("produce", RATE, against="plain INSERT", at_least=2.8),
            Target("produce", "WAL bytes/record", against="plain INSERT", at_most=0.24),
        ],
    )


def read_pages(store: Table | Topic, page: str, batches: int, db: Database) -> Sample:
    """`page` is a FROM item that gives the records from the offset `next` onward."""
    store.create(db)
    written = db.load_input(json_values(BATCH)) * batches
    db.pgbench(store.write_input, transactions=batches)
    db.sql("VACUUM ANALYZE")
    # The timed loop only adds up lengths, as hashing would take longer than reading.
    total_bytes = batches * db.value("SELECT sum(octet_length(key || value)) FROM input")
    seconds = db.time_in_server(
        f"""LOOP
            SELECT max("offset") + 1, sum(octet_length(key) + octet_length(value))
            INTO next, bytes FROM {page};
            EXIT WHEN next IS NULL;
            total := total + bytes;
            COMMIT;
        END LOOP;
        ASSERT total = {total_bytes}, format('read %s bytes of {total_bytes}', total);""",
        declare="next bigint := 0; bytes bigint; total bigint := 0;",
    )
    store.digest(db).must_equal(written)
    return {RATE: written.records / seconds}


@workload
def read(bench: Bench) -> Iterator[Result]:
    """Reading 1,000 records at a time, counted in the server."""
    batches = bench.scaled(300)
    select = f'(SELECT * FROM plain WHERE "offset" >= next ORDER BY "offset" LIMIT {BATCH}) page'
    pages: dict[str, tuple[Table | Topic, str]] = {
        "read": (Topic(), f"topics.read('events', 0, next, {BATCH})"),
        "consume": (Topic(), f"topics.consume('events', 'readers', {BATCH})"),
        "plain SELECT": (Table(), select),
    }
    yield bench.compare(
        f"Reading {BATCH:,} records a transaction, counted in the server",
        {name: partial(read_pages, store, page, batches) for name, (store, page) in pages.items()},
        [Target("read", RATE, against="plain SELECT", at_least=1.9)],
    )


def write_one_transaction(copies: int, db: Database) -> Sample:
    topic = Topic(8)
    topic.create(db)
    written = db.load_input(json_values(BATCH)) * copies
    with db.usage() as usage:
        peak = db.peak_private_bytes(f"{topic.write_input}, generate_series(1, {copies})")
    topic.digest(db).must_equal(written)
    return {RATE: written.records / usage.seconds, "private MB": peak / 1e6}


@workload
def huge_transaction(bench: Bench) -> Iterator[Result]:
    """The backend's private memory in a transaction of 10 million records."""
    copies = bench.scaled(10_000)
    yield bench.compare(
        f"One transaction of {copies * BATCH:,} records, 8 partitions",
        {"produce": partial(write_one_transaction, copies)},
        [Target("produce", "private MB", at_most=100)],
        rounds=1,
    )
