"""Acknowledging the records of one poll, in order and at random."""

from collections.abc import Iterator
from functools import partial

from framework import Bench, Database, Result, Sample, Target, workload

TIME = "µs/ack"
WAL = "WAL bytes/ack"
ORDERS = {"in order": '"offset"', "at random": 'md5("offset"::text)'}


def acknowledge(records: int, order: str, commit_each: bool, db: Database) -> Sample:
    db.sql("SELECT topics.create_topic('events')")
    db.sql(
        "SELECT count(topics.produce('events', n::text, 'v')) FROM generate_series(1, %s) n",
        records,
    )
    db.sql(
        f"""CREATE TABLE in_hand AS SELECT array_agg(receipt ORDER BY {order}) AS receipts
            FROM topics.poll('events', 'g', 'm', {records})"""
    )
    # Waiting for the disk would cost the same in any order, and hide the difference.
    db.sql("SET synchronous_commit = off")
    with db.usage() as usage:
        seconds = db.time_in_server(
            f"""FOREACH receipt IN ARRAY (SELECT receipts FROM in_hand) LOOP
                    PERFORM topics.ack(receipt);
                    {"COMMIT;" if commit_each else ""}
                END LOOP;""",
            declare="receipt text;",
        )
    assert db.sql("SELECT committed_offset, lag FROM topics.lag") == [(records, 0)]
    return {TIME: seconds * 1e6 / records, WAL: usage.wal_bytes / records}


@workload
def ack_order(bench: Bench) -> Iterator[Result]:
    """One ack for each record of a large poll, in order and at random, at two sizes."""
    small, large = bench.scaled(8000), bench.scaled(80_000)
    for title, commit_each in [("1 ack a transaction", True), ("All acks in 1 transaction", False)]:
        contenders = {
            f"{records:,} {name}": partial(acknowledge, records, order, commit_each)
            for records in (small, large)
            for name, order in ORDERS.items()
        }
        bounds = [
            (f"{small:,} at random", f"{small:,} in order", 3),
            (f"{large:,} at random", f"{large:,} in order", 3),
            (f"{large:,} at random", f"{small:,} at random", 1.5),
        ]
        yield bench.compare(
            title,
            contenders,
            [
                Target(contender, metric, against=rival, at_most=bound)
                for contender, rival, bound in bounds
                for metric in (TIME, WAL)
            ],
        )
