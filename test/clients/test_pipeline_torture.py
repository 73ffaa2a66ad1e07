"""Three stages under poison, redrive, resizes and SIGKILL, against a model.

payments --capture--> changes --"totals"--> sums --"notify"--> (scheduled) notices

TORTURE_SEED varies a run.
"""

import contextlib
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import wait_until

ACCOUNTS = 40
WRITERS = 2
FAULTS = 45

# "steps" has each account's changes in the order of their handling.
SETUP = """
CREATE TABLE payments (id int PRIMARY KEY, account int, step int, cents int, poison text);
CREATE TABLE totals (account text PRIMARY KEY, cents bigint, changes int);
CREATE TABLE steps (n bigint GENERATED ALWAYS AS IDENTITY, account text, step int, poison text);
CREATE TABLE cures (poison text PRIMARY KEY);
CREATE TABLE notified (account text PRIMARY KEY, changes int, in_order bool);
SELECT topics.create_topic(name, 3) FROM unnest('{changes,sums,notices,dead}'::text[]) name;
SELECT topics.capture('payments', 'changes', '{account}');

CREATE FUNCTION add_up(batch topics.record[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE r record; total totals; added int;
BEGIN
    FOR r IN SELECT key, value::jsonb -> 'old' AS old, value::jsonb -> 'new' AS new
             FROM unnest(batch) LOOP
        added := (r.new ->> 'cents')::int - coalesce((r.old ->> 'cents')::int, 0);
        INSERT INTO totals AS t VALUES (r.key, added, 1) ON CONFLICT (account)
        DO UPDATE SET cents = t.cents + added, changes = t.changes + 1 RETURNING * INTO total;
        INSERT INTO steps (account, step, poison)
        VALUES (r.key, (r.new ->> 'step')::int, r.new ->> 'poison');
        PERFORM topics.produce('sums', r.key, jsonb_build_object(
            'added', added, 'changes', total.changes, 'poison', r.new -> 'poison'));
        IF r.new ->> 'poison' IN ('error', 'death')
           AND NOT EXISTS (SELECT FROM cures WHERE poison = r.new ->> 'poison') THEN
            PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9)
            WHERE r.new ->> 'poison' = 'death';
            RAISE 'poison';
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION notify(r topics.record) RETURNS void LANGUAGE plpgsql AS $$
DECLARE sum jsonb := r.value;
BEGIN
    PERFORM topics.schedule('notices', r.key, sum ->> 'added',
                            clock_timestamp() + random() * interval '300 ms');
    IF sum ->> 'poison' = 'late' AND NOT EXISTS (SELECT FROM cures WHERE poison = 'late') THEN
        RAISE 'poison';
    END IF;
    INSERT INTO notified AS n VALUES (r.key, 0, true) ON CONFLICT DO NOTHING;
    UPDATE notified SET changes = (sum ->> 'changes')::int,
                        in_order = in_order AND changes < (sum ->> 'changes')::int
    WHERE account = r.key AND sum ->> 'poison' IS DISTINCT FROM 'late';
END $$;

SELECT topics.subscribe(topic, name, handler::regproc, jsonb_build_object(
    'workers', 2, 'lanes', 2, 'max_records', 30, 'retry_after', '5 ms', 'max_attempts', 4,
    'dead_letter_topic', 'dead'))
FROM (VALUES ('changes', 'totals', 'add_up'), ('sums', 'notify', 'notify')) v (topic, name, handler)
"""

REDRIVE = "SELECT topics.redrive('changes', 'totals') + topics.redrive('sums', 'notify')"
PAY = """INSERT INTO payments VALUES (%s, %s, %s, %s, %s) ON CONFLICT (id)
    DO UPDATE SET step = excluded.step, cents = excluded.cents, poison = excluded.poison"""


def retry(server, action):
    """Returns action(connection), once the server has stayed up for it."""
    deadline = time.monotonic() + 100
    while True:
        try:
            with server.connect(user="shop") as connection:
                return action(connection)
        except psycopg.OperationalError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


class Writer:
    """It alone writes its accounts, and keeps the model of them."""

    def __init__(self, number, seed):
        self.random = random.Random(f"{seed}/{number}")
        self.accounts = range(number, ACCOUNTS, WRITERS)
        self.step = 0
        self.payments = {}
        self.changes = Counter()

    def choose_payment(self):
        self.step += 1
        account = self.random.choice(self.accounts)
        [poison] = self.random.choices([None, "error", "late", "death"], [1000, 10, 10, 1])
        number = account * 100 + self.random.randrange(100)
        return number, account, self.step, self.random.randrange(-500, 1000), poison

    def pay(self, server, stop):
        while not stop.is_set():
            payments = [self.choose_payment() for _ in range(self.random.randint(1, 12))]
            commits = self.random.random() < 0.9

            def write(connection, payments=payments, commits=commits):
                """A crash may have hidden that the last try committed."""
                number, _, step, _, _ = payments[-1]
                done = "SELECT 1 FROM payments WHERE id = %s AND step = %s"
                with connection.transaction(force_rollback=not commits):
                    if not connection.execute(done, [number, step]).fetchone():
                        connection.cursor().executemany(PAY, payments)

            retry(server, write)
            for number, account, _, cents, _ in payments if commits else []:
                self.payments[number] = (account, cents)
                self.changes[account] += 1
            time.sleep(0.02)


def kill_a_worker(server, choose):
    query = "SELECT pid FROM pg_stat_activity WHERE backend_type = %s"
    kind = choose.choice(["pg_topics subscription"] * 3 + ["pg_topics dispatcher"])
    restarts = server.log().count("ready to accept")
    for (pid,) in server.sql(query, kind)[:1]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: server.log().count("ready to accept") > restarts, "the restart")


def cause_a_fault(server, choose):
    [fault] = choose.choices(["resize", "redrive", "worker", "server"], [4, 3, 2, 1])
    if fault == "resize":
        arguments = [choose.choice(["changes", "sums", "notices", "dead"]), choose.randint(1, 6)]
        retry(server, lambda c: c.execute("SELECT topics.resize(%s, %s)", arguments))
    elif fault == "redrive":
        retry(server, lambda c: c.execute(REDRIVE))
    elif fault == "worker":
        kill_a_worker(server, choose)
    else:
        server.kill()
        server.start()


def is_drained(server):
    """It goes with the flow, so that a record cannot slip past."""
    return all(
        not server.value(query)
        for query in (
            "SELECT sum(lag) FROM topics.lag WHERE topic = 'changes'",
            "SELECT sum(lag) FROM topics.lag WHERE topic = 'sums'",
            "SELECT count(*) FROM topics.scheduled",
        )
    )


@pytest.mark.slow
def test_totals_equal_the_models(new_cluster):
    seed = int(os.environ.get("TORTURE_SEED", "1"))
    choose = random.Random(seed)
    server = new_cluster(preload=True)
    server.sql("""CREATE ROLE shop LOGIN; GRANT CREATE ON SCHEMA public, topic TO shop""")
    retry(server, lambda connection: connection.execute(SETUP))

    writers = [Writer(number, seed) for number in range(WRITERS)]
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(writer.pay, server, stop) for writer in writers]
        try:
            for _ in range(FAULTS):
                time.sleep(choose.uniform(0.1, 0.7))
                cause_a_fault(server, choose)
        finally:
            stop.set()
        for writer in running:
            writer.result()

    wait_until(lambda: is_drained(server), "the workers", timeout=60)
    server.sql("INSERT INTO cures VALUES ('error'), ('death'), ('late')")
    assert server.value(REDRIVE) > 0
    wait_until(lambda: is_drained(server), "the redriven records", timeout=60)

    cents = Counter()
    for writer in writers:
        for account, amount in writer.payments.values():
            cents[account] += amount
    model = sorted((a, cents[a], n) for writer in writers for a, n in writer.changes.items())
    assert server.sql("SELECT account::int, cents, changes FROM totals ORDER BY 1") == model
    notices = "SELECT key::int, sum(value::int), count(*) FROM topic.notices GROUP BY 1 ORDER BY 1"
    assert server.sql(notices) == model

    # Only a record that was given up may come late, and a crash can have that happen to any.
    given_up = """SELECT key, (value::jsonb #>> '{new,step}')::int FROM topic.dead
                  WHERE headers ->> 'dead_letter.topic' = 'changes'"""
    in_order = f"""SELECT array_agg(step ORDER BY n) FROM steps
                   WHERE (account, step) NOT IN ({given_up}) GROUP BY account"""
    for (steps,) in server.sql(in_order):
        assert steps == sorted(set(steps))
    assert not server.sql(
        """SELECT account FROM notified WHERE NOT in_order EXCEPT SELECT key FROM topic.dead
           WHERE headers ->> 'dead_letter.topic' = 'sums' AND value::jsonb ->> 'poison' IS NULL"""
    )
