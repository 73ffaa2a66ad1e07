"""Moving partitions between the nodes of a Citus cluster."""

import psycopg
import pytest

from citus import HOST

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
