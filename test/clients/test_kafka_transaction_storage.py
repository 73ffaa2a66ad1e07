"""What the rest of pg_topics makes of the batches of open and aborted Kafka transactions."""

import pytest
from kafka_support import Broker
from transaction_support import Producer

from cluster import wait_until

LARGE = b"secret" * 5000


@pytest.fixture
def producer(broker, wire):
    return Producer(wire, f"id-{broker.new_name()}").started()


def consumed(server, topic, group="g"):
    query = "SELECT value FROM topics.consume(%s, %s, 10000)"
    return [value for (value,) in server.sql(query, topic, group)]


def read(server, topic, dbname="postgres"):
    query = 'SELECT "offset", value FROM topics.read(%s, 0, NULL, 10000)'
    return server.sql(query, topic, dbname=dbname)


def maintain(server, topic):
    server.sql("SELECT topics.roll(%s)", topic)
    server.sql(f"CALL topics.maintain('{topic}')")


def leave_one_of_each(broker, topic, producer):
    """Offset 0 commits, 1 and 2 abort, 3 is from SQL, 4 stays open and 5 waits behind it."""
    assert producer.send(topic, b"committed") == producer.commit() == 0
    assert producer.send(topic, b"secret", LARGE) == producer.abort() == 0
    broker.produce(topic, "plain")
    assert producer.send(topic, LARGE) == 0
    broker.produce(topic, "behind")


def test_lag_counts_only_committed_records(broker, producer):
    topic = broker.topic()
    broker.sql("SELECT topics.create_group(%s, 'g')", topic)
    lag = "SELECT lag FROM topics.lag WHERE topic = %s"
    leave_one_of_each(broker, topic, producer)
    assert broker.value(lag, topic) == 3
    assert consumed(broker, topic) == ["committed", "plain"]
    assert producer.abort() == 0
    assert consumed(broker, topic) == ["behind"]

    assert producer.send(topic, b"last") == producer.abort() == 0
    assert broker.value(lag, topic) == 0
    assert broker.value("SELECT topics.wait(%s, 'g', '0')", topic) is False
    assert broker.value(f"SELECT count(*) FROM topic.{topic}") == 3


def test_a_reader_that_starts_in_the_middle_does_not_pass_a_long_transaction(broker, producer):
    topic = broker.topic()
    for number in range(100):
        assert producer.send(topic, b"open") == 0
        broker.produce(topic, str(number))
    watermark = "SELECT high_watermark FROM topics.partitions WHERE topic = %s"
    assert broker.value(watermark, topic) == 0
    assert broker.sql("SELECT * FROM topics.read(%s, 0, 199)", topic) == []
    assert producer.commit() == 0
    assert broker.value(watermark, topic) == 200


def test_a_snapshot_keeps_the_fate_that_it_saw(broker, producer):
    topic = broker.topic()
    count = f"SELECT count(*) FROM topic.{topic}"
    assert producer.send(topic, b"v") == 0
    with broker.connect() as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert old.execute(count).fetchone() == (0,)
        assert producer.commit() == 0
        assert old.execute(count).fetchone() == (0,)
    assert broker.value(count) == 1


def test_compaction_waits_and_an_aborted_record_supersedes_nothing(broker, producer):
    topic = broker.topic(config='{"cleanup": "compact"}')
    broker.produce(topic, "first", "second", key="k")
    assert producer.send(topic, b"aborted", key=b"k") == 0
    maintain(broker, topic)
    assert read(broker, topic) == [(0, "first"), (1, "second")]
    assert producer.abort() == 0
    maintain(broker, topic)
    assert read(broker, topic) == [(1, "second")]
    assert broker.sql("SELECT * FROM topics.verify(%s)", topic) == []


def test_retention_waits_and_then_forgets_the_aborted(broker, producer):
    topic = broker.topic()
    listed = (
        "SELECT count(*) FROM topics_data.uncommitted_batch"
        " WHERE topic_id = (SELECT id FROM topics_data.topic WHERE name = %s)"
    )
    leave_one_of_each(broker, topic, producer)
    broker.sql("""SELECT topics.configure(%s, '{"retention": "1 ms"}')""", topic)
    maintain(broker, topic)
    start = "SELECT start_offset FROM topics.partitions WHERE topic = %s"
    assert broker.value(start, topic) <= 4
    assert producer.commit() == 0
    wait_until(lambda: maintain(broker, topic) or broker.value(listed, topic) == 0, "the drop")
    assert broker.value(start, topic) == 6


def test_a_group_does_not_pass_a_resize_before_the_transaction_ends(broker, producer):
    topic = broker.topic()
    assert producer.send(topic, b"old", key=b"k") == 0
    broker.sql("SELECT topics.resize(%s, 2)", topic)
    broker.produce(topic, "new", key="k", partition=1)
    assert consumed(broker, topic) == []
    assert producer.commit() == 0
    assert consumed(broker, topic) + consumed(broker, topic) == ["old", "new"]


def test_copies_and_a_server_without_the_listener():
    with Broker() as broker, broker.wire() as wire:
        topic = broker.topic()
        leave_one_of_each(broker, topic, Producer(wire, "id").started())
        decided = [(0, "committed"), (3, "plain")]

        dump = broker.client("pg_dump").stdout
        assert b"secret".hex() not in dump
        broker.create_database("restored", extension=False)
        broker.client("psql", "-d", "restored", "-v", "ON_ERROR_STOP=1", input=dump)
        assert read(broker, topic, "restored") == [*decided, (5, "behind")]
        assert broker.sql("SELECT * FROM topics.verify(%s)", topic, dbname="restored") == []

        broker.create_database("mirrored")
        broker.sql(
            f"""CREATE EXTENSION postgres_fdw;
            CREATE SERVER blue FOREIGN DATA WRAPPER postgres_fdw
                OPTIONS (host '{broker.home}', port '{broker.port}', dbname 'postgres');
            CREATE USER MAPPING FOR CURRENT_USER SERVER blue OPTIONS (user 'postgres')""",
            dbname="mirrored",
        )
        with broker.standby({"pg_topics.kafka_database": ""}) as standby:
            standby.wait_for_replay(broker)
            assert read(standby, topic) == decided

            # A new instance aborts what was open, and leaves its own transaction open.
            successor = Producer(wire, "id", timeout_ms=1500).started()
            standby.wait_for_replay(broker)
            decided.append((5, "behind"))
            assert read(standby, topic) == decided
        broker.sql(f"CALL topics.mirror('{topic}', 'blue')", dbname="mirrored")
        assert read(broker, topic, "mirrored") == decided

        assert successor.send(topic, b"left open") == 0
        broker.restart({"pg_topics.kafka_database": ""}, mode="immediate")
        broker.produce(topic, "after")
        wait_until(lambda: read(broker, topic) == [*decided, (7, "after")], "the time-out", 30)
