"""Moves under producers and consumers, with kill -9 of each node at each step."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from citus import HOST, CitusCluster, citus_is_installed
from cluster import wait_until

pytestmark = pytest.mark.slow

# A move stops before each of these functions for as long as the test holds an advisory lock.
BREAKPOINTS = {
    "copying": ("target", "import_part", "($4 -> 'from')::bigint > 0"),
    "fenced": ("source", "describe_partition", "true"),
    "attached": ("source", "detach_partition", "true"),
    "mapped": ("driver", "set_owner", "true"),
}

# These two wait for a standby that never comes: one node's PREPARE, or the driver's COMMIT.
COMMIT_STEPS = {"preparing": "target", "committing": "driver"}

topic_numbers = itertools.count()


def add_breakpoint(node, function, condition):
    with node.connect() as connection:
        connection.execute("SET citus.enable_ddl_propagation = off")
        arguments, result, count = connection.execute(
            "SELECT pg_get_function_arguments(oid), prorettype::regtype::text, pronargs"
            " FROM pg_proc WHERE oid = %s::regproc",
            [f"topics_data.{function}"],
        ).fetchone()
        connection.execute(
            f"""ALTER FUNCTION topics_data.{function} RENAME TO real_{function};
                CREATE FUNCTION topics_data.{function}({arguments}) RETURNS {result} AS $$
                    SELECT pg_advisory_xact_lock_shared(hashtext('{function}')) WHERE {condition};
                    SELECT topics_data.real_{function}(
                        {", ".join(f"${n + 1}" for n in range(count))})
                $$ LANGUAGE sql"""
        )


@pytest.fixture(scope="module")
def citus():
    if not citus_is_installed():
        pytest.skip("Citus is not installed")
    with CitusCluster() as cluster:
        cluster.coordinator.sql(
            "CREATE TABLE sent (topic text, key text, number int);"
            " SELECT create_distributed_table('sent', 'key', shard_count => 4)"
        )
        for node in cluster.nodes:
            node.sql(
                "CREATE TABLE seen (topic text, partition int, record_offset bigint,"
                " key text, number int)"
            )
            for _, function, condition in BREAKPOINTS.values():
                add_breakpoint(node, function, condition)
        yield cluster


class Load:
    """A producer and a consumer on each node, which outlast crashes."""

    CONSUME = (
        'INSERT INTO seen SELECT %(topic)s, partition, "offset", key, value::int'
        " FROM topics.consume(%(topic)s, 'g', 100)"
    )

    def __init__(self, citus, tolerated=psycopg.Error):
        self.citus, self.topic = citus, f"t{next(topic_numbers)}"
        self.tolerated = tolerated
        self.stopping = threading.Event()
        self.numbers = itertools.count()
        self.acknowledged = {node: [] for node in citus.nodes}
        citus.coordinator.sql("SELECT topics.create_topic(%s, 2)", self.topic)
        citus.coordinator.sql("SELECT topics.distribute_topic(%s)", self.topic)
        citus.coordinator.sql("SELECT topics.create_group(%s, 'g')", self.topic)

    def __enter__(self):
        self.pool = ThreadPoolExecutor(6)
        self.running = [
            self.pool.submit(self.repeat, node, work)
            for node in self.citus.nodes
            for work in (self.produce, self.consume)
        ]
        self.wait_for_progress()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        for future in self.running:
            future.result()

    def repeat(self, node, work):
        while not self.stopping.wait(0.05):
            with contextlib.suppress(self.tolerated), node.connect(autocommit=False) as connection:
                while not self.stopping.wait(0.01):
                    work(node, connection)

    def produce(self, node, connection):
        number = next(self.numbers)
        row = [self.topic, f"{node.port}-{number % 7}", number]
        connection.execute("INSERT INTO sent VALUES (%s, %s, %s)", row)
        connection.execute("SELECT topics.produce(%s, %s, %s::text)", row)
        if number % 5 == 0:
            connection.rollback()
        else:
            connection.commit()
            self.acknowledged[node].append(number)

    def consume(self, _, connection):
        connection.execute(self.CONSUME, {"topic": self.topic})
        connection.commit()

    def wait_for_progress(self):
        goals = [(done, len(done) + 8) for done in self.acknowledged.values()]
        wait_until(
            lambda: all(len(done) >= goal for done, goal in goals)
            or any(future.done() for future in self.running),
            "the producers",
        )

    def check(self):
        """Rows and records agree, each was consumed once, and each key is in order."""
        seen = []
        for node in self.citus.nodes:
            with node.connect() as connection:
                while connection.execute(self.CONSUME, {"topic": self.topic}).rowcount:
                    pass
            seen += node.sql(
                "SELECT partition, record_offset, key, number FROM seen WHERE topic = %s",
                self.topic,
            )
        assert self.citus.coordinator.sql("SELECT * FROM topics.verify(%s)", self.topic) == []
        sent = self.citus.coordinator.sql(
            "SELECT key, number FROM sent WHERE topic = %s", self.topic
        )
        assert sorted((row[2:] for row in sorted(seen)), key=lambda row: row[0]) == sorted(sent)
        assert len({row[:2] for row in seen}) == len(seen)
        assert {number for _, number in sent} >= set().union(*self.acknowledged.values())
        query = f'SELECT partition, "offset", key, value::int FROM topic.{self.topic}'
        stored = self.citus.coordinator.sql(query)
        assert sorted(stored) == sorted(seen)


def move(node, topic, partition, target):
    node.sql("CALL topics.move_partition(%s, %s, %s, %s)", topic, partition, HOST, target.port)


def acts_as_owner(node, topic):
    """A node that is locked by an undecided switch takes no record."""
    with contextlib.suppress(psycopg.OperationalError), node.connect(autocommit=False) as probe:
        probe.execute("SET lock_timeout = 20")
        probe.execute(f"SELECT pg_relation_size('topic.{topic}')")
        query = "SELECT owners[1] = topics_data.local_node() FROM topics_data.topic WHERE name = %s"
        return probe.execute(query, [topic]).fetchone()[0]
    return False


def wait_for_event(node, event, query=""):
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event = %s AND query LIKE %s"
    wait_until(lambda: node.sql(waiting, event, f"{query}%"), event)


def wait_for_breakpoint(node):
    waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND NOT granted"
    wait_until(lambda: node.sql(waiting), "the move to reach its breakpoint")


def demand_standby(node, name):
    node.reload({"synchronous_standby_names": name})
    wait_until(lambda: node.value("SHOW synchronous_standby_names") == name, "the reload")


@pytest.mark.parametrize("victim", ["driver", "source", "target"])
@pytest.mark.parametrize("step", [*BREAKPOINTS, *COMMIT_STEPS])
def test_a_crash_loses_nothing_and_leaves_one_owner(citus, step, victim):
    with Load(citus) as load, ThreadPoolExecutor() as pool:
        source = citus.owner(load.topic, 0)
        target = next(worker for worker in citus.workers if worker is not source)
        roles = {"driver": citus.coordinator, "source": source, "target": target}
        role, function, _ = BREAKPOINTS.get(step, BREAKPOINTS["mapped"])
        with contextlib.closing(roles[role].connect()) as holder:
            holder.execute("SELECT pg_advisory_lock(hashtext(%s))", [function])
            moving = pool.submit(move, citus.coordinator, load.topic, 0, target)
            wait_for_breakpoint(roles[role])
            if step in COMMIT_STEPS:
                stuck = roles[COMMIT_STEPS[step]]
                demand_standby(stuck, "nobody")
                holder.close()
                wait_for_event(stuck, "SyncRep", "CALL" if step == "committing" else "PREPARE")
                stuck.configure({"synchronous_standby_names": ""})
            roles[victim].kill()
        if step in COMMIT_STEPS and stuck is not roles[victim]:
            demand_standby(stuck, "")
        moving.exception()

        assert sum(acts_as_owner(node, load.topic) for node in citus.nodes) <= 1
        roles[victim].start()
        for node in citus.nodes:
            assert sum(acts_as_owner(each, load.topic) for each in citus.nodes) <= 1
            settled = "SELECT 1 FROM pg_locks WHERE pid IS NULL AND mode LIKE 'ShareUpdate%'"
            wait_until(lambda node=node, settled=settled: not node.sql(settled), "recovery")
        placement = "SELECT * FROM topics.placement WHERE topic = %s"
        assert len({tuple(node.sql(placement, load.topic)) for node in citus.nodes}) == 1
        if step == "committing":
            assert citus.owner(load.topic, 0) is target

        load.wait_for_progress()
        move(citus.coordinator, load.topic, 0, target)
        load.wait_for_progress()
    for node in citus.nodes:
        wait_until(lambda node=node: not node.sql("SELECT 1 FROM pg_prepared_xacts"), "recovery")
    load.check()


def test_moves_at_once_fail_no_producer_and_no_consumer(citus):
    def shuttle(driver, partition, targets):
        for target in targets * 4:
            move(driver, load.topic, partition, target)

    with Load(citus, tolerated=()) as load, ThreadPoolExecutor() as pool:
        for future in [
            pool.submit(shuttle, citus.coordinator, 0, citus.workers),
            pool.submit(shuttle, citus.workers[0], 0, citus.workers[::-1]),
            pool.submit(shuttle, citus.workers[1], 1, citus.workers),
        ]:
            future.result()
        load.wait_for_progress()
    load.check()


def test_a_move_that_citus_cancels_for_a_deadlock_tries_again(citus):
    with Load(citus, tolerated=()) as load:
        source = citus.owner(load.topic, 0)
        target = next(worker for worker in citus.workers if worker is not source)
    with citus.coordinator.connect(autocommit=False) as older, ThreadPoolExecutor() as pool:
        older.execute("INSERT INTO sent VALUES ('other', 'k', 0)")
        older.execute("SELECT pg_advisory_xact_lock(hashtext('set_owner'))")
        moving = pool.submit(move, citus.coordinator, load.topic, 0, target)
        wait_for_breakpoint(citus.coordinator)

        # Only Citus can see this cycle, as it waits for the move on another node.
        older.execute(
            "SELECT topics_data.on_node(owners[1]::int, %s, '{}') FROM topics_data.topic"
            " WHERE name = %s",
            [f"SELECT pg_relation_size('topic.{load.topic}')", load.topic],
        )
        older.rollback()
        moving.result()
    assert citus.owner(load.topic, 0) is target
    load.check()
