"""Maintenance joins small batches, and nobody notices but for the disk."""

import struct

import psycopg
import pytest
from kafka.record import MemoryRecords
from kafka_support import batch, call_by_hand, fetch_request
from maintenance_support import column, create, db, other, restored_values, unlinked, values
from repack_support import produce_singly, records, repack, segments, size
from transaction_support import INIT, Producer

from cluster import wait_until

__all__ = ["db", "other"]

MAINTAIN = "CALL topics.maintain('t')"
RANDOM = "(SELECT string_agg(md5(n || '-' || i), '') FROM generate_series(1, 32) i)"


def test_offsets_times_headers_and_searches_stay(cluster, database, db, other):
    db.execute("SELECT topics.create_topic('t', 3)")
    late = ", headers => jsonb_build_object('n', n::text), ts => to_timestamp(1e9 + n - n % 13 * 5)"
    produce_singly(db, 1000, more=late)
    with other.transaction(force_rollback=True):
        other.execute("SELECT topics.append('t', 'k1', 'lost')")
        produce_singly(db, 1000, more=late + ", partition => 0", first=1001)
        produce_singly(db, 200, more=late, first=2001)
    db.execute("SELECT topics.produce('t', 'k1', repeat(md5('large'), 20000))")
    produce_singly(db, 10, more=late, first=2201)
    queries = (
        "SELECT partition, start_offset, high_watermark FROM topics.partitions",
        """SELECT topics.offset_for_time('t', p, to_timestamp(1e9 + n))
           FROM generate_series(0, 2) p, generate_series(0, 2300, 97) n""",
        """SELECT partition, "offset" FROM topic.t
           WHERE ts BETWEEN to_timestamp(1e9 + 700) AND to_timestamp(1e9 + 1200) ORDER BY 1, 2""",
        "SELECT value FROM topic.t WHERE key IN ('k1', 'k2', 'k3') ORDER BY 1",
        "SELECT * FROM topics.read('t', 0, 555, 3)",
    )
    before = [db.execute(query).fetchall() for query in queries]

    repack(db)

    assert [db.execute(query).fetchall() for query in queries] == before
    assert sum(row[2] for row in before[0]) == len(records(db)) + 1, "the gap is there"
    dump = cluster.client("pg_dump", database).stdout
    assert sorted(restored_values(cluster, dump)) == sorted(values(db))


def test_readers_in_flight_go_on(db, other):
    create(db)
    produce_singly(db, 2000)
    expected = values(db)
    consumed = column(db, "SELECT value FROM topics.consume('t', 'g', 777)")
    polled = db.execute("SELECT receipt, value FROM topics.poll('t', 'p', 'm', 333)").fetchall()
    with other.transaction():
        other.execute("DECLARE c CURSOR FOR SELECT value FROM topic.t")
        fetched = column(other, "FETCH 100 FROM c")
        repack(db)
        assert fetched + column(other, "FETCH ALL FROM c") == expected

    assert consumed + column(db, "SELECT value FROM topics.consume('t', 'g', 5000)") == expected
    db.execute("SELECT topics.ack_all(%s)", [[receipt for receipt, _ in polled]])
    rest = column(db, "SELECT value FROM topics.poll('t', 'p', 'm', 5000)")
    assert [value for _, value in polled] + rest == expected


def test_erasure_and_the_key_index(db):
    create(db, index_keys=True)
    produce_singly(db, 2000)
    by_key = "SELECT value FROM topic.t WHERE key = %s"
    before = column(db, by_key, "k7")
    repack(db, share=0.75)
    assert column(db, by_key, "k7") == before
    db.execute("SELECT topics.erase('t', 'k7')")
    db.execute(MAINTAIN)
    assert column(db, by_key, "k7") == []
    assert len(records(db)) == 1960


@pytest.mark.parametrize(
    ("config", "value", "count"),
    [({}, RANDOM, 300), ({"repack": False}, "'v'", 3000), ({"retention": "50 s"}, "'v'", 3000)],
    ids=["incompressible", "turned off", "about to expire"],
)
def test_what_would_not_gain_is_left_alone(db, config, value, count):
    create(db, **config)
    produce_singly(db, count, value=value)
    assert size(db) > 300_000
    if "retention" not in config:
        db.execute(MAINTAIN)
        assert len(segments(db)) == 1
    db.execute("SELECT topics.roll('t')")
    sealed = segments(db)
    db.execute(MAINTAIN)
    assert segments(db) == sealed


def test_few_tables_and_few_copies(db):
    create(db)
    copied = 0
    for _ in range(12):
        known = segments(db)
        produce_singly(db, 1600)
        db.execute(MAINTAIN)
        new = "SELECT sum(bytes) FROM topics.segments WHERE state = 'sealed' AND segment <> ALL(%s)"
        copied += db.execute(new, [known]).fetchone()[0]
        assert len(segments(db)) <= 4
    assert copied < 6 * size(db)
    settled = segments(db)
    db.execute(MAINTAIN)
    assert segments(db) == settled


def test_merging_keeps_to_the_age_of_a_segment(db):
    create(db, retention="8 days")
    produce_singly(db, 1600)
    repack(db)
    db.execute("""UPDATE topics_data.segment SET created_at = created_at - interval '25 hours',
                  sealed_at = sealed_at - interval '25 hours' WHERE sealed_at IS NOT NULL""")
    db.execute("SELECT topics.configure('t', '{}')")
    old = segments(db)[0]
    produce_singly(db, 1600)
    repack(db)
    assert segments(db)[0] == old


@pytest.mark.slow
def test_the_workers_repack_unasked(broker):
    broker.create_database("unasked")
    with broker.connect("unasked") as db:
        create(db)
        produce_singly(db, 3000)
        before, written = records(db), size(db)
        wait_until(lambda: size(db) < written / 3 and not unlinked(db), "the repacking", 40)
        assert records(db) == before


def kafka_records(wire, topic, offset):
    data = MemoryRecords(wire.call(fetch_request(topic, offset)).topics[0][1][0][-1])
    found = []
    while each := data.next_batch():
        assert each.validate_crc()
        assert each.attributes < 0x40
        found += [(r.offset, r.timestamp, r.timestamp_type, r.key, r.value) for r in each]
    return [record for record in found if record[0] >= offset]


@pytest.mark.parametrize("timestamps", ["create", "append"])
def test_kafka_clients_do_not_notice(broker, wire, timestamps):
    topic = broker.topic(config=f'{{"timestamp_type": "{timestamps}", "repack": false}}')
    reply = call_by_hand(wire, INIT, 0, struct.pack(">hi", -1, 1000))
    (idempotent,) = struct.unpack_from(">6xq", reply)
    producer = Producer(wire, topic).started()
    for commit in (True, False, True):
        assert producer.send(topic, b"committed" if commit else b"aborted") == 0
        assert producer.end(commit) == 0
    sent = [batch(b"kafka %d" % n, producer=idempotent, sequence=n, timestamp=n) for n in range(20)]
    answers = [wire.produce(topic, each) for each in sent]
    assert answers == [(0, offset) for offset in range(3, 23)]
    with broker.connect() as db:
        produce_singly(db, 2000, topic)
        assert producer.send(topic, b"aborted") == 0
        assert producer.abort() == 0
        before = [kafka_records(wire, topic, offset) for offset in (0, 1, 1234)]
        assert {record[2] for record in before[0]} == {int(timestamps == "append")}
        db.execute("SET pg_topics.maintenance = off")
        written = size(db, topic)
        db.execute("""SELECT topics.configure(%s, '{"repack": null}')""", [topic])
        db.execute("CALL topics.maintain(%s)", [topic])
        wait_until(lambda: size(db, topic) < written / 2, "the repacking")

    assert [kafka_records(wire, topic, offset) for offset in (0, 1, 1234)] == before
    assert wire.produce(topic, sent[-2]) == answers[-2], "a retry is still known"
    assert wire.fetch(topic, 0)[1] == 2024
    printed = broker.kcat("-C", "-t", topic, "-o", "1234", "-e", "-q", "-f", "%o %T\n")
    assert printed.splitlines() == [f"{offset} {time}" for offset, time, *_ in before[2]]


def test_a_replaced_segment_stays_for_a_standby_without_feedback(new_cluster):
    """A snapshot that is held there across the replay could be cancelled by any pruning."""
    primary = new_cluster({"pg_topics.maintenance": "off", "autovacuum": "off"})
    with primary.connect() as db, primary.standby() as standby, standby.connect() as reader:
        create(db)
        produce_singly(db, 2000)
        db.execute("SET synchronous_commit = on; SELECT topics.roll('t')")
        standby.wait_for_replay(primary)
        repack(db)
        standby.wait_for_replay(primary)
        assert len(unlinked(db)) == 1
        assert unlinked(reader) == unlinked(db)
        assert records(reader) == records(db)

        db.execute("UPDATE topics_data.segment SET kept_until = now() WHERE kept_until > now()")
        db.execute(MAINTAIN)
        assert unlinked(db) == []


PLACES = """SELECT DISTINCT s.state = 'active', t.spcname FROM topics.segments s
            JOIN pg_class c ON c.oid = s.relation
                OR c.oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = s.relation)
            LEFT JOIN pg_tablespace t ON t.oid = c.reltablespace
            WHERE s.state <> 'unlinked' ORDER BY 1"""


def test_sealed_tablespace(new_cluster):
    cluster = new_cluster({"allow_in_place_tablespaces": "on", "pg_topics.maintenance": "off"})
    cluster.sql("""CREATE TABLESPACE "Cold disk" LOCATION ''""")
    cluster.sql("CREATE ROLE app LOGIN; GRANT CREATE ON SCHEMA topic TO app")
    cold, warm = [(False, "Cold disk"), (True, None)], [(False, None), (True, None)]

    def seal_and_look(db):
        db.execute("SELECT topics.produce('t', k, 'v') FROM unnest('{a,b,c}'::text[]) k")
        db.execute("SELECT topics.roll('t')")
        db.execute(MAINTAIN)
        return db.execute(PLACES).fetchall()

    with cluster.connect(user="app") as db:
        for name, state in (("cold disk", "42704"), ("pg_global", "22023"), ("Cold disk", "42501")):
            with pytest.raises(psycopg.Error) as raised:
                create(db, sealed_tablespace=name)
            assert raised.value.sqlstate == state
        cluster.sql('GRANT CREATE ON TABLESPACE "Cold disk" TO app')
        create(db, sealed_tablespace="Cold disk")
        assert seal_and_look(db) == cold
        produce_singly(db, 2000)
        repack(db)
        assert db.execute(PLACES).fetchall() == cold
        db.execute("SELECT topics.erase('t', 'a')")
        assert seal_and_look(db) == cold
        db.execute("""SELECT topics.configure('t', '{"cleanup": "compact"}')""")
        assert seal_and_look(db) == cold
        dump = cluster.client("pg_dump", "--no-tablespaces", "postgres").stdout

        db.execute("""SELECT topics.configure('t', '{"sealed_tablespace": "pg_default"}')""")
        assert seal_and_look(db) == warm
        db.execute("""SELECT topics.configure('t', '{"sealed_tablespace": "Cold disk"}')""")
        cluster.sql('REVOKE CREATE ON TABLESPACE "Cold disk" FROM app')
        assert seal_and_look(db) == warm
        assert "may not use" in column(db, "SELECT problem FROM topics.maintenance")[0]
        cluster.sql('DROP TABLESPACE "Cold disk"')
        db.execute("""SELECT topics.configure('t', '{"compression": "zstd"}')""")
        assert seal_and_look(db) == warm
        assert "does not exist" in column(db, "SELECT problem FROM topics.maintenance")[0]

    cluster.create_database("restored", extension=False)
    loaded = cluster.client("psql", "-qX", "-v", "ON_ERROR_STOP=1", "restored", input=dump)
    assert 'WARNING:  tablespace "Cold disk" does not exist' in loaded.stderr
    cluster.sql("""CREATE TABLESPACE "Cold disk" LOCATION ''""")
    cluster.sql('GRANT CREATE ON TABLESPACE "Cold disk" TO app')
    with cluster.connect("restored", "app") as db:
        assert seal_and_look(db) == cold
        assert len(records(db)) == 53
