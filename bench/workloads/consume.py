"""Reading, alone and beside producers, against a plain table and the queues."""

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial

from framework import Bench, Contender, Database, Result, Sample, Target, limits, loads, workload
from framework.limits import LIMIT
from framework.loads import KINDS, RATE, SMALL
from framework.stores import (
    PAGE,
    QUEUES,
    ConsumedTopic,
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
    pages = bench.scaled(600)
    runs = {name: partial(drain, it, SMALL, pages) for name, it in readers(bench).items()}
    yield bench.compare(
        f"Consuming {PAGE:,} records at a time, counted in the server",
        {**runs, LIMIT: partial(limits.rows_in_server, SMALL, pages)},
        [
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
        pages = bench.scaled(400 if size < 1000 else 120 if size == 1000 else 24)
        runs = {name: partial(drain, it, kind, pages) for name, it in readers(bench).items()}
        yield bench.compare(
            f"Consuming records of {kind}, delivered to a client",
            {**runs, LIMIT: partial(limits.rows_to_client, kind, pages)},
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

    def runs(load: Callable[..., Sample], *sizes: int) -> dict[str, Contender]:
        return {name: partial(on_new_store, load, it, sizes) for name, it in stores.items()}

    yield bench.compare(
        "One client produces a record, then consumes it",
        runs(loads.take_turns, bench.scaled(1500)),
        [Target("consume", RATE, against=QUEUES, at_least=2)],
    )
    sizes = (16, bench.scaled(48_000))
    alone = partial(on_new_store, loads.write_singly, Plain(), sizes)
    yield bench.compare(
        "16 producers and a consumer that keeps up",
        {**runs(loads.stream, *sizes), "plain INSERT, with no consumer": alone},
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
        "wait and consume": ConsumedTopic(),
        "wait and consume, in autocommit": Topic(),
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
    pages = bench.scaled(600)
    return {
        f"batches, {RATE}": loads.write_pages(topic, db, pages) * PAGE,
        f"consume, {RATE}": loads.drain_in_server(topic, db, pages)[RATE],
        f"in turns, {RATE}": loads.take_turns(topic, db, value, bench.scaled(1500))[RATE],
        f"16 producers, {RATE}": loads.stream(topic, db, value, 16, bench.scaled(16_000))[RATE],
    }


@workload
def endurance(bench: Bench) -> Iterator[Result]:
    """The main rates beside a 2-minute-old snapshot, and on a topic 10 times larger.

    A snapshot holds back only its own database, so the three cases can take turns.
    """
    topic = Topic(8)
    # In runs of all_rates.  The plain topic grows by one in each round.
    histories = {"plain": 1, "old snapshot": 1, "10 times larger": 10 * (bench.rounds + 1)}
    samples: dict[str, list[Sample]] = {case: [] for case in histories}
    with contextlib.ExitStack() as exits:
        databases = {}
        for number, (case, history) in enumerate(histories.items()):
            db = exits.enter_context(Database.fresh(bench.cluster, f"bench_{number}"))
            databases[case] = db
            topic.create(db)
            db.load_input(loads.values(SMALL, PAGE))
            for _ in range(history):
                all_rates(bench, topic, db)

        held = databases["old snapshot"]
        idle = exits.enter_context(bench.cluster.connect(held.name))
        idle.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM input")
        deadline = time.monotonic() + bench.scaled(120)
        while time.monotonic() < deadline:
            loads.take_turns(topic, held, loads.values(SMALL, 1)[0], 1000)

        for case in bench.turns(list(databases)):
            databases[case].sql("CHECKPOINT")
            samples[case].append(all_rates(bench, topic, databases[case]))
    yield Result(
        "With an old snapshot, and with a long history",
        samples,
        [
            Target(case, metric, against="plain", at_least=0.9)
            for case in list(samples)[1:]
            for metric in samples[case][0]
        ],
    )
