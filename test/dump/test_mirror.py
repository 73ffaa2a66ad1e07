"""CALL topics.mirror(), between two databases or two clusters."""

from __future__ import annotations

import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from kafka_support import Broker, batch
from psycopg import errors

import populated
from cluster import Cluster, wait_until

RECORDS = """SELECT p.partition, r."offset", r.key, md5(r.value), r.headers, r.ts
    FROM topics.partitions p, topics.read_bytes('t', p.partition, NULL, 1000000) r
    WHERE p.topic = 't' ORDER BY 1, 2"""
STATE = (
    RECORDS,
    "SELECT partitions, key_type::text, value_type::text, config FROM topics.list"
    " WHERE topic = 't'",
    "SELECT partition, start_offset, high_watermark, writable FROM topics.partitions"
    " ORDER BY topic, partition",
    "SELECT epoch, from_partitions, to_partitions, first_offsets, resized_at FROM topics.resizes",
    "SELECT group_name, owner::text, lanes, paused, config FROM topics.groups ORDER BY 1",
    "SELECT group_name, partition, committed_offset, lag FROM topics.lag ORDER BY 1, 2",
    "SELECT * FROM topics.verify('t')",
)
numbers = itertools.count()


def link(target: Cluster, dbname: str, source: Cluster, source_dbname: str) -> None:
    target.sql(
        f"""CREATE EXTENSION IF NOT EXISTS postgres_fdw;
        DROP SERVER IF EXISTS blue CASCADE;
        CREATE SERVER blue FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{source.home}', port '{source.port}', dbname '{source_dbname}');
        GRANT USAGE ON FOREIGN SERVER blue TO PUBLIC;
        CREATE USER MAPPING FOR keeper SERVER blue
            OPTIONS (user 'keeper', password_required 'false');
        CREATE USER MAPPING FOR reader SERVER blue
            OPTIONS (user 'reader', password_required 'false');
        GRANT CREATE ON SCHEMA topic, public TO PUBLIC""",
        dbname=dbname,
    )


class Side:
    """A database, as the role that owns topic "t"."""

    def __init__(self, cluster: Cluster, dbname: str) -> None:
        self.cluster, self.dbname = cluster, dbname
        self.connection = self.connect()
        self.notices: list[str] = []
        self.connection.add_notice_handler(lambda n: self.notices.append(n.message_primary or ""))

    def connect(self, user: str = "keeper"):
        return self.cluster.connect(self.dbname, user)

    def __call__(self, *statements: str):
        for statement in statements:
            cursor = self.connection.execute(statement)
        return cursor.fetchall() if cursor.description else None

    def admin(self, statement: str):
        return self.cluster.sql(statement, dbname=self.dbname)

    def produce(self, count: int, value: str = "n::text") -> None:
        self(
            f"SELECT topics.produce('t', 'k' || n % 10, {value}) FROM generate_series(1, {count}) n"
        )

    def state(self):
        return [self(query) for query in STATE]

    def segments(self):
        return self.admin("SELECT id FROM topics_data.segment WHERE unlinked_at IS NULL ORDER BY 1")


@pytest.fixture(scope="module")
def server():
    with Cluster({"pg_topics.maintenance": "off"}) as cluster:
        cluster.sql(populated.ROLES)
        yield cluster


@pytest.fixture
def sides(server):
    names = [f"{colour}_{next(numbers)}" for colour in ("blue", "green")]
    for name in names:
        server.create_database(name)
    server.sql("GRANT CREATE ON SCHEMA topic, public TO keeper", dbname=names[0])
    link(server, names[1], server, names[0])
    pair = [Side(server, name) for name in names]
    yield pair
    for side in pair:
        side.connection.close()


@pytest.fixture
def blue(sides):
    return sides[0]


@pytest.fixture
def green(sides):
    return sides[1]


MIRROR = "CALL topics.mirror('t', 'blue')"


def mirror_and_compare(blue: Side, green: Side) -> None:
    green(MIRROR)
    assert green.state() == blue.state()


def refused(green: Side, error: type[psycopg.Error] | str, text: str) -> None:
    before = green.state()
    with pytest.raises(psycopg.Error, match=text) as raised:
        green(MIRROR)
    assert raised.value.sqlstate == (error if isinstance(error, str) else error.sqlstate)
    assert green.state() == before


def test_every_kind_of_state_into_a_dumped_schema(server, blue, green, monkeypatch):
    populated.populate(server, blue.dbname)
    for option in (["--schema-only"], ["--data-only", "--disable-triggers", "-t", "public.*"]):
        dump = server.client("pg_dump", *option, blue.dbname).stdout
        server.client("psql", "-v", "ON_ERROR_STOP=1", green.dbname, input=dump)
    for _ in range(2):
        green("""DO $$ DECLARE name text; BEGIN
            FOR name IN SELECT topic FROM topics.list LOOP
                CALL topics.mirror(name, 'blue');
            END LOOP; END $$""")
    without_members = tuple(q for q in populated.DESCRIPTIONS if "topics.members" not in q)
    monkeypatch.setattr(populated, "DESCRIPTIONS", without_members)
    assert populated.describe(server, green.dbname) == populated.describe(server, blue.dbname)
    assert green.notices == []
    populated.carry_on(server, green.dbname)


def test_follows_an_erasure(blue, green):
    blue("SELECT topics.create_topic('t', 2)")
    blue.produce(40)
    mirror_and_compare(blue, green)
    old_segments = green.segments()
    blue("SELECT topics.erase('t', 'k3')")
    mirror_and_compare(blue, green)
    assert green("SELECT count(*) FROM topic.t") == [(36,)]
    assert not set(old_segments) & set(green.segments())

    # The source's rewriting changes the batches that were copied, and asks for no new copy.
    new_segments = green.segments()
    blue("CALL topics.maintain()")
    blue.produce(5)
    mirror_and_compare(blue, green)
    assert set(new_segments) <= set(green.segments())


def test_follows_index_keys(blue, green):
    blue("SELECT topics.create_topic('t')")
    blue.produce(2000)
    mirror_and_compare(blue, green)

    # This cuts the last batch that was copied into parts.
    blue("""SELECT topics.configure('t', '{"index_keys": true}')""", "CALL topics.maintain()")
    blue.produce(10)
    mirror_and_compare(blue, green)
    green("CALL topics.maintain()")
    assert green.admin("SELECT DISTINCT keys_indexed FROM topics_data.segment") == [(True,)]
    assert green("SELECT count(*) FROM topic.t WHERE key = 'k3'") == [(201,)]


def test_makes_the_topic_and_follows_every_change(blue, green):
    blue("""SELECT topics.create_topic('t', 2, 'bytea', config => '{"partitioner": "crc32"}')""")
    mirror_and_compare(blue, green)
    aborted = "BEGIN; SELECT topics.append('t', 'k1', '0'); SELECT topics.append('t', 'k4', '0')"
    for change in (
        """SELECT topics.create_group('t', 'g',
            config => '{"lanes": 3, "out_of_range": "earliest"}')""",
        "SELECT count(*) FROM topics.consume_bytes('t', 'g', 7)",
        """SELECT topics.configure('t', '{"compression": "zstd"}')""",
        "SELECT topics.resize('t', 5)",
        "SELECT topics.delete_records('t', 0, 3)",
        "SELECT topics.resize('t', 1); SELECT topics.resize('t', 2); SELECT topics.resize('t', 1)",
        "SELECT topics.set_types('t', 'text', 'json')",
        """SELECT topics.configure_group('t', 'g', '{"lanes": 2}')""",
        "SELECT count(*) FROM topics.consume('t', 'g', 1000)",
        "SELECT topics.seek('t', 'g', 'earliest'), topics.pause('t', 'g')",
        "SELECT topics.delete_records('t', 0, -1)",
        "SELECT topics.drop_group('t', 'g')",
        """SELECT topics.configure('t', '{"compression": null}'),
            topics.set_types('t', NULL, 'text')""",
    ):
        with blue.connect() as other:
            other.execute(aborted)
            blue.produce(30)
            other.execute("ROLLBACK")
        blue(change)
        mirror_and_compare(blue, green)
        green("SELECT topics.roll('t')", "CALL topics.maintain('t')")
    append = """SELECT partition, "offset" FROM topics.append('t', 'k', 'v')"""
    assert green(append) == blue(append)


def test_large_records_and_those_that_later_settings_would_refuse(blue, green):
    blue("""SELECT topics.create_topic('t', config => '{"max_record_bytes": "16MB"}')""")
    blue(
        "SELECT topics.produce('t', NULL, string_agg(md5(n::text), ''))"
        " FROM generate_series(1, 2e5) n"
    )
    blue("""SELECT topics.configure('t', '{"max_record_bytes": 1000, "cleanup": "compact"}')""")
    mirror_and_compare(blue, green)


def test_a_call_copies_only_what_is_new(blue, green):
    blue("SELECT topics.create_topic('t', 2), topics.create_group('t', 'g')")
    blue("""SELECT topics.produce('t', n::text, md5(n::text), producer => 'p' || n, sequence => 0)
        FROM generate_series(1, 1000) n""")
    blue("SELECT count(*) FROM topics.consume('t', 'g', 10)")
    mirror_and_compare(blue, green)
    rows = """SELECT xmin::text FROM topics_data.cursor UNION ALL
        SELECT xmin::text FROM topics_data.producer WHERE name <> 'p7' ORDER BY 1"""
    before = green.admin(rows), green.segments()
    blue("SELECT topics.produce('t', 'k', 'v', producer => 'p7', sequence => 1)")

    [(request,)] = (
        green.admin("""SELECT (to_jsonb(m) || jsonb_build_object('format', 1, 'topic', 't',
        'since', producers_since))::text FROM topics_data.stored_mirror m""")
    )
    size = """SELECT sum(coalesce(length(batches), length(fields::text))) FROM topics.export
        WHERE request = '%s'::jsonb || '{"what": "%s"}'"""
    assert 0 < blue(size % (request, "log"))[0][0] < 200
    assert 0 < blue(size % (request, "producers"))[0][0] < 200

    mirror_and_compare(blue, green)
    assert (green.admin(rows), green.segments()) == before
    assert green("SELECT topics.last_sequence('t', 'p7'), topics.last_sequence('t', 'p8')") == [
        (1, 0)
    ]


def test_more_groups_than_a_step_locks_one_by_one(blue, green):
    blue("SELECT topics.create_topic('t')")
    blue.produce(200)
    groups = "FROM generate_series(1, 130) n"
    blue(f"SELECT topics.create_group('t', 'g' || n) {groups}")
    mirror_and_compare(blue, green)
    blue(f"SELECT count(*) {groups}, topics.consume('t', 'g' || n, n)")
    mirror_and_compare(blue, green)
    blue(f"SELECT topics.drop_group('t', 'g' || n) {groups} WHERE n < 125")
    mirror_and_compare(blue, green)
    assert green("""SELECT "offset" FROM topics.consume('t', 'g129', 1)""") == [(129,)]


def test_a_fresh_copy_of_more_segments_than_a_step_follows(blue, green):
    blue("SELECT topics.create_topic('t', 2), topics.create_group('t', 'g')")
    green(MIRROR)
    for n in range(72):
        blue("BEGIN", "SELECT topics.append('t', 'k1', 'undone')", "ROLLBACK")
        blue.produce(3)
        blue("SELECT topics.resize('t', 3)" if n == 68 else "SELECT topics.roll('t')")
    blue("SELECT count(*) FROM topics.consume('t', 'g', 100)")
    blue("SELECT topics.set_types('t', 'text', 'json')")
    mirror_and_compare(blue, green)
    assert 64 < len(green.segments()) < len(blue.segments())
    blue.produce(3)
    mirror_and_compare(blue, green)


def test_what_expired_here_comes_back_when_the_source_keeps_more(blue, green):
    blue("""SELECT topics.create_topic('t', config => '{"retention_bytes": 0}')""")
    blue.produce(5)
    blue("SELECT topics.roll('t')")
    blue.produce(3)
    green(MIRROR, "CALL topics.maintain('t')", MIRROR)
    assert len(green(RECORDS)) == 3
    blue("""SELECT topics.configure('t', '{"retention_bytes": null}')""")
    mirror_and_compare(blue, green)
    assert len(green(RECORDS)) == 8


def test_done_ranges_and_delays(blue, green):
    blue("SELECT topics.create_topic('t'), topics.create_group('t', 'g')")
    blue.produce(40)
    blue("CREATE TABLE polled AS SELECT * FROM topics.poll('t', 'g', 'w')")
    blue("""SELECT topics.ack(receipt) FROM polled WHERE "offset" % 2 = 0""")
    assert blue.admin("SELECT count(*) > 0 FROM topics_data.done_range") == [(True,)]
    blue("SELECT topics.create_group('t', 'late')")
    blue(
        "SELECT topics.nack(receipt, retry_after => '1 hour') FROM topics.poll('t', 'late', 'w', 1)"
    )
    green(MIRROR)
    assert green("""SELECT "offset" FROM topics.poll('t', 'g', 'w')""") == [
        (n,) for n in range(1, 40, 2)
    ]
    assert green("SELECT * FROM topics.poll('t', 'late', 'w')") == []


def test_source_that_has_expired_what_was_not_yet_copied(blue, green):
    blue("SELECT topics.create_topic('t', 2), topics.create_group('t', 'g')")
    blue.produce(20)
    green(MIRROR)
    for partitions in (3, 4):
        blue.produce(20)
        blue(f"SELECT topics.resize('t', {partitions})")
    blue.produce(20)
    blue("SELECT topics.roll('t')", """SELECT topics.configure('t', '{"retention_bytes": 1}')""")
    blue(
        "CALL topics.maintain('t')", """SELECT topics.configure('t', '{"retention_bytes": null}')"""
    )
    assert len(blue(RECORDS)) <= 20
    mirror_and_compare(blue, green)
    with pytest.raises(psycopg.Error) as raised:
        green("SELECT * FROM topics.consume('t', 'g')")
    assert raised.value.sqlstate == "TP002"


def test_records_expire_when_the_sources_do(blue, green):
    blue("""SELECT topics.create_topic('t', config => '{"retention": "7 days"}')""")
    blue.produce(5)
    blue("SELECT topics.roll('t')")
    blue.admin("""UPDATE topics_data.segment SET created_at = created_at - interval '8 days',
        sealed_at = sealed_at - interval '8 days'; UPDATE topics_data.topic SET id = id""")
    blue.produce(3)
    mirror_and_compare(blue, green)
    green("CALL topics.maintain('t')")
    assert len(green(RECORDS)) == 3

    # A group that wants what only the source still has gets it back, for good.
    blue("SELECT topics.create_group('t', 'g')")
    mirror_and_compare(blue, green)
    green("CALL topics.maintain('t')")
    assert len(green("SELECT * FROM topics.consume('t', 'g')")) == 8


@pytest.mark.parametrize("retention", ["1 day", "0"])
def test_tombstones_between_calls(blue, green, retention):
    config = f'{{"cleanup": "compact", "tombstone_retention": "{retention}"}}'
    blue(f"SELECT topics.create_topic('t', 2, config => '{config}')")
    blue.produce(50)
    green(MIRROR)
    first_segments = set(green.segments())
    blue("SELECT topics.produce('t', 'k1', NULL)")
    blue("SELECT topics.produce('t', 'k2', 'new'), topics.roll('t')")
    blue("CALL topics.maintain('t')", "CALL topics.maintain('t')")
    assert len(blue("SELECT 1 FROM topic.t WHERE key = 'k1'")) == (retention != "0")
    green(MIRROR)
    assert first_segments.isdisjoint(green.segments()) == (retention == "0")
    assert green("SELECT value FROM topic.t WHERE key = 'k1' ORDER BY \"offset\" DESC LIMIT 1") in (
        [],
        [(None,)],
    )
    green("CALL topics.maintain('t')")
    assert green.state() == blue.state()
    blue.produce(5)
    mirror_and_compare(blue, green)


@pytest.mark.parametrize("then", ["", "SELECT topics.roll('t')"])
@pytest.mark.parametrize("fate", ["COMMIT", "ROLLBACK"])
def test_nothing_passes_an_undecided_record(blue, green, then, fate):
    blue("SELECT topics.create_topic('t')")
    blue.produce(3)
    blue("BEGIN", "SELECT topics.produce('t', 'k', 'slow')", f"PREPARE TRANSACTION '{blue.dbname}'")
    blue(then or "SELECT")
    blue("SELECT topics.produce('t', 'k', 'behind', producer => 'p', sequence => 0)")
    green(MIRROR)
    assert green.notices == ['the copy of topic "t" is not complete']
    assert len(green(RECORDS)) == 3
    assert green("SELECT coalesce(topics.last_sequence('t', 'p'), -1)") == [(-1,)]
    blue(f"{fate} PREPARED '{blue.dbname}'")
    mirror_and_compare(blue, green)
    assert green("SELECT topics.last_sequence('t', 'p')") == [(0,)]


@pytest.mark.parametrize("victim", ["cancel", "target", "source"])
def test_an_interrupted_call_loses_nothing(server, blue, green, victim):
    blue("SELECT topics.create_topic('t', 2), topics.create_group('t', 'g')")
    for _ in range(34):
        blue.produce(10)
        blue("SELECT topics.roll('t')")
    blue("SELECT count(*) FROM topics.consume('t', 'g', 1000)")

    # The second step waits for a segment that this transaction has locked.
    with blue.connect("postgres") as holder, green.connect() as caller:
        holder.execute("BEGIN")
        holder.execute(f"REINDEX TABLE topics_data.segment_{blue.segments()[28][0]}")
        failures = []

        def call():
            with pytest.raises(psycopg.Error) as raised:
                caller.execute(MIRROR)
            failures.append(raised.value)

        thread = threading.Thread(target=call)
        thread.start()
        waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = %s"
        [(remote,)] = wait_until(lambda: server.sql(waiting, blue.dbname), "the wait", 30)
        action = "pg_cancel_backend" if victim == "cancel" else "pg_terminate_backend"
        server.sql(
            f"SELECT {action}(%s)", remote if victim == "source" else caller.info.backend_pid
        )
        thread.join()
        holder.execute("ROLLBACK")
    assert failures
    assert 0 < len(green(RECORDS)) < 340
    assert green("SELECT coalesce(max(committed_offset), 0) FROM topics.lag") == [(0,)]
    mirror_and_compare(blue, green)
    assert green.admin("SELECT 1 FROM pg_class WHERE relname LIKE 'source%'") == []


def test_a_target_that_was_used_is_refused(blue, green):
    in_use = errors.ObjectNotInPrerequisiteState
    blue("SELECT topics.create_topic('t'), topics.create_group('t', 'g')")
    blue.produce(5)
    green("SELECT topics.create_topic('t')", "SELECT topics.produce('t', 'k', 'mine')")
    refused(green, in_use, "records of its own")
    green("SELECT topics.drop_topic('t')", MIRROR)

    green("BEGIN", "SELECT topics.append('t', 'k', 'undone')", "ROLLBACK")
    green("SELECT count(*) FROM topics.consume('t', 'trial')", MIRROR)
    green("SELECT topics.drop_group('t', 'trial')")
    green("SELECT count(*) FROM topics.consume('t', 'g')")
    refused(green, in_use, 'group "g" has been used here')
    green("SELECT topics.drop_group('t', 'g')", "SELECT count(*) FROM topics.consume('t', 'g')")
    refused(green, in_use, 'group "g" has been used here')
    green("SELECT topics.drop_group('t', 'g')")
    blue.produce(5)
    mirror_and_compare(blue, green)

    green("SELECT topics.resize('t', 2)")
    refused(green, in_use, "resized here")
    green("SELECT topics.drop_topic('t')", MIRROR, "SELECT topics.produce('t', 'k', 'mine')")
    green("SELECT topics.delete_records('t', 0, -1)")
    blue.produce(5)
    refused(green, in_use, "records of its own")


def test_a_source_that_was_made_again_is_refused(blue, green):
    blue("SELECT topics.create_topic('t')")
    blue.produce(5)
    green(MIRROR)
    blue("SELECT topics.drop_topic('t')")
    refused(green, errors.UndefinedObject, 'reading topic "t" on server "blue"')
    blue("SELECT topics.create_topic('t')")
    blue.produce(50)
    refused(green, errors.ObjectNotInPrerequisiteState, "dropped and made again")


def test_a_source_that_was_restored_is_refused_unless_it_is_whole(server, blue, green):
    def restore(dump):
        name = f"restored_{next(numbers)}"
        server.create_database(name, extension=False)
        server.client("psql", "-v", "ON_ERROR_STOP=1", name, input=dump)
        server.sql("SELECT topics.produce('t', 'k', 'other')", dbname=name)
        link(server, green.dbname, server, name)

    blue("SELECT topics.create_topic('t')", "SELECT topics.produce('t', 'k', 'first')")
    old = server.client("pg_dump", blue.dbname).stdout
    blue("SELECT topics.produce('t', 'k', 'second')")
    green(MIRROR)
    restore(old)
    refused(green, "TP004", "partition 0 lacks records")
    restore(server.client("pg_dump", blue.dbname).stdout)
    assert green(MIRROR, "SELECT value FROM topic.t") == [("first",), ("second",), ("other",)]


def test_standbys_and_failovers(server, green, new_cluster):
    primary = new_cluster({"pg_topics.maintenance": "off"})
    primary.sql(populated.ROLES + "; GRANT CREATE ON SCHEMA topic TO keeper")
    blue = Side(primary, "postgres")
    blue("SELECT topics.create_topic('t'), topics.create_group('t', 'g')")
    blue.produce(5)
    with blue.connection, primary.standby() as stale, primary.standby() as current:
        stale.promote()
        blue("SELECT topics.produce('t', 'k', 'v', producer => 'p', sequence => 0)")
        blue("SELECT count(*) FROM topics.consume('t', 'g', 2)")
        current.wait_for_replay(primary)
        link(server, green.dbname, current, "postgres")
        mirror_and_compare(blue, green)
        mirror_and_compare(blue, green)

        # Only its timeline shows this cut, as the batch that took the lost one's place is gone.
        stale.sql("SELECT topics.produce('t', 'k', n::text) FROM generate_series(1, 5) n")
        stale.sql("SELECT topics.delete_records('t', 0, 8)")
        link(server, green.dbname, stale, "postgres")
        refused(green, "TP004", "partition 0 lacks records")

        current.promote()
        current.sql("SELECT topics.produce('t', 'k', 'after')")
        link(server, green.dbname, current, "postgres")
        green(MIRROR)
        assert green(RECORDS) == current.sql(RECORDS)


def test_privileges(blue, green):
    blue("SELECT topics.create_topic('t'), topics.create_topic('dead')")
    blue("GRANT SELECT ON topic.t TO reader; GRANT INSERT ON topic.dead TO reader")
    blue("""SELECT topics.create_group('t', 'g',
        config => '{"owner": "reader", "dead_letter_topic": "dead"}')""")
    blue("SELECT topics.produce_batch('t', NULL, '{secret,public}')")
    blue("""SELECT topics.delete_records('t', 0, 1)""")
    log = """SELECT batches FROM topics.export
        WHERE request = '{"format": 1, "topic": "t", "what": "log"}' AND batches IS NOT NULL"""
    [(batches,)] = blue(log)
    assert b"public" in batches
    assert b"secret" not in batches

    with blue.connect("reader") as reader:
        assert reader.execute("TABLE topics.export").fetchall() == []
        for query in (log, "SELECT topics_data.export_groups(1, '{}')"):
            with pytest.raises(errors.InsufficientPrivilege):
                reader.execute(query)
    with green.connect("reader") as reader, pytest.raises(errors.InsufficientPrivilege):
        reader.execute(MIRROR)

    with pytest.raises(errors.UndefinedObject, match="Mirror or create that topic first"):
        green(MIRROR)
    assert green("TABLE topics.list") == []
    green("CALL topics.mirror('dead', 'blue')", MIRROR)
    assert green.notices == ['group "g" of topic "t" goes to role "keeper"']
    green("GRANT SELECT ON topic.t TO reader; GRANT INSERT ON topic.dead TO reader", MIRROR)
    assert green("SELECT owner::text FROM topics.groups") == [("reader",)]

    green.admin("REVOKE USAGE ON FOREIGN SERVER blue FROM PUBLIC")
    refused(green, errors.InsufficientPrivilege, "GRANT USAGE ON FOREIGN SERVER blue TO keeper")


def test_usual_mistakes(server, blue, green):
    blue("SELECT topics.create_topic('t')")
    for statement, message in (
        ("CALL topics.mirror('t', 'db.example.com')", "no server"),
        ("CALL topics.mirror('t', 'pg_topics')", "no server"),
        ("CALL topics.mirror('T', 'blue')", 'topic "T" does not exist'),
        ("CALL topics.mirror(NULL, 'blue')", "topic"),
        (f"SELECT 1; {MIRROR}", "autocommit"),
    ):
        with pytest.raises(psycopg.Error, match=message):
            green(statement)
    assert green("TABLE topics.list") == []

    blue.admin(f"ALTER DATABASE {blue.dbname} SET default_transaction_read_only = on")
    green(
        "SELECT postgres_fdw_disconnect_all()", "SET default_transaction_isolation = serializable"
    )
    green(
        "SET datestyle = 'German'; SET timezone = 'Asia/Tokyo'; SET search_path = ''",
        MIRROR,
        MIRROR,
    )
    green("RESET ALL")
    link(server, green.dbname, server, green.dbname)
    refused(green, errors.ObjectNotInPrerequisiteState, "this very database")
    link(server, green.dbname, server, "template1")
    refused(green, errors.UndefinedTable, "needs pg_topics")
    green.admin("DROP USER MAPPING FOR keeper SERVER blue")
    refused(green, errors.UndefinedObject, "CREATE USER MAPPING FOR keeper SERVER blue")


DAMAGE = (
    ("log", "fields", "overlay(batches PLACING '#' FROM length(batches) - 2)", "checksum"),
    ("log", "fields", "substr(batches, 1, length(batches) - 1)", "batches"),
    ("log", "fields", r"overlay(batches PLACING '\x10' FROM 1)", "batches"),
    ("log", "fields", "batches || batches", "given out offset 0"),
    ("log", """fields || '{"more": true}'""", "batches", "more"),
    ("topic", """fields || '{"value_type": "json"}'""", "batches", "not of the topic's type"),
    ("topic", """fields || '{"value_type": "int"}'""", "batches", "value_type"),
    ("topic", """fields || '{"start_offsets": [-1]}'""", "batches", "start_offsets"),
    ("topic", """fields || '{"config": {"retention": "soon"}}'""", "batches", "retention"),
    ("groups", """fields || '{"lanes": 0}'""", "batches", "lanes"),
    ("positions", """fields || '{"partition": 1}'""", "batches", "partition"),
    ("positions", """fields || '{"done": [1, 1, 0, 1]}'""", "batches", "done"),
    ("producers", """'{"named": [{"name": "p"}]}'""", "batches", "producers"),
)


def test_damaged_replies_are_refused(blue, green):
    """A view stands in for the source's table, and gives each reply with one fault."""
    blue("SELECT topics.create_topic('t'), topics.create_group('t', 'g')")
    blue("SELECT topics.produce('t', 'k', 'plain text', producer => 'p', sequence => 0)")
    blue("SELECT count(*) FROM topics.consume('t', 'g')")
    blue.admin("""ALTER FOREIGN TABLE topics.export RENAME TO real;
        CREATE TABLE replies (request jsonb, fields jsonb, batches bytea, n serial)""")
    for request in (
        '"what": "topic"',
        '"what": "log", "copied": [0], "position": -1',
        '"what": "log", "copied": [1], "position": 0',
        '"what": "groups"',
        '"what": "positions", "group": "g"',
        '"what": "producers", "since": 0',
    ):
        text = f"""'{{"format": 1, "topic": "t", {request}}}'::jsonb"""
        blue.admin(
            f"INSERT INTO replies SELECT {text}, fields, batches"
            f" FROM topics.real WHERE request = {text}"
        )

    def serve(what, fields, batches):
        blue.admin(f"""CREATE OR REPLACE VIEW topics.export AS SELECT request,
            CASE request ->> 'what' WHEN '{what}' THEN {fields} ELSE fields END AS fields,
            CASE request ->> 'what' WHEN '{what}' THEN {batches} ELSE batches END AS batches
            FROM replies ORDER BY n; GRANT SELECT ON topics.export TO keeper""")

    for what, fields, batches, message in DAMAGE:
        serve(what, fields, batches)
        with pytest.raises(psycopg.Error) as raised:
            green(MIRROR)
        assert message in f"{raised.value.diag.message_primary} {raised.value.diag.message_detail}"
        assert green("TABLE topics.list") == []
    serve("", "fields", "batches")
    mirror_and_compare(blue, green)


def test_kafka_clients_carry_on():
    settings = {"pg_topics.kafka_anonymous_role": "keeper"}
    with Broker(settings) as old, Broker(settings) as new:
        for broker in (old, new):
            broker.sql(populated.ROLES + "; GRANT CREATE ON SCHEMA topic TO keeper")
        link(new, "postgres", old, "postgres")
        blue, green = Side(old, "postgres"), Side(new, "postgres")
        with blue.connection, green.connection, old.wire() as before, new.wire() as after:
            blue("SELECT topics.create_topic('t')")
            sent = [
                batch(b"a" * 999, b"b", producer=7, sequence=2 * n, codec=n % 2) for n in range(5)
            ]
            assert [before.produce("t", each) for each in sent] == [(0, 2 * n) for n in range(5)]
            blue("SELECT topics.create_topic('codecs')")
            lines = "".join(f"{n:0999}\n" for n in range(300))
            for codec in ("none", "gzip", "snappy", "lz4", "zstd"):
                old.kcat("-P", "-t", "codecs", "-z", codec, input=lines)
            green("CALL topics.mirror('codecs', 'blue')")
            assert new.kcat("-C", "-t", "codecs", "-e", "-q") == lines * 5
            assert before.commit("g", "t", 3, metadata="note") == 0
            assert before.commit("ahead", "t", 99) == 0
            mirror_and_compare(blue, green)

            assert after.fetch("t", 0) == before.fetch("t", 0)
            assert after.committed("g", "t") == (3, "note", 0)
            assert after.committed("ahead", "t") == (99, "", 0)
            assert after.produce("t", sent[3]) == (0, 6)
            assert after.produce("t", batch(b"c", producer=7, sequence=11)) == (45, -1)
            assert after.produce("t", batch(b"c", producer=7, sequence=10)) == (0, 10)


APPLICATION = """
    CREATE TABLE orders (id text PRIMARY KEY, writer text, number int);
    CREATE TABLE handled (id text PRIMARY KEY);
    SELECT topics.create_topic('t', 4, config => '{"segment_bytes": "1MB"}');
    SELECT topics.create_topic('changes', 2, value_type => 'jsonb');
    SELECT topics.capture('orders', 'changes');
    SELECT topics.create_group('t', 'billing', config => '{"lanes": 2}')"""
WRITE = """WITH numbers AS (
        SELECT generate_series(last + 1, last + 5) AS n
        FROM coalesce(topics.last_sequence('t', %(writer)s), -1) AS last),
    inserted AS (INSERT INTO orders SELECT %(writer)s || n, %(writer)s, n FROM numbers)
    SELECT topics.produce('t', %(writer)s, n::text, producer => %(writer)s, sequence => n)
    FROM numbers"""
HANDLE = """INSERT INTO handled SELECT key || value
    FROM topics.consume('t', 'billing', 3)"""


class Load:
    """Three writers and a consumer, whose table's key refuses a record that comes twice."""

    def __init__(self, cluster: Cluster) -> None:
        self.stopping = threading.Event()
        self.pool = ThreadPoolExecutor()
        work = [*((WRITE, {"writer": writer}) for writer in "abc"), (HANDLE, None)]
        self.clients = [self.pool.submit(self.run, cluster, *each) for each in work]

    def run(self, cluster: Cluster, *statement) -> None:
        with cluster.connect(user="keeper") as connection:
            while not self.stopping.wait(0.002):
                connection.execute(*statement)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        self.pool.shutdown()
        for client in self.clients:
            client.result()


@pytest.mark.slow
@pytest.mark.skipif("PG_TOPICS_UPGRADE_BINDIR" not in os.environ, reason="no later PostgreSQL")
def test_blue_green_upgrade_under_load(new_cluster):
    old = new_cluster({"wal_level": "logical"})
    new = new_cluster(bindir=Path(os.environ["PG_TOPICS_UPGRADE_BINDIR"]))
    for cluster in (old, new):
        cluster.sql(populated.ROLES)
    old.sql("GRANT CREATE ON SCHEMA public, topic TO keeper")
    blue, green = Side(old, "postgres"), Side(new, "postgres")
    blue(APPLICATION)
    both = (MIRROR, "CALL topics.mirror('changes', 'blue')")

    with blue.connection, green.connection:
        with Load(old):
            old.sql("CREATE PUBLICATION everything FOR ALL TABLES")
            schema = old.client("pg_dump", "--schema-only", "--no-publications").stdout
            new.client("psql", "-v", "ON_ERROR_STOP=1", input=schema)
            new.sql(
                f"CREATE SUBSCRIPTION everything CONNECTION '{old.dsn()}' PUBLICATION everything"
            )
            link(new, "postgres", old, "postgres")
            for turn in range(16):
                time.sleep(0.3)
                if turn % 4 == 1:
                    blue("SELECT topics.roll('t')")
                if turn == 7:
                    blue("SELECT topics.resize('t', 6)")
                [(committed,)] = blue("SELECT count(*) FROM topic.t")
                green(*both)
                assert green("SELECT count(*) FROM topic.t")[0][0] >= committed
                assert green("SELECT 1 FROM topics.lag WHERE lag < 0") == []

        green.notices.clear()
        green(*both)
        assert green.notices == []
        assert green(RECORDS) == blue(RECORDS)
        counts = "SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM handled)"
        wait_until(lambda: green(counts) == blue(counts), "the subscriber")
        [(ordered, handled)] = green(counts)
        assert 0 < handled < ordered
        new.sql("DROP SUBSCRIPTION everything")

        with Load(new):
            wait_until(lambda: green(counts)[0][0] > ordered + 500, "more orders")
        while green.connection.execute(HANDLE.replace("3)", "1000)")).rowcount:
            pass
        assert green("SELECT id FROM handled ORDER BY 1") == green(
            "SELECT id FROM orders ORDER BY 1"
        )
        assert green("SELECT key FROM topic.changes ORDER BY 1") == green(
            "SELECT id FROM orders ORDER BY 1"
        )
        assert green("SELECT v.* FROM topics.list, topics.verify(topic) v") == []
        refused(green, errors.ObjectNotInPrerequisiteState, "records of its own")
