"""The other calls that users make, each at two sizes ten times apart."""

import time
from collections.abc import Iterator
from functools import partial

from framework import Bench, Database, Result, Sample, loads, workload
from framework.loads import SMALL


def microseconds(db: Database, query: str, per: int = 1) -> float:
    started = time.perf_counter()
    db.sql(query)
    return (time.perf_counter() - started) * 1e6 / per


def drain(db: Database, topic: str, group: str, records: int) -> float:
    seconds = db.time_in_server(
        f"""LOOP
            SELECT count(*) FILTER (WHERE num_nulls(value, headers) < 2) INTO got
            FROM topics.consume('{topic}', '{group}', 700);
            EXIT WHEN got = 0;
            total := total + got;
            COMMIT;
        END LOOP;
        ASSERT total = {records};""",
        declare="got int; total int := 0;",
    )
    return seconds * 1e6 / records


def per_partition(partitions: int, db: Database) -> Sample:
    """Each partition has 20 batches."""
    db.load_input(loads.values(SMALL, 1000))
    sample = {"create_topic": microseconds(db, f"SELECT topics.create_topic('t', {partitions})")}
    for _ in range(20):
        db.sql(
            """SELECT count(topics.produce('t', key, value, partition => p))
               FROM input, generate_series(0, %s::int - 1) p WHERE n < 3""",
            partitions,
        )
    calls = {
        "create_group": "SELECT topics.create_group('t', 'g', 'latest')",
        "seek to a time": "SELECT count(*) FROM topics.seek('t', 'g', now() - interval '1 hour')",
        "lag": "SELECT sum(lag) FROM topics.lag",
        "partitions": "SELECT sum(high_watermark) FROM topics.partitions",
        "metrics": "SELECT topics.metrics()",
        "roll": "SELECT topics.roll('t')",
        "resize": f"SELECT topics.resize('t', {partitions - 1})",
    }
    sample |= {name: microseconds(db, query) for name, query in calls.items()}
    assert db.value("SELECT sum(lag) FROM topics.lag") == 60 * partitions
    sample["drop_topic"] = microseconds(db, "SELECT topics.drop_topic('t')")
    return {name: value / 1000 for name, value in sample.items()}


@workload
def administration(bench: Bench) -> Iterator[Result]:
    """Creating, seeking, resizing and the views, on 1,000 and 10,000 partitions."""
    sizes = (bench.scaled(1000), bench.scaled(10_000))
    yield bench.compare(
        "Milliseconds a call", {f"{n:,} partitions": partial(per_partition, n) for n in sizes}
    )


def best_scrape(db: Database) -> Sample:
    query = "SELECT octet_length(topics.metrics())"
    return {"metrics": min(microseconds(db, query) for _ in range(3)) / 1000}


def scrape(topics: int, partitions: int, db: Database) -> Sample:
    """Each partition has 5 batches, which one group has not read."""
    db.time_in_server(
        f"""FOR t IN 1..{topics} LOOP
            PERFORM topics.create_topic('t' || t, {partitions}), topics.create_group('t' || t, 'g');
            FOR batch IN 1..5 LOOP
                PERFORM topics.produce('t' || t, NULL, 'v', partition => p)
                FROM generate_series(0, {partitions - 1}) p;
                COMMIT;
            END LOOP;
        END LOOP;"""
    )
    db.sql("CALL topics.maintain()")
    assert db.value("SELECT sum(lag) FROM topics.lag") == 5 * topics * partitions
    return best_scrape(db)


def scrape_inflating(batches: int, db: Database) -> Sample:
    """Each batch is a few kB that inflate to 60 MB.  Lanes need keys, and one lane has none."""
    db.sql(
        """SELECT topics.create_topic('t',
               config => '{"compression": "zstd", "max_record_bytes": "64MB"}');
           SELECT topics.create_group('t', 'g');
           SELECT topics.create_group('t', 'wide', config => '{"lanes": 2}')"""
    )
    value = "repeat(repeat('x', 6000), 10000)"
    db.sql(f"SELECT topics.append('t', 'k', {value}) FROM generate_series(1, {batches})")
    assert db.value("SELECT sum(lag) FROM topics.lag") == 2 * batches
    return best_scrape(db)


@workload
def metrics(bench: Bench) -> Iterator[Result]:
    """A scrape of many partitions, of many topics, and of batches that inflate hugely."""
    widths = (bench.scaled(1000), bench.scaled(10_000))
    counts = (bench.scaled(300), bench.scaled(3000))
    yield bench.compare(
        "Milliseconds a scrape of one topic",
        {f"{n:,} partitions": partial(scrape, 1, n) for n in widths},
    )
    yield bench.compare(
        "Milliseconds a scrape of many topics",
        {f"{n:,} topics": partial(scrape, n, 1) for n in counts},
    )
    yield bench.compare(
        "Milliseconds a scrape of batches that inflate to 60 MB",
        {
            f"{n} batches": partial(scrape_inflating, n)
            for n in (bench.scaled(10), bench.scaled(100))
        },
    )


def per_record(copies: int, db: Database) -> Sample:
    records = db.load_input(loads.values(SMALL, 1000)).records * copies
    db.sql("ALTER TABLE input ADD parsed jsonb; UPDATE input SET parsed = value::jsonb")
    cases = {
        "text": ("text", "value"),
        "2 headers": ("text", """value, '{"trace": "4bf92f3577b34da6", "source": "shop"}'"""),
        "jsonb": ("jsonb", "parsed"),
        "text to a jsonb topic": ("jsonb", "value"),
    }
    sample = {}
    for number, (name, (value_type, arguments)) in enumerate(cases.items()):
        db.sql(f"SELECT topics.create_topic('t{number}', 7, value_type => '{value_type}')")
        produce = f"topics.produce('t{number}', key, {arguments})"
        query = f"SELECT count({produce}) FROM input, generate_series(1, {copies})"
        sample[f"produce {name}"] = microseconds(db, query, records)

    db.sql("""SELECT topics.create_group('t0', 'wide', config => '{"lanes": 16}')""")
    sample["consume"] = drain(db, "t0", "g", records)
    sample["consume with headers"] = drain(db, "t1", "g", records)
    sample["consume in 16 lanes"] = drain(db, "t0", "wide", records)
    sample["scan as jsonb"] = microseconds(db, "SELECT count(value) FROM topic.t2", records)
    return sample


@workload
def record_forms(bench: Bench) -> Iterator[Result]:
    """Headers, jsonb values and lanes."""
    sizes = (bench.scaled(30), bench.scaled(300))
    yield bench.compare(
        "Microseconds a record", {f"{n * 1000:,} records": partial(per_record, n) for n in sizes}
    )
