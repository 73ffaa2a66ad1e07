"""Capturing the tables that Citus manages."""

import json

import psycopg
import pytest

from citus import HOST
from cluster import wait_until

pytestmark = pytest.mark.slow


def changes(citus, topic, count, nodes=None):
    """Waits for that many, and returns each key's in order."""
    taken = {}

    def arrived():
        for node in nodes or citus.workers:
            for key, value in node.sql(
                "SELECT key, value FROM topics.consume(%s, 'g', 100000)", topic
            ):
                taken.setdefault(key, []).append(json.loads(value))
        return sum(map(len, taken.values())) >= count

    wait_until(arrived, "the changes", 15)
    assert sum(map(len, taken.values())) == count
    return taken


def make_table(
    citus,
    name,
    kind="create_distributed_table('{}', 'id', colocate_with => 'none')",
    partitioning="",
):
    with citus.coordinator.connect(user="app") as app:
        app.execute(
            f"CREATE TABLE {name} (gone int, id int PRIMARY KEY, n int, secret text) {partitioning}"
        )
        app.execute(f"ALTER TABLE {name} DROP gone")
        app.execute("SET citus.shard_count = 4")
        app.execute("SELECT " + kind.format(name))


def capture(citus, table, topic, config="{}"):
    with citus.coordinator.connect(user="app") as app:
        app.execute("SELECT topics.capture(%s, %s, config => %s)", [table, topic, config])


def shard_of(citus, table, key):
    [row] = citus.coordinator.sql(
        "SELECT shardid, nodeport FROM pg_dist_shard_placement"
        " WHERE shardid = get_shard_id_for_distribution_column(%s, %s::int)",
        table,
        key,
    )
    return row


def move_shard(citus, table, key, mode):
    shard, port = shard_of(citus, table, key)
    other = next(worker.port for worker in citus.workers if worker.port != port)
    citus.coordinator.sql(
        "SELECT citus_move_shard_placement(%s, %s, %s, %s, %s, %s)",
        shard,
        HOST,
        port,
        HOST,
        other,
        mode,
    )


@pytest.mark.parametrize(
    "kind",
    [
        "create_distributed_table('{}', 'id', colocate_with => 'none')",
        "create_reference_table('{}')",
    ],
    ids=["hash", "reference"],
)
def test_each_change_arrives_once_under_the_tables_name(citus, topic, kind):
    make_table(citus, topic, kind)
    citus.coordinator.sql(f"INSERT INTO {topic} SELECT i, 0, 's' FROM generate_series(1, 10) i")
    capture(citus, topic, topic, '{"snapshot": true, "exclude": ["secret"]}')
    with citus.workers[0].connect(user="app") as app:
        for number in range(1, 11):
            app.execute(f"UPDATE {topic} SET n = 1 WHERE id = {number}")
        with app.transaction(force_rollback=True):
            app.execute(f"UPDATE {topic} SET n = -1")
        app.execute(f"UPDATE {topic} SET n = 2")
    citus.coordinator.sql(f"ALTER TABLE {topic} RENAME secret TO hidden")
    citus.coordinator.sql(f"UPDATE {topic} SET n = 3")
    citus.coordinator.sql(f"TRUNCATE {topic}")

    taken = changes(citus, topic, 50)
    for key, records in taken.items():
        assert [record["op"] for record in records] == [
            "read",
            "update",
            "update",
            "update",
            "delete",
        ]
        assert [record["new"] for record in records[:4]] == [
            {"id": int(key), "n": n} for n in range(4)
        ]
        assert {record["table"] for record in records} == {topic}

    with citus.coordinator.connect(user="app") as app:
        app.execute("SELECT topics.release(%s, %s)", [topic, topic])
    count = "SELECT count(*) FROM topics_data.capture WHERE topic = %s"
    assert [node.value(count, topic) for node in citus.nodes] == [0] * 3


def test_partitions_made_before_and_after(citus, topic):
    make_table(citus, topic, partitioning="PARTITION BY RANGE (id)")
    with citus.coordinator.connect(user="app") as app:
        app.execute(f"CREATE TABLE {topic}_low PARTITION OF {topic} FOR VALUES FROM (0) TO (5)")
        capture(citus, topic, topic)
        app.execute(f"CREATE TABLE {topic}_high PARTITION OF {topic} FOR VALUES FROM (5) TO (10)")
        app.execute(f"INSERT INTO {topic} SELECT generate_series(0, 9)")
        move_shard(citus, topic, 1, "block_writes")
        app.execute(f"TRUNCATE {topic}")
    for records in changes(citus, topic, 20).values():
        assert [(record["op"], record["table"]) for record in records] == [
            ("insert", topic),
            ("delete", topic),
        ]


def test_a_topic_on_one_node_takes_only_what_is_whole_there(citus):
    citus.coordinator.sql("SET ROLE app; SELECT topics.create_topic('plain')")
    make_table(citus, "sharded")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="on this node only"):
        capture(citus, "sharded", "plain")
    make_table(citus, "whole", "create_reference_table('{}')")
    capture(citus, "whole", "plain")
    citus.workers[0].sql("INSERT INTO whole VALUES (1)")
    assert changes(citus, "plain", 1, [citus.coordinator])["1"][0]["table"] == "whole"


def test_a_captured_table_that_becomes_citus_local(citus, topic):
    with citus.coordinator.connect(user="app") as app:
        app.execute(f"CREATE TABLE {topic} (id int PRIMARY KEY)")
        capture(citus, topic, topic)
        app.execute("SELECT citus_add_local_table_to_metadata(%s)", [topic])
        app.execute(f"INSERT INTO {topic} VALUES (1)")
        app.execute(f"TRUNCATE {topic}")
    records = changes(citus, topic, 2)["1"]
    assert [(record["op"], record["table"]) for record in records] == [
        ("insert", topic),
        ("delete", topic),
    ]


def test_a_key_stays_in_order_through_moves_and_splits(citus, topic):
    make_table(citus, topic)
    capture(citus, topic, topic)
    citus.coordinator.sql(f"INSERT INTO {topic} SELECT i, 0 FROM generate_series(1, 20) i")
    for mode in ["block_writes", "force_logical"]:
        citus.coordinator.sql(f"UPDATE {topic} SET n = n + 1")
        move_shard(citus, topic, 1, mode)
    citus.coordinator.sql(f"UPDATE {topic} SET n = n + 1")
    citus.coordinator.sql(
        "SELECT citus_split_shard_by_split_points(shardid,"
        " ARRAY[(shardminvalue::int + 500000000)::text],"
        " ARRAY(SELECT nodeid FROM pg_dist_node WHERE groupid > 0), 'block_writes')"
        " FROM pg_dist_shard WHERE shardid = %s",
        shard_of(citus, topic, 1)[0],
    )
    citus.coordinator.sql(f"UPDATE {topic} SET n = n + 1")
    citus.coordinator.sql(f"TRUNCATE {topic}")
    for records in changes(citus, topic, 120).values():
        assert [(record["new"] or {}).get("n") for record in records] == [0, 1, 2, 3, 4, None]


def test_a_stopped_owner_holds_up_its_partitions_and_any_move_that_would_reorder(new_citus):
    citus = new_citus(workers=3)
    first, second, stopped = citus.workers
    db = citus.coordinator
    db.sql("CREATE ROLE app LOGIN; GRANT CREATE ON SCHEMA topic, public TO app")
    db.sql("SET ROLE app; SELECT topics.create_topic('t', 3); SELECT topics.distribute_topic('t')")
    make_table(citus, "rows")
    capture(citus, "rows", "t")
    keys = [key for key in range(60) if shard_of(citus, "rows", key)[1] == first.port]
    owners = {
        key: citus.owner("t", db.value("SELECT topics.partition_for(%s, 3)", str(key)))
        for key in keys
    }
    held = [key for key in keys if owners[key] is stopped]

    stopped.stop()
    db.sql("INSERT INTO rows SELECT unnest(%s::int[]), 0", keys)
    assert len(changes(citus, "t", len(keys) - len(held), [first, second])) > 0

    # Delivery tries again only after two seconds, which leaves the move time to overtake it.
    failures = first.log().count("could not deliver")
    wait_until(lambda: first.log().count("could not deliver") > failures + 1, "another try")
    stopped.start()
    shard, _ = shard_of(citus, "rows", held[0])
    db.sql(
        "SELECT citus_move_shard_placement(%s, %s, %s, %s, %s, 'block_writes')",
        shard,
        HOST,
        first.port,
        HOST,
        second.port,
    )
    db.sql("UPDATE rows SET n = 1 WHERE id = %s", held[0])
    records = changes(citus, "t", len(held) + 1, [stopped])[str(held[0])]
    assert [record["op"] for record in records] == ["insert", "update"]
