"""Each incident really happens, and the manual's alerts fire for a role that has only pg_monitor.

The tests put the server's clock forward, so that the alerts can keep their real limits.
"""

import itertools
import json
import re
import subprocess
from datetime import timedelta

import psycopg
import pytest
from kafka_support import Broker

from cluster import ROOT, wait_until
from prometheus import RULES, check_alerts, prometheus, promtool, samples
from shifted_clock import ShiftedCluster

MANUAL = (ROOT / "docs/monitoring.md").read_text(encoding="utf-8")
SQL_ALERTS = dict(re.findall(r"^### (\w+)\n(?:(?!^#).)*?```sql\n(.*?)```", MANUAL, re.M | re.S))
MINUTE = timedelta(minutes=1)
HOUR = timedelta(hours=1)

database_numbers = itertools.count()


class Scene:
    """Topic "t", whose group "g" has consumed all of it; an application, and a monitor."""

    def __init__(self, server, directory, database=None):
        self.server = server
        self.directory = directory
        self.name = database or f"alerts_{next(database_numbers)}"
        if not database:
            server.create_database(self.name)
        self.connect()
        self.sql("SELECT topics.create_topic('t', 2), topics.create_topic('dead')")
        self.sql("SELECT topics.create_group('t', 'g')")
        self.produce(3)
        self.consume()
        self.healthy = self.metrics()

    def connect(self):
        self.app = self.server.connect(self.name)
        self.monitor = self.server.connect(self.name, "monitor")

    def sql(self, query, *parameters):
        cursor = self.app.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else []

    def produce(self, count=1, ts="NULL"):
        self.sql(
            f"""SELECT topics.produce('t', 'secret', 'secret', partition => 0, ts => {ts})
                FROM generate_series(1, {count})"""
        )

    def consume(self, count=10_000):
        return self.sql("SELECT * FROM topics.consume('t', 'g', %s)", count)

    def nack(self):
        self.sql("SELECT topics.nack(receipt, '0', value) FROM topics.poll('t', 'g', 'm', 1)")

    def configure_group(self, **config):
        self.sql("SELECT topics.configure_group('t', 'g', %s::jsonb)", json.dumps(config))

    def metrics(self):
        return self.monitor.execute("SELECT topics.metrics()").fetchone()[0]

    def metric(self, name):
        found = samples(self.metrics()).items()
        return sum(value for series, value in found if series.startswith(f"pg_topics_{name}{{"))

    def age(self):
        return timedelta(seconds=self.metric("group_oldest_unread_seconds"))

    def pass_time(self, duration):
        """As a scrape would in that time, this has the worker do what is due after a minute."""
        spans = """SELECT (SELECT sum(o) FROM unnest(end_offsets) o) FROM topics_data.write_span
                   WHERE topic_id = 1 ORDER BY number DESC LIMIT 1"""
        ends = "SELECT sum(end_offset) FROM topics.partitions WHERE topic = 't'"
        self.server.pass_time(MINUTE)
        wait_until(lambda: self.sql(ends) == self.sql(spans), "the span of writes", timeout=10)
        self.server.pass_time(duration - MINUTE)

    def sql_alerts(self):
        return {
            name for name, query in SQL_ALERTS.items() if self.monitor.execute(query).fetchall()
        }

    def expect(self, *alerts):
        """Just these fire, in SQL and in Prometheus, where none did before the incident."""
        try:
            # The worker needs a moment for what has fallen due while the clock jumped.
            wait_until(lambda: self.sql_alerts() == set(alerts), "the alerts", timeout=10)
        except TimeoutError:
            assert self.sql_alerts() == set(alerts)
        check_alerts(self.healthy, self.metrics(), alerts, self.directory)


@pytest.fixture(scope="module")
def server():
    with ShiftedCluster() as shifted:
        shifted.sql("CREATE ROLE monitor LOGIN IN ROLE pg_monitor")
        yield shifted


@pytest.fixture
def scene(server, tmp_path):
    made = Scene(server, tmp_path)
    assert not made.sql_alerts()
    yield made
    made.app.close()
    made.monitor.close()


def test_the_rules_and_the_manual_agree(scene):
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("check", "metrics", stdin=scene.healthy.encode())
    rules = re.findall(r"alert: PgTopics(\w+)", RULES.read_text())
    assert sorted(rules) == sorted([*SQL_ALERTS, "MetricsMissing"])

    first_cells = re.findall(r"^\| (`.*?) \|", MANUAL.partition("## Prometheus")[2], re.M)
    documented = set(re.findall(r"\w+", " ".join(first_cells)))
    scene.sql("CREATE FUNCTION handle(topics.record) RETURNS void LANGUAGE sql AS ''")
    scene.sql("SELECT topics.subscribe('t', 'g', 'handle')")

    # These two take Kafka producers or Citus, whose own tests look for them.
    elsewhere = {"topic_partitioner_mismatch", "partition_unreachable"}
    assert documented == set(re.findall(r"# TYPE pg_topics_(\w+)", scene.metrics())) | elsewhere


def test_all_is_well(scene):
    """Through a quiet day, records with odd times, a retry and a short pause."""
    scene.pass_time(24 * HOUR)
    scene.expect()
    for ts in ("'2020-01-01'", "now() - interval '5 hours'", "'2999-01-01'", "NULL"):
        scene.produce(ts=ts)
        assert scene.age() < MINUTE
        scene.consume()
    scene.produce(ts="'2020-01-01'")
    scene.nack()
    scene.sql("SELECT topics.pause('t', 'g')")
    scene.expect()


@pytest.mark.parametrize(
    "ts", ["NULL", "'2020-01-01'", "'2999-01-01'", "now() + interval '9 minutes'"]
)
def test_behind(scene, ts):
    scene.produce(ts=ts)
    scene.pass_time(12 * MINUTE)
    scene.produce(ts=ts)
    assert 12 * MINUTE <= scene.age() < 13 * MINUTE
    scene.expect("GroupBehind")
    scene.consume(1)
    assert scene.age() < MINUTE


def test_ages_survive_a_restart_and_the_merging_of_spans(scene):
    steps = 40
    for _ in range(steps):
        scene.produce(ts="'2020-01-01'")
        scene.sql("CALL topics.maintain('t')")
        scene.server.pass_time(2 * MINUTE)
    assert scene.sql("SELECT count(*) FROM topics_data.write_span")[0][0] < steps * 0.7

    scene.server.restart()
    scene.connect()
    for left in range(steps, 0, -1):
        assert 0.75 < scene.age() / (2 * MINUTE * left) < 1.3
        scene.consume(1)


def test_a_rolled_back_record_does_not_age_the_next_at_its_offset(scene):
    with scene.server.connect(scene.name, autocommit=False) as other:
        other.execute("SELECT topics.append('t', 'k', 'v', partition => 0)")
        scene.pass_time(MINUTE)
        other.rollback()
    scene.pass_time(HOUR)
    scene.produce()
    assert scene.age() < MINUTE


def test_lost_records(scene):
    scene.produce(5)
    scene.sql("SELECT topics.delete_records('t', 0, -1)")
    with pytest.raises(psycopg.Error) as raised:
        scene.consume()
    assert raised.value.sqlstate == "TP002"
    assert scene.metric("group_lost_records") == 5
    scene.expect("RecordsLost")
    scene.sql("SELECT topics.seek('t', 'g', 'earliest')")
    scene.expect()


def test_lost_records_that_the_group_passes_over(scene):
    scene.configure_group(out_of_range="earliest", lanes=3)
    scene.produce(5)
    scene.sql("SELECT topics.delete_records('t', 0, -1)")
    assert scene.consume() == []
    assert scene.metric("group_lost_records") == 0
    assert scene.metric("group_skipped_records_total") == 5
    scene.expect("RecordsLost")


@pytest.mark.parametrize("nacked", [True, False], ids=["nacked", "kills its worker"])
def test_poison_record(scene, nacked):
    scene.produce()
    for _ in range(5):
        if nacked:
            scene.nack()
        else:
            scene.sql("SELECT * FROM topics.poll('t', 'g', 'm')")
    assert scene.metric("group_retrying_lanes") == 1
    scene.expect("PoisonRecord")


def test_dead_letters(scene):
    scene.configure_group(dead_letter_topic="dead", max_attempts=1)
    scene.produce()
    scene.nack()
    assert scene.metric("group_dead_letters_total") == 1
    scene.expect("DeadLetters")
    scene.pass_time(2 * HOUR)
    assert not scene.sql_alerts()


@pytest.mark.parametrize("prepared", [False, True], ids=["open", "prepared"])
def test_blocked_partition(scene, prepared):
    with scene.server.connect(scene.name) as other:
        other.execute(
            "BEGIN; SELECT topics.append('t', 'k', 'v', partition => 0, ts => '2999-01-01')"
        )
        if prepared:
            other.execute("PREPARE TRANSACTION 'forgotten'")
        scene.produce(1000)
        scene.expect()
        scene.pass_time(12 * MINUTE)
        assert scene.consume() == []
        assert scene.metric("group_lag") == 1000
        assert scene.metric("partition_blocked_records") == 1001
        scene.expect("PartitionBlocked", "GroupBehind")
        other.execute("COMMIT PREPARED 'forgotten'" if prepared else "COMMIT")
    assert len(scene.consume()) == 1001
    assert not scene.sql_alerts()


def test_paused_group(scene):
    scene.sql("SELECT topics.pause('t', 'g')")
    scene.produce()
    scene.pass_time(2 * HOUR)
    scene.expect("GroupPaused", "GroupBehind")


def test_stopped_subscription(scene):
    scene.sql("CREATE FUNCTION handle(topics.record) RETURNS void LANGUAGE sql AS ''")
    scene.sql("SELECT topics.subscribe('t', 'g', 'handle')")
    scene.expect()
    scene.monitor.close()
    scene.sql(f"ALTER DATABASE {scene.name} SET pg_topics.subscription_workers = 0")
    scene.monitor = scene.server.connect(scene.name, "monitor")
    scene.expect("SubscriptionStopped")


def test_abandoned_group(scene):
    scene.produce(2)
    scene.sql("SELECT * FROM topics.poll('t', 'g', 'm')")
    scene.pass_time(2 * HOUR)
    scene.expect("GroupAbandoned", "GroupBehind")
    scene.consume(1)
    scene.expect("GroupBehind")


def test_a_consumer_that_only_commits_offsets_is_not_abandoned(scene):
    scene.produce(2)
    scene.pass_time(2 * HOUR)
    scene.sql("SELECT topics.commit_offset('t', 'g', 0, 4)")
    scene.expect("GroupBehind")


class ShiftedBroker(ShiftedCluster, Broker):
    pass


def test_commits_of_a_kafka_client_that_is_no_member(tmp_path):
    with ShiftedBroker() as broker:
        broker.sql("CREATE ROLE monitor LOGIN IN ROLE pg_monitor")
        scene = Scene(broker, tmp_path, "postgres")
        scene.sql("GRANT SELECT ON topic.t TO guest")
        scene.configure_group(owner="guest")
        scene.produce(2)
        scene.pass_time(2 * HOUR)
        scene.expect("GroupAbandoned", "GroupBehind")
        with broker.wire() as wire:
            assert wire.commit("g", "t", 4) == 0
            scene.expect("GroupBehind")

            # The alert outlasts the log's growing past that offset.
            assert wire.commit("g", "t", 1000) == 0
            scene.expect("RecordsLost")
            scene.produce(1000)
            scene.expect("RecordsLost")


def test_late_maintenance(scene):
    scene.sql(f"ALTER DATABASE {scene.name} SET pg_topics.maintenance = off")
    workers = "SELECT FROM pg_stat_activity WHERE datname = %s AND backend_type ^@ 'pg_topics'"
    # A worker that is still starting has read the old setting, and is not yet listed.
    for _ in range(2):
        wait_until(lambda: not scene.sql(workers, scene.name), "the workers to exit")
        scene.sql("SELECT pg_sleep(0.3)")
    scene.sql("""SELECT topics.configure('t', '{"retention": "1 minute"}')""")
    scene.server.pass_time(20 * MINUTE)
    scene.expect("MaintenanceLate")


def test_disk_held(scene):
    scene.sql("SELECT topics.roll('t')")
    with scene.server.connect(scene.name) as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        scene.sql("SELECT topics.delete_records('t', 0, -1)")
        scene.sql("CALL topics.maintain('t')")
        scene.pass_time(2 * HOUR)
        scene.expect("DiskHeld")


@pytest.mark.parametrize("after", ["", 'pg_topics_collected_timestamp_seconds{database="a"} 0\n'])
def test_missing_or_stale_metrics(tmp_path, after):
    before = 'pg_topics_collected_timestamp_seconds{database="a"} 9999999\n'
    check_alerts(before, after, ["MetricsMissing"], tmp_path)


@pytest.mark.parametrize(("encoding", "label"), [("LATIN1", "café"), ("SQL_ASCII", r"caf\\xe9")])
def test_the_manuals_command_writes_utf8(server, tmp_path, encoding, label):
    name = encoding.lower()
    server.sql(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING {encoding}")
    server.sql(
        r"""CREATE EXTENSION pg_topics;
            SELECT topics.create_topic('t'), topics.create_group('t', E'caf\xe9')""",
        dbname=name,
    )
    command = re.search(r"```sh\n(.*)\n```", MANUAL)[1]
    subprocess.run(command, shell=True, check=True, cwd=tmp_path, env=server.env(name, "monitor"))
    written = (tmp_path / "pg_topics.prom").read_bytes()
    promtool("check", "metrics", stdin=written)
    assert f'group="{label}"' in written.decode("utf-8")


def test_dashboard(cluster, database, db, tmp_path):
    """A real Prometheus scrapes the metrics, and every query of the dashboard finds data."""
    dashboard = json.loads((ROOT / "monitoring/dashboard.json").read_text())
    variables = [v for v in dashboard["templating"]["list"] if v["type"] == "query"]
    group = 'a "b"\\\nc'
    db.execute("SELECT topics.create_topic('t', 2), topics.create_group('t', %s)", [group])

    def collect():
        db.execute("SELECT topics.produce('t', 'k', 'v')")
        return db.execute("SELECT topics.metrics()").fetchone()[0]

    def expand(query):
        for variable in variables:
            query = query.replace(f"${variable['name']}", variable["allValue"])
        return query.replace("$__rate_interval", "1m")

    with prometheus(collect, tmp_path) as call:
        wait_until(
            lambda: call("query", {"query": "count_over_time(up[1m]) > 2"})["result"], "scrapes"
        )
        values = {}
        for variable in variables:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            values[variable["name"]] = call(f"label/{label}/values", {"match[]": expand(series)})
        assert values == {"topic": ["t"], "group": [group]}

        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                found = call("query", {"query": expand(target["expr"])})["result"]
                assert found, panel["title"]
                assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) == set(
                    found[0]["metric"]
                )
        assert {rule["health"] for rule in call("rules")["groups"][0]["rules"]} == {"ok"}
