"""Workers that really run at the same time, while things go wrong around them."""

import contextlib
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import psycopg
from group_support import Client

from cluster import wait_until


@contextlib.contextmanager
def running(count, work):
    """Calls work(number, random) over and over in each of so many threads.

    Yields a function that raises what any of them has raised.
    """
    stop = threading.Event()

    def loop(number):
        chance = random.Random(number)
        while not stop.is_set():
            work(number, chance)

    def check():
        for future in futures:
            if future.done():
                future.result()

    with ThreadPoolExecutor(count) as threads:
        futures = [threads.submit(loop, number) for number in range(count)]
        try:
            yield check
        finally:
            stop.set()
    check()


def test_a_payment_is_never_captured_before_it_is_authorized(dsn):
    """The workers' outside effects are in "handled"; those in "ledger" commit with the ack."""
    handled = defaultdict(list)
    events = Counter()

    def book(client, delivery):
        with client.connection.transaction():
            client.sql("INSERT INTO ledger VALUES (%s, %s)", delivery.key, delivery.value)
            if client.ack([delivery]):
                return True
            raise psycopg.Rollback
        return False

    def handle(client, member, chance):
        failed = set()
        for delivery in client.poll(member, 20, "20 ms"):
            if delivery.key in failed:
                continue
            if chance.random() < 0.05:
                failed.add(delivery.key)
                events["retry"] += client.nack(delivery, "5 ms")
                continue
            if chance.random() < 0.01:
                time.sleep(0.3)
            handled[delivery.key].append(delivery.value)
            if not book(client, delivery):
                events["fenced"] += 1
                return

    def work(number, chance):
        with Client(dsn) as client:
            for _ in range(chance.randint(1, 10)):
                handle(client, f"worker-{number}", chance)
            if chance.random() < 0.5:
                client.leave(f"worker-{number}")
                events["leave"] += 1

    with Client(dsn) as client:
        client.create(3, lanes=2, session_timeout="200ms")
        client.sql("CREATE TABLE ledger (payment text, event text, n serial)")
        publish = "SELECT topics.produce('t', value => %s, key => key) FROM unnest(%s::text[]) key"
        resizes = {120: 5, 210: 2}
        payments = 0
        with running(5, work) as check:
            while payments < 300 or min(events[e] for e in ("retry", "fenced", "leave")) < 3:
                keys = [f"payment-{payments + n}" for n in range(30)]
                payments += len(keys)
                client.sql(publish, "Authorized", keys)
                if payments in resizes:
                    client.sql("SELECT topics.resize('t', %s)", resizes[payments])
                client.sql(publish, "Captured", keys)
                wait_until(lambda: check() or client.lag() < 30, "the workers to keep up")
                if payments % 90 == 0:
                    client.configure(lanes=payments // 90 % 4 + 2)
            wait_until(lambda: check() or client.lag() == 0, "the workers to finish")
        ledger = client.sql("SELECT array_agg(event ORDER BY n) FROM ledger GROUP BY payment")

    assert ledger == [(["Authorized", "Captured"],)] * payments
    assert len(handled) == payments
    assert all(seen[0] == "Authorized" and "Captured" in seen for seen in handled.values())


def test_consume_applies_each_effect_once_while_connections_are_killed(db, dsn):
    kills = Counter()

    def work(_, chance):
        try:
            with Client(dsn) as client:
                for _ in range(20):
                    with client.connection.transaction(force_rollback=chance.random() < 0.1):
                        client.sql(
                            """INSERT INTO effect (key, value)
                               SELECT key, value::int FROM topics.consume('t', 'g', %s)""",
                            chance.randint(1, 10),
                        )
        except (psycopg.OperationalError, psycopg.errors.ProtocolViolation):
            kills["noticed"] += 1

    with Client(db.info.dsn) as client:
        client.create(2, lanes=2)
        client.sql("CREATE TABLE effect (key text, value int, n serial)")
        chance = random.Random(0)
        produced = 0
        with running(4, work) as check:
            while produced < 6000 or kills["noticed"] < 20:
                client.sql(
                    """SELECT count(topics.produce('t', 'k' || mod(n, 37), n::text))
                       FROM generate_series(%s::int, %s::int) n""",
                    produced + 1,
                    produced + 200,
                )
                produced += 200
                client.sql(
                    """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                       WHERE datname = current_database() AND backend_xid IS NOT NULL
                         AND backend_type = 'client backend' AND pid <> pg_backend_pid() LIMIT 1"""
                )
                if chance.random() < 0.2:
                    client.configure(lanes=chance.randint(1, 5))
                wait_until(lambda: check() or client.lag() < 400, "the consumers to keep up")
            wait_until(lambda: check() or client.lag() == 0, "the consumers to finish")
        effects = client.sql("SELECT array_agg(value ORDER BY n) FROM effect GROUP BY key")

    assert sorted(value for (values,) in effects for value in values) == [*range(1, produced + 1)]
    assert all(values == sorted(values) for (values,) in effects)
