"""Reading, alone and beside producers, against a plain table and the queues."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

from framework import Bench, Database, Result, Sample, Target, loads, workload
from framework.loads import KINDS, RATE, SMALL
from framework.stores import (
    PAGE,
    QUEUES,
    Pgmq,
    Plain,
    PolledTopic,
    ReadTopic,
    Store,
    Topic,
    queues,
    run_reader,
)

Drain = Callable[[Store, Database, int], Sample]
POLL = "poll and ack_all"


def backlog(drain: Drain, store: Store, kind: str, pages: int, db: Database) -> Sample:
    store.create(db)
    db.load_input(loads.values(kind, loads.page_size(kind)))
    # pgmq's reads slow down with the backlog, and would take most of the run.
    pages = max(pages // 6, 1) if isinstance(store, Pgmq) else pages
    loads.write_pages(store, db, pages)
    db.sql("VACUUM ANALYZE")
    return drain(store, db, pages)


def readers(bench: Bench) -> dict[str, Store]:
    ours: dict[str, Store] = {"consume": Topic(), POLL: PolledTopic(), "read": ReadTopic()}
    return {**ours, "plain SELECT": Plain(), **queues(bench)}


@workload
def in_server(bench: Bench) -> Iterator[Result]:
    """1,000 small records at a time, counted in the server."""
    drain = partial(backlog, loads.drain_in_server)
    yield bench.compare(
        f"Consuming {PAGE:,} records at a time, counted in the server",
        {name: partial(drain, it, SMALL, bench.scaled(300)) for name, it in readers(bench).items()},
        [
            Target("consume", RATE, against=QUEUES, at_least=8),
            Target(POLL, RATE, against=QUEUES, at_least=4),
            Target("read", RATE, against="plain SELECT", at_least=1.9),
        ],
        headline=(("consume", *QUEUES), RATE),
    )


@workload
def to_client(bench: Bench) -> Iterator[Result]:
    """A page at a time, of each kind of value, delivered to a client."""
    drain = partial(backlog, loads.drain_to_client)
    for kind, (size, _) in KINDS.items():
        pages = bench.scaled(200 if size < 1000 else 40 if size == 1000 else 10)
        yield bench.compare(
            f"Consuming records of {kind}, delivered to a client",
            {name: partial(drain, it, kind, pages) for name, it in readers(bench).items()},
            [Target(ours, RATE, against=QUEUES, at_least=2) for ours in ("consume", POLL)],
        )


def on_new_store(
    load: Callable[..., Sample], store: Store, sizes: tuple[int, ...], db: Database
) -> Sample:
    store.create(db)
    return load(store, db, loads.values(SMALL, 1)[0], *sizes)


@workload
def together(bench: Bench) -> Iterator[Result]:
    """Producing and consuming together, one record a transaction."""
    stores: dict[str, Store] = {"consume": Topic(), **queues(bench)}
    cases = [
        ("One client produces a record, then consumes it", loads.take_turns, (bench.scaled(1500),)),
        ("16 producers and a consumer that keeps up", loads.stream, (16, bench.scaled(16_000))),
    ]
    for title, load, sizes in cases:
        yield bench.compare(
            title,
            {name: partial(on_new_store, load, it, sizes) for name, it in stores.items()},
            [Target("consume", RATE, against=QUEUES, at_least=2)],
        )


def latencies(store: Store, db: Database, value: str, records: int) -> Sample:
    options = {**store.follow, "produce": store.produce_sql(), "value": value, "rate": 1000}
    figures = run_reader(db, records, store.checksum(db, loads.ONE, value) * records, options)
    return {
        "median µs": figures["median"] * 1e6,
        "p99 µs": figures["p99"] * 1e6,
        "median ÷ SELECT 1": figures["median"] / figures["round_trip"],
    }


@workload
def latency(bench: Bench) -> Iterator[Result]:
    """From a producer's commit to a waiting consumer, at 1,000 records a second."""
    ours: dict[str, Store] = {
        "read": ReadTopic(),
        "poll": PolledTopic(),
        "wait and consume": Topic(),
    }
    sizes = (bench.scaled(2000),)
    yield bench.compare(
        "From commit to a waiting consumer, 1,000 records a second",
        {
            name: partial(on_new_store, latencies, it, sizes)
            for name, it in {**ours, **queues(bench)}.items()
        },
        [
            *(Target(name, "median ÷ SELECT 1", at_most=3) for name in ours),
            *(Target(name, "p99 µs", against=QUEUES, at_most=0.1) for name in ours),
        ],
    )


def all_rates(bench: Bench, topic: Topic, db: Database) -> Sample:
    [value] = loads.values(SMALL, 1)
    pages = bench.scaled(300)
    started = time.perf_counter()
    loads.write_pages(topic, db, pages)
    return {
        "batches, records/s": pages * PAGE / (time.perf_counter() - started),
        "consume, records/s": loads.drain_in_server(topic, db, pages)[RATE],
        "in turns, records/s": loads.take_turns(topic, db, value, bench.scaled(1500))[RATE],
        "16 producers, records/s": loads.stream(topic, db, value, 16, bench.scaled(16_000))[RATE],
    }


def after(bench: Bench, history: int, snapshot_seconds: int, db: Database) -> Sample:
    topic = Topic(8)
    topic.create(db)
    db.load_input(loads.values(SMALL, PAGE))
    for _ in range(history):
        all_rates(bench, topic, db)

    with db.cluster.connect(db.name) as idle:
        if snapshot_seconds:
            idle.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM input")
        deadline = time.monotonic() + snapshot_seconds
        while time.monotonic() < deadline:
            loads.take_turns(topic, db, loads.values(SMALL, 1)[0], 1000)
        samples = [all_rates(bench, topic, db) for _ in range(bench.rounds)]
    return {name: statistics.median(sample[name] for sample in samples) for name in samples[0]}


@workload
def endurance(bench: Bench) -> Iterator[Result]:
    """The main rates beside a 2-minute-old snapshot, and on a topic 10 times larger."""
    cases = {
        "plain": partial(after, bench, 1, 0),
        "old snapshot": partial(after, bench, 1, bench.scaled(120)),
        "10 times larger": partial(after, bench, 10 + 5 * bench.rounds, 0),
    }
    metrics = [f"{name}, {RATE}" for name in ("batches", "consume", "in turns", "16 producers")]
    yield bench.compare(
        "With an old snapshot, and with a long history",
        cases,
        [
            Target(case, metric, against="plain", at_least=0.9)
            for case in list(cases)[1:]
            for metric in metrics
        ],
        rounds=1,
    )
