"""Groups, subscriptions and the other functions on a distributed topic."""

import itertools

import psycopg
import pytest
from psycopg.types.json import Jsonb

from citus import HOST
from cluster import ROOT, wait_until
from doc_examples import check_examples, find_examples

pytestmark = pytest.mark.slow

numbers = itertools.count()


def as_app(node, query, *parameters):
    with node.connect(user="app") as app:
        cursor = app.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else None


def sqlstate(node, query, *parameters):
    with pytest.raises(psycopg.Error) as caught:
        as_app(node, query, *parameters)
    assert caught.value.diag.message_hint
    return caught.value.sqlstate


def fill(citus, topic, count=40):
    citus.coordinator.sql(
        "SELECT topics.produce(%s, 'k' || i, 'v', partition => i %% 4)"
        " FROM generate_series(1, %s) i",
        topic,
        count,
    )


def lag(node, topic):
    return [
        row[0]
        for row in node.sql("SELECT lag FROM topics.lag WHERE topic = %s ORDER BY partition", topic)
    ]


def another_topic(citus, distributed=True):
    name = f"other_{next(numbers)}"
    as_app(citus.coordinator, "SELECT topics.create_topic(%s, 3)", name)
    if distributed:
        as_app(citus.coordinator, "SELECT topics.distribute_topic(%s)", name)
    return name


def test_a_group_made_by_first_use_is_seen_and_changed_from_any_node(citus, topic):
    fill(citus, topic)
    first, second = citus.owner(topic, 0), citus.owner(topic, 1)
    assert len(as_app(first, "SELECT * FROM topics.consume(%s, 'g')", topic)) == 20
    assert [lag(node, topic) for node in citus.nodes] == [[0, 10, 0, 10]] * 3

    as_app(citus.coordinator, "SELECT topics.pause(%s, 'g')", topic)
    assert as_app(second, "SELECT * FROM topics.consume(%s, 'g')", topic) == []
    as_app(second, "SELECT topics.resume(%s, 'g')", topic)
    moved = as_app(second, "SELECT * FROM topics.seek(%s, 'g', 'latest')", topic)
    assert moved == [(0, 10, 10), (1, 0, 10), (2, 10, 10), (3, 0, 10)]
    assert as_app(first, "SELECT * FROM topics.seek(%s, 'g', 'earliest', 1)", topic) == [(1, 10, 0)]
    with first.connect(user="app") as app, app.transaction(force_rollback=True):
        app.execute("SELECT topics.seek(%s, 'g', 'earliest')", [topic])
    assert lag(citus.coordinator, topic) == [0, 10, 0, 0]
    as_app(citus.coordinator, "SELECT topics.drop_group(%s, 'g')", topic)
    assert lag(first, topic) == []


def test_a_group_can_be_dropped_after_its_role_has_lost_the_topic(citus, topic):
    role = f"{topic}_reader"
    citus.coordinator.sql(f"CREATE ROLE {role} LOGIN")
    citus.coordinator.sql(f"GRANT SELECT ON topic.{topic} TO {role}")
    with citus.workers[0].connect(user=role) as reader:
        reader.execute("SELECT topics.consume(%s, 'g')", [topic])
    citus.coordinator.sql(f"REVOKE SELECT ON topic.{topic} FROM {role}")
    as_app(citus.coordinator, "SELECT topics.drop_group(%s, 'g')", topic)
    assert lag(citus.coordinator, topic) == []


def test_an_owner_commits_an_offset_without_the_other_nodes(citus, topic):
    fill(citus, topic)
    with citus.owner(topic, 0).connect(user="app") as app:
        app.execute("SELECT topics.consume(%s, 'g', 1)", [topic])
        sent = []
        app.execute("SET citus.log_remote_commands = on")
        app.add_notice_handler(lambda notice: sent.append(notice.message_primary))
        app.execute("SELECT topics.commit_offset(%s, 'g', 0, 10)", [topic])
    assert sent == []
    as_app(citus.owner(topic, 1), "SELECT topics.commit_offset(%s, 'g', 1, 10)", topic)
    assert lag(citus.coordinator, topic)[:2] == [0, 0]


def test_retain_unread_waits_for_a_group_that_only_another_node_has(citus, topic):
    coordinator = citus.coordinator
    config = Jsonb({"retention": "1ms", "retain_unread": True})
    as_app(citus.owner(topic, 0), "SELECT topics.consume(%s, 'g')", topic)
    as_app(coordinator, "SELECT topics.configure(%s, %s)", topic, config)
    fill(citus, topic)

    def kept():
        coordinator.sql("SELECT topics.roll(%s)", topic)
        coordinator.sql("CALL topics.maintain(%s)", topic)
        return coordinator.value(f"SELECT count(*) FROM topic.{topic}")

    assert kept() == 40
    as_app(coordinator, "SELECT topics.drop_group(%s, 'g')", topic)
    wait_until(lambda: kept() == 0, "retention", 30)


def test_a_time_reaches_another_node_whatever_the_date_style(citus, topic):
    with citus.workers[0].connect(user="app") as app:
        # This style writes the zone as IST, which is read as Israel's.
        app.execute("SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'")
        app.execute("SELECT topics.schedule(%s, 'k', 'v', '2100-01-02 00:00+00')", [topic])
    query = "SELECT deliver_at = '2100-01-02 00:00+00' FROM topics.scheduled WHERE topic = %s"
    assert citus.coordinator.value(query, topic)


def test_members_share_only_their_nodes_lanes(citus, topic):
    fill(citus, topic)
    node = citus.owner(topic, 0)
    for member in ("a", "b", "a", "b"):
        as_app(node, "SELECT * FROM topics.poll(%s, 'g', %s)", topic, member)
    members = citus.coordinator.sql(
        "SELECT partitions FROM topics.members WHERE topic = %s ORDER BY 1", topic
    )
    assert members == [([0],), ([2],)]


def test_a_node_that_owns_nothing_says_so_once(citus, topic):
    with citus.coordinator.connect(user="app") as app:
        codes = []
        app.add_notice_handler(lambda notice: codes.append(notice.sqlstate))
        for _ in range(2):
            assert app.execute("SELECT * FROM topics.consume(%s, 'g')", [topic]).fetchall() == []
    assert codes.count("TP005") == 1


def test_a_named_partition_leads_to_its_owner_or_says_where_that_is(citus, topic):
    fill(citus, topic)
    stranger = citus.owner(topic, 1)
    as_app(stranger, "SELECT topics.create_group(%s, 'g')", topic)
    assert as_app(stranger, "SELECT topics.delete_records(%s, 0, 4)", topic) == [(4,)]
    assert citus.coordinator.value(f"SELECT count(*) FROM topic.{topic}") == 36
    assert sqlstate(stranger, "SELECT topics.read(%s, 0, 1)", topic) == "TP002"
    assert sqlstate(stranger, "SELECT topics.read(%s, 4)", topic) == "22023"
    for call in ("skip(%s, 'g', 0, 5)", "check_position(%s, 0, 1, 1)", "timeline_end(%s, 0, 1)"):
        assert sqlstate(stranger, f"SELECT topics.{call}", topic) == "TP005"
    for call in ("resize(%s, 8)", "last_sequence(%s, 'p')"):
        assert sqlstate(stranger, f"SELECT topics.{call}", topic) == "0A000"
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        stranger.sql(f"""SELECT * FROM topics.export WHERE request = '{{"topic": "{topic}"}}'""")


def test_workers_reach_the_partitions_that_stayed_on_the_coordinator(citus):
    name = another_topic(citus, distributed=False)
    as_app(citus.coordinator, "SELECT topics.produce(%s, 'k', 'before', partition => 0)", name)
    as_app(citus.coordinator, "SELECT topics.distribute_topic(%s)", name)
    as_app(citus.workers[0], "SELECT topics.produce(%s, 'k', 'after', partition => 0)", name)
    assert as_app(citus.workers[1], f"SELECT value FROM topic.{name}") == [("before",), ("after",)]


def test_scheduled_records_have_one_id_on_all_nodes(citus, topic):
    first, second = citus.workers
    later = "SELECT topics.schedule(%s, 'k', 'never', now() + interval '1 day', id => 'x')"
    for node in citus.nodes:
        assert as_app(node, later, topic) == [("x",)]
    for node in citus.nodes:
        assert as_app(node, "SELECT id FROM topics.scheduled WHERE topic = %s", topic) == [("x",)]
    assert as_app(second, "SELECT topics.unschedule(%s, 'x')", topic) == [(True,)]
    as_app(first, "SELECT topics.schedule(%s, 'k', 'due', now())", topic)
    assert wait_until(
        lambda: as_app(second, f"SELECT value FROM topic.{topic}"), "delivery", 30
    ) == [("due",)]


def test_a_trigger_on_a_shard_can_schedule_in_a_transaction_that_spans_nodes(citus, topic):
    with citus.coordinator.connect() as db:
        db.execute(f"CREATE TABLE {topic} (k int); SELECT create_distributed_table('{topic}', 'k')")
        db.execute(
            f"""CREATE FUNCTION {topic}() RETURNS trigger LANGUAGE plpgsql AS $$
                BEGIN PERFORM topics.schedule('{topic}', NEW.k::text, 'v', now()); RETURN NULL; END
                $$"""
        )
        db.execute("SET citus.enable_unsafe_triggers = on")
        db.execute(
            f"CREATE TRIGGER t AFTER INSERT ON {topic} FOR EACH ROW EXECUTE FUNCTION {topic}()"
        )
        db.execute(f"INSERT INTO {topic} SELECT generate_series(1, 20)")
    count = f"SELECT count(*) FROM topic.{topic}"
    wait_until(lambda: citus.coordinator.value(count) == 20, "delivery", 30)


def test_subscriptions_run_everywhere_with_dead_letters_redrive_and_erase(citus, topic):
    coordinator = citus.coordinator
    output, letters = another_topic(citus), another_topic(citus)
    handler = f"""CREATE OR REPLACE FUNCTION pass_on(r topics.record) RETURNS void
        LANGUAGE plpgsql AS $$
        BEGIN
            IF r.key LIKE %s THEN RAISE 'not this one'; END IF;
            PERFORM topics.produce('{output}', r.key, r.value);
        END $$"""
    as_app(coordinator, handler % "'k1_'")
    subscribe = "SELECT topics.subscribe(%s, 'g', 'pass_on', %s)"
    local = Jsonb({"dead_letter_topic": another_topic(citus, distributed=False)})
    with pytest.raises(psycopg.Error, match=r"one node only|does not exist"):
        as_app(coordinator, subscribe, topic, local)
    as_app(coordinator, subscribe, topic, Jsonb({"dead_letter_topic": letters, "max_attempts": 1}))
    fill(citus, topic)

    def counts():
        return [
            coordinator.value(f"SELECT count(*) FROM topic.{name}") for name in (output, letters)
        ]

    wait_until(lambda: counts() == [30, 10], "the handlers", 60)
    status = "SELECT dead_letters, handler_state FROM topics.groups WHERE topic = %s"
    assert coordinator.sql(status, topic) == [(10, "running")]

    for key in ("k11", "k12"):
        assert as_app(citus.workers[0], "SELECT topics.erase(%s, %s)", topic, key) == [(1,)]
    assert counts() == [30, 8]

    as_app(coordinator, handler % "''")
    redrive = "SELECT topics.redrive(%s, 'g', %s)"
    assert [as_app(node, redrive, topic, 5) for node in citus.nodes] == [[(5,)], [(3,)], [(0,)]]
    wait_until(lambda: counts() == [38, 8], "the redriven records", 60)
    as_app(citus.workers[1], "SELECT topics.unsubscribe(%s, 'g')", topic)
    assert coordinator.sql(status, topic) == [(10, None)]


def test_erase_takes_the_transactions_own_records(citus, topic):
    with citus.coordinator.connect(user="app") as app:
        with app.transaction():
            app.execute(
                "SELECT topics.produce(%s, 'k', 'v', partition => p) FROM generate_series(0, 3) p",
                [topic],
            )
            assert app.execute("SELECT topics.erase(%s, 'k')", [topic]).fetchone() == (4,)
        assert app.execute(f"TABLE topic.{topic}").fetchall() == []


def test_erase_takes_an_own_record_in_any_partition(citus, topic):
    for partition in range(4):
        with citus.coordinator.connect(user="app") as app, app.transaction():
            app.execute("SELECT topics.produce(%s, 'k', 'v', partition => %s)", [topic, partition])
            assert app.execute("SELECT topics.erase(%s, 'k')", [topic]).fetchone() == (1,)


def test_maintain_erases_on_a_node_that_has_given_up_its_partitions(new_citus):
    citus = new_citus(settings={"pg_topics.maintenance": "off"})
    coordinator = citus.coordinator
    coordinator.sql(
        """SELECT topics.create_topic('t', 1, config => '{"compression": "none"}'),
           topics.distribute_topic('t')"""
    )
    coordinator.sql("SELECT topics.produce('t', 'secret', 'v')")
    source = citus.owner("t", 0)
    [target] = (worker for worker in citus.workers if worker is not source)
    coordinator.sql("CALL topics.move_partition('t', 0, %s, %s)", HOST, target.port)

    def is_on_disk():
        tables = source.sql("SELECT id FROM topics_data.segment WHERE unlinked_at IS NULL")
        search = "SELECT FROM topics_data.segment_{} WHERE position('secret' IN batch) > 0"
        return any(source.value(f"SELECT EXISTS ({search.format(id)})") for (id,) in tables)

    coordinator.sql("SELECT topics.erase('t', 'secret')")
    assert is_on_disk()
    citus.add_worker()
    coordinator.sql("CALL topics.maintain('t')")
    assert not is_on_disk()


def test_maintain_reaches_every_owner(new_citus):
    citus = new_citus(settings={"pg_topics.maintenance": "off"})
    citus.coordinator.sql(
        """SELECT topics.create_topic('t', 4, config => '{"retention": "1ms"}'),
           topics.distribute_topic('t')"""
    )
    fill(citus, "t")
    citus.coordinator.sql("SELECT topics.roll('t')")
    assert citus.coordinator.value("SELECT count(*) FROM topic.t") == 40
    citus.coordinator.sql("CALL topics.maintain('t')")
    assert citus.coordinator.value("SELECT count(*) FROM topic.t") == 0


def test_changes_of_roles_leave_the_nodes_in_agreement(citus):
    coordinator = citus.coordinator
    coordinator.sql(
        "CREATE ROLE leaver LOGIN; CREATE ROLE heir; GRANT CREATE ON SCHEMA topic TO leaver"
    )
    with coordinator.connect(user="leaver") as leaver:
        leaver.execute("SELECT topics.create_topic('left', 2), topics.distribute_topic('left')")
        leaver.execute("SELECT topics.create_group('left', 'g')")

    def owners():
        query = """SELECT l.owner::text, g.owner::text FROM topics_report.node_list l
                   LEFT JOIN topics_report.node_groups g USING (topic) WHERE topic = 'left'"""
        return [node.sql(query) for node in citus.nodes]

    coordinator.sql("ALTER ROLE leaver RENAME TO gone")
    assert owners() == [[("gone", "gone")]] * 3
    coordinator.sql("REASSIGN OWNED BY gone TO heir")
    assert owners() == [[("heir", "gone")]] * 3
    coordinator.sql("SELECT topics.reassign_groups('gone', 'app')")
    assert owners() == [[("heir", "app")]] * 3
    coordinator.sql("SELECT topics.reassign_groups('app', 'gone')")
    coordinator.sql("DROP OWNED BY gone")
    assert owners() == [[("heir", None)]] * 3
    coordinator.sql("DROP OWNED BY heir")
    assert owners() == [[]] * 3
    coordinator.sql("DROP ROLE gone, heir")


def test_the_manuals_examples_run(citus):
    examples = find_examples((ROOT / "docs/citus.md").read_text(encoding="utf-8"))
    assert check_examples(examples, citus.coordinator.env()) == []
    wait_until(lambda: citus.coordinator.value("SELECT count(*) FROM topic.shipments") == 3, "ship")
