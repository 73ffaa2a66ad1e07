"""Rows and records agree through rollbacks, moves of shards and partitions, and crashes."""

import contextlib
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from citus import HOST
from cluster import wait_until

pytestmark = pytest.mark.slow

PARTITIONS = 6
KEYS = 24
ROUNDS = 12

SETUP = [
    "SET citus.shard_count = 6",
    "CREATE TABLE counters (key int PRIMARY KEY, n int NOT NULL)",
    "SELECT create_distributed_table('counters', 'key')",
    f"INSERT INTO counters SELECT generate_series(1, {KEYS}), 0",
    "CREATE TABLE handled (topic text, key int, n int, number int, UNIQUE (topic, key, number))",
    "SELECT create_distributed_table('handled', 'key', colocate_with => 'none')",
    f"SELECT topics.create_topic(t, {PARTITIONS}) FROM unnest('{{produced,captured}}'::text[]) t",
    "SELECT topics.distribute_topic('produced'), topics.distribute_topic('captured')",
    "SELECT topics.create_group('produced', 'g'), topics.create_group('captured', 'g')",
    "SELECT topics.capture('counters', 'captured')",
]


def count_up(db, rng):
    with db.transaction(force_rollback=rng.random() < 0.2):
        for key in sorted(rng.sample(range(1, KEYS + 1), rng.randint(1, 3))):
            update = "UPDATE counters SET n = n + 1 WHERE key = %s RETURNING n"
            rows = db.execute(update, [key]).fetchall()

            # Citus can miss the row in a statement that has waited for its shard to arrive.
            if not rows:
                raise psycopg.Rollback
            [(n,)] = rows
            record = json.dumps({"new": {"n": n}})
            db.execute("SELECT topics.produce('produced', %s, %s)", [str(key), record])


def handle(db, rng):
    topic = rng.choice(["produced", "captured"])
    with db.transaction(force_rollback=rng.random() < 0.1):
        taken = db.execute("SELECT key, value FROM topics.consume(%s, 'g', 20)", [topic]).fetchall()
        for key, value in taken:
            # A key's count of handled records equals "n" only if they come in order.
            count = "SELECT count(*) + 1 FROM handled WHERE topic = %s AND key = %s"
            [number] = db.execute(count, [topic, int(key)]).fetchone()
            row = [topic, int(key), json.loads(value)["new"]["n"], number]
            db.execute("INSERT INTO handled VALUES (%s, %s, %s, %s)", row)


def keep_doing(work, nodes, stop, seed):
    """Whatever fails is given up, as its transaction is all or nothing."""
    rng = random.Random(seed)
    while not stop.wait(0.05):
        with contextlib.suppress(psycopg.Error), rng.choice(nodes).connect(user="app") as db:
            for _ in range(10):
                work(db, rng)


def move_shard(citus, rng):
    table = rng.choice(["counters", "counters", "topics_cluster.route"])
    shard, port = rng.choice(
        citus.coordinator.sql(
            "SELECT shardid, nodeport FROM pg_dist_shard JOIN pg_dist_shard_placement"
            " USING (shardid) WHERE logicalrelid = %s::regclass ORDER BY 1 LIMIT 6",
            table,
        )
    )
    target = rng.choice([worker.port for worker in citus.workers if worker.port != port])
    move = "SELECT citus_move_shard_placement(%s, %s, %s, %s, %s, 'block_writes')"
    citus.coordinator.sql(move, shard, HOST, port, HOST, target)


def move_partition(citus, rng):
    topic, partition = rng.choice(["produced", "captured"]), rng.randrange(PARTITIONS)
    target = rng.choice([w for w in citus.workers if w is not citus.owner(topic, partition)])
    citus.coordinator.sql(
        "CALL topics.move_partition(%s, %s, %s, %s)", topic, partition, HOST, target.port
    )


def crash_during(move, citus, rng, pool):
    moving = pool.submit(move, citus, random.Random(rng.random()))
    time.sleep(rng.random() / 2)
    victim = rng.choice(citus.nodes)
    victim.kill()
    victim.start()
    with contextlib.suppress(psycopg.Error):
        moving.result()
    wait_until(lambda: recovered(citus), "Citus's recovery")


def recovered(citus):
    in_doubt = "SELECT count(*) FROM pg_prepared_xacts WHERE prepared < now() - interval '0.5 s'"
    return not any(node.value(in_doubt) for node in citus.nodes)


def describe(citus):
    on_coordinator = [
        "SELECT sum(n) FROM counters",
        "SELECT topic, count(*), count(*) FILTER (WHERE n <> number) FROM handled GROUP BY 1",
        "SELECT (SELECT count(*) FROM topic.produced), (SELECT count(*) FROM topic.captured)",
        "SELECT topic, partition, state, next_offset, locked_by FROM topics.lanes",
    ]
    on_each = ["SELECT count(*) FROM topics_data.scheduled", "SELECT gid FROM pg_prepared_xacts"]
    lines = [f"{query}: {citus.coordinator.sql(query)}" for query in on_coordinator]
    lines += [f"{query}: {[node.sql(query) for node in citus.nodes]}" for query in on_each]
    return "\n".join(["the consumers have not caught up", *lines])


@pytest.mark.parametrize("seed", [1, 2])
def test_rows_and_records_agree(new_citus, seed):
    citus, rng = new_citus(workers=3), random.Random(seed)
    db = citus.coordinator
    db.sql("CREATE ROLE app LOGIN; GRANT CREATE ON SCHEMA topic, public TO app")
    with db.connect(user="app") as app:
        for statement in SETUP:
            app.execute(statement)

    stop_writing, stop_handling = threading.Event(), threading.Event()
    behind = """SELECT (SELECT 2 * sum(n) FROM counters) - (SELECT count(*) FROM handled)"""
    with ThreadPoolExecutor(8) as pool, contextlib.ExitStack() as stack:
        stack.callback(stop_writing.set)
        stack.callback(stop_handling.set)
        writers = [pool.submit(keep_doing, count_up, citus.nodes, stop_writing, n) for n in (1, 2)]
        readers = [pool.submit(keep_doing, handle, citus.workers, stop_handling, n) for n in (3, 4)]
        for number in range(ROUNDS):
            move = (move_shard, move_partition)[number % 2]
            if number % 3 == 0:
                move(citus, rng)
            else:
                crash_during(move, citus, rng, pool)
            time.sleep(0.5)
        stop_writing.set()
        assert [writer.result() for writer in writers] == [None] * 2
        try:
            wait_until(lambda: db.value(behind) <= 0, "the consumers", 40)
        except TimeoutError:
            pytest.fail(describe(citus))
        stop_handling.set()
        assert [reader.result() for reader in readers] == [None] * 2

    counters = db.sql("SELECT key, n FROM counters ORDER BY key")
    assert len(counters) == KEYS and sum(n for _, n in counters) > 200
    for topic in ("produced", "captured"):
        handled = "SELECT key, max(n) FROM handled WHERE topic = %s GROUP BY key ORDER BY key"
        assert db.sql(handled, topic) == counters
        assert db.value(f"SELECT count(*) FROM topic.{topic}") == sum(n for _, n in counters)
        placement = "SELECT * FROM topics.placement WHERE topic = %s"
        assert [w.sql(placement, topic) for w in citus.workers] == [db.sql(placement, topic)] * 3
        assert [node.sql("SELECT * FROM topics.verify(%s)", topic) for node in citus.nodes] == [
            []
        ] * 4
    assert db.sql("SELECT * FROM handled WHERE n <> number") == []
