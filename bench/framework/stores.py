"""pg_topics and its peers, each driven the fastest way that its documentation allows."""

from __future__ import annotations

import json
import os
import subprocess
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .comparison import Bench
from .data import Digest
from .database import Database

PAGE = 1000
QUEUES = ("PgQ", "PgQue", "pgmq")


class Store:
    """Writes take :key and :value, or copy the table "input"."""

    write_one: str
    # What comes back for a row of "input".
    stored = "key, value"
    # PL/pgSQL that consumes a page, and sets "bytes" to the size of its keys and values.
    take_page: str
    # The options of bench/reader.c: to drain a backlog, and to follow a producer.
    drain: Mapping[str, object]
    follow: Mapping[str, object]

    def create(self, db: Database) -> None:
        raise NotImplementedError

    def write_input(self, db: Database) -> str:
        raise NotImplementedError

    def after_page(self) -> str:
        """A statement to run after each page's transaction, so that readers get pages."""
        return ""

    def digest(self, db: Database) -> Digest:
        raise NotImplementedError

    def disk_bytes(self, db: Database) -> int:
        raise NotImplementedError

    def expected(self, db: Database, source: str, *parameters: object) -> Digest:
        return db.digest(f"(SELECT {self.stored} FROM {source}) AS s (key, value)", *parameters)

    def checksum(self, db: Database, source: str, *parameters: object) -> int:
        """What bench/reader.c reports for the same records."""
        rows = db.sql(f"SELECT {self.stored} FROM {source}", *parameters)
        return sum(zlib.crc32((key + value).encode()) for key, value in rows)

    def produce_sql(self) -> str:
        return self.write_one.replace(":key", "$1::text").replace(":value", "$2")


def run_reader(db: Database, records: int, checksum: int, options: Mapping[str, object]) -> Any:
    command = [os.environ["PG_TOPICS_READER"], f"--records={records}"]
    command += [f"--{name}={value}" for name, value in options.items()]
    output = subprocess.check_output(command, env=db.cluster.env(db.name), text=True)
    figures = json.loads(output)
    Digest(figures["records"], figures["checksum"]).must_equal(Digest(records, checksum))
    return figures


def _total_size(db: Database, table: str) -> int:
    return int(db.value("SELECT pg_total_relation_size(%s::regclass)", table))


SUM_BYTES = "sum(octet_length(key) + octet_length(value))"


class Plain(Store):
    """The limit for a design that stores a row for each record.  It keeps no position."""

    write_one = "INSERT INTO plain (key, value) VALUES (:key, :value)"
    take_page = f"""SELECT max("offset") + 1, {SUM_BYTES} INTO next, bytes
        FROM (SELECT * FROM plain WHERE "offset" >= next ORDER BY "offset" LIMIT {PAGE}) page;"""

    def __init__(self) -> None:
        page = f'WHERE "offset" > $1 ORDER BY "offset" LIMIT {PAGE}'
        self.drain = {"fetch": f"SELECT NULL, key, value FROM plain {page}"}

    def create(self, db: Database) -> None:
        db.sql(
            """CREATE TABLE plain (
                "offset" bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                key text, value text, ts timestamptz DEFAULT now())"""
        )

    def write_input(self, db: Database) -> str:
        return "INSERT INTO plain (key, value) SELECT key, value FROM input"

    def digest(self, db: Database) -> Digest:
        return db.digest("plain")

    def disk_bytes(self, db: Database) -> int:
        return _total_size(db, "plain")


class CounterRow(Store):
    """Gapless offsets in plain SQL, from a row that stays locked until the commit."""

    def __init__(self, partitions: int) -> None:
        self.partitions = partitions
        self.write_one = f"""WITH taken AS (
                UPDATE counter SET next = next + 1
                WHERE partition = (hashtext(:key) & 2147483647) % {partitions}
                RETURNING partition, next - 1)
            INSERT INTO log SELECT taken.*, :key, :value, now() FROM taken"""

    def create(self, db: Database) -> None:
        db.sql("CREATE TABLE counter (partition int PRIMARY KEY, next bigint) WITH (fillfactor=10)")
        db.sql("INSERT INTO counter SELECT generate_series(0, %s::int - 1), 0", self.partitions)
        db.sql(
            """CREATE TABLE log (partition int, "offset" bigint, key text, value text,
                ts timestamptz, PRIMARY KEY (partition, "offset"))"""
        )

    def digest(self, db: Database) -> Digest:
        return db.digest("log")


class Topic(Store):
    write_one = "SELECT topics.produce('events', :key, :value)"
    take_page = f"SELECT {SUM_BYTES} INTO bytes FROM topics.consume('events', 'g', {PAGE});"

    def __init__(
        self,
        partitions: int = 1,
        write: str = "SELECT count(topics.produce('events', key, value)) FROM input",
    ) -> None:
        self.partitions = partitions
        self.write = write
        self.drain = {
            "fetch": f"SELECT NULL, key, value FROM topics.consume('events', 'g', {PAGE})"
        }
        self.follow = {**self.drain, "before": "SELECT topics.wait('events', 'g', '1s')"}

    def create(self, db: Database) -> None:
        db.sql("SELECT topics.create_topic('events', %s::int)", self.partitions)

    def write_input(self, db: Database) -> str:
        return self.write

    def digest(self, db: Database) -> Digest:
        return db.topic_digest("events")

    def disk_bytes(self, db: Database) -> int:
        return int(db.value("SELECT bytes FROM topics.list"))


class ConsumedTopic(Topic):
    """As with the queues, the client has the records before it commits."""

    def __init__(self) -> None:
        super().__init__()
        self.follow = {**self.follow, "enclose": 1}


class PolledTopic(Topic):
    take_page = f"""SELECT {SUM_BYTES}, array_agg(receipt) INTO bytes, receipts
        FROM topics.poll('events', 'g', 'worker', {PAGE});
        PERFORM topics.ack_all(receipts);"""

    def __init__(self) -> None:
        super().__init__()
        poll = f"SELECT receipt, key, value FROM topics.poll('events', 'g', 'worker', {PAGE}, '1s')"
        self.drain = self.follow = {"fetch": poll, "ack": "SELECT topics.ack_all($1)"}


class ReadTopic(Topic):
    take_page = f"""SELECT max("offset") + 1, {SUM_BYTES} INTO next, bytes
        FROM topics.read('events', 0, next, {PAGE});"""

    def __init__(self) -> None:
        super().__init__()
        read = f"SELECT NULL, key, value FROM topics.read('events', 0, $1, {PAGE}, '1s')"
        self.drain = self.follow = {"fetch": read}


class PgQ(Store):
    """Its ticker runs whenever there is something new, or every millisecond."""

    schema = "pgq"

    def __init__(self) -> None:
        q = self.schema
        self.write_one = f"SELECT {q}.insert_event('events', :key, :value)"
        self.take_page = f"""next := {q}.next_batch('events', 'g');
            EXIT WHEN next IS NULL;
            SELECT coalesce(sum(octet_length(ev_type) + octet_length(ev_data)), 0) INTO bytes
            FROM {q}.get_batch_events(next);
            PERFORM {q}.finish_batch(next);"""
        self.drain = {
            "fetch": f"""SELECT batch, ev_type, ev_data FROM {q}.next_batch('events', 'g') batch
                LEFT JOIN LATERAL {q}.get_batch_events(batch) ON true WHERE batch IS NOT NULL""",
            "settle": f"SELECT {q}.finish_batch(($1::bigint[])[1])",
        }
        self.follow = {**self.drain, "before": self.after_page(), "idle": 1000}

    def install(self, db: Database) -> None:
        db.sql("CREATE EXTENSION pgq")

    def create(self, db: Database) -> None:
        self.install(db)
        db.sql(f"SELECT {self.schema}.create_queue('events')")
        db.sql(f"SELECT {self.schema}.set_queue_config('events', 'ticker_max_count', '1')")
        for consumer in ("g", "digest"):
            db.sql(f"SELECT {self.schema}.register_consumer('events', %s)", consumer)

    def write_input(self, db: Database) -> str:
        table = db.value("SELECT pgq.current_event_table('events')")
        return (
            f"INSERT INTO {table} (ev_time, ev_type, ev_data) SELECT now(), key, value FROM input"
        )

    def after_page(self) -> str:
        return f"SELECT {self.schema}.ticker('events')"

    def digest(self, db: Database) -> Digest:
        db.sql(f"SELECT {self.schema}.force_tick('events')")
        db.sql(self.after_page())
        total = Digest()
        while batch := db.value(f"SELECT {self.schema}.next_batch('events', 'digest')"):
            events = f"SELECT ev_type, ev_data FROM {self.schema}.get_batch_events(%s::bigint)"
            total += db.digest(f"({events}) AS e (key, value)", batch)
            db.sql(f"SELECT {self.schema}.finish_batch(%s::bigint)", batch)
        return total

    def disk_bytes(self, db: Database) -> int:
        return _total_size(db, db.value(f"SELECT {self.schema}.current_event_table('events')"))


def _run_script(db: Database, script: Path) -> None:
    command = ["psql", "-qX1", "-v", "ON_ERROR_STOP=1", "-f", str(script)]
    subprocess.run(command, env=db.cluster.env(db.name), check=True, capture_output=True)


class PgQue(PgQ):
    """A batch shares one type, so its records have no keys."""

    schema = "pgque"
    stored = "'', value"

    def __init__(self, script: Path) -> None:
        super().__init__()
        self.script = script
        self.write_one = "SELECT pgque.insert_event('events', left(:key, 0), :value)"

    def install(self, db: Database) -> None:
        _run_script(db, self.script)

    def write_input(self, db: Database) -> str:
        return "SELECT cardinality(pgque.send_batch('events', '', array_agg(value))) FROM input"


@dataclass
class Pgmq(Store):
    """Its records are jsonb, and have no keys."""

    script: Path

    stored = "'', value::jsonb::text"
    write_one = "SELECT pgmq.send('events', :value, NULL::jsonb, now()) WHERE :key IS NOT NULL"
    take_page = f"""SELECT sum(octet_length(message::text)), array_agg(msg_id) INTO bytes, ids
        FROM pgmq.read('events', 60, {PAGE});
        PERFORM pgmq.delete('events', ids);"""

    def __post_init__(self) -> None:
        self.write_one = self.write_one.replace(":key", "left(:key, 0)")
        fetch = "SELECT msg_id, '', message FROM"
        settle = {"settle": "SELECT count(*) FROM pgmq.delete('events', $1::bigint[])"}
        self.drain = {"fetch": f"{fetch} pgmq.read('events', 60, {PAGE})", **settle}
        self.follow = {
            "fetch": f"{fetch} pgmq.read_with_poll('events', 60, {PAGE}, 1, 1)",
            **settle,
        }

    def create(self, db: Database) -> None:
        _run_script(db, self.script)
        db.sql("SELECT pgmq.create('events')")

    def write_input(self, db: Database) -> str:
        db.sql("CREATE TABLE IF NOT EXISTS input_json AS SELECT value::jsonb FROM input")
        batch = "(SELECT array_agg(value) FROM input_json)"
        return f"SELECT count(*) FROM pgmq.send_batch('events', {batch}, NULL::jsonb[], now())"

    def digest(self, db: Database) -> Digest:
        return db.digest("(SELECT '', message::text FROM pgmq.q_events) AS q (key, value)")

    def disk_bytes(self, db: Database) -> int:
        return _total_size(db, "pgmq.q_events")


def queues(bench: Bench) -> dict[str, Store]:
    """Those of QUEUES that this run has."""
    found: dict[str, Store] = {}
    if bench.cluster.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'pgq'"):
        found["PgQ"] = PgQ()
    if script := bench.peer_scripts.get("PgQue"):
        found["PgQue"] = PgQue(script)
    if script := bench.peer_scripts.get("pgmq"):
        found["pgmq"] = Pgmq(script)
    return found
