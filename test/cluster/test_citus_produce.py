"""Producing to a distributed topic, and changing it, from any node."""

import psycopg
import pytest

from citus import HOST

pytestmark = pytest.mark.slow


def stored(citus, topic):
    """Each node's own records, as (port, partition, offset, key, value)."""
    query = (
        'SELECT partition, "offset", key, value FROM topics.consume(%s, %s, 1000000) ORDER BY 1, 2'
    )
    rows = []
    for node in citus.nodes:
        with node.connect(autocommit=False) as connection:
            rows += [(node.port, *row) for row in connection.execute(query, [topic, "probe"])]
            connection.rollback()
    return rows


def commands_sent(connection):
    """A list that fills with what Citus sends to other nodes."""
    sent = []
    connection.execute("SET citus.log_remote_commands = on")
    connection.add_notice_handler(lambda notice: sent.append(notice.message_primary))
    return sent


def test_each_partition_has_one_worker(citus, topic):
    query = "SELECT partition, node_name, node_port FROM topics.placement WHERE topic = %s"
    placement = citus.coordinator.sql(query, topic)
    assert sorted(row[1:] for row in placement) == sorted(
        [(HOST, w.port) for w in citus.workers] * 2
    )
    assert [worker.sql(query, topic) for worker in citus.workers] == [placement] * 2


def test_records_reach_their_owner_from_every_node_by_every_way(citus, topic):
    for number, node in enumerate(citus.nodes):
        keys = [f"{number}-{i}" for i in range(20)]
        with node.connect(user="app") as app:
            for key in keys:
                app.execute("SELECT topics.produce(%s, %s, '1')", [topic, key])
            app.execute("SELECT topics.produce_batch(%s, %s, %s)", [topic, keys, ["2"] * 20])
            app.execute(
                f"INSERT INTO topic.{topic} (key, value) SELECT unnest(%s::text[]), '3'", [keys]
            )
            with app.cursor().copy(f"COPY topic.{topic} (key, value) FROM STDIN") as copy:
                for key in keys:
                    copy.write_row((key, "4"))

    values = {}
    owners = [citus.owner(topic, partition).port for partition in range(4)]
    for port, partition, _, key, value in stored(citus, topic):
        assert port == owners[partition]
        values.setdefault((key, partition), []).append(value)
    assert len(values) == 60
    assert all(found == ["1", "2", "3", "4"] for found in values.values())


def test_a_large_transaction_arrives_whole_and_in_order(citus, topic):
    citus.coordinator.sql(
        "SELECT count(topics.produce(%s, (i %% 50)::text,"
        " i || repeat(md5(i::text), 3) || gen_random_uuid()))"
        " FROM generate_series(1000000, 1199999) i",
        topic,
    )
    latest = {}
    rows = stored(citus, topic)
    for *_, key, value in rows:
        assert value[:7] > latest.get(key, "")
        latest[key] = value[:7]
    assert len(rows) == 200000


def test_append_returns_the_owners_offset_and_follows_savepoints(citus, topic):
    append = "SELECT * FROM topics.append(%s, 'k', %s, partition => 1)"
    with citus.coordinator.connect(user="app") as app, app.transaction():
        app.execute("SELECT topics.produce(%s, 'k', 'outer', partition => 1)", [topic])
        with app.transaction(force_rollback=True):
            app.execute(append, [topic, "undone"])
        position = app.execute(append, [topic, "kept"]).fetchone()
    rows = stored(citus, topic)
    assert [row[4] for row in rows] == ["outer", "kept"]
    assert rows[1][1:3] == position


def test_records_vanish_when_a_row_elsewhere_fails_to_commit(citus, topic):
    with citus.coordinator.connect(user="app") as app:
        app.execute(f"CREATE TABLE {topic} (k int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
        app.execute("SELECT create_distributed_table(%s, 'k')", [topic])
    for node in citus.nodes:
        for partition in range(4):
            with (
                node.connect(user="app") as app,
                pytest.raises(psycopg.errors.UniqueViolation),
                app.transaction(),
            ):
                app.execute(f"INSERT INTO {topic} VALUES (1), (1)")
                app.execute(
                    "SELECT topics.produce(%s, 'k', 'v', partition => %s)", [topic, partition]
                )
    assert stored(citus, topic) == []


def test_a_local_record_beside_one_workers_row_commits_in_two_phases(new_citus):
    citus = new_citus(workers=1)
    with citus.coordinator.connect() as db:
        db.execute("CREATE TABLE orders (id int); SELECT create_distributed_table('orders', 'id')")
        db.execute("SELECT topics.create_topic('plain'), topics.create_topic('spread')")
        sent = commands_sent(db)

        def is_prepared(*statements):
            sent.clear()
            with db.transaction():
                for statement in statements:
                    db.execute(statement)
            return any("PREPARE TRANSACTION" in command for command in sent)

        insert = "INSERT INTO orders VALUES (1)"
        for _ in range(2):
            assert not is_prepared(insert)
            assert is_prepared(insert, "SELECT topics.produce('plain', 'k', 'v')")
            assert is_prepared(insert, "SELECT count(*) FROM topics.consume('plain', 'g')")
            db.execute("SELECT topics.distribute_topic('spread')")
        assert is_prepared(insert, "SELECT topics.produce('spread', 'k', 'v')")
        assert is_prepared(
            "SELECT topics.produce(t, 'k', 'v') FROM unnest('{plain,spread}'::text[]) t"
        )

        sent.clear()
        db.execute("SELECT topics.produce('spread', 'k', 'v')")
        assert len(sent) == 1


def test_a_node_refuses_a_partition_that_a_stale_map_sends_it(citus, topic):
    with (
        citus.coordinator.connect() as db,
        pytest.raises(psycopg.Error) as refusal,
        db.transaction(),
    ):
        db.execute(
            "SELECT topics_data.set_owners(name, owners[2:] || owners[1])"
            " FROM topics_data.topic WHERE name = %s",
            [topic],
        )
        db.execute("SELECT topics.produce(%s, 'k', 'v')", [topic])
    assert refusal.value.sqlstate == "TP005"
    assert stored(citus, topic) == []


def test_settings_groups_and_grants_reach_every_node(citus, topic):
    first, second = citus.workers
    citus.coordinator.sql(f'CREATE ROLE "{topic} reader" LOGIN')
    with first.connect(user="app") as app:
        app.execute("""SELECT topics.configure(%s, '{"retention": "3 days"}')""", [topic])
        app.execute(
            """SELECT topics.create_group(%s, 'it''s', config => '{"lanes": 2}')""", [topic]
        )
        app.execute(f'GRANT SELECT ON topic.{topic} TO "{topic} reader"')
        with app.transaction(force_rollback=True):
            app.execute("SELECT topics.drop_topic(%s)", [topic])
    with (
        second.connect(user=f"{topic} reader") as reader,
        pytest.raises(psycopg.errors.InsufficientPrivilege),
    ):
        reader.execute("SELECT topics.drop_group(%s, 'it''s')", [topic])

    describe = "SELECT topics_data.describe_topic(%s)"
    description = first.value(describe, topic)
    assert "3 days" in description["options"]["config"]
    assert "it's" in description["options"]["groups"]
    assert f'"{topic} reader"' in [grant["role"] for grant in description["privileges"]["grants"]]
    assert [node.value(describe, topic) for node in citus.nodes] == [description] * 3

    second.sql(f'REVOKE SELECT ON topic.{topic} FROM "{topic} reader"')
    allowed = f"SELECT has_table_privilege('{topic} reader', 'topic.{topic}', 'SELECT')"
    assert [node.value(allowed) for node in citus.nodes] == [False] * 3


@pytest.mark.parametrize("drop", ["SELECT topics.drop_topic('{}')", "DROP FOREIGN TABLE topic.{}"])
def test_a_drop_reaches_every_node(citus, topic, drop):
    with citus.workers[0].connect(user="app") as app:
        app.execute(drop.format(topic))
    count = "SELECT count(*) FROM topics.list WHERE topic = %s"
    assert [node.value(count, topic) for node in citus.nodes] == [0] * 3


@pytest.mark.parametrize(
    "call", ["resize(%s, 8)", "produce(%s, 'k', 'v', producer => 'p', sequence => 0)"]
)
def test_what_does_not_work_across_nodes_is_refused(citus, topic, call):
    with pytest.raises(psycopg.errors.FeatureNotSupported) as refusal:
        citus.coordinator.sql(f"SELECT topics.{call}", topic)
    assert refusal.value.diag.message_hint


def test_a_prepared_transaction_is_told_to_commit_instead(citus, topic):
    with pytest.raises(psycopg.errors.FeatureNotSupported) as refusal:
        citus.coordinator.sql(
            f"BEGIN; SELECT topics.produce('{topic}', 'k', 'v'); PREPARE TRANSACTION 'p'"
        )
    assert "COMMIT" in refusal.value.diag.message_hint


def test_no_role_can_send_requests_of_its_own(citus, topic):
    citus.coordinator.sql(f"CREATE ROLE {topic} LOGIN IN ROLE pg_write_all_data, pg_read_all_data")
    with (
        citus.coordinator.connect(user=topic) as db,
        pytest.raises(psycopg.errors.InsufficientPrivilege),
    ):
        db.execute("INSERT INTO topics_cluster.broadcast VALUES (0, 'SELECT 1')")
