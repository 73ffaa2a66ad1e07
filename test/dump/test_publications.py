"""Topics do not disturb logical replication, and no decoder sees their records or positions."""

import re

import psycopg
import pytest
from kafka_support import Broker, batch

from cluster import ROOT
from logical import PUBLISH, PUBLISHER, SUBSCRIBER, Subscription
from populated import ROLES, carry_on, populate

# Whatever a decoder must not show has this word in it.
SECRET = "hush"

LIFE_OF_A_TOPIC = (
    """SELECT topics.create_topic('letters'), topics.create_topic('t', 2,
        config => '{"cleanup": "compact", "compression": "none"}')""",
    """SELECT topics.produce('t', 'k' || n % 5, 'hush', producer => 'hush', sequence => n)
        FROM generate_series(0, 99) AS n""",
    "SELECT topics.append('t', 'large', string_agg('hush' || md5(n::text), ''))"
    " FROM generate_series(1, 9000) AS n",
    "BEGIN; SELECT topics.append('t', 'k', 'hush'); ROLLBACK",
    "BEGIN; SELECT topics.produce('t', 'k', 'hush'); PREPARE TRANSACTION 'p'",
    "COMMIT PREPARED 'p'",
    "SELECT topics.roll('t')",
    "SELECT topics.resize('t', 3)",
    "INSERT INTO topic.t (key, value) SELECT 'k' || n % 5, 'hush' FROM generate_series(1, 3000) n",
    "SELECT count(*) FROM topics.consume('t', 'billing', 10)",
    "SELECT count(*) FROM topics.consume('t', 'billing', 10)",
    """SELECT topics.create_group('t', 'workers', config => '{"dead_letter_topic": "letters"}')""",
    "SELECT topics.ack(receipt) FROM topics.poll('t', 'workers', 'hush', 4)",
    "SELECT topics.nack(receipt, reason => 'hush') FROM topics.poll('t', 'workers', 'hush', 1)",
    "SELECT topics.heartbeat('t', 'workers', 'hush'), topics.leave('t', 'workers', 'hush')",
    "SELECT topics.seek('t', 'billing', 'latest'), topics.pause('t', 'workers')",
    "SELECT topics.roll('t')",
    "CALL topics.maintain()",
    "SELECT topics.delete_records('t', 0, -1), topics.set_types('letters', value_type => 'bytea')",
    "VACUUM FULL topics_data.stored_cursor, topics_data.stored_producer",
    "CALL topics.maintain()",
)


@pytest.fixture
def publisher():
    with Broker(PUBLISHER) as broker:
        yield broker


@pytest.fixture
def subscriber(new_cluster):
    return new_cluster(SUBSCRIBER)


def live(publisher):
    """Creates topics, does all that changes them, and drops them.  Yields after each part."""
    with publisher.connect() as db:
        for step in LIFE_OF_A_TOPIC:
            db.execute(step)
        assert db.execute("SELECT FROM topics.segments WHERE state = 'compacted'").rowcount > 0
        yield

        db.execute("GRANT CREATE ON SCHEMA topic TO guest")
        topic = publisher.topic()
        with publisher.wire() as wire:
            for n in range(3):
                assert wire.produce(topic, batch(b"hush", producer=7, sequence=n)) == (0, n)
                assert wire.commit("kafka", topic, n + 1, metadata=SECRET) == 0
        db.execute("CALL topics.maintain()")
        yield

        db.execute("SELECT topics.drop_group('t', 'billing'), topics.drop_topic('t')")
        db.execute("DROP FOREIGN TABLE topic.letters")
        db.execute("CALL topics.maintain()")
        yield


@pytest.mark.parametrize("first", ["publication", "topics"])
def test_a_subscriber_never_halts(publisher, subscriber, first):
    publisher.sql(ROLES)
    if first == "publication":
        publisher.sql(f"DROP EXTENSION pg_topics; {PUBLISH}; CREATE EXTENSION pg_topics")
    populate(publisher)
    if first == "topics":
        publisher.sql(PUBLISH)
    publisher.sql("GRANT SELECT ON ALL TABLES IN SCHEMA public TO replicator")
    subscription = Subscription(publisher, subscriber)

    # The subscriber's topics have the publisher's names and ids, and records of their own.
    subscription.run("SELECT topics.produce('orders', 'k', '1'), topics.create_topic('t')")
    subscription.run("SELECT topics.produce_batch('t', NULL, '{a,b}')")
    assert subscription.run("SELECT value FROM topics.consume('t', 'billing', 1)") == [("a",)]

    carry_on(publisher)
    for _ in live(publisher):
        subscription.check()
        subscription.refresh()

    assert subscription.run("TABLE items") == [(1, "uno")]
    assert subscription.run("SELECT count(*) FROM handled") == [(121,)]
    assert subscription.run("SELECT value FROM topic.orders") == [(1,)]
    assert subscription.run("SELECT value FROM topics.consume('t', 'billing')") == [("b",)]
    assert subscription.run("SELECT v.* FROM topics.list, topics.verify(topic) v") == []


def test_creating_a_topic_warns_of_nothing(db):
    notices = []
    db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    db.execute("SELECT topics.create_topic('t')")
    assert notices == []


def test_restoring_topics_on_the_publisher_sends_nothing(new_cluster, subscriber):
    source, publisher = new_cluster(), new_cluster(PUBLISHER)
    source.sql(ROLES)
    populate(source)
    publisher.sql(f"{ROLES}; {PUBLISH}")
    subscription = Subscription(publisher, subscriber)
    dump = source.client("pg_dump", "--exclude-schema=public").stdout
    publisher.client("psql", "-Xq", "-v", "ON_ERROR_STOP=1", input=dump)
    assert publisher.value("SELECT count(*) FROM topic.orders") == 101
    subscription.refresh()
    assert subscription.run("TABLE topics.list") == []


def test_a_captured_table_on_the_subscriber(new_cluster, subscriber):
    publisher = new_cluster(PUBLISHER)
    publisher.sql(
        f"""CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1);
        SELECT topics.create_topic('changes', value_type => 'jsonb');
        SELECT topics.capture('items', 'changes'); {PUBLISH}"""
    )
    subscription = Subscription(publisher, subscriber)
    changes = "SELECT key, value->>'op' FROM topic.changes"

    # Like any trigger, a capture passes over the rows that replication brings.
    publisher.sql("INSERT INTO items VALUES (2)")
    subscription.check()
    subscription.run("INSERT INTO items VALUES (3)")
    assert subscription.run("TABLE items ORDER BY 1") == [(1,), (2,), (3,)]
    assert subscription.run(changes) == [("3", "insert")]

    for (name,) in subscription.run(
        "SELECT tgname FROM pg_trigger WHERE tgrelid = 'items'::regclass"
    ):
        subscription.run(f'ALTER TABLE items ENABLE ALWAYS TRIGGER "{name}"')
    publisher.sql("INSERT INTO items VALUES (4); DELETE FROM items WHERE id = 2; TRUNCATE items")
    subscription.check()
    assert subscription.run(changes)[1:] == [("4", "insert"), ("2", "delete"), (None, "truncate")]


def test_a_subscriber_without_the_extension(publisher, subscriber):
    publisher.sql(f"DROP EXTENSION pg_topics; {PUBLISH}")
    subscription = Subscription(publisher, subscriber)
    publisher.sql("CREATE EXTENSION pg_topics")
    for _ in live(publisher):
        subscription.check()

    # As for any new table, a refresh needs it on both sides.
    with pytest.raises(psycopg.errors.InvalidSchemaName):
        subscription.refresh()
    subscription.run(stand_in())
    subscription.refresh()


def stand_in():
    page = (ROOT / "docs/replication.md").read_text()
    return re.search(r"CREATE SCHEMA topics_data;[^`]*", page)[0]


def test_no_decoder_sees_a_record_or_a_position(publisher):
    publisher.sql(PUBLISH)
    for plugin in ("test_decoding", "pgoutput"):
        publisher.sql("SELECT pg_create_logical_replication_slot(%s, %s)", plugin, plugin)
    for _ in live(publisher):
        publisher.sql("INSERT INTO pulse DEFAULT VALUES")

    text = [
        line
        for (line,) in publisher.sql(
            "SELECT data FROM pg_logical_slot_get_changes('test_decoding', NULL, NULL)"
        )
        if line.startswith("table") and not line.endswith("DELETE: (no-tuple-data)")
    ]
    assert not re.search(f"{SECRET}|{SECRET.encode().hex()}", "\n".join(text))
    assert {re.match(r"table (\S+: \w+)", line)[1] for line in text} == {
        "public.pulse: INSERT",
        "topics_data.stored_topic: UPDATE",
        "topics_data.stored_segment: UPDATE",
        "topics_data.stored_consumer_group: UPDATE",
    }

    messages = publisher.sql(
        """SELECT data FROM pg_logical_slot_get_binary_changes('pgoutput', NULL, NULL,
            'proto_version', '1', 'publication_names', 'everything', 'messages', 'on')"""
    )
    changes = [data for (data,) in messages if data[:1] not in b"BC"]
    assert all(b"public\0pulse\0" in data for data in changes if data[:1] == b"R")
    assert [data[:1] for data in changes if data[:1] != b"R"] == [b"I"] * 3
