#!/usr/bin/env python3
"""A worker that handles each record at least once, and each key's records in order.

Usage: worker.py TOPIC GROUP MEMBER

It needs psycopg 3, and connects as the PG* variables say.  Start as many as you like,
each under a member name of its own.
"""

import json
import signal
import sys
import threading
from dataclasses import dataclass
from datetime import timedelta

import psycopg
from psycopg.rows import TupleRow, class_row

FENCED = "TP001"


@dataclass
class Delivery:
    key: str | None
    value: str | None
    attempt: int
    receipt: str


def handle(delivery: Delivery) -> None:
    """Your work goes here.  It may see a record twice, and raises to have it retried."""
    print(delivery.key, json.loads(delivery.value or "{}")["status"], flush=True)


def settle(db: psycopg.Connection[TupleRow], deliveries: list[Delivery]) -> None:
    failed_keys = set()
    for delivery in deliveries:
        # These come again after the record that failed.
        if delivery.key in failed_keys:
            continue
        try:
            handle(delivery)
        except Exception as error:
            failed_keys.add(delivery.key)
            delay = timedelta(milliseconds=100 * 2 ** min(delivery.attempt, 10))
            db.execute("SELECT topics.nack(%s, %s, %s)", (delivery.receipt, delay, repr(error)))
        else:
            db.execute("SELECT topics.ack(%s)", (delivery.receipt,))


def main(topic: str, group: str, member: str) -> None:
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())

    # Without prepared statements, it also works behind any transaction-mode pooler.
    with psycopg.connect(autocommit=True, prepare_threshold=None) as db:
        polls = db.cursor(row_factory=class_row(Delivery))
        while not stopping.is_set():
            # Take no more than you can finish within the group's session_timeout.
            polls.execute(
                """SELECT key, value, attempt, receipt
                   FROM topics.poll(%s, %s, %s, max_records => 100, wait => '1s')""",
                (topic, group, member),
            )
            try:
                settle(db, polls.fetchall())
            except psycopg.Error as error:
                # When fenced, another member has these records now.
                if error.sqlstate != FENCED:
                    raise
        db.execute("SELECT topics.leave(%s, %s, %s)", (topic, group, member))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
