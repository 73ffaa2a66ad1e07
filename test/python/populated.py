"""A database with a little of every kind of state, for an update or a dump to carry.

Only what every release offers is used to make it and to describe it.
"""

from __future__ import annotations

from typing import Any

from cluster import Cluster

ROLES = "CREATE ROLE keeper LOGIN; CREATE ROLE reader LOGIN"

PRODUCE = """SELECT topics.produce('orders', 'key' || n %% 7, to_jsonb(n), '{"h": "v"}',
    producer => 'shop', sequence => n) FROM generate_series(%d, %d) AS n"""

STEPS = (
    "SET pg_topics.maintenance = off",
    "GRANT CREATE ON SCHEMA public, topic TO keeper",
    "SET ROLE keeper",
    """SELECT topics.create_topic('orders', 2, value_type => 'jsonb',
        config => '{"compression": "zstd", "partitioner": "crc32", "retention": "30 days"}')""",
    "SELECT topics.create_topic('dead'), topics.create_topic(repeat('long', 60), 3, 'bytea')",
    "SELECT topics.produce(repeat('long', 60), 'k', 'v')",
    "GRANT SELECT ON topic.orders TO reader; GRANT INSERT ON topic.dead TO reader",
    PRODUCE % (0, 49),
    "BEGIN; SELECT topics.append('orders', 'key0', '-1'); ROLLBACK",
    "SELECT topics.resize('orders', 3)",
    PRODUCE % (50, 99),
    "SELECT topics.roll('orders')",
    """SELECT topics.produce('orders', 'large', jsonb_agg(md5(n::text)))
        FROM generate_series(1, 9000) AS n""",
    """CREATE TABLE handled (key text, value text, id serial);
        GRANT ALL ON handled, handled_id_seq TO reader""",
    "SELECT topics.create_group('orders', 'paused', 'latest'), topics.pause('orders', 'paused')",
    """SELECT topics.create_topic('jobs'); SELECT topics.produce_batch('jobs', NULL, '{a,b,c,d}');
        SELECT topics.create_group('jobs', 'workers',
            config => '{"dead_letter_topic": "dead", "session_timeout": "1 hour"}')""",
    """CREATE TABLE receipts AS SELECT value, receipt FROM topics.poll('jobs', 'workers', 'w1');
        SELECT topics.ack(receipt) FROM receipts WHERE value IN ('a', 'c')""",
    """SELECT topics.create_topic('prices', config => '{"cleanup": "compact"}');
        SELECT topics.produce('prices', 'k' || n % 5, nullif(n, 49)::text)
        FROM generate_series(0, 49) AS n""",
    "SELECT topics.roll('prices')",
    "CALL topics.maintain('prices')",
    "SELECT topics.create_topic('emptied')",
    "SELECT topics.produce_batch('emptied', NULL, '{a,b,c}')",
    "SELECT topics.roll('emptied')",
    "SELECT topics.delete_records('emptied', 0, 3)",
    "CALL topics.maintain('emptied')",
    """CREATE TABLE items (id int PRIMARY KEY, name text);
        SELECT topics.create_topic('changes', value_type => 'jsonb');
        SELECT topics.capture('items', 'changes'); INSERT INTO items VALUES (1, 'one')""",
    """CREATE VIEW operations AS SELECT key, value->>'op' AS op FROM topic.changes;
        CREATE VIEW my_lag AS SELECT topic, group_name, sum(lag) FROM topics.lag GROUP BY 1, 2;
        CREATE VIEW first_jobs AS SELECT value FROM topics.read('jobs', 0);
        GRANT SELECT ON operations TO reader""",
    "SET ROLE reader",
    """SELECT topics.create_group('orders', 'billing', config => '{"lanes": 2}')""",
    "INSERT INTO handled SELECT key, value FROM topics.consume('orders', 'billing', 20)",
    "SELECT count(*) FROM topics.consume('orders', 'automatic', 5)",
)

DESCRIPTIONS = (
    "SELECT topic, partitions, key_type::text, value_type::text, config->>'retention',"
    " config->>'partitioner', config->>'compression', config->>'cleanup' FROM topics.list",
    "SELECT topic, partition, start_offset, high_watermark, writable FROM topics.partitions",
    "SELECT topic, epoch, from_partitions, to_partitions, first_offsets, resized_at"
    " FROM topics.resizes",
    "SELECT topic, group_name, lanes, paused, config->>'dead_letter_topic' FROM topics.groups",
    "SELECT topic, group_name, partition, committed_offset, lag FROM topics.lag",
    "SELECT topic, group_name, member FROM topics.members WHERE topic = 'jobs'",
    "SELECT source::text, topic, key_columns FROM topics.captures",
    "SELECT topics.last_sequence('orders', 'shop')",
    "TABLE operations",
    "TABLE my_lag",
    "TABLE first_jobs",
    "TABLE items",
    """SELECT l.topic, p.partition, r."offset", r.key, md5(r.value), r.headers, r.ts
        FROM topics.list l JOIN topics.partitions p USING (topic),
        topics.read_bytes(l.topic, p.partition, NULL, 100000) r""",
)

OWNERSHIP = (
    "SELECT topic, owner::text FROM topics.list",
    "SELECT topic, group_name, owner::text FROM topics.groups",
    "SELECT has_table_privilege('reader', 'topic.orders', p), p"
    " FROM unnest('{SELECT,INSERT}'::text[]) AS p",
)


def populate(cluster: Cluster, dbname: str = "postgres") -> None:
    """The roles of ROLES must exist."""
    with cluster.connect(dbname) as connection:
        for step in STEPS:
            connection.execute(step)


def describe(cluster: Cluster, dbname: str = "postgres", *, owners: bool = True) -> list[Any]:
    queries = DESCRIPTIONS + (OWNERSHIP if owners else ())
    with cluster.connect(dbname) as connection:
        result = [sorted(connection.execute(query).fetchall(), key=repr) for query in queries]
    assert all(result)
    return result


def carry_on(cluster: Cluster, dbname: str = "postgres", *, owners: bool = True) -> None:
    """Checks that every kind of work goes on from where it was."""
    with cluster.connect(dbname) as connection:

        def rows(query: str) -> list[Any]:
            return connection.execute(query).fetchall()

        if owners:
            connection.execute("SET ROLE keeper")
        assert rows("""SELECT "offset" FROM topics.append('emptied', NULL, 'd')""") == [(3,)]
        connection.execute("UPDATE items SET name = 'uno'")
        assert rows("TABLE operations") == [("1", "insert"), ("1", "update")]
        polled = rows("SELECT value, receipt FROM topics.poll('jobs', 'workers', 'w1')")
        assert [value for value, _ in polled] == ["b", "d"]
        connection.execute("SELECT topics.ack(%s)", [polled[0][1]])
        assert rows("SELECT value FROM topics.poll('jobs', 'workers', 'w1')") == [("d",)]
        connection.execute("SELECT topics.resize('orders', 5)")
        # Only the role that sent a sequence number may repeat it.
        connection.execute(PRODUCE % (90 if owners else 100, 119))
        connection.execute("SELECT topics.produce('prices', 'k0', 'new'), topics.roll('prices')")
        connection.execute("CALL topics.maintain()")
        assert rows("SELECT value FROM topic.prices WHERE key = 'k0'") == [("new",)]
        connection.execute("SELECT topics.create_topic('new'), topics.create_group('new', 'g')")
        assert rows("SELECT v.* FROM topics.list, topics.verify(topic) v") == []

        if owners:
            connection.execute("SET ROLE reader")
        take = "INSERT INTO handled SELECT key, value FROM topics.consume('orders', 'billing', 9)"
        while connection.execute(take).rowcount:
            pass
        assert rows(
            """SELECT count(*), count(*) FILTER (WHERE step <> 7)
            FROM (SELECT value::int - lag(value::int) OVER (PARTITION BY key ORDER BY id) AS step
                FROM handled WHERE key <> 'large') AS steps"""
        ) == [(120, 0)]


def pg_upgrade(old: Cluster, new: Cluster) -> None:
    """Leaves the new cluster running, with the old one's databases."""
    new.sql("DROP EXTENSION pg_topics")
    old.stop()
    new.stop()
    new.run_as_server(
        "pg_upgrade", "--no-sync", "-U", "postgres", "-d", str(old.data), "-b", str(old.bindir),
        "-p", str(old.port), "-P", str(new.port),
    )  # fmt: skip
    new.start()
