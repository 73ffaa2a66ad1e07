"""Moving partitions between the nodes of a Citus cluster."""

import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from citus import HOST
from cluster import wait_until

pytestmark = pytest.mark.slow


def move(node, topic, partition, target, user="app"):
    with node.connect(user=user) as app:
        app.execute(
            "CALL topics.move_partition(%s, %s, %s, %s)", [topic, partition, HOST, target.port]
        )


def other_worker(citus, topic, partition):
    owner = citus.owner(topic, partition)
    return next(worker for worker in citus.workers if worker is not owner)


def produce(node, topic, first, last):
    node.sql(
        "SELECT count(topics.produce(%s, (i %% 50)::text, i::text))"
        " FROM generate_series(%s::int, %s::int) i",
        topic,
        first,
        last,
    )


def consume(citus, topic, group, limit=1000000):
    query = 'SELECT partition, "offset", key, value FROM topics.consume(%s, %s, %s)'
    return [row for node in citus.nodes for row in node.sql(query, topic, group, limit)]


def test_records_and_positions_move_there_and_back_from_any_node(citus, topic):
    produce(citus.coordinator, topic, 1, 1000)
    everything = consume(citus, topic, "all")
    seen = []
    for number, node in enumerate(citus.nodes):
        seen += consume(citus, topic, "slow", 100)
        target = other_worker(citus, topic, 1)
        move(node, topic, 1, target)
        assert citus.owner(topic, 1) is target
        assert consume(citus, topic, "all") == []
        assert sorted(consume(citus, topic, f"new {number}")) == sorted(everything)
        produce(node, topic, 1001 + 100 * number, 1100 + 100 * number)
        everything += consume(citus, topic, "all")
        for each in citus.nodes:
            assert each.sql("SELECT * FROM topics.verify(%s)", topic) == []
    assert sorted(seen + consume(citus, topic, "slow")) == sorted(everything)
    assert sorted(int(row[3]) for row in everything) == list(range(1, 1301))


def test_adding_and_draining_a_node(new_citus):
    citus = new_citus()
    coordinator = citus.coordinator
    coordinator.sql("CREATE ROLE app LOGIN")
    coordinator.sql("GRANT CREATE ON SCHEMA topic TO app")

    def shares():
        query = "SELECT count(*) FROM topics.placement WHERE node_port = %s"
        return [coordinator.value(query, node.port) for node in citus.nodes]

    with coordinator.connect(user="app") as app:
        hints = []
        app.add_notice_handler(lambda notice: hints.append(notice.message_hint))
        app.execute("SELECT topics.create_topic('t', 6)")
        produce(coordinator, "t", 1, 500)
        app.execute("SELECT topics.distribute_topic('t')")
        assert hints == ["Move them with CALL topics.rebalance('t')."]
        move(citus.workers[0], "t", 0, citus.workers[1])
        app.execute("CALL topics.rebalance('t')")
        assert shares() == [0, 3, 3]

        new = citus.add_worker()
        before = set(coordinator.sql("SELECT * FROM topics.placement"))
        app.execute("CALL topics.rebalance()")
        assert shares() == [0, 2, 2, 2]
        assert len(before - set(new.sql("SELECT * FROM topics.placement"))) == 2
        produce(new, "t", 501, 1000)

        leaving = citus.workers[0]
        with coordinator.connect() as admin:
            admin.add_notice_handler(lambda notice: hints.append(notice.message_hint))
            admin.execute("SELECT citus_drain_node(%s, %s, 'block_writes')", [HOST, leaving.port])
            assert any("CALL topics.rebalance() first" in (hint or "") for hint in hints)
            with pytest.raises(psycopg.Error, match="cannot remove or disable the node"):
                admin.execute("SELECT citus_remove_node(%s, %s)", [HOST, leaving.port])
        produce(new, "t", 1001, 1500)
        app.execute("CALL topics.rebalance()")
        assert shares() == [0, 0, 3, 3]
    coordinator.sql("SELECT citus_drain_node(%s, %s, 'block_writes')", HOST, leaving.port)
    coordinator.sql("SELECT citus_remove_node(%s, %s)", HOST, leaving.port)
    citus.workers.remove(leaving)
    leaving.destroy()
    produce(coordinator, "t", 1501, 2000)
    assert sorted(int(row[3]) for row in consume(citus, "t", "g")) == list(range(1, 2001))


def test_an_open_transaction_delays_the_move_and_no_producer(citus, topic):
    source, target = citus.owner(topic, 0), other_worker(citus, topic, 0)
    record = "SELECT topics.produce(%s, NULL, %s, partition => 0)"
    notices = []
    with source.connect(autocommit=False) as idle, citus.coordinator.connect() as mover:
        idle.execute(record, [topic, "last"])
        mover.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        with ThreadPoolExecutor() as pool, citus.coordinator.connect() as producer:
            call = "CALL topics.move_partition(%s, 0, %s, %s)"
            moving = pool.submit(mover.execute, call, [topic, HOST, target.port])
            producer.execute("SET lock_timeout = '1s'")
            try:
                wait_until(lambda: producer.execute(record, [topic, "v"]) and notices, "a notice")
                assert f"process {idle.info.backend_pid}" in notices[0]
            finally:
                idle.commit()
            moving.result()
    assert target.sql("SELECT value FROM topics.consume(%s, 'g', 1000000)", topic)[-1] == ("last",)


def test_slow_consumers_that_overlap_do_not_starve_a_move(citus, topic):
    source, target = citus.owner(topic, 0), other_worker(citus, topic, 0)
    produce(citus.coordinator, topic, 1, 200)
    stopping = threading.Event()
    seen = {}

    def consume_slowly(node, group, seconds):
        with node.connect(autocommit=False) as connection:
            while not stopping.is_set():
                query = 'SELECT partition, "offset", key, value FROM topics.consume(%s, %s, 5)'
                rows = connection.execute(query, [topic, group]).fetchall()
                seen.setdefault(group, []).extend(rows)
                stopping.wait(seconds)
                connection.commit()

    def wait_for_records():
        with source.connect() as connection:
            while not stopping.is_set():
                connection.execute("SELECT topics.consume(%s, 'waits')", [topic])
                connection.execute("SELECT topics.wait(%s, 'waits', '6s')", [topic])

    consumers = [(source, "a", 1.0), (source, "b", 1.3), (source, "c", 1.7), (target, "d", 1.1)]
    with ThreadPoolExecutor(5) as pool, citus.coordinator.connect() as mover:
        running = [pool.submit(consume_slowly, *consumer) for consumer in consumers]
        running.append(pool.submit(wait_for_records))
        try:
            wait_until(lambda: len(seen) == len(consumers), "the consumers")
            mover.execute("SET statement_timeout = '30s'")
            mover.execute("CALL topics.move_partition(%s, 0, %s, %s)", [topic, HOST, target.port])
        finally:
            stopping.set()
        for future in running:
            future.result()
    for group, rows in seen.items():
        assert sorted(int(row[3]) for row in rows + consume(citus, topic, group)) == [
            *range(1, 201)
        ]


def test_rebalance_evens_out_small_topics_too(new_citus):
    citus = new_citus(workers=1)
    for name in "abcd":
        citus.coordinator.sql("SELECT topics.create_topic(%s, 1)", name)
        citus.coordinator.sql("SELECT topics.distribute_topic(%s)", name)
    citus.add_worker()
    with pytest.raises(psycopg.Error, match="Connect to the coordinator"):
        citus.workers[0].sql("CALL topics.rebalance()")
    citus.coordinator.sql("CALL topics.rebalance()")
    shares = "SELECT count(*) FROM topics.placement GROUP BY node_port"
    assert citus.coordinator.sql(shares) == [(2,), (2,)]


def test_mistakes_are_named(citus, topic):
    worker, coordinator = citus.workers[0].port, citus.coordinator.port
    call = "CALL topics.move_partition(%s, %s, %s, %s)"
    with citus.coordinator.connect(user="app") as app:
        for arguments, message in [
            (["missing", 0, HOST, worker], "does not exist"),
            ([topic, 4, HOST, worker], "has no partition 4"),
            ([topic, None, HOST, worker], "partition"),
            ([topic, 0, "nowhere", worker], "no active primary node nowhere"),
            ([topic, 0, HOST, coordinator], "may not hold partitions"),
        ]:
            with pytest.raises(psycopg.Error, match=message) as error:
                app.execute(call, arguments)
            assert error.value.sqlstate[:2] in ("22", "42", "55")
        with pytest.raises(psycopg.Error, match="transaction"), app.transaction():
            app.execute(call, [topic, 0, HOST, worker])
