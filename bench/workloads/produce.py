"""Writing, against a plain table, the counter-row design and the queues."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from framework import Bench, Contender, Database, Result, Sample, Target, limits, loads, workload
from framework.limits import LIMIT
from framework.loads import KINDS, RATE, SMALL
from framework.stores import PAGE, QUEUES, CounterRow, Plain, Store, Topic, queues

PLAIN = "plain INSERT"
WAL = "WAL bytes/record"
DISK = "disk bytes/record"


def peers(bench: Bench) -> dict[str, Store]:
    return {PLAIN: Plain()} | queues(bench)


def singly(store: Store, kind: str, clients: int, records: int, db: Database) -> Sample:
    store.create(db)
    [value] = loads.values(kind, 1)
    # One or a few counter rows take a flush each, and would take most of the run.
    if isinstance(store, CounterRow) and store.partitions < clients:
        records //= 8
    records -= records % clients
    sample = loads.write_singly(store, db, value, clients, records)
    loads.must_hold(store, db, store.expected(db, loads.SENT, value, records))
    return sample


def partitions_label(count: int) -> str:
    return f"{count:,} partition{'s' if count > 1 else ''}"


def single_runs(
    stores: Mapping[str, Store], kind: str, clients: int, records: int
) -> dict[str, Contender]:
    runs: dict[str, Contender] = {
        name: partial(singly, it, kind, clients, records) for name, it in stores.items()
    }
    size, compresses = KINDS[kind]
    if size < 1000 or not compresses:
        runs[LIMIT] = partial(limits.commit, kind, clients, records)
    return runs


def single_targets(ours: str, to_double: Sequence[str]) -> list[Target]:
    """Doubling the other peers is past a physical limit; see bench/README.md."""
    twice = [Target(ours, RATE, against=other, at_least=2) for other in to_double]
    return [Target(ours, RATE, against=PLAIN, at_least=0.95), *twice]


@workload
def single(bench: Bench) -> Iterator[Result]:
    """One record a transaction: 1, 16 and 64 clients; 1, 8 and 1,000 partitions."""
    for clients in (1, 16, 64):
        stores: dict[str, Store] = {}
        targets = []
        for count in (1, 8, 1000):
            ours = partitions_label(count)
            stores |= {ours: Topic(count), f"counter row, {ours}": CounterRow(count)}
            to_double = ["PgQue"] if clients == 64 else []
            if count < clients:
                to_double.append(f"counter row, {ours}")
            targets += single_targets(ours, to_double)
        stores |= peers(bench)
        records = bench.scaled(6000 if clients == 1 else 96_000)
        yield bench.compare(
            f"1 record a transaction, {clients} client{'s' if clients > 1 else ''}",
            single_runs(stores, SMALL, clients, records),
            targets,
            headline=(("8 partitions", PLAIN, *QUEUES), RATE) if clients == 16 else None,
        )


@workload
def one_partition(bench: Bench) -> Iterator[Result]:
    """16 clients on one partition, where the target holds for each round and not their median."""
    ours, ratio = "1 partition", "÷ INSERT in the same round"
    stores: dict[str, Store] = {ours: Topic(), PLAIN: Plain()}
    records = bench.scaled(96_000)
    result = bench.compare(
        "1 record a transaction, 16 clients, round by round",
        {name: partial(singly, it, SMALL, 16, records) for name, it in stores.items()},
    )
    rates = zip(result.values(ours, RATE), result.values(PLAIN, RATE), strict=True)
    worst = [{ratio: min(topic / plain for topic, plain in rates)}]
    yield replace(
        result,
        samples={**result.samples, "the worst round": worst},
        targets=[Target("the worst round", ratio, at_least=0.95)],
    )


@workload
def single_sizes(bench: Bench) -> Iterator[Result]:
    """One record a transaction, of each other kind of value."""
    stores: dict[str, Store] = {"8 partitions": Topic(8), **peers(bench)}
    for kind in list(KINDS)[1:]:
        records = bench.scaled(32_000 if KINDS[kind][0] <= 1000 else 1600)
        yield bench.compare(
            f"1 record of {kind} a transaction, 16 clients",
            single_runs(stores, kind, 16, records),
            single_targets("8 partitions", ("pgmq", "PgQue") if KINDS[kind][0] > 1000 else ()),
        )


def with_slow_flush(store: Store, records: int, db: Database) -> Sample:
    # With no siblings required, whoever flushes first sleeps, holding the WAL write lock.
    db.sql(f"ALTER DATABASE {db.name} SET commit_delay = 1000")
    db.sql(f"ALTER DATABASE {db.name} SET commit_siblings = 0")
    return singly(store, SMALL, 16, records, db)


@workload
def slow_flush(bench: Bench) -> Iterator[Result]:
    """One record a transaction on one partition, with each WAL flush 1 ms slower."""
    stores: dict[str, Store] = {"1 partition": Topic(), **peers(bench)}
    runs = {name: partial(with_slow_flush, it, bench.scaled(8000)) for name, it in stores.items()}
    runs["counter row"] = partial(with_slow_flush, CounterRow(1), bench.scaled(8000))
    yield bench.compare(
        "1 record a transaction, 16 clients, each flush 1 ms slower (commit_delay)",
        runs,
        [
            Target("1 partition", RATE, against=PLAIN, at_least=0.95),
            Target("1 partition", RATE, against="counter row", at_least=8),
        ],
    )


def in_batches(store: Store, kind: str, transactions: int, db: Database) -> Sample:
    store.create(db)
    db.load_input(loads.values(kind, loads.page_size(kind)))
    written = store.expected(db, "input") * transactions
    arrays = "SELECT array_agg(key) AS keys, array_agg(value) AS payloads FROM input"
    db.sql("CREATE TABLE input_arrays (keys text[], payloads text[])")
    db.sql("ALTER TABLE input_arrays ALTER keys SET STORAGE EXTERNAL")
    db.sql("ALTER TABLE input_arrays ALTER payloads SET STORAGE EXTERNAL")
    db.sql(f"INSERT INTO input_arrays {arrays}")

    script = store.write_input(db).replace("FILE", db.input_file())
    with db.usage() as usage:
        rate = db.pgbench(script, transactions=transactions) * loads.page_size(kind)
    disk = store.disk_bytes(db) / written.records
    loads.must_hold(store, db, written)
    return {RATE: rate, **usage.per_record(written.records), DISK: disk}


def compare_batches(
    bench: Bench, kind: str, ways: Mapping[str, Store], more_targets: list[Target]
) -> Result:
    stores: dict[str, Store] = {**ways, **peers(bench)}
    transactions = bench.scaled({100: 600, 120: 600, 1000: 150}.get(KINDS[kind][0], 30))
    runs = {name: partial(in_batches, it, kind, transactions) for name, it in stores.items()}
    runs[LIMIT] = partial(limits.select_and_commit, kind, transactions)
    if "COPY" in ways:
        runs[f"{LIMIT} of COPY"] = partial(limits.parse_and_commit, kind, transactions)
    rivals: dict[str | tuple[str, ...], int] = {PLAIN: 4, QUEUES: 6}
    # Parsing its lines alone keeps COPY from these ratios.
    targets = [
        Target(way, RATE, against=rival, at_least=ratio)
        for way in ways
        for rival, ratio in rivals.items()
        if KINDS[kind][0] < 1000 and way != "COPY"
    ]
    return bench.compare(
        f"{loads.page_size(kind):,} records of {kind} a transaction, 1 client",
        runs,
        targets + more_targets,
        headline=(("produce", PLAIN, *QUEUES), RATE) if kind == SMALL else None,
    )


@workload
def batch(bench: Bench) -> Iterator[Result]:
    """1,000 small records a transaction: by function, produce_batch, INSERT and COPY."""
    arrays = "SELECT topics.produce_batch('events', keys, payloads) FROM input_arrays"
    ways = {
        "produce": Topic(),
        "produce_batch": Topic(write=arrays),
        "INSERT": Topic(write="INSERT INTO topic.events (key, value) SELECT key, value FROM input"),
        "COPY": Topic(write="COPY topic.events (key, value) FROM FILE"),
    }
    space = [Target("produce", metric, against=QUEUES, at_most=0.25) for metric in (WAL, DISK)]
    yield compare_batches(bench, SMALL, ways, space)


@workload
def batch_sizes(bench: Bench) -> Iterator[Result]:
    """Many records a transaction, of each other kind of value."""
    for kind in list(KINDS)[1:]:
        twice = [Target("produce", RATE, against=QUEUES, at_least=2)]
        yield compare_batches(bench, kind, {"produce": Topic()}, twice)


HASHED_RECORDS = 700


def with_hashes(store: Store | None, transactions: int, db: Database) -> Sample:
    """Without a store it is the limit: the same scan, and a WAL message of the size under zlib."""
    db.sql(
        f"""CREATE TABLE input AS
            SELECT 'order-' || n AS key,
                   json_build_object('order_id', n, 'hash', md5(n::text), 'status', 'PAID',
                                     'at', clock_timestamp())::text AS value
            FROM generate_series(1, {HASHED_RECORDS}) n"""
    )
    db.sql("VACUUM ANALYZE input")
    if store is None:
        size = len(zlib.compress(db.value("SELECT string_agg(value, '') FROM input").encode()))
        log = f"pg_logical_emit_message(true, '', repeat('x', {size}))"
        script = f"SELECT count(ascii(value)), {log} FROM input"
    else:
        store.create(db)
        script = store.write_input(db)
    rate = db.pgbench(script, transactions=transactions) * HASHED_RECORDS
    if store is not None:
        loads.must_hold(store, db, store.expected(db, "input") * transactions)
    return {RATE: rate}


@workload
def batch_with_hashes(bench: Bench) -> Iterator[Result]:
    """700 JSON records a transaction on 5 partitions, which compress badly."""
    stores = {"produce": Topic(5), PLAIN: Plain(), LIMIT: None}
    yield bench.compare(
        f"{HASHED_RECORDS} JSON records with a hash and a time a transaction, 5 partitions",
        {name: partial(with_hashes, it, bench.scaled(600)) for name, it in stores.items()},
        [Target("produce", RATE, against=PLAIN, at_least=4)],
    )


def one_transaction(copies: int, db: Database) -> Sample:
    topic = Topic(8)
    topic.create(db)
    written = db.load_input(loads.values(SMALL, PAGE)) * copies
    with db.usage() as usage:
        peak = db.peak_private_bytes(f"{topic.write_input(db)}, generate_series(1, {copies})")
    loads.must_hold(topic, db, written)
    return {RATE: written.records / usage.seconds, "private MB": peak / 1e6}


@workload
def huge_transaction(bench: Bench) -> Iterator[Result]:
    """The backend's private memory in a transaction of 10 million records."""
    copies = bench.scaled(10_000)
    yield bench.compare(
        f"One transaction of {copies * PAGE:,} records, 8 partitions",
        {"produce": partial(one_transaction, copies)},
        [Target("produce", "private MB", at_most=100)],
        rounds=1,
    )
