"""A topic as a table, against a plain table with indexes."""

from collections.abc import Iterator
from functools import partial

from framework import Bench, Database, Result, Sample, Target, json_values, workload

RATE = "records/s"
PARTITIONS = 8
INPUT = 10_000
START = "timestamptz '2026-01-01 00:00+00'"
TOPIC = "topic.events"
PLAIN = "plain"


def create_topic(db: Database) -> None:
    db.sql("SELECT topics.create_topic('events', %s::int)", PARTITIONS)


def load(table: str, copies: int, db: Database) -> None:
    """The same rows in either table: a millisecond apart, and the partitions in turn."""
    db.load_input(json_values(INPUT))
    number = f"(copy * {INPUT} + n)"
    columns = f"mod(n, {PARTITIONS}), key, value, {START} + {number} * interval '1 ms'"
    if table == TOPIC:
        create_topic(db)
        insert = f"INSERT INTO {TOPIC} (partition, key, value, ts) SELECT {columns}"
    else:
        db.sql(
            """CREATE TABLE plain (
                partition int, "offset" bigint, key text, value text, headers jsonb, ts timestamptz
            )"""
        )
        insert = f"""INSERT INTO plain (partition, key, value, ts, "offset")
            SELECT {columns}, {number} / {PARTITIONS}"""
    db.time_in_server(
        f"FOR copy IN 0..{copies - 1} LOOP {insert} FROM input ORDER BY n; COMMIT; END LOOP;"
    )
    if table == PLAIN:
        db.sql('ALTER TABLE plain ADD PRIMARY KEY (partition, "offset")')
        db.sql("CREATE INDEX ON plain (ts)")
    db.sql("VACUUM ANALYZE")
    db.sql("CHECKPOINT")


def scan_queries(table: str, records: int) -> dict[str, tuple[str, int, int]]:
    """For each: its text, the records that it finds, and how often to run it."""
    select = "SELECT count(*), sum(octet_length(key) + octet_length(value))"
    offset = records // PARTITIONS // 2
    time = f"{START} + interval '{records // 2} ms'"
    last = f'SELECT * FROM {table} WHERE partition = 3 ORDER BY "offset" DESC LIMIT 10'
    by_offset = f'partition = 3 AND "offset" >= {offset} AND "offset" < {offset + 1000}'
    by_time = f"ts >= {time} AND ts < {time} + interval '1 s'"
    return {
        "last 10": (f"{select} FROM ({last}) last", 10, 2000),
        "1,000 by offset": (f"{select} FROM {table} WHERE {by_offset}", 1000, 500),
        "1,000 by time": (f"{select} FROM {table} WHERE {by_time}", 1000, 500),
        "full scan": (f"{select} FROM {table}", records, 3),
    }


def run_scans(table: str, copies: int, db: Database) -> Sample:
    """Each query is planned anew every time, as in psql."""
    load(table, copies, db)
    db.digest(table).must_equal(db.digest("input") * copies)
    sample = {}
    for name, (query, records, times) in scan_queries(table, copies * INPUT).items():
        [(found, _)] = db.sql(query)
        if found != records:
            raise AssertionError(f"{name} found {found} records, not {records}")
        rate = db.pgbench(query, transactions=times, options=["--protocol=simple"])
        sample[f"{name}, ms"] = 1000 / rate
    return sample


@workload
def table_scan(bench: Bench) -> Iterator[Result]:
    """SELECT from a topic of 10 million records."""
    copies = bench.scaled(1000)
    bounds = {"last 10": 3, "1,000 by offset": 3, "1,000 by time": 3, "full scan": 1}
    yield bench.compare(
        f"SELECT from {copies * INPUT:,} records in {PARTITIONS} partitions",
        {
            "topic": partial(run_scans, TOPIC, copies),
            "indexed table": partial(run_scans, PLAIN, copies),
        },
        [
            Target("topic", f"{name}, ms", against="indexed table", at_most=bound)
            for name, bound in bounds.items()
        ],
        rounds=1,
    )


def scan_memory(copies: int, db: Database) -> Sample:
    load(TOPIC, copies, db)
    with db.cluster.connect(db.name) as connection:
        reader = Database(db.cluster, db.name, connection)
        reader.sql("SET max_parallel_workers_per_gather = 0")
        backward = f'SELECT * FROM {TOPIC} ORDER BY partition DESC, "offset" DESC OFFSET 0'
        peak = max(
            reader.peak_private_bytes(f"SELECT max(value) FROM {source}")
            for source in (TOPIC, f"({backward}) backward")
        )
    return {"private MB": peak / 1e6}


@workload
def table_memory(bench: Bench) -> Iterator[Result]:
    """A backend's private memory in a full scan, forward and backward."""
    copies = bench.scaled(1000)
    large, small = f"{copies * INPUT:,} records", f"{copies * INPUT // 10:,} records"
    yield bench.compare(
        "Memory in a full scan",
        {large: partial(scan_memory, copies), small: partial(scan_memory, copies // 10)},
        [Target(large, "private MB", against=small, at_most=1.2)],
        rounds=1,
    )


def copy_in(table: str, form: str, copies: int, db: Database, keep: bool = True) -> Sample:
    written = db.load_input(json_values(INPUT)) * copies
    if table == TOPIC:
        create_topic(db)
    else:
        db.sql(
            """CREATE TABLE plain (
                "offset" bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                key text, value text, ts timestamptz DEFAULT now())"""
        )
    with db.connection.cursor().copy(f"COPY input (key, value) TO STDOUT (FORMAT {form})") as out:
        data = b"".join(bytes(line) for line in out)
    statement = f"COPY {table} (key, value) FROM STDIN (FORMAT {form}) WHERE {keep}"
    with db.usage() as usage, db.connection.cursor().copy(statement) as copy:
        for _ in range(copies):
            copy.write(data)
    db.digest(table).must_equal(written * keep)
    return {RATE: written.records / usage.seconds, **usage.per_record(written.records)}


@workload
def table_copy(bench: Bench) -> Iterator[Result]:
    """COPY of 10 million lines.  PostgreSQL's parser alone is the limit for any table."""
    copies = bench.scaled(1000)
    for form in ("csv", "text"):
        yield bench.compare(
            f"COPY of {copies * INPUT:,} lines, FORMAT {form}",
            {
                "topic": partial(copy_in, TOPIC, form, copies),
                "table with a primary key": partial(copy_in, PLAIN, form, copies),
                "parsing alone": partial(copy_in, TOPIC, form, copies, keep=False),
            },
            [Target("topic", RATE, against="table with a primary key", at_least=3)],
            rounds=1,
        )


OUTBOX = [
    """CREATE TABLE outbox (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        key text, value json, ts timestamptz DEFAULT now())""",
    """CREATE FUNCTION to_outbox() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO outbox (key, value) VALUES (coalesce(NEW.id, OLD.id), json_build_object(
            'op', lower(TG_OP), 'schema', TG_TABLE_SCHEMA, 'table', TG_TABLE_NAME,
            'old', OLD, 'new', NEW));
        RETURN NULL;
    END $$""",
    """CREATE TRIGGER to_outbox AFTER INSERT OR UPDATE OR DELETE ON orders
    FOR EACH ROW EXECUTE FUNCTION to_outbox()""",
]
CAPTURE = [
    f"SELECT topics.create_topic('events', {PARTITIONS})",
    "SELECT topics.capture('orders', 'events')",
]


def change_rows(
    setup: list[str], published: str | None, rows: int, transactions: int, db: Database
) -> Sample:
    """Commits do not wait for the disk, which would hide the trigger's cost."""
    db.sql("SET synchronous_commit = off")
    db.sql(
        """CREATE TABLE orders (
            id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, customer text, status text,
            amount numeric, created_at timestamptz DEFAULT now())"""
    )
    for statement in setup:
        db.sql(statement)
    insert = f"""INSERT INTO orders (customer, status, amount)
        SELECT 'customer-' || n, 'CREATED', n * 1.25 FROM generate_series(1, {rows}) n"""
    with db.usage() as usage:
        seconds = db.time_in_server(f"FOR i IN 1..{transactions} LOOP {insert}; COMMIT; END LOOP;")
    if published is not None:
        new_rows = f"(SELECT key, (value::jsonb->'new'->'amount')::text FROM {published})"
        db.digest(f"{new_rows} p (key, value)").must_equal(
            db.digest("(SELECT id::text, amount::text FROM orders) o (key, value)")
        )
    return {RATE: rows * transactions / seconds, **usage.per_record(rows * transactions)}


@workload
def table_capture(bench: Bench) -> Iterator[Result]:
    """INSERT into a captured table, and into one with a PL/pgSQL outbox trigger."""
    for rows, transactions in ((1, bench.scaled(100_000)), (1000, bench.scaled(300))):
        yield bench.compare(
            f"INSERT of {rows:,} a transaction, with each row published",
            {
                "capture": partial(change_rows, CAPTURE, TOPIC, rows, transactions),
                "outbox trigger": partial(change_rows, OUTBOX, "outbox", rows, transactions),
                "no trigger": partial(change_rows, [], None, rows, transactions),
            },
            [Target("capture", RATE, against="outbox trigger", at_least=1)],
        )
