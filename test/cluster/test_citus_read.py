"""Reading and watching a distributed topic from any node."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from citus import HOST

pytestmark = pytest.mark.slow

FILL = """SELECT count(topics.produce(%s, 'k' || i %% 37,
          CASE WHEN i %% 101 <> 0 THEN repeat('v', 100) || i END,
          jsonb_build_object('n', i::text), CASE WHEN i %% 500 = 0 THEN i / 500 %% 4 END,
          '2020-01-01Z'::timestamptz + i * interval '1 s')) FROM generate_series(1, %s) i"""


def fill(node, topic, count=4000):
    """Every 500th record names its partition, so some keys are in several."""
    node.sql(FILL, topic, count)


def with_warnings(node, query, *parameters, user="app"):
    warnings = []
    with node.connect(user=user) as connection:
        connection.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
        return connection.execute(query, parameters or None).fetchall(), warnings


@pytest.fixture(scope="module")
def twins(citus):
    """A distributed topic "spread", and "plain" with the same records on the coordinator."""
    with citus.coordinator.connect(user="app") as app:
        app.execute("SELECT topics.create_topic('plain', 4), topics.create_topic('spread', 4)")
        app.execute("SELECT topics.distribute_topic('spread')")
        for name in ("plain", "spread"):
            app.execute(FILL, [name, 4000])
            app.execute("SELECT topics.create_group(%s, 'g', config => '{\"lanes\": 2}')", [name])
            for partition in range(4):
                app.execute("SELECT topics.commit_offset(%s, 'g', %s, 300)", [name, partition])


QUERIES = [
    "SELECT * FROM topic.T",
    'SELECT * FROM topic.T ORDER BY partition DESC, "offset" DESC',
    "SELECT count(*) FROM topic.T",
    "SELECT * FROM topic.T LIMIT 3",
    'SELECT * FROM topic.T WHERE partition = 2 ORDER BY "offset" DESC LIMIT 5',
    "SELECT * FROM topic.T WHERE key = 'k19'",
    "SELECT value FROM topic.T WHERE key IN ('k1', 'k19', 'none') AND \"offset\" > 200",
    'SELECT key FROM topic.T WHERE "offset" IN (3, 700) AND partition <> 1',
    "SELECT ts FROM topic.T WHERE ts BETWEEN '2020-01-01 00:10Z' AND '2020-01-01 00:11Z'",
    "SELECT r.* FROM generate_series(0, 5) p, LATERAL (SELECT * FROM topic.T"
    " WHERE partition = p LIMIT 1) r",
    'SELECT count(*) FROM topic.T a JOIN topic.T b USING (partition, "offset")',
    "SELECT * FROM topics.read('T', 1, 10, 20)",
    "SELECT value, ts FROM topics.read_bytes('T', 2) WHERE key = 'k1'",
    "SELECT r.* FROM generate_series(0, 3) p, topics.read('T', p, 5, 2) r",
    "SELECT topics.offset_for_time('T', p, '2020-01-01 00:10Z') FROM generate_series(0, 3) p",
    "SELECT * FROM topics.key_history('T', 'k19')",
    "SELECT l.* FROM generate_series(0, 37) i, topics.latest('T', 'k' || i) l",
    "SELECT * FROM topics.latest('T')",
    "SELECT * FROM topics.latest_bytes('T')",
    "SELECT * FROM topics.remap_keys('T', 6)",
    "SELECT * FROM topics.remap_impact('T', 6)",
    "SELECT * FROM topics.remap_waits('T', 6)",
    "SELECT * FROM topics.remap_risk('T', 6)",
    "SELECT * FROM topics.skew('T', 5, '2020-01-01 00:10Z')",
    "SELECT * FROM topics.hot_keys('T')",
    "SELECT * FROM topics.advise_partitions('T', 3)",
    "SELECT * FROM topics.split_keys('T')",
    "SELECT * FROM topics.verify('T')",
    "SELECT partitions, config, owner, bytes > 50000, last_write < now()"
    " FROM topics.list WHERE topic = 'T'",
    "SELECT to_jsonb(v) - 'topic' FROM topics.partitions v WHERE topic = 'T' ORDER BY partition",
    "SELECT to_jsonb(v) - 'topic' FROM topics.groups v WHERE topic = 'T'",
    "SELECT partition, committed_offset, lag, lost_records, oldest_unread < now() FROM topics.lag"
    " WHERE topic = 'T' ORDER BY 1",
    "SELECT partition, lane, state, next_offset, record_offset FROM topics.lanes"
    " WHERE topic = 'T' ORDER BY 1, 2",
    "SELECT erasing FROM topics.maintenance WHERE topic = 'T'",
]


def naming(query, topic):
    return query.replace("topic.T", f"topic.{topic}").replace("'T'", f"'{topic}'")


@pytest.mark.usefixtures("twins")
@pytest.mark.parametrize("query", QUERIES)
def test_every_node_answers_as_one_server_would(citus, query):
    expected, _ = with_warnings(citus.coordinator, naming(query, "plain"))
    assert expected or "verify" in query
    for node in citus.nodes:
        assert with_warnings(node, naming(query, "spread")) == (expected, [])


@pytest.mark.usefixtures("twins")
def test_a_scan_in_a_parallel_plan_a_held_cursor_and_analyze(citus):
    with citus.coordinator.connect(user="app") as app:
        app.execute("CREATE TABLE numbers AS SELECT generate_series(1, 10000) AS n")
        app.execute("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0")
        app.execute("SET min_parallel_table_scan_size = 0")
        query = "SELECT (SELECT count(*) FROM numbers), count(*) FROM topic.spread"
        assert "Gather" in str(app.execute(f"EXPLAIN {query}").fetchall())
        assert app.execute(query).fetchall() == [(10000, 4000)]

        with app.transaction():
            app.execute("DECLARE held CURSOR WITH HOLD FOR SELECT * FROM topic.spread")
            app.execute("DECLARE abandoned CURSOR FOR SELECT * FROM topic.spread")
            app.execute("FETCH 5 FROM held; FETCH 5 FROM abandoned")
        assert app.execute("FETCH ALL FROM held").rowcount == 3995

        app.execute("ANALYZE topic.spread")
        assert "rows=4000 " in app.execute("EXPLAIN TABLE topic.spread").fetchone()[0]


def test_a_scan_keeps_its_snapshot_of_a_partition(citus, topic):
    fill(citus.coordinator, topic)
    count = citus.coordinator.value(f"SELECT count(*) FROM topic.{topic} WHERE partition = 1")
    with citus.coordinator.connect() as reader, reader.transaction():
        reader.execute(f"DECLARE c CURSOR FOR SELECT * FROM topic.{topic} WHERE partition = 1")
        reader.execute("FETCH 1 FROM c")
        citus.coordinator.sql("SELECT topics.delete_records(%s, 1, -1)", topic)
        fill(citus.coordinator, topic, 100)
        assert reader.execute("FETCH ALL FROM c").rowcount == count - 1


@pytest.mark.usefixtures("twins")
def test_emptying_every_table_hides_no_node(citus, topic):
    citus.coordinator.sql(
        "SELECT topics.produce(%s, 'k', 'v', partition => p) FROM generate_series(0, 3) p", topic
    )
    for table in ("route", "broadcast", "coordinator"):
        citus.coordinator.sql(f"TRUNCATE topics_cluster.{table}")
    for node in citus.nodes:
        assert node.value(f"SELECT count(*) FROM topic.{topic}") == 4


def test_other_nodes_show_only_what_the_caller_may_see(citus):
    citus.coordinator.sql("CREATE ROLE stranger LOGIN")
    for node in citus.nodes:
        for view in ("list", "partitions", "groups", "lag", "lanes", "segments", "maintenance"):
            assert with_warnings(node, f"TABLE topics.{view}", user="stranger") == ([], [])
        for query in ("TABLE topic.spread", "SELECT topics.read('spread', 1)"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                with_warnings(node, query, user="stranger")
    citus.coordinator.sql("GRANT SELECT ON topic.spread TO stranger")
    assert len(with_warnings(citus.workers[0], "TABLE topics.partitions", user="stranger")[0]) == 4
    assert with_warnings(citus.workers[0], "TABLE topics.lag", user="stranger") == ([], [])


def test_a_stopped_node_fails_only_its_own_partitions_and_shows(new_citus):
    citus = new_citus()
    coordinator = citus.coordinator
    coordinator.sql("SELECT topics.create_topic('t', 4), topics.distribute_topic('t')")
    coordinator.sql("SELECT topics.create_topic('local'), topics.create_group('t', 'g')")
    fill(coordinator, "t", 400)
    stopped = citus.owner("t", 0)
    key = coordinator.value("SELECT key FROM topic.t WHERE partition = 1 LIMIT 1")
    with coordinator.connect() as session:
        warnings = []
        session.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
        assert session.execute("SELECT count(*) FROM topic.t").fetchone() == (400,)
        stopped.stop("immediate")

        metrics = session.execute("SELECT topics.metrics()").fetchone()[0]
        assert (
            f'unreachable{{topic="t",partition="0",node="127.0.0.1:{stopped.port}"}} 1' in metrics
        )
        assert 'pg_topics_group_lag{topic="t",group="g",partition="1"}' in metrics
        assert 'pg_topics_partition_end_offset{topic="local",partition="0"} 0' in metrics
        assert sum("its partitions are left out" in warning for warning in warnings) == 1

        assert session.execute("SELECT FROM topic.t WHERE partition IN (1, 3)").rowcount > 0
        assert session.execute("SELECT FROM topic.t WHERE key = %s", [key]).rowcount > 0
        for query in ("SELECT count(*) FROM topic.t", "SELECT topics.latest('t')"):
            with pytest.raises(psycopg.OperationalError):
                session.execute(query)
        with session.transaction():
            rows = session.execute(
                "SELECT blocked_by IS NOT NULL, lag IS NULL FROM topics.partitions"
                " JOIN topics.lag USING (topic, partition) ORDER BY partition"
            ).fetchall()
            session.execute("SELECT topics.produce('t', %s, 'v')", [key])
        assert rows == [(True, True), (False, False)] * 2

        warnings.clear()
        session.execute("SELECT * FROM topics.partitions WHERE topic = 'local'")
        session.execute("SELECT topic, partitions FROM topics.list")
        assert warnings == []


def test_readers_see_each_record_once_while_a_partition_moves(citus, topic):
    fill(citus.coordinator, topic, 1000)
    queries = [
        f"SELECT count(*), sum(length(value)) FROM topic.{topic}",
        f"SELECT count(*), sum(\"offset\") FROM topics.latest('{topic}')",
    ]
    expected = [citus.coordinator.sql(query) for query in queries]

    def move_about():
        for target in [*citus.workers, *citus.workers]:
            citus.coordinator.sql(
                "CALL topics.move_partition(%s, 1, %s, %s)", topic, HOST, target.port
            )

    with ThreadPoolExecutor() as pool, citus.workers[0].connect() as worker:
        moves = pool.submit(move_about)
        while True:
            finished = moves.done()
            assert [worker.execute(query).fetchall() for query in queries] == expected
            if finished:
                break
        moves.result()


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ"])
def test_a_scan_follows_a_partition_that_moves_ahead_of_it(citus, topic, level):
    fill(citus.coordinator, topic, 1000)
    expected = citus.coordinator.sql(f"TABLE topic.{topic}")
    with citus.coordinator.connect() as reader:
        reader.execute(f"BEGIN ISOLATION LEVEL {level}; DECLARE c CURSOR FOR TABLE topic.{topic}")
        rows = reader.execute("FETCH 1 FROM c").fetchall()
        citus.coordinator.sql(
            "CALL topics.move_partition(%s, 1, %s, %s)", topic, HOST, citus.owner(topic, 0).port
        )
        assert rows + reader.execute("FETCH ALL FROM c").fetchall() == expected
        if level == "REPEATABLE READ":
            with pytest.raises(psycopg.errors.SerializationFailure):
                reader.execute("SELECT * FROM topics.read(%s, 1)", [topic])
