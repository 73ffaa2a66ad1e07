"""Resizing beside running producers and consumers."""

import collections
import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import wait_until

FENCED = "TP001"
PRODUCERS = 3
KEYS_PER_PRODUCER = 12
RECORDS_PER_EPOCH = 150


class Torture:
    """Producers and consumers that run until the block ends.

    Each key's values count up from 0.  Consumers copy what they finish into table "seen".
    """

    def __init__(self, cluster, database, seed):
        self.connect = lambda: cluster.connect(database)
        self.db = self.connect()
        self.seed = seed
        self.committed = collections.defaultdict(list)
        self.turns = [threading.Lock() for _ in range(PRODUCERS)]
        self.stop_producing = threading.Event()
        self.stop = threading.Event()
        self.pool = ThreadPoolExecutor(32)
        self.producers = []
        self.workers = []
        self.groups = []
        self.db.execute("CREATE TABLE seen (n serial, group_name text, key text, value int)")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop_producing.set()
        self.stop.set()
        self.pool.shutdown()
        self.db.close()
        for worker in self.workers:
            worker.result()

    def spawn(self, step, name, stop):
        def run():
            rng = random.Random(f"{self.seed} {name}")
            with self.connect() as db:
                db.execute("SET statement_timeout = '2min'")
                while not stop.is_set():
                    step(db, rng, name)

        self.workers.append(self.pool.submit(run))
        return self.workers[-1]

    def wait(self, condition, what):
        def check():
            for worker in self.workers:
                if worker.done():
                    worker.result()
            return condition()

        wait_until(check, what)

    def total(self):
        return sum(map(len, list(self.committed.values())))

    def end_transaction(self, db, rng, name):
        """Commits or rolls back, at times in two phases; returns whether it committed."""
        verb = "COMMIT" if rng.random() < 0.8 else "ROLLBACK"
        if rng.random() < 0.2:
            db.execute(f"PREPARE TRANSACTION '{name}'")
            time.sleep(rng.random() / 100)
            db.execute(f"{verb} PREPARED '{name}'")
        else:
            db.execute(verb)
        return verb == "COMMIT"

    def produce(self, db, rng, number):
        with self.turns[number]:
            sent = []
            db.execute("BEGIN")
            for _ in range(rng.randint(1, 8)):
                key = f"key-{number}-{rng.randrange(KEYS_PER_PRODUCER)}"
                value = len(self.committed[key]) + sum(other == key for other, _ in sent)
                call = f"SELECT topics.{'append' if rng.random() < 0.1 else 'produce'}('t', %s, %s)"
                if rng.random() < 0.1:
                    db.execute("SAVEPOINT s")
                    db.execute(call, (key, "-1"))
                    db.execute("ROLLBACK TO s")
                db.execute(call, (key, str(value)))
                sent.append((key, value))
            if self.end_transaction(db, rng, f"producer {number}"):
                for key, value in sent:
                    self.committed[key].append(value)
        time.sleep(rng.random() / 100)

    def consume(self, db, rng, name):
        group = name.split()[0]
        if not db.execute("SELECT topics.wait('t', %s, '50ms')", (group,)).fetchone()[0]:
            return
        db.execute("BEGIN")
        db.execute(
            """INSERT INTO seen (group_name, key, value)
               SELECT %(group)s, key, value::int FROM topics.consume('t', %(group)s, %(max)s)""",
            {"group": group, "max": rng.randint(1, 12)},
        )
        time.sleep(rng.random() / 100)
        self.end_transaction(db, rng, name)

    def poll(self, db, rng, name):
        group = name.split()[0]
        batch = db.execute(
            "SELECT key, value::int, receipt FROM topics.poll('t', %s, %s, %s, '50ms')",
            (group, name, rng.randint(1, 20)),
        ).fetchall()
        if not batch:
            return
        time.sleep(rng.random() / 100)
        done = batch[: rng.randint(0, len(batch))] if rng.random() < 0.3 else batch
        keys, values, receipts = ([row[i] for row in done] for i in range(3))
        try:
            with db.transaction():
                db.execute("SELECT topics.ack_all(%s)", (rng.sample(receipts, len(receipts)),))
                db.execute(
                    """INSERT INTO seen (group_name, key, value)
                       SELECT %s, * FROM unnest(%s::text[], %s::int[])""",
                    (group, keys, values),
                )
            if len(done) < len(batch) and rng.random() < 0.5:
                db.execute("SELECT topics.nack(%s)", (batch[len(done)][2],))
        except psycopg.Error as error:
            if error.sqlstate != FENCED:
                raise
        if rng.random() < 0.03:
            db.execute("SELECT topics.leave('t', %s, %s)", (group, name))

    def start_producers(self):
        self.producers = [
            self.spawn(self.produce, n, self.stop_producing) for n in range(PRODUCERS)
        ]

    def create_group(self, group, lanes=1, start="earliest"):
        self.db.execute(
            """SELECT topics.create_group('t', %s, %s,
                   jsonb_build_object('lanes', %s::int, 'session_timeout', '10min'))""",
            (group, start, lanes),
        )
        self.groups.append(group)

    def start_consumers(self, group, step, count=2):
        for n in range(count):
            self.spawn(step, f"{group} {n}", self.stop)

    def let_an_epoch_pass(self):
        target = self.total() + RECORDS_PER_EPOCH
        self.wait(lambda: self.total() >= target, "the producers")

    def resize(self, partitions, preserve_order=True):
        self.db.execute("SELECT topics.resize('t', %s, %s)", (partitions, preserve_order))

    @contextlib.contextmanager
    def producers_paused(self):
        with contextlib.ExitStack() as stack:
            for turn in self.turns:
                stack.enter_context(turn)
            yield

    def rewind(self, group):
        with self.db.transaction():
            self.db.execute("SELECT topics.seek('t', %s, 'earliest')", (group,))
            self.db.execute("DELETE FROM seen WHERE group_name = %s", (group,))

    def finish(self):
        """Checks that each group got each record once; returns those that saw a key misordered."""
        self.stop_producing.set()
        for producer in self.producers:
            producer.result()
        unread = "SELECT sum(lag) FROM topics.lag"
        self.wait(lambda: self.db.execute(unread).fetchone()[0] == 0, "the groups to finish")

        expected = {key: values for key, values in self.committed.items() if values}
        disordered = set()
        for group in self.groups:
            seen = dict(
                self.db.execute(
                    """SELECT key, array_agg(value ORDER BY n) FROM seen
                       WHERE group_name = %s GROUP BY key""",
                    (group,),
                )
            )
            assert {key: sorted(values) for key, values in seen.items()} == expected, group
            if seen != expected:
                disordered.add(group)
        return disordered


def run_chain(torture, preserve_order):
    torture.db.execute("SELECT topics.create_topic('t', 6)")
    for group, step, lanes in [
        ("consume", torture.consume, 1),
        ("consume_lanes", torture.consume, 3),
        ("poll", torture.poll, 1),
        ("poll_lanes", torture.poll, 2),
    ]:
        torture.create_group(group, lanes)
        torture.start_consumers(group, step)
    torture.start_producers()

    for partitions in (8, 3, 7, 1, 12):
        torture.let_an_epoch_pass()
        if partitions in (3, 12):
            # Two epochs with no records.
            with torture.producers_paused():
                for step in (4, 9, partitions):
                    torture.resize(step, preserve_order)
        else:
            torture.resize(partitions, preserve_order)
        if partitions == 7:
            torture.rewind("consume_lanes")
            torture.rewind("poll")
        if partitions == 1:
            torture.db.execute("""SELECT topics.configure_group('t', 'consume', '{"lanes": 2}')""")
    torture.let_an_epoch_pass()

    for group, step in [("late_consume", torture.consume), ("late_poll", torture.poll)]:
        torture.create_group(group, 2)
        torture.start_consumers(group, step, 3)
    return torture.finish()


@pytest.mark.parametrize(
    "seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 13))]
)
def test_every_key_stays_in_order(cluster, database, seed):
    with Torture(cluster, database, seed) as torture:
        assert run_chain(torture, preserve_order=True) == set()
        for key, values in torture.committed.items():
            history = torture.db.execute("SELECT value FROM topics.key_history('t', %s)", (key,))
            assert [int(value) for (value,) in history] == values


def test_order_breaks_without_the_barrier(cluster, database):
    with Torture(cluster, database, 1) as torture:
        assert run_chain(torture, preserve_order=False) >= {"late_consume", "late_poll"}


def test_growth_loses_nothing_for_a_group_that_started_at_latest(cluster, database):
    with Torture(cluster, database, 1) as torture:
        torture.db.execute("SELECT topics.create_topic('t', 2)")
        torture.db.execute(
            "SELECT topics.produce('t', 'old' || i, '0') FROM generate_series(1, 9) i"
        )
        torture.create_group("consume", start="latest")
        torture.create_group("poll", start="latest")
        torture.start_producers()
        torture.let_an_epoch_pass()
        torture.resize(5)
        torture.let_an_epoch_pass()
        torture.start_consumers("consume", torture.consume)
        torture.start_consumers("poll", torture.poll)
        assert torture.finish() == set()


@pytest.mark.parametrize("prepared", [False, True])
def test_idle_producer_delays_only_the_resize(cluster, database, db, prepared):
    db.execute("SELECT topics.create_topic('t', 6)")
    db.execute("SET statement_timeout = '1min'")
    with (
        ThreadPoolExecutor() as pool,
        cluster.connect(database) as admin,
        cluster.connect(database) as idle,
    ):
        idle.execute("BEGIN")
        assert idle.execute("SELECT topics.produce('t', 'order-1', 'idle')").fetchone() == (4,)
        if prepared:
            idle.execute("PREPARE TRANSACTION 'idle'")
        pid = admin.info.backend_pid
        resize = pool.submit(admin.execute, "SELECT topics.resize('t', 8)")
        try:
            waiting = """SELECT 1 FROM pg_stat_activity
                         WHERE pid = %s AND state = 'active' AND wait_event IS NOT NULL"""
            wait_until(lambda: db.execute(waiting, (pid,)).fetchone(), "the resize to wait")
            for _ in range(20):
                assert db.execute("SELECT topics.produce('t', 'order-3', 'v')").fetchone() == (3,)
                time.sleep(0.01)
            assert db.execute("SELECT count(*) FROM topics.consume('t', 'g')").fetchone() == (20,)
            assert not resize.done()
        finally:
            idle.execute("COMMIT PREPARED 'idle'" if prepared else "COMMIT")
        resize.result()

    db.execute("SELECT topics.produce('t', 'order-1', 'after')")
    history = db.execute("SELECT partition, value, epoch FROM topics.key_history('t', 'order-1')")
    assert history.fetchall() == [(4, "idle", 0), (6, "after", 1)]


@pytest.mark.parametrize("timeout", ["statement_timeout", "lock_timeout"])
def test_waiting_resize_can_time_out(cluster, database, db, timeout):
    db.execute("SELECT topics.create_topic('t', 6)")
    with cluster.connect(database) as admin, db.transaction():
        db.execute("SELECT topics.produce('t', 'order-1', 'idle')")
        admin.execute("SET statement_timeout = '30s'")
        admin.execute("SELECT set_config(%s, '300ms', false)", (timeout,))
        with pytest.raises(psycopg.OperationalError) as failure:
            admin.execute("SELECT topics.resize('t', 8)")
        assert failure.value.sqlstate == ("55P03" if timeout == "lock_timeout" else "57014")
    assert db.execute("SELECT count(*) FROM topics.resizes").fetchone() == (0,)


@pytest.mark.parametrize("seed", range(8))
def test_random_steps_keep_order(db, seed):
    """One session, so a failure repeats exactly.  Small calls leave many epochs half read."""
    rng = random.Random(seed)
    lanes = rng.randint(1, 3)
    db.execute("SELECT topics.create_topic('t', %s)", (rng.randint(1, 12),))
    db.execute("SELECT topics.create_group('t', 'g', config => %s)", (f'{{"lanes": {lanes}}}',))
    sent = collections.Counter()
    got = collections.Counter()

    def produce():
        key = f"key-{rng.randrange(8)}"
        if rng.random() < 0.3:
            with db.transaction(force_rollback=True):
                db.execute("SELECT topics.append('t', %s, '-1')", (key,))
        db.execute("SELECT topics.produce('t', %s, %s)", (key, str(sent[key])))
        sent[key] += 1

    def consume():
        rows = db.execute("SELECT key, value::int FROM topics.consume('t', 'g', 2)").fetchall()
        for key, value in rows:
            assert value == got[key]
            got[key] += 1
        return rows

    def resize():
        with db.transaction():
            for _ in range(rng.randint(1, 2)):
                db.execute("SELECT topics.resize('t', %s)", (rng.randint(1, 12),))
            if rng.random() < 0.3:
                produce()

    for _ in range(120):
        [step] = rng.choices([produce, consume, resize], [6, 2, 1])
        step()
    while consume():
        pass
    assert got == sent


@pytest.mark.parametrize("counts", [(6, 8), (3, 6), (12, 4), (4, 8, 12), (6, 9, 3), (2, 7, 4)])
def test_remap_waits_foretells_what_is_held(db, counts):
    first, *earlier, last = counts
    db.execute("SELECT topics.create_topic('t', %s), topics.create_group('t', 'g')", (first,))
    db.execute(
        "SELECT topics.produce('t', NULL, 'old', partition => p) FROM unnest('{0,1}'::int[]) p"
    )
    for partitions in earlier:
        db.execute("SELECT topics.resize('t', %s)", (partitions,))
    forecast = db.execute("SELECT partition, waits_for FROM topics.remap_waits('t', %s)", (last,))
    forecast = dict(forecast)

    db.execute("SELECT topics.resize('t', %s)", (last,))
    fill = "SELECT topics.produce('t', NULL, 'new', partition => p) FROM generate_series(2, %s) p"
    db.execute(fill, (last - 1,))
    held = db.execute("SELECT partition, waiting_for FROM topics.lag WHERE waiting_for <> '{}'")
    assert dict(held) == {p: waits_for for p, waits_for in forecast.items() if p > 1}
