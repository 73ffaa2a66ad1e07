"""Dumps of every kind give working topics, or say what is missing."""

import itertools
import re
import subprocess
from pathlib import Path

import psycopg
import pytest

from cluster import Cluster, process_status, wait_until
from populated import ROLES, carry_on, describe, pg_upgrade, populate

numbers = itertools.count()


@pytest.fixture(scope="module")
def server():
    """Its database "source" is populated, and no test changes it."""
    with Cluster({"pg_topics.maintenance": "off"}) as cluster:
        cluster.sql(ROLES)
        cluster.create_database("source")
        populate(cluster, "source")
        yield cluster


def empty(server, options=""):
    name = f"copy_{next(numbers)}"
    server.sql(f"CREATE DATABASE {name} {options}")
    return name


def copy_of_source(server):
    return empty(server, "TEMPLATE source")


def dump(server, database, *options):
    text = server.client("pg_dump", *options, database).stdout
    return re.sub(r"(?m)^\\(un)?restrict .*", "", text)


def load(server, database, text, *options, check=True):
    stop = ["-v", "ON_ERROR_STOP=1"] if check else []
    return server.client("psql", "-Xq", *stop, *options, "-d", database, input=text, check=check)


@pytest.mark.parametrize(
    "options",
    [[], ["--inserts"], ["--column-inserts", "--rows-per-insert=3"], ["-O", "-x"]],
    ids=str,
)
def test_plain_dump_gives_everything(server, options):
    copy, owners = empty(server), "-O" not in options
    assert load(server, copy, dump(server, "source", *options)).stderr == ""
    assert describe(server, copy, owners=owners) == describe(server, "source", owners=owners)
    if owners:
        assert dump(server, copy, "-s") == dump(server, "source", "-s")
    carry_on(server, copy, owners=owners)


@pytest.mark.parametrize(
    "restores",
    [
        [["-j3"]],
        [["-1"]],
        [[], ["--clean"]],
        [["-s"], ["-a", "--disable-triggers"]],
        [["-s"], ["-a", "--disable-triggers", "-j3"]],
        [["--section=pre-data"], ["--section=data"], ["--section=post-data"]],
    ],
    ids=str,
)
def test_archive_gives_everything(server, tmp_path, restores):
    copy = empty(server)
    server.client("pg_dump", "-Fd", "-j2", "--no-sync", "-f", tmp_path / "dump", "source")
    for options in restores:
        server.client("pg_restore", "-e", "-d", copy, *options, tmp_path / "dump")
    assert describe(server, copy) == describe(server, "source")
    carry_on(server, copy)


def test_restore_with_triggers_off_for_the_session(server):
    copy = empty(server)
    load(server, copy, "SET session_replication_role = replica;" + dump(server, "source"))
    assert describe(server, copy) == describe(server, "source")


def test_schema_gives_empty_working_topics_to_an_ordinary_role(server):
    template = empty(server)
    server.sql("CREATE EXTENSION pg_topics", dbname=template)
    copy = empty(server, f"TEMPLATE {template} OWNER keeper")
    load(
        server,
        copy,
        dump(server, "source", "-s", "-x", "-O", "--no-comments"),
        "-U",
        "keeper",
        "-1",
    )

    settings = "SELECT topic, partitions, key_type, value_type, config FROM topics.list ORDER BY 1"
    assert server.sql(settings, dbname=copy) == server.sql(settings, dbname="source")
    with server.connect(copy, "keeper") as db:
        assert db.execute("SELECT max(end_offset) FROM topics.partitions").fetchone() == (0,)
        groups = """SELECT group_name, owner::text, lanes, config->>'dead_letter_topic'
            FROM topics.groups ORDER BY 1"""
        assert db.execute(groups).fetchall() == [
            ("billing", "reader", 2, None),
            ("paused", "keeper", 1, None),
            ("workers", "keeper", 1, "dead"),
        ]
        db.execute("INSERT INTO items VALUES (7, 'seven')")
        assert db.execute("SELECT key FROM topics.consume('changes', 'g')").fetchall() == [("7",)]
        db.execute("SELECT topics.create_topic('another'), topics.create_topic(repeat('long', 61))")


def test_schema_text_follows_the_definition_and_nothing_else(server):
    copy = copy_of_source(server)
    before = dump(server, copy, "-s")
    assert "topics_data.segment" not in before
    for step in (
        "SELECT topics.produce('prices', 'k1', 'v'), topics.roll('prices')",
        "CALL topics.maintain()",
        "SELECT count(*) FROM topics.consume('prices', 'made by its first use')",
        "SELECT topics.seek('orders', 'billing', 'earliest'), topics.resume('orders', 'paused')",
    ):
        server.sql(step, dbname=copy)
    assert dump(server, copy, "-s") == before

    for change, text in {
        "topics.resize('jobs', 7)": "partitions '7'",
        """topics.configure('jobs', '{"retention": "9 days"}')""": "9 days",
        "topics.create_group('jobs', 'it''s \"odd\"')": "it''s ",
        """topics.configure_group('jobs', 'workers', '{"max_attempts": 77}')""": ": 77",
    }.items():
        server.sql(f"SELECT {change}", dbname=copy)
        assert text not in before
        assert text in dump(server, copy, "-s")
    text, again = dump(server, copy, "-s"), empty(server)
    load(server, again, text)
    assert dump(server, again, "-s") == text
    server.sql("SELECT topics.drop_group('jobs', 'workers')", dbname=copy)
    assert "workers" not in dump(server, copy, "-s", "-t", "topic.jobs")


def test_groups_made_at_once_are_all_in_the_definition(server):
    copy = copy_of_source(server)
    create = "SELECT topics.create_group('dead', %s)"
    with server.connect(copy, autocommit=False) as first:
        first.execute(create, ["first"])
        second = subprocess.Popen(["psql", "-Xqc", create % "'second'", server.dsn(copy)])
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
        wait_until(lambda: server.sql(waiting), "the second to wait")
    assert second.wait() == 0
    assert '{"first": {"owner": "postgres"}, "second"' in dump(server, copy, "-s")


def test_data_into_a_topic_that_a_capture_has_written(server):
    copy = empty(server)
    load(server, copy, dump(server, "source", "-s"))
    errors = load(server, copy, dump(server, "source", "-a"), check=False).stderr
    assert 'topic "changes" cannot take the dump\'s records' in errors
    assert "--disable-triggers" in errors
    assert server.sql("TABLE items", dbname=copy) == [(1, "one")]
    assert server.sql("SELECT topics.produce('jobs', 'k', 'v')", dbname=copy) == [(0,)]


def test_data_into_a_topic_of_other_types(server):
    copy = empty(server)
    load(server, copy, dump(server, "source", "-s"))
    server.sql("SELECT topics.set_types('jobs', value_type => 'jsonb')", dbname=copy)
    data = dump(server, "source", "-a", "--disable-triggers")
    assert "Its types or its partitioner differ" in load(server, copy, data, check=False).stderr


def test_restored_records_expire_without_a_first_use(server, new_cluster):
    source, other = copy_of_source(server), new_cluster()
    server.sql(
        """SELECT topics.configure('prices', '{"cleanup": "delete", "retention": "1 ms"}')""",
        dbname=source,
    )
    other.create_database("copy", extension=False)
    load(other, "copy", dump(server, source, "-O", "-x"))
    expired = "SELECT 1 FROM topics_data.topic WHERE name = 'prices' AND start_offsets = '{50}'"
    wait_until(lambda: other.sql(expired, dbname="copy"), "retention", timeout=30)


def test_missing_roles(server, new_cluster):
    other = new_cluster()
    other.create_database("copy", extension=False)
    load(other, "copy", dump(server, "source", "-O", "-x"))
    assert describe(other, "copy", owners=False) == describe(server, "source", owners=False)
    assert other.sql("SELECT DISTINCT owner::text FROM topics.groups", dbname="copy") == [
        ("postgres",)
    ]
    carry_on(other, "copy", owners=False)


def test_partial_dumps(server):
    copy = empty(server)
    server.sql("CREATE EXTENSION pg_topics", dbname=copy)
    errors = load(server, copy, dump(server, "source", "-t", "items"), check=False).stderr
    assert 'to topic "changes", which does not exist' in errors
    server.sql("INSERT INTO items VALUES (2)", dbname=copy)

    copy = empty(server)
    load(server, copy, dump(server, "source", "--exclude-table-data=topics_data.*"))
    server.sql("INSERT INTO items VALUES (2)", dbname=copy)
    assert server.sql("TABLE operations", dbname=copy) == [("2", "insert")]

    copy = empty(server)
    warnings = load(server, copy, dump(server, "source", "-T", "topic.prices")).stderr
    assert 'topic "prices" does not exist, so its records and groups are not restored' in warnings
    assert server.value("SELECT count(*) FROM topic.jobs", dbname=copy) == 4


def test_clean_over_a_newer_topic(server):
    copy = copy_of_source(server)
    server.sql(
        "SELECT topics.create_topic('newer'), topics.produce('newer', 'k', 'v')", dbname=copy
    )
    errors = load(
        server, copy, dump(server, "source", "--clean", "--if-exists"), check=False
    ).stderr
    assert re.findall("ERROR: +(.*)", errors) == [
        "cannot drop extension pg_topics because other objects depend on it"
    ]
    assert server.value("SELECT value FROM topic.newer", dbname=copy) == "v"
    server.sql("SELECT topics.drop_topic('newer')", dbname=copy)
    assert describe(server, copy) == describe(server, "source")
    carry_on(server, copy)


@pytest.mark.parametrize(
    "grant",
    [
        "GRANT pg_read_all_data TO {0}",
        """GRANT SELECT ON ALL TABLES IN SCHEMA public, topic, topics, topics_data TO {0};
        GRANT SELECT ON ALL SEQUENCES IN SCHEMA public, topics_data TO {0};
        ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {0}""",
    ],
    ids=["pg_read_all_data", "all tables"],
)
def test_backup_role_keeps_working_after_a_roll(server, grant):
    source, copy, role = copy_of_source(server), empty(server), f"backup_{next(numbers)}"
    server.sql(f"CREATE ROLE {role} LOGIN; {grant.format(role)}", dbname=source)
    server.sql("SELECT topics.roll('orders')", dbname=source)
    load(server, copy, dump(server, source, "-U", role))
    assert describe(server, copy) == describe(server, source)


def test_strangers_can_neither_dump_nor_restore_records(server):
    with server.connect("source", "reader") as db:
        assert db.execute("TABLE topics_data.dump").fetchall() == []
        for query in ("SELECT topics_data.dump_batches(1)", "SELECT topics_data.dump_catalog()"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                db.execute(query)
    copy = empty(server, "TEMPLATE source OWNER keeper")
    with server.connect(copy, "keeper") as db, pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute("INSERT INTO topics_data.dump VALUES ('dead', 'begin', '{}')")


def test_interrupted_restore_of_inserts_can_be_repeated(server):
    copy = empty(server)
    load(server, copy, dump(server, "source", "-s"))
    rows = re.findall(
        r"(?m)^INSERT INTO topics_data.dump VALUES \('orders'.*",
        dump(server, "source", "-a", "--inserts"),
    )
    load(server, copy, "\n".join(rows[:4]))
    for query in ("SELECT topics.produce('orders', 'k', '1')", "TABLE topic.orders"):
        with pytest.raises(psycopg.Error, match="restore"):
            server.sql(query, dbname=copy)
    server.sql("CALL topics.maintain()", dbname=copy)
    server.sql("SELECT topics.metrics()", dbname=copy)

    damaged = re.sub(r"(\\x[0-9a-f]*)[0-9a-f]{2}'", r"\1'", "\n".join(rows))
    assert "damaged or out of order" in load(server, copy, damaged, "-1", check=False).stderr
    load(server, copy, "\n".join(rows))
    assert server.sql("TABLE topic.orders", dbname=copy) == server.sql(
        "TABLE topic.orders", dbname="source"
    )


def test_dump_takes_its_snapshot_through_rolls_and_drops(server):
    source, copy = copy_of_source(server), empty(server)
    before = describe(server, source)
    with server.connect(source, autocommit=False) as holder:
        holder.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        [(snapshot,)] = holder.execute("SELECT pg_export_snapshot()")
        schema = dump(server, source, "-s")
        for step in (
            "SELECT topics.produce('prices', 'k1', 'v'), topics.roll('prices')",
            "SELECT topics.delete_records('orders', 0, -1), topics.drop_topic(repeat('long', 60))",
            "CALL topics.maintain()",
        ):
            server.sql(step, dbname=source)
        data = dump(server, source, "-a", "--disable-triggers", f"--snapshot={snapshot}")
    load(server, copy, schema + data)
    assert describe(server, copy) == before


def test_locks_and_memory_do_not_grow_with_segments(server):
    source = empty(server)
    with server.connect(source) as db:
        db.execute("CREATE EXTENSION pg_topics; SELECT topics.create_topic('t')")
        for _ in range(60):
            db.execute(
                """SELECT topics.produce('t', NULL, string_agg(md5(random()::text), '')),
                topics.roll('t') FROM generate_series(1, 30000)"""
            )
    with server.connect(source) as db, db.transaction(), db.cursor("rows") as rows:
        rows.execute(
            "SELECT length(topics_data.dump_batches(segment)) FROM topics_data.dump_catalog()"
        )
        pid, locks, memory = db.info.backend_pid, [], []
        while rows.fetchmany(20):
            locks.append(server.value("SELECT count(*) FROM pg_locks WHERE pid = %s", pid))
            memory.append(int(process_status(pid)["RssAnon"].split()[0]))
    assert len(locks) > 20
    assert max(locks) - min(locks) <= 2
    assert max(memory) - memory[0] < 4096


def test_topic_of_another_extension(server):
    share = Path(
        subprocess.check_output([server.bindir / "pg_config", "--sharedir"], text=True).strip()
    )
    (share / "extension/with_topic.control").write_text(
        "default_version = 1\nrequires = pg_topics\n"
    )
    (share / "extension/with_topic--1.sql").write_text(
        "SELECT topics.create_topic('theirs'); SELECT topics.produce('theirs', 'k', 'seed');"
    )
    source, copy = empty(server), empty(server)
    server.sql("CREATE EXTENSION with_topic CASCADE", dbname=source)
    server.sql("SELECT topics.produce('theirs', 'k', 'later')", dbname=source)
    load(server, copy, dump(server, source))
    assert server.sql("SELECT value FROM topic.theirs", dbname=copy) == [("seed",), ("later",)]
    server.sql("DROP EXTENSION with_topic", dbname=copy)
    assert server.sql("TABLE topics.list", dbname=copy) == []


@pytest.mark.parametrize("first", ["topics.create_topic('jobs')", "topics.drop_topic('jobs')"])
def test_table_dropped_with_event_triggers_off(server, first):
    copy = copy_of_source(server)
    server.sql(
        """ALTER EVENT TRIGGER pg_topics_after_drop DISABLE; DROP FOREIGN TABLE topic.jobs;
        ALTER EVENT TRIGGER pg_topics_after_drop ENABLE ALWAYS""",
        dbname=copy,
    )
    with server.connect(copy, "keeper") as db:
        db.execute(f"SELECT {first}")
        db.execute("SELECT topics.create_topic('jobs', if_not_exists => true)")
        assert db.execute(
            """SELECT "offset" FROM topics.append('jobs', 'k', 'v')"""
        ).fetchone() == (0,)
        assert db.execute("SELECT 1 FROM topics.groups WHERE topic = 'jobs'").fetchall() == []


COLUMNS = '(partition int, "offset" bigint, key text, value text, headers jsonb, ts timestamptz)'


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (f"CREATE FOREIGN TABLE topic.x {COLUMNS} SERVER pg_topics", 'no option "partitions"'),
        (
            f"CREATE FOREIGN TABLE x {COLUMNS} SERVER pg_topics OPTIONS (partitions '1')",
            "cannot rename or move",
        ),
        *(
            (
                f"CREATE FOREIGN TABLE topic.x {COLUMNS} SERVER pg_topics OPTIONS ({options})",
                message,
            )
            for options, message in {
                "partitions '0'": "partitions",
                "topic 'y'": "not named after",
                "lanes '2'": "is unknown",
                "config '[]'": "not a JSON object",
                """config '{"retention": "6M"}'""": "minutes or months",
                """groups '{"g": {"filter": "$$"}}'""": "filter|jsonpath",
                """groups '{"g": 1}'""": "JSON object",
            }.items()
        ),
        ("ALTER FOREIGN TABLE topic.jobs OPTIONS (SET partitions '9')", "topics.configure"),
    ],
)
def test_bad_definitions(server, statement, message):
    with server.connect("source", "keeper") as db, pytest.raises(psycopg.Error, match=message):
        db.execute(statement)


@pytest.mark.parametrize(
    "statement",
    [
        "REFRESH MATERIALIZED VIEW topics_data.stored_cursor",
        "REFRESH MATERIALIZED VIEW {segment} WITH NO DATA",
        "TRUNCATE {segment}",
        "DELETE FROM {segment}",
        "DROP MATERIALIZED VIEW {segment}",
        "ALTER SCHEMA topics_report RENAME TO other",
    ],
)
def test_not_even_a_superuser_breaks_the_storage_by_accident(server, statement):
    segment = server.value("SELECT max(relation::text) FROM topics.segments", dbname="source")
    with pytest.raises(psycopg.Error, match=r"cannot|is not a table"):
        server.sql(statement.format(segment=segment), dbname="source")


def test_only_the_dump_is_an_ordinary_table(server):
    tables = "SELECT tablename FROM pg_tables WHERE schemaname LIKE 'topic%'"
    assert server.sql(tables, dbname="source") == [("dump",)]


def test_pg_upgrade(new_cluster):
    old, new = new_cluster(), new_cluster()
    old.sql(ROLES)
    populate(old)
    old.restart({"pg_topics.maintenance": "off"})
    before, schema = describe(old), dump(old, "postgres", "-s")
    pg_upgrade(old, new)
    assert describe(new) == before
    assert dump(new, "postgres", "-s") == schema
    new.create_database("copy", extension=False)
    load(new, "copy", dump(new, "postgres"))
    assert describe(new, "copy") == before
    carry_on(new)


def test_dump_from_a_standby_with_other_settings(server):
    copy = empty(server)
    settings = "-c datestyle=German -c timezone=Asia/Kathmandu -c bytea_output=escape"
    with server.standby() as standby:
        text = dump(standby, f"dbname=source options='{settings}'", "-E", "LATIN1")
    load(server, copy, text)
    assert describe(server, copy) == describe(server, "source")
    carry_on(server, copy)


def test_extension_whose_creator_is_no_longer_a_superuser(server):
    source, copy = empty(server), empty(server)
    server.sql("CREATE ROLE installer SUPERUSER")
    for database in (source, copy):
        server.sql("SET ROLE installer; CREATE EXTENSION pg_topics", dbname=database)
    server.sql("ALTER ROLE installer NOSUPERUSER")
    server.sql(
        """SELECT topics.create_topic('t'), topics.create_group('t', 'g');
        SELECT topics.resize('t', 2); SELECT topics.produce('t', 'k', 'v')""",
        dbname=source,
    )
    load(server, copy, dump(server, source, "-s"))
    load(server, copy, dump(server, source, "-a", "--disable-triggers"))
    assert server.value("SELECT value FROM topics.consume('t', 'g')", dbname=copy) == "v"


def test_session_that_may_not_use_views(db):
    if not db.execute("SELECT FROM pg_settings WHERE name ~ '^restrict_nonsystem'").rowcount:
        pytest.skip("this minor release lacks the setting")
    db.execute("SET restrict_nonsystem_relation_kind = 'view'")
    db.execute("SELECT topics.create_topic('t'), topics.produce('t', 'k', 'v')")
    assert db.execute("SELECT value FROM topics.consume('t', 'g')").fetchall() == [("v",)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("produce('t', 'k', 'v')", "create_group('t', 'g')"),
        ("create_group('t', 'g')", "produce('t', 'k', 'v')"),
        ("create_group('t', 'g')", "resize('t', 2)"),
        ("append('t', 'k', 'v')", """configure('t', '{"retention": "2 days"}')"""),
    ],
)
@pytest.mark.parametrize(
    "waiter", ["resize('t', 3)", """configure('t', '{"cleanup": "delete"}')"""]
)
def test_changes_of_a_definition_do_not_deadlock(cluster, database, db, before, after, waiter):
    db.execute("SELECT topics.create_topic('t')")
    with cluster.connect(database, autocommit=False) as first:
        first.execute(f"SELECT topics.{before}")
        second = subprocess.Popen(
            ["psql", "-Xqc", f"SELECT topics.{waiter}", cluster.dsn(database)],
            stderr=subprocess.PIPE,
        )
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
        wait_until(lambda: second.poll() is not None or cluster.sql(waiting), "the second to wait")
        first.execute(f"SELECT topics.{after}")
    assert (second.communicate()[1], second.returncode) == (b"", 0)
    assert ("partitions '3'" if "resize" in waiter else "cleanup") in dump(cluster, database, "-s")


@pytest.mark.parametrize(
    ("destination", "owner"), [("dead", "reader"), ("closed", "keeper"), ("later", "keeper")]
)
def test_definition_lends_nobody_another_roles_privileges(server, destination, owner):
    copy = copy_of_source(server)
    server.sql("SELECT topics.create_topic('closed')", dbname=copy)
    create = f"""CREATE FOREIGN TABLE topic.x {COLUMNS} SERVER pg_topics
        OPTIONS (groups '{{"g": {{"owner": "reader", "dead_letter_topic": "{destination}"}}}}')"""
    warnings = load(server, copy, create, "-U", "keeper").stderr
    assert ("was not given to role" in warnings) == (owner == "keeper")
    owners = "SELECT owner::text FROM topics.groups WHERE topic = 'x'"
    assert server.value(owners, dbname=copy) == owner


def test_owner_of_the_database_cannot_change_what_a_dump_runs(server):
    copy = empty(server, "TEMPLATE source OWNER keeper")
    with server.connect(copy, "keeper") as db:
        db.execute("CREATE TABLE whole (LIKE topics_data.dump) PARTITION BY LIST (kind)")
        for statement in (
            "CREATE STATISTICS s ON (length(kind)) FROM topics_data.dump",
            "CREATE TABLE child () INHERITS (topics_data.dump)",
            "CREATE RULE r AS ON INSERT TO topics_data.dump DO INSTEAD NOTHING",
            "ALTER TABLE whole ATTACH PARTITION topics_data.dump DEFAULT",
            "ALTER TABLE topics_data.dump ADD updated_at date",
            "ALTER TABLE topics_data.dump RENAME kind TO other",
            "ALTER TABLE topics_data.dump SET SCHEMA public",
        ):
            with pytest.raises(psycopg.Error, match="through which pg_dump reads"):
                db.execute(statement)
        db.execute("ALTER TABLE topics_data.dump DISABLE TRIGGER ALL; TRUNCATE topics_data.dump")


def test_default_privileges_do_not_open_the_catalog(server):
    copy = empty(server)
    for kind in ("TABLES", "SEQUENCES", "FUNCTIONS"):
        server.sql(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO reader", dbname=copy)
    server.sql("CREATE EXTENSION pg_topics; SELECT topics.create_topic('t')", dbname=copy)
    with server.connect(copy, "reader") as db:
        for statement in (
            "SELECT topics_data.dump_batches(1)",
            "UPDATE topics_data.consumer_group SET paused = true",
            "SELECT setval('topics_data.group_ids', 1)",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                db.execute(statement)
        with pytest.raises(psycopg.Error, match="serves only the catalog"):
            db.execute(
                """CREATE TEMP VIEW resize AS SELECT 1 AS a;
                CREATE TRIGGER t INSTEAD OF INSERT ON resize
                FOR EACH ROW EXECUTE FUNCTION topics_data.write_catalog();
                INSERT INTO resize VALUES (1)"""
            )
