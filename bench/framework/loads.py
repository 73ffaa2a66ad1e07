"""The basic loads, for any store that has been created.  Each checks what it reads."""

import json
from concurrent.futures import ThreadPoolExecutor

from .comparison import Sample
from .data import Digest, incompressible_values, json_values
from .database import Database
from .stores import PAGE, Store, run_reader

RATE = "records/s"

# The kinds of value: a size, and whether it compresses.
SMALL = "100 B JSON"
KINDS = {
    SMALL: (120, True),
    "1 KB JSON": (1000, True),
    "100 KB JSON": (100_000, True),
    "100 B random": (100, False),
    "1 KB random": (1000, False),
    "100 KB random": (100_000, False),
}

# The records of write_singly, as a FROM item that takes the value and their number.
SENT = "(SELECT n::text, %s::text FROM generate_series(0, %s::int - 1) n) AS sent (key, value)"
ONE = "(SELECT 'key', %s::text) AS sent (key, value)"


def values(kind: str, count: int) -> list[str]:
    """Random ones are JSON strings, which every peer takes."""
    size, compresses = KINDS[kind]
    if compresses:
        return json_values(count, size)
    return [json.dumps(value) for value in incompressible_values(count, size - 2)]


def page_size(kind: str) -> int:
    """Records in a transaction: 1,000, or as many as make 5 MB."""
    return min(PAGE, 5_000_000 // KINDS[kind][0])


def write_singly(store: Store, db: Database, value: str, clients: int, records: int) -> Sample:
    script = f"\\set key :n * {clients} + :client_id\n\\set n :n + 1\n{store.write_one}"
    with db.usage() as usage:
        rate = db.pgbench(
            script,
            clients=clients,
            transactions=records // clients,
            variables={"n": 0, "value": value},
        )
    return {RATE: rate, **usage.per_record(records)}


def write_pages(store: Store, db: Database, pages: int) -> float:
    """Leaves a backlog of copies of the table "input".  Returns how many it wrote a second."""
    return db.pgbench(f"{store.write_input(db)};\n{store.after_page()}", transactions=pages)


def input_checksum(store: Store, db: Database) -> tuple[int, int]:
    return db.value("SELECT count(*) FROM input"), store.checksum(db, "input")


def drain_in_server(store: Store, db: Database, pages: int) -> Sample:
    """The timed loop only adds up lengths, as hashing would take longer than reading."""
    stored = f"(SELECT {store.stored} FROM input) AS s (key, value)"
    [(count, size)] = db.sql(f"SELECT count(*), sum(octet_length(key || value)) FROM {stored}")
    seconds = db.time_in_server(
        f"""LOOP
            {store.take_page}
            EXIT WHEN bytes IS NULL;
            total := total + bytes;
            COMMIT;
        END LOOP;
        ASSERT total = {size * pages}, format('read %s bytes of {size * pages}', total);""",
        declare="next bigint := 0; bytes bigint; total bigint := 0; receipts text[]; ids bigint[];",
    )
    return {RATE: count * pages / seconds}


def drain_to_client(store: Store, db: Database, pages: int) -> Sample:
    count, checksum = input_checksum(store, db)
    figures = run_reader(db, count * pages, checksum * pages, store.drain)
    return {RATE: count * pages / figures["seconds"]}


def take_turns(store: Store, db: Database, value: str, records: int) -> Sample:
    """One client produces a record and commits, then consumes it and commits."""
    options: dict[str, object] = {**store.drain, "produce": store.produce_sql(), "value": value}
    if store.after_page():
        options["before"] = store.after_page()
    figures = run_reader(db, records, store.checksum(db, ONE, value) * records, options)
    return {RATE: records / figures["seconds"]}


def stream(store: Store, db: Database, value: str, clients: int, records: int) -> Sample:
    """Producers of one record a transaction, and a consumer that takes what has come."""
    checksum = store.checksum(db, SENT, value, records)
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(run_reader, db, records, checksum, store.follow)
        write_singly(store, db, value, clients, records)
        return {RATE: records / reader.result()["seconds"]}


def must_hold(store: Store, db: Database, expected: Digest) -> None:
    store.digest(db).must_equal(expected)
