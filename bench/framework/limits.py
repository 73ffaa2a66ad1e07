"""What no store can beat: the statement, the rows and the commit, with nothing kept in a table.

A transactional logical message is the least WAL that makes a commit wait for the disk.
"""

import zlib

from . import loads
from .comparison import Sample
from .database import Database
from .loads import RATE
from .stores import SUM_BYTES, Store, run_reader

LIMIT = "limit"


def _log(size: int = 0) -> str:
    return f"pg_logical_emit_message(true, '', repeat('x', {size}))"


class _Logged(Store):
    write_one = "SELECT pg_logical_emit_message(true, :key, :value::text)"


def commit(kind: str, clients: int, records: int, db: Database) -> Sample:
    """The record goes to the WAL and nowhere else.  It is no limit for one that compresses."""
    return loads.write_singly(_Logged(), db, loads.values(kind, 1)[0], clients, records)


def _load_page(kind: str, db: Database) -> int:
    """Returns the size of its values under zlib, which packs them tighter than any contender."""
    values = loads.values(kind, loads.page_size(kind))
    db.load_input(values)
    return len(zlib.compress("".join(values).encode()))


def select_and_commit(kind: str, transactions: int, db: Database) -> Sample:
    script = f"SELECT count(ascii(value)), {_log(_load_page(kind, db))} FROM input"
    return {RATE: db.pgbench(script, transactions=transactions) * loads.page_size(kind)}


def parse_and_commit(kind: str, transactions: int, db: Database) -> Sample:
    size = _load_page(kind, db)
    script = f"""\\startpipeline
        COPY input (key, value) FROM {db.input_file()} WHERE key IS NULL;
        SELECT {_log(size)};
        \\endpipeline"""
    return {RATE: db.pgbench(script, transactions=transactions) * loads.page_size(kind)}


def _page(kind: str) -> str:
    """Copies of one record, from memory, in a transaction that has something to flush."""
    one = f"SELECT key, value || '' AS value, {_log()} FROM input OFFSET 0"
    return f"(SELECT generate_series(1, {loads.page_size(kind)}), key, value FROM ({one}) one) page"


def rows_in_server(kind: str, pages: int, db: Database) -> Sample:
    db.load_input(loads.values(kind, 1))
    count = f"SELECT {SUM_BYTES} INTO bytes FROM {_page(kind)}"
    loop = f"FOR i IN 1..{pages} LOOP {count}; COMMIT; END LOOP;"
    seconds = db.time_in_server(loop, declare="bytes bigint;")
    return {RATE: loads.page_size(kind) * pages / seconds}


def rows_to_client(kind: str, pages: int, db: Database) -> Sample:
    db.load_input(loads.values(kind, 1))
    records = loads.page_size(kind) * pages
    fetch = {"fetch": f"SELECT NULL, key, value FROM {_page(kind)}"}
    figures = run_reader(db, records, Store().checksum(db, "input") * records, fetch)
    return {RATE: records / figures["seconds"]}
