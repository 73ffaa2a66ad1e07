"""Look-ups by key with index_keys, and what the index costs a writer, against an indexed table."""

from collections.abc import Iterator
from functools import partial

from framework import Bench, Database, Result, Sample, Target, json_values, workload

TOPIC = "topic.events"
PLAIN = "plain"
OURS, THEIRS, LATER = "index_keys", "indexed table", "index_keys, turned on later"
RATE = "records/s"
INPUT = 10_000
RECORDS_PER_KEY = 10
LOOK_UPS = 5000
INDEX_KEYS = '{"index_keys": true}'

# Spreads the keys of neighbouring records over the whole index, as customers' ids are.
KEY = "'order-' || ({number}::bigint * 7919 % {keys})"


def create(table: str, db: Database, config: str = INDEX_KEYS) -> None:
    db.load_input(json_values(INPUT))
    if table == TOPIC:
        db.sql("SELECT topics.create_topic('events', 8, config => %s)", config)
    else:
        db.sql(
            """CREATE TABLE plain (
                "offset" bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                key text, value text, ts timestamptz DEFAULT now())"""
        )
        db.sql("CREATE INDEX ON plain (key)")


def fill(table: str, records: int, page: int, db: Database) -> Sample:
    """Each key's records lie far apart, so no two share a batch or a page."""
    key = KEY.format(number=f"(done - done % {INPUT} + n)", keys=records // RECORDS_PER_KEY)
    with db.usage() as usage:
        seconds = db.time_in_server(
            f"""FOR done IN 0..{records - 1} BY {page} LOOP
                INSERT INTO {table} (key, value) SELECT {key}, value FROM input
                WHERE n >= done % {INPUT} AND n < done % {INPUT} + {page};
                COMMIT;
            END LOOP;"""
        )
    if db.value(f"SELECT count(*) FROM {table}") != records:
        raise AssertionError("records are missing")
    size = (
        "SELECT pg_total_relation_size('plain')"
        if table == PLAIN
        else "SELECT sum(bytes) FROM topics.segments WHERE state <> 'unlinked'"
    )
    return {
        RATE: records / seconds,
        **usage.per_record(records),
        "disk bytes/record": int(db.value(size)) / records,
    }


def look_up(table: str, records: int, db: Database, later: bool = False) -> Sample:
    create(table, db, "{}" if later else INDEX_KEYS)
    written = fill(table, records, 1000, db)
    if later:
        db.sql("SELECT topics.configure('events', %s)", INDEX_KEYS)
        db.sql("CALL topics.maintain()")
    db.sql("VACUUM ANALYZE plain" if table == PLAIN else "VACUUM")
    db.sql("CHECKPOINT")

    if len(db.sql(f"SELECT * FROM {table} WHERE key = 'order-7'")) != RECORDS_PER_KEY:
        raise AssertionError("a look-up found the wrong number of records")
    key = "'order-' || :k"
    latest = (
        f'plain WHERE key = {key} ORDER BY "offset" DESC LIMIT 1'
        if table == PLAIN
        else f"topics.latest('events', {key})"
    )
    sample = {} if later else dict(written)
    for name, source, protocol in (
        ("prepared", f"{table} WHERE key = {key}", "prepared"),
        ("planned", f"{table} WHERE key = {key}", "simple"),
        ("latest", latest, "prepared"),
    ):
        script = f"\\set k random(0, {records // RECORDS_PER_KEY - 1})\nSELECT value FROM {source};"
        with db.usage() as usage:
            rate = db.pgbench(script, transactions=LOOK_UPS, options=[f"--protocol={protocol}"])
        sample[f"{name}, µs"] = 1e6 / rate
        sample[f"{name}, server CPU µs"] = usage.cpu_seconds * 1e6 / LOOK_UPS
    return sample


@workload
def key_lookup(bench: Bench) -> Iterator[Result]:
    """One key's 10 records among 1 and 10 million, which were written 1,000 at a time."""
    for records in (bench.scaled(1_000_000), bench.scaled(10_000_000)):
        yield bench.compare(
            f"One key's records among {records:,}",
            {
                OURS: partial(look_up, TOPIC, records),
                LATER: partial(look_up, TOPIC, records, later=True),
                THEIRS: partial(look_up, PLAIN, records),
            },
            [
                *(
                    Target(ours, f"{name}, µs", against=THEIRS, at_most=2)
                    for ours in (OURS, LATER)
                    for name in ("prepared", "planned", "latest")
                ),
                Target(OURS, RATE, against=THEIRS, at_least=1),
            ],
            rounds=1,
        )


def write_singly(table: str, records: int, db: Database) -> Sample:
    """Commits do not wait for the disk, which would hide the index's cost."""
    create(table, db)
    db.sql(f"ALTER DATABASE {db.name} SET synchronous_commit = off")
    [value] = json_values(1)
    write = (
        "INSERT INTO plain (key, value) VALUES ('order-' || :k, :value)"
        if table == PLAIN
        else "SELECT topics.produce('events', 'order-' || :k, :value::text)"
    )
    with db.usage() as usage:
        rate = db.pgbench(
            f"\\set k random(0, {records // RECORDS_PER_KEY})\n{write};",
            transactions=records,
            variables={"value": value},
        )
    return {RATE: rate, **usage.per_record(records)}


@workload
def key_writes(bench: Bench) -> Iterator[Result]:
    """One record a transaction, with index_keys."""
    records = bench.scaled(200_000)
    yield bench.compare(
        "One record a transaction, with an index on keys",
        {
            OURS: partial(write_singly, TOPIC, records),
            THEIRS: partial(write_singly, PLAIN, records),
        },
        [Target(OURS, RATE, against=THEIRS, at_least=1)],
    )
