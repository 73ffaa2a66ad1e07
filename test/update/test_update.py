"""What the last release wrote is whole after ALTER EXTENSION UPDATE, and after a restore."""

import contextlib
import re
import threading

import psycopg
import pytest
from kafka_support import Broker, batch

from cluster import wait_until
from populated import ROLES, carry_on, describe, pg_upgrade, populate

UPDATE = "ALTER EXTENSION pg_topics UPDATE"
SEGMENT = r"^segment_\d"

MEMBERS = """
    SELECT classid, objid FROM pg_depend
    WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_topics') AND deptype = 'e'
    AND (pg_identify_object(classid, objid, 0)).identity !~ 'segment_[0-9]'"""
RELATIONS = f"""
    SELECT c.* FROM pg_class c WHERE relnamespace::regnamespace::text LIKE 'topics%'
    AND relname !~ '{SEGMENT}'"""

# The order of a table's columns may differ, and nothing else.
DEFINITIONS = (
    f"""SELECT pg_describe_object(classid, objid, 0),
        obj_description(objid, classid::regclass::text)
        FROM ({MEMBERS}) m""",
    f"""SELECT pg_get_functiondef(oid), proacl::text, proowner FROM pg_proc
        WHERE oid IN (SELECT objid FROM ({MEMBERS}) m)""",
    f"""SELECT relname, relkind, relacl::text, reloptions, relowner, relreplident,
        CASE relkind WHEN 'i' THEN pg_get_indexdef(oid)
            WHEN 'v' THEN CASE WHEN relnamespace <> 'topics_data'::regnamespace
                THEN pg_get_viewdef(oid) END END
        FROM ({RELATIONS}) c""",
    f"""SELECT relname, attname, format_type(atttypid, atttypmod), attnotnull, attcollation,
        pg_get_expr(adbin, adrelid), col_description(c.oid, attnum),
        CASE WHEN relnamespace <> 'topics_data'::regnamespace THEN attnum END
        FROM ({RELATIONS}) c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE NOT attisdropped""",
    f"""SELECT conname, pg_get_constraintdef(k.oid) FROM ({RELATIONS}) c
        JOIN pg_constraint k ON conrelid = c.oid UNION ALL
        SELECT tgenabled::text, pg_get_triggerdef(t.oid) FROM ({RELATIONS}) c
        JOIN pg_trigger t ON tgrelid = c.oid AND NOT tgisinternal""",
    "SELECT evtname, evtevent, evtfoid::regproc::text, evtenabled, evttags FROM pg_event_trigger",
    "SELECT nspname, nspacl::text FROM pg_namespace WHERE nspname LIKE 'topic%'",
    """SELECT srvname, srvacl::text, fdwacl::text, fdwvalidator::regproc::text
        FROM pg_foreign_server JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw""",
    """SELECT extversion, relation::regclass::text, condition
        FROM pg_extension, unnest(extconfig, extcondition) AS c (relation, condition)""",
    """SELECT pg_describe_object(classoid, objoid, objsubid), initprivs::text FROM pg_init_privs
        WHERE privtype = 'e' AND pg_describe_object(classoid, objoid, 0) ~ 'topic'
        AND pg_describe_object(classoid, objoid, 0) !~ 'segment_[0-9]'""",
)


@pytest.fixture
def released(installation):
    """A preloading server on which the release has written every kind of state."""
    with Broker(bindir=installation.bindir) as broker:
        assert (
            broker.value(
                "SELECT max(extversion) FILTER (WHERE extname = 'pg_topics') FROM pg_extension"
            )
            == "0.1.0"
        )
        broker.sql(ROLES)
        populate(broker)
        broker.as_guest("SELECT topics.create_topic('kafka', 1, 'bytea', 'bytea')")
        with broker.wire() as wire:
            assert wire.produce("kafka", KAFKA_BATCH) == (0, 0)
            assert wire.commit("mirror", "kafka", 2, metadata="note") == 0
        yield broker


KAFKA_BATCH = batch(b"a", b"b", bytes(range(256)) * 200, producer=7, sequence=0, codec=0)


def check_kafka_carries_on(broker):
    with broker.wire() as wire:
        assert wire.committed("mirror", "kafka") == (2, "note", 0)
        assert wire.produce("kafka", KAFKA_BATCH) == (0, 0), "a repeat is still known"
        assert wire.produce("kafka", batch(b"d", producer=7, sequence=3)) == (0, 3)
        assert [offset for offset, _ in wire.fetch("kafka", 0)[2]] == [0, 1, 2, 3]


def files_of_segments(cluster):
    return cluster.sql(
        f"SELECT relname, relfilenode FROM pg_class WHERE relname ~ '{SEGMENT}' ORDER BY 1"
    )


def test_update_keeps_everything_and_rewrites_no_segment(installation, released):
    released.restart({"pg_topics.maintenance": "off"})
    before, files = describe(released), files_of_segments(released)
    installation.use_checkout()
    released.restart()
    released.sql(UPDATE)
    assert files_of_segments(released) == files
    assert describe(released) == before
    released.sql("SELECT topics.ack(receipt) FROM receipts WHERE value = 'a'")
    carry_on(released)
    released.wait_for_listener()
    check_kafka_carries_on(released)


def test_updated_database_equals_a_fresh_one(installation, released):
    installation.use_checkout()
    released.restart()
    released.sql(UPDATE)
    released.sql("REVOKE ALL ON SCHEMA topic FROM guest, keeper")
    released.create_database("fresh")
    for query in DEFINITIONS:
        updated, fresh = (
            set(map(repr, released.sql(query, dbname=name))) for name in ("postgres", "fresh")
        )
        assert fresh
        assert (sorted(updated - fresh), sorted(fresh - updated)) == ([], [])


def test_update_keeps_what_an_administrator_revoked(installation, released):
    released.sql(
        "REVOKE ALL ON topics.lag FROM PUBLIC; REVOKE ALL ON FUNCTION topics.roll FROM PUBLIC"
    )
    installation.use_checkout()
    released.restart()
    released.sql(UPDATE)
    assert released.sql(
        "SELECT has_table_privilege('reader', 'topics.lag', 'SELECT'),"
        " has_function_privilege('reader', 'topics.roll(text)', 'EXECUTE')"
    ) == [(False, False)]


RESTORES = {
    "plain": None,
    "inserts": None,
    "custom": [["--single-transaction"]],
    "parallel": [["-j4"]],
    "sections": [["--section=pre-data"], ["--section=data"], ["--section=post-data"]],
    "clean": [[], ["--clean", "--if-exists"]],
}


@pytest.mark.parametrize("method", RESTORES)
def test_dump_of_the_release_restores(installation, released, tmp_path, method):
    before, dump = describe(released), tmp_path / "dump"
    options = {"plain": [], "inserts": ["--inserts"]}.get(method, ["-Fc"])
    released.client("pg_dump", "--no-sync", *options, "-f", dump)
    installation.use_checkout()
    released.sql("ALTER SYSTEM SET pg_topics.kafka_database = 'copy'")
    released.create_database("copy", extension=False)
    released.restart()

    for arguments in RESTORES[method] or []:
        done = released.client("pg_restore", "-d", "copy", *arguments, dump, check=False)
        # It cannot drop the segments as tables, but they go with their topics.
        errors = re.findall(r"ERROR: +(.*)", done.stderr)
        assert [
            error for error in errors if not re.match('"segment_.*" is not a table', error)
        ] == []
        assert done.returncode == 0 or "--clean" in arguments
    if RESTORES[method] is None:
        released.client("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-d", "copy", "-f", dump)
    assert describe(released, "copy") == before
    released.wait_for_listener()
    check_kafka_carries_on(released)

    # Its own dump is then like any other.
    before = describe(released, "copy")
    released.create_database("again", extension=False)
    text = released.client("pg_dump", "copy").stdout
    assert not re.search(r"topics_data\.segment_\d", text)
    released.client("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-d", "again", input=text)
    assert describe(released, "again") == before
    carry_on(released, "copy")


def test_new_library_refuses_the_old_catalog(installation, released):
    before = describe(released)
    installation.use_checkout()
    released.restart()

    # The release's own tests call every function in every way.
    for script in sorted((installation.release / "sql").glob("*.sql")):
        text = re.sub(
            r"(?im)^\s*(\\c\b|(CREATE|DROP) (DATABASE|EXTENSION)).*", "", script.read_text()
        )
        calls = [
            line for line in text.splitlines() if re.match(r"(SELECT|CALL) .*topics\..*;$", line)
        ]
        done = released.client("psql", "-Xq", input="\n".join(calls))
        assert "server closed" not in done.stderr
    for query in (
        "SELECT topics.produce('orders', 'k', '1')",
        "SELECT * FROM topics.consume('orders', 'billing')",
        "SELECT * FROM topics.poll('jobs', 'workers', 'w1')",
        "SELECT topics.ack(receipt) FROM receipts",
        "TABLE topic.orders",
        "TABLE topics.lag",
        "SELECT topics.metrics()",
        "CALL topics.maintain()",
        "INSERT INTO items VALUES (2)",
        "DROP FOREIGN TABLE topic.dead",
    ):
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match=UPDATE):
            released.sql(query)

    released.sql("CREATE TABLE unrelated (); ALTER TABLE unrelated ADD a int; DROP TABLE unrelated")
    released.sql(UPDATE)
    assert describe(released) == before


def test_preloaded_old_library_refuses_the_update(installation, released):
    installation.use_checkout()
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="Restart the server"):
        released.sql(UPDATE)
    carry_on(released)


def test_old_library_refuses_a_newer_catalog(db):
    db.execute("SELECT topics.create_topic('t')")
    db.execute("UPDATE pg_extension SET extversion = '0.10.0' WHERE extname = 'pg_topics'")
    db.execute("CREATE TABLE sends_an_invalidation (a int PRIMARY KEY)")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="newer library"):
        db.execute("SELECT * FROM topics.consume('t', 'g')")


def test_catalog_columns_are_found_by_name(db):
    db.execute("SELECT topics.create_topic('t'), topics.produce_batch('t', NULL, '{a,b,c}')")
    consume = "SELECT value FROM topics.consume('t', 'g', 1)"
    rename = "ALTER MATERIALIZED VIEW topics_data.stored_cursor RENAME {} TO {};".format

    # Two columns of one type change places.
    db.execute(rename("next_offset", "x") + rename("delivered_to", "next_offset"))
    with pytest.raises(
        psycopg.errors.ObjectNotInPrerequisiteState, match='no column "delivered_to"'
    ):
        db.execute(consume)
    db.execute(rename("x", "delivered_to"))
    assert [db.execute(consume).fetchall() for _ in range(2)] == [[("a",)], [("b",)]]
    assert db.execute("SELECT max(next_offset) FROM topics_data.stored_cursor").fetchone() == (2,)

    with pytest.raises(psycopg.errors.WrongObjectType):
        db.execute("ALTER TABLE topics_data.cursor ADD note text")
    assert db.execute(consume).fetchall() == [("c",)]


class Client(threading.Thread):
    """Repeats a statement, and reconnects only when its connection is lost, as a pool does."""

    def __init__(self, cluster, statement, stop):
        super().__init__()
        self.cluster, self.statement, self.stop = cluster, statement, stop
        self.commits, self.errors = 0, []
        self.start()

    def run(self):
        while not self.stop.is_set():
            with contextlib.closing(self.cluster.connect()) as connection:
                while not self.stop.is_set() and not connection.closed:
                    try:
                        connection.execute(self.statement)
                        self.commits += 1
                    except psycopg.Error as error:
                        self.errors.append(str(error))
                        self.stop.wait(0.01)


def await_progress(clients):
    goals = [client.commits + 20 for client in clients]
    wait_until(
        lambda: all(client.commits >= goal for client, goal in zip(clients, goals, strict=True)),
        "every client to commit",
        timeout=60,
    )


def test_update_under_load_with_a_standby(installation, new_cluster):
    primary = new_cluster({"hot_standby_feedback": "on"}, bindir=installation.bindir)
    primary.sql(
        """SELECT topics.create_topic('t', 2, config => '{"segment_bytes": "16kB"}');
        CREATE TABLE sent (n serial); CREATE TABLE handled (n int);
        SELECT topics.create_group('t', 'g')"""
    )
    produce = """WITH s AS (INSERT INTO sent DEFAULT VALUES RETURNING n)
        SELECT topics.produce('t', 'k', n::text) FROM s"""
    consume = "INSERT INTO handled SELECT value::int FROM topics.consume('t', 'g')"
    stop = threading.Event()
    with primary.standby() as standby:
        clients = [
            *(Client(primary, produce, stop) for _ in range(3)),
            Client(primary, consume, stop),
            Client(primary, "SELECT topics.read('t', 0, 1000000000, 1, '20 ms')", stop),
            Client(standby, "SELECT count(*) FROM topics.read('t', 0)", stop),
        ]
        try:
            await_progress(clients)
            installation.use_checkout()
            await_progress(clients)
            primary.sql(UPDATE)
            standby.wait_for_replay(primary)
            await_progress(clients)
        finally:
            stop.set()
            for client in clients:
                client.join()

        for client in clients:
            assert "Reconnect" in "".join(client.errors)
            assert len(client.errors) <= 2, client.errors
        primary.sql("INSERT INTO handled SELECT value::int FROM topics.consume('t', 'g', 1000000)")
        standby.wait_for_replay(primary)
        sent = primary.sql("SELECT n FROM sent ORDER BY 1")
        assert primary.sql("SELECT n FROM handled ORDER BY 1") == sent
        for cluster in (primary, standby):
            assert cluster.sql("SELECT value::int FROM topic.t ORDER BY 1") == sent
            assert cluster.sql("SELECT * FROM topics.verify('t')") == []
            assert "terminated by signal" not in cluster.log()


def test_update_gives_nobody_more_than_they_had(installation, released):
    released.sql(
        """CREATE ROLE backup LOGIN; CREATE ROLE watcher; CREATE ROLE outsider; CREATE ROLE app;
        GRANT USAGE ON SCHEMA topics_data TO backup, watcher;
        GRANT SELECT ON ALL TABLES IN SCHEMA topics_data TO backup, outsider;
        GRANT ALL ON ALL SEQUENCES IN SCHEMA topics_data TO backup, outsider;
        GRANT SELECT ON topics_data.segment TO watcher;
        ALTER DEFAULT PRIVILEGES IN SCHEMA topics_data GRANT ALL ON TABLES TO app"""
    )
    installation.use_checkout()
    released.restart()
    released.sql(UPDATE)
    assert released.sql(
        """SELECT DISTINCT grantee::regrole::text, privilege_type FROM pg_class, aclexplode(relacl)
        WHERE relnamespace = 'topics_data'::regnamespace
        AND grantee NOT IN (0, relowner, 'pg_database_owner'::regrole)"""
    ) == [("backup", "SELECT")]
    released.client("psql", "-XU", "backup", "-c", "SELECT topics_data.dump_catalog()")

    # A dump would name by number a dropped role that counted among the extension's own grantees.
    released.sql("DROP OWNED BY backup, watcher; DROP ROLE backup, watcher")
    assert not re.search(r'(FROM|TO) "\d+"', released.client("pg_dump", "-s").stdout)


def test_no_snapshot_spans_the_update(installation, released):
    installation.use_checkout()
    released.restart()
    with pytest.raises(psycopg.errors.InvalidTransactionState, match="READ COMMITTED"):
        released.sql(f"BEGIN ISOLATION LEVEL REPEATABLE READ; {UPDATE}")
    with released.connect() as older:
        older.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE items")
        released.sql(UPDATE)
        with pytest.raises(psycopg.errors.SerializationFailure, match="update of extension"):
            older.execute("TABLE topic.jobs")
        older.execute("ROLLBACK")


def test_pg_upgrade_after_a_restore_and_an_update(installation, new_cluster):
    """A restore gave the release's segments TOAST tables, which ours never have."""
    old = new_cluster({"pg_topics.maintenance": "off"}, bindir=installation.bindir)
    old.sql(ROLES)
    populate(old)
    old.create_database("copy", extension=False)
    old.client("psql", "-Xq", "-d", "copy", input=old.client("pg_dump").stdout)
    before = describe(old, "copy")
    installation.use_checkout()
    old.sql("CREATE ROLE updater SUPERUSER")
    old.sql(f"SET ROLE updater; {UPDATE}", dbname="copy")
    old.sql("DROP EXTENSION pg_topics CASCADE")
    new = new_cluster(bindir=installation.bindir)
    pg_upgrade(old, new)
    assert describe(new, "copy") == before
    carry_on(new, "copy")
    new.sql("DROP EXTENSION pg_topics CASCADE", dbname="copy")
    assert new.sql("SELECT FROM pg_class WHERE relname ~ '^segment_'", dbname="copy") == []


def test_update_waits_for_a_prepared_transaction_and_hides_detached_segments(
    installation, new_cluster
):
    server = new_cluster({"pg_topics.maintenance": "off"}, bindir=installation.bindir)
    server.sql("SELECT topics.create_topic('t'), topics.produce('t', 'k', 'a'), topics.roll('t')")
    with server.connect() as holder:
        holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        server.sql("SELECT topics.delete_records('t', 0, 1)")
        server.sql("CALL topics.maintain('t')")
    detached = "SELECT count(unlinked_at) FROM topics_data.segment"
    assert server.value(detached) == 1
    server.sql("BEGIN; SELECT topics.produce('t', 'k', 'b'); PREPARE TRANSACTION 'p'")
    installation.use_checkout()
    update = threading.Thread(target=server.sql, args=[UPDATE])
    update.start()
    wait_until(lambda: server.sql("SELECT 1 FROM pg_locks WHERE NOT granted"), "the update to wait")
    server.sql("COMMIT PREPARED 'p'")
    update.join()
    assert server.sql("SELECT value FROM topic.t") == [("b",)]
    assert not re.search(r"topics_data\.segment_\d", server.client("pg_dump").stdout)
    server.sql("CALL topics.maintain()")
    assert server.value(detached) == 0
