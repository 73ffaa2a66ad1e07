"""Repacking comes unasked, so it must cost nothing that a topic had without it."""

import pytest
from kafka.record import MemoryRecords
from kafka_support import batch, fetch_request
from maintenance_support import column, create, db, other
from repack_support import produce_singly, repack, segments, size
from transaction_support import call_flexible, compact

from cluster import wait_until

__all__ = ["db", "other"]

MAINTAIN = "CALL topics.maintain('t')"
TABLES_MADE = "SELECT last_value FROM topics_data.segment_ids"


@pytest.mark.parametrize(
    "reason",
    [
        "SELECT",
        pytest.param(
            """SELECT topics.configure('t', '{"cleanup": "compact", "repack": false}')""",
            marks=pytest.mark.slow,
        ),
        pytest.param("SELECT topics.erase('t', 'k1')", marks=pytest.mark.slow),
    ],
    ids=["repacking", "compaction", "erasure"],
)
def test_nothing_is_copied_while_the_swap_cannot_happen(db, other, reason):
    create(db)
    produce_singly(db, 1600)
    db.execute("SELECT topics.roll('t')")
    db.execute(reason)
    before = segments(db), column(db, TABLES_MADE)
    with other.transaction():
        other.execute("SELECT topics.configure('t', '{}')")
        db.execute(MAINTAIN)
        assert (segments(db), column(db, TABLES_MADE)) == before
    db.execute(MAINTAIN)
    assert segments(db)[0] != before[0][0]


def test_the_age_of_a_backlog_stays(db):
    create(db)
    db.execute("SELECT topics.create_group('t', 'g')")
    produce_singly(db, 20)
    db.execute("SELECT pg_sleep(1.2)")
    produce_singly(db, 1600)
    db.execute("SELECT topics.consume('t', 'g', 10)")
    repack(db)
    written_at = column(db, 'SELECT ts FROM topic.t WHERE "offset" = 10')
    assert column(db, "SELECT oldest_unread FROM topics.lag") == written_at


def test_only_clients_that_have_the_codec_get_it(broker, wire):
    topic = broker.topic(config='{"repack": false}')
    assert wire.produce(topic, batch(b"sent plain")) == (0, 0)
    with broker.connect() as db:
        produce_singly(db, 1600, topic)
        written = size(db, topic)
        db.execute("""SELECT topics.configure(%s, '{"repack": null}')""", [topic])
        db.execute("CALL topics.maintain(%s)", [topic])
        wait_until(lambda: size(db, topic) < written / 2, "the repacking")

    def codec_for(software):
        with broker.wire() as client:
            call_flexible(client, 18, 3, compact(software) + compact("3.0"))
            response = client.call(fetch_request(topic, 0))
        return MemoryRecords(response.topics[0][1][0][-1]).next_batch().compression_type

    clients = {"kafka-python": 0, "unheard-of": 0, "confluent-kafka-go": 3, "apache-kafka-java": 3}
    assert {software: codec_for(software) for software in clients} == clients
    broker.sql("""SELECT topics.configure(%s, '{"compression": "none"}')""", topic)
    assert codec_for("kafka-python") == 0


def test_a_long_history_does_not_keep_the_worker_from_other_topics(broker):
    """A resize keeps the segments on its two sides from being merged."""
    topics = [broker.topic(config='{"repack": false}') for _ in range(2)]
    with broker.connect() as db:
        for topic in topics:
            for partitions in (2, 1, 2, 1):
                produce_singly(db, 1600, topic)
                db.execute("SELECT topics.resize(%s, %s)", [topic, partitions])
        [before] = column(db, TABLES_MADE)

        def copies():
            return [[each for each in segments(db, topic) if each > before] for topic in topics]

        enable = """SELECT topics.configure(t, '{"repack": null}') FROM unnest(%s::text[]) t"""
        db.execute(enable, [topics])
        wait_until(lambda: all(len(each) == 4 for each in copies()), "the repacking")
        assert max(map(min, copies())) < min(map(max, copies()))
