"""Produce, Fetch and offsets, request by request."""

import contextlib
import os
import signal
import struct
import threading
import time

import pytest
from kafka.protocol.admin import DeleteTopicsRequest
from kafka.protocol.fetch import FetchRequest
from kafka.record.util import calc_crc32c
from kafka_support import (
    PATIENCE,
    batch,
    call_by_hand,
    fetch_request,
    fetched,
    produce_request,
    produced,
    string,
)

from cluster import wait_until

FOR_EVER = PATIENCE * 4000


def altered(records, at, new):
    changed = records[:at] + new + records[at + len(new) :]
    return changed[:17] + struct.pack(">I", calc_crc32c(changed[21:])) + changed[21:]


def segment_of(broker, topic):
    find = "SELECT s.id FROM topics_data.segment s JOIN topics_data.topic t ON t.id = topic_id"
    return f"topics_data.segment_{broker.value(f'{find} WHERE name = %s', topic)}"


def one_partition(topic, layout, *fields):
    return struct.pack(">i", 1) + string(topic) + struct.pack(f">ii{layout}", 1, 0, *fields)


def test_batch_comes_back_as_it_was_sent(broker, wire):
    topic = broker.topic()
    sent = batch(b"a" * 100, b"b" * 100, codec=1)
    assert wire.produce(topic, sent) == (0, 0)
    assert wire.produce(topic, sent) == (0, 2)
    stored = wire.call(fetch_request(topic, 3)).topics[0][1][0][-1]
    assert stored[:8] == struct.pack(">q", 2)
    assert stored[16:] == sent[16:]


@pytest.mark.parametrize(
    ("records", "error"),
    [
        (batch(b"1")[:-1] + b"\x01", 2),
        (batch(b"1")[:-1], 87),
        (b"", 87),
        (altered(batch(b"1"), 0, struct.pack(">q", 5)), 87),
        (altered(batch(b"1"), 21, b"\0\x10"), 53),
        (altered(batch(b"1"), 21, b"\0\x08"), 32),
        (altered(batch(b"1"), 21, b"\0\x01"), 87),
        (altered(batch(b"1", b"2"), 57, struct.pack(">i", 1)), 87),
        (altered(batch(b"1"), 61, b"\x7e"), 87),
        (batch(b"1", timestamp=2**62), 32),
        (batch(b"1", producer=1), 87),
        (batch(b"1", b"{not json"), 87),
        (batch(b"1", key=b"\xff"), 87),
        (batch(b"1" * 2000), 10),
    ],
    ids=range(14),
)
def test_bad_batch_stores_nothing(broker, wire, records, error):
    topic = broker.topic(value_type="jsonb", config='{"max_record_bytes": "1kB"}')
    assert wire.produce(topic, records) == (error, -1)
    assert wire.produce(topic, batch(b"{}")) == (0, 0)


def test_other_produce_errors(broker, wire):
    topic = broker.topic(config='{"cleanup": "compact"}')
    assert wire.produce("nowhere", batch(b"v")) == (3, -1)
    assert wire.produce(topic, batch(b"v"), partition=1) == (3, -1)
    assert wire.produce(topic, batch(b"v"), acks=2) == (21, -1)
    assert wire.produce(topic, batch(b"v")) == (87, -1)
    wire.send(produce_request(topic, batch(b"v"), acks=0))
    assert wire.is_closed()


def test_unacknowledged_records_outlive_their_connection(broker):
    topic = broker.topic()
    values = [b"%d" % n for n in range(1000)]
    with broker.wire() as wire:
        for value in values:
            wire.send(produce_request(topic, batch(value), acks=0))
    wait_until(lambda: len(broker.values(topic)) == 1000, "every record")
    assert broker.values(topic) == values


def test_requests_larger_than_the_queues(broker, wire):
    topic = broker.topic(config='{"max_record_bytes": "16MB"}')
    values = [b"a" * 9_000_000, b"b", b"c" * 5_000_000]
    producer = ["-P", "-t", topic, "-X", "message.max.bytes=20000000", "-X", "linger.ms=0"]
    broker.kcat(*producer, input=b"\n".join(values).decode())
    assert broker.values(topic) == values
    assert len(wire.call(fetch_request(topic, 0, max_bytes=10)).topics[0][1][0][-1]) > 9_000_000


def test_sequences(broker, wire):
    topic = broker.topic()

    def send(sequence, epoch=1):
        return wire.produce(topic, batch(b"a", b"b", producer=7, epoch=epoch, sequence=sequence))

    assert [send(2 * n) for n in range(6)] == [(0, 2 * n) for n in range(6)]
    assert send(2) == (0, 2)
    assert send(0) == (45, -1)
    assert send(13) == (45, -1)
    assert send(12, epoch=0) == (47, -1)
    assert send(12, epoch=2) == (45, -1)
    assert send(0, epoch=2) == (0, 12)
    assert wire.produce(topic, batch(b"a", b"b", producer=8, sequence=2**31 - 1)) == (0, 14)
    assert wire.produce(topic, batch(b"a", producer=8, sequence=1)) == (0, 16)

    states = "SELECT count(*) FROM topics_data.kafka_producer WHERE producer_id IN (7, 8)"
    assert broker.value(states) > 0
    broker.sql("SELECT topics.drop_topic(%s)", topic)
    assert broker.value(states) == 0


def test_retry_on_a_second_connection_races_the_original(broker):
    topic = broker.topic()
    with broker.wire() as original, broker.wire() as retry:
        for first in range(0, 500, 5):
            for wire in (original, retry):
                for n in range(first, first + 5):
                    wire.send(produce_request(topic, batch(b"%d" % n, producer=9, sequence=n)))
            for wire in (original, retry):
                replies = [produced(wire.receive()) for _ in range(5)]
                assert replies == [(0, n) for n in range(first, first + 5)]
    assert broker.values(topic) == [b"%d" % n for n in range(500)]


def test_fetch_limits_and_range(broker, wire):
    topic = broker.topic()
    for value in (b"a", b"b", b"c"):
        wire.produce(topic, batch(value))
    assert wire.fetch(topic, 0, max_bytes=1) == (0, 3, [(0, b"a")])
    assert wire.fetch(topic, 0, max_bytes=150) == (0, 3, [(0, b"a"), (1, b"b")])
    assert wire.fetch(topic, 3) == (0, 3, [])
    assert wire.fetch(topic, 2, min_bytes=1000, wait=50) == (0, 3, [(2, b"c")])
    assert wire.fetch(topic, 4, wait=FOR_EVER)[0] == 1
    assert wire.fetch(topic, 0, partition=1, wait=FOR_EVER)[0] == 3

    def delete_records(offset):
        body = one_partition(topic, "qi", offset, PATIENCE * 1000)
        return struct.unpack(">qh", call_by_hand(wire, 21, 0, body)[-10:])

    assert delete_records(4) == (-1, 1)
    assert delete_records(2) == (2, 0)
    assert wire.fetch(topic, 1)[0] == 1
    assert wire.list_offset(topic, -2) == (0, -1, 2)


def test_a_distant_client_gets_larger_responses(broker, wire):
    topic = broker.topic(value_type="bytea")
    values = [os.urandom(300_000) for _ in range(30)]
    for value in values:
        wire.produce(topic, batch(value))
    records = list(enumerate(values))

    assert wire.fetch(topic, 0, max_bytes=2**26) == (0, 30, records[:3])
    time.sleep(0.05)
    assert wire.fetch(topic, 0, max_bytes=2**26) == (0, 30, records[:27])


def test_min_bytes_raises_the_size_of_a_response(broker, wire):
    topic = broker.topic(value_type="bytea")
    for _ in range(10):
        wire.produce(topic, batch(os.urandom(300_000)))
    assert len(wire.fetch(topic, 0, min_bytes=2_000_000, max_bytes=2**26)[2]) >= 7


def test_no_partition_starves_when_the_order_never_changes(broker, wire):
    """No response has room for all, and every partition always has a batch."""
    topics = [broker.topic(partitions=3) for _ in range(2)]
    places = [(topic, partition) for topic in topics for partition in range(3)]
    for topic, partition in places:
        value = f"{topic} {partition}".encode().ljust(900_000)
        wire.produce(topic, batch(*[value] * 5), partition)

    wanted = [(topic, [(partition, 0, -1, 2**24) for partition in range(3)]) for topic in topics]
    served = []
    for _ in range(2 * len(places)):
        response = wire.call(FetchRequest[6](-1, 0, 1, 2**26, 0, wanted))
        answers = {(topic, row[0]): row[-1] for topic, rows in response.topics for row in rows}
        assert list(answers) == places
        [(place, records)] = [(place, records) for place, records in answers.items() if records]
        assert "{} {}".format(*place).encode() in records
        served.append(place)
    assert served == 2 * places


def test_offsets_by_time(broker, wire):
    topic = broker.topic()
    for timestamp in (1000, 5000, 3000):
        wire.produce(topic, batch(b"v", timestamp=timestamp))
    assert wire.list_offset(topic, -1) == (0, -1, 3)
    assert wire.list_offset(topic, 2000) == (0, 5000, 1)
    assert wire.list_offset(topic, 5001) == (0, -1, -1)
    assert wire.list_offset(topic, -3) == (0, 5000, 1)
    broker.sql("SELECT topics.delete_records(%s, 0, 2)", topic)
    assert wire.list_offset(topic, -3) == (0, 3000, 2)


def test_times_that_drivers_cannot_read_are_refused(broker, wire):
    topic = broker.topic()
    now, minute = int(time.time() * 1000), 60_000
    earliest = -62135510400000
    for timestamp in (now * 1000, now * 1000_000, now + 65 * minute, earliest - 1, -(2**62)):
        assert wire.produce(topic, batch(b"v", timestamp=timestamp)) == (32, -1)

    # The header's maximum is the producer's word, so each record's own time is what counts.
    understated = altered(batch(b"v", timestamp=now * 1000), 35, struct.pack(">q", now))
    assert wire.produce(topic, understated) == (32, -1)

    accepted = [now + 55 * minute, now, -1, earliest]
    for offset, timestamp in enumerate(accepted):
        assert wire.produce(topic, batch(b"v", timestamp=timestamp)) == (0, offset)
    with broker.connect() as db:
        db.execute("SET TimeZone = 'America/Los_Angeles'")
        stored = db.execute(f'SELECT ts FROM topic.{topic} ORDER BY "offset"').fetchall()
    assert [round(ts.timestamp() * 1000) for (ts,) in stored] == accepted


def test_sql_may_give_a_time_in_the_future(broker, wire):
    topic = broker.topic()
    broker.sql("SELECT topics.produce(%s, 'k', 'v', ts => '2100-01-01 UTC')", topic)
    assert wire.list_offset(topic, -3) == (0, 4102444800000, 0)


def test_append_time(broker, wire):
    topic = broker.topic(config='{"timestamp_type": "append"}')
    # As in Kafka, the producer's time is replaced without being checked.
    stamped = wire.call(produce_request(topic, batch(b"v", timestamp=2**62))).topics[0][1][0][3]
    assert 10**12 < stamped <= time.time() * 1000
    assert broker.value(f"SELECT extract(epoch FROM ts) * 1000 FROM topic.{topic}") == stamped
    assert wire.fetch(topic, 0) == (0, 1, [(0, b"v")])


@pytest.mark.parametrize("commit", ["COMMIT", "PREPARE TRANSACTION 'p'"])
def test_waiting_fetch_holds_nothing_and_is_woken(broker, wire, commit):
    topic = broker.topic()
    with broker.connect() as db, broker.wire() as other:
        db.execute("BEGIN")
        db.execute("SELECT topics.append(%s, 'k', 'first')", [topic])
        assert other.produce(topic, batch(b"second")) == (0, 1)
        assert other.fetch(topic, 0) == (0, 0, [])
        wire.send(fetch_request(topic, 0, wait=FOR_EVER))
        idle = """SELECT 1 FROM pg_stat_activity WHERE backend_type = 'pg_topics kafka listener'
                  AND backend_xmin IS NULL AND xact_start IS NULL"""
        wait_until(lambda: broker.sql(idle), "the listener to hold no snapshot")
        assert not wire.has_input()
        db.execute(commit)
        if commit != "COMMIT":
            db.execute("COMMIT PREPARED 'p'")
    assert fetched(wire.receive()) == (0, 2, [(0, b"first"), (1, b"second")])


def test_no_commit_goes_unnoticed(broker, wire):
    topic = broker.topic()
    with broker.connect() as db:
        for offset in range(300):
            wire.send(fetch_request(topic, offset, wait=FOR_EVER))
            db.execute("SELECT topics.produce(%s, 'k', 'v')", [topic])
            assert fetched(wire.receive()) == (0, offset + 1, [(offset, b"v")])


def test_the_commit_wakes_a_waiting_fetch(broker, wire):
    """Left to its timers, the listener would take about a second for each round."""
    topic = broker.topic()
    rounds = 200
    deadline = time.monotonic() + rounds / 5
    with broker.connect() as db, broker.wire() as other:
        for offset in range(rounds):
            wire.send(fetch_request(topic, offset, wait=FOR_EVER))
            # Once this is answered, the Fetch is waiting and the listener has nothing to do.
            assert other.list_offset(topic, -1) == (0, -1, offset)
            db.execute("SELECT pg_sleep(0.002), topics.produce(%s, 'k', 'v')", [topic])
            assert fetched(wire.receive()) == (0, offset + 1, [(offset, b"v")])
            assert time.monotonic() < deadline


@pytest.mark.parametrize("what", ["handle", "segment"])
def test_a_lock_stalls_only_those_who_need_it(broker, wire, what):
    locked, free = broker.topic(), broker.topic()
    broker.produce(locked, "0")
    with broker.connect() as db, broker.wire() as writer, broker.wire() as reader:
        db.execute("BEGIN")
        if what == "handle":
            db.execute("SELECT topics.drop_topic(%s)", [locked])
        else:
            db.execute(f"ALTER TABLE {segment_of(broker, locked)} SET TABLESPACE pg_default")
        assert wire.produce(locked, batch(b"late"), timeout=50) == (7, -1)
        writer.send(produce_request(locked, batch(b"1")))
        writer.send(produce_request(free, batch(b"behind")))
        reader.send(fetch_request(locked, 0, wait=FOR_EVER))
        for offset in range(20):
            assert wire.produce(free, batch(b"v")) == (0, offset)
            assert wire.fetch(free, offset) == (0, offset + 1, [(offset, b"v")])
        assert not writer.has_input() and not reader.has_input()
        db.execute("ROLLBACK")
        assert [produced(writer.receive()) for _ in range(2)] == [(0, 1), (0, 20)]
        assert fetched(reader.receive())[2][0] == (0, b"0")


def test_waiting_administration_stalls_nobody(broker, wire):
    topic, other = broker.topic(), broker.topic()
    with broker.connect() as db, broker.wire() as admin:
        db.execute("BEGIN")
        db.execute("SELECT topics.produce(%s, 'k', 'v')", [topic])
        assert admin.call(DeleteTopicsRequest[1]([topic], 1)).topic_error_codes == [(topic, 7)]
        admin.send(DeleteTopicsRequest[1]([topic], FOR_EVER))
        assert wire.produce(topic, batch(b"v")) == (0, 0)
        assert wire.call(DeleteTopicsRequest[1]([other], 0)).topic_error_codes == [(other, 0)]
        assert not admin.has_input()
        db.execute("COMMIT")
        assert admin.receive().topic_error_codes == [(topic, 0)]


def test_damage_is_confined_to_its_partition(broker, wire):
    topic = broker.topic(2)
    for partition in (0, 1):
        wire.produce(topic, batch(b"value"), partition)
    segment = segment_of(broker, topic)
    broker.sql(
        "UPDATE pg_class SET relkind = 'r', relhasrules = false WHERE oid = %s::regclass", segment
    )
    broker.sql(f"UPDATE {segment} SET batch = batch || 'x' WHERE partition = 0")
    broker.sql(f"VACUUM FULL {segment}")
    request = fetch_request(topic, 0)
    request.topics[0][1].append((1, 0, -1, 1000))
    damaged, sound = wire.call(request).topics[0][1]
    assert (damaged[1], sound[1]) == (56, 0)
    assert b"value" in sound[-1]


def test_consumer_passes_an_end_that_compaction_emptied(broker):
    topic = broker.topic(config='{"cleanup": "compact", "tombstone_retention": "0"}')
    broker.produce(topic, "kept", key="a")
    broker.produce(topic, "gone", None, key="b")
    broker.sql("SELECT topics.roll(%s)", topic)

    def compacted():
        broker.sql("CALL topics.maintain(%s)", topic)
        return broker.values(topic) == [b"kept"]

    wait_until(compacted, "compaction")
    assert broker.kcat("-C", "-e", "-t", topic, "-X", "check.crcs=true") == "kept\n"


def test_connections_share_commits(broker):
    topic = broker.topic()
    writers = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_topics kafka writer'"
    with contextlib.ExitStack() as stack:
        wires = [stack.enter_context(broker.wire()) for _ in range(20)]
        with contextlib.ExitStack() as paused:
            for (pid,) in broker.sql(writers):
                os.kill(pid, signal.SIGSTOP)
                paused.callback(os.kill, pid, signal.SIGCONT)
            for wire in wires:
                wire.send(produce_request(topic, batch(b"v")))
            with broker.wire() as last:
                assert last.list_offset(topic, -1)[0] == 0
        assert sorted(produced(wire.receive()) for wire in wires) == [(0, n) for n in range(20)]
    assert broker.value(f"SELECT count(DISTINCT xmin::text) FROM {segment_of(broker, topic)}") < 20


def test_listener_comes_back_and_shares_scarce_worker_slots(new_broker):
    broker = new_broker({"max_worker_processes": 7, "pg_topics.kafka_workers": 8})
    listener = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_topics kafka listener'"
    topic = broker.topic()
    assert broker.value("SELECT pg_terminate_backend(%s, 60000)", broker.value(listener))
    broker.wait_for_listener()
    with contextlib.ExitStack() as stack:
        wires = [stack.enter_context(broker.wire()) for _ in range(20)]
        for wire in wires:
            wire.send(produce_request(topic, batch(b"v")))
        assert sorted(produced(wire.receive()) for wire in wires) == [(0, n) for n in range(20)]
        assert wires[0].call(DeleteTopicsRequest[1]([topic], 0)).topic_error_codes == [(topic, 0)]


def test_crashes_under_load_lose_and_repeat_nothing(new_broker):
    broker = new_broker()
    topic = broker.topic()
    acknowledged = []

    def keep_producing():
        try:
            with broker.wire() as wire:
                while True:
                    window = range(len(acknowledged), len(acknowledged) + 5)
                    for n in window:
                        wire.send(produce_request(topic, batch(b"%d" % n, producer=1, sequence=n)))
                    for _ in window:
                        acknowledged.append(produced(wire.receive()))
        except ConnectionError:
            pass

    for stop in (broker.kill, broker.stop, broker.kill):
        enough = len(acknowledged) + 300
        producer = threading.Thread(target=keep_producing)
        producer.start()
        wait_until(lambda enough=enough: len(acknowledged) > enough, "some load")
        stop()
        producer.join()
        broker.start()
        broker.wait_for_listener()

    stored = broker.values(topic)
    assert stored == [b"%d" % n for n in range(len(stored))]
    read = 'SELECT 0, "offset" FROM topics.read(%s, 0, NULL, %s)'
    replies = broker.sql(read, topic, len(stored))
    assert replies[: len(acknowledged)] == acknowledged
    last = len(stored) - 1
    with broker.wire() as wire:
        assert wire.produce(topic, batch(b"again", producer=1, sequence=last)) == replies[last]


def test_wait_for_a_standby(new_broker):
    broker = new_broker()
    waiting, other = broker.topic(), broker.topic()
    broker.produce(other, "v")
    broker.restart({"synchronous_standby_names": "absent"})
    broker.wait_for_listener()
    in_wait = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    with broker.wire() as writer, broker.wire() as wire:
        assert writer.produce(waiting, batch(b"local"), acks=1) == (0, 0)
        writer.send(produce_request(waiting, batch(b"replicated")))
        [(pid,)] = wait_until(lambda: broker.sql(in_wait), "the commit to wait")
        assert wire.fetch(waiting, 0) == (0, 1, [(0, b"local")])
        assert wire.produce(other, batch(b"w"), acks=1) == (0, 1)
        broker.sql("SELECT pg_terminate_backend(%s)", pid)
        assert writer.is_closed()
        assert wire.produce(other, batch(b"x"), acks=1) == (0, 2)


def test_a_repeated_batch_waits_for_the_standby_too(new_broker):
    broker = new_broker()
    topic = broker.topic()
    broker.restart({"synchronous_standby_names": "absent"})
    broker.wait_for_listener()
    in_wait = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    records = batch(b"v", producer=7, sequence=0)
    with broker.wire() as wire:
        assert wire.produce(topic, records, acks=1) == (0, 0)
        wire.send(produce_request(topic, records))
        wait_until(lambda: broker.sql(in_wait), "the repeat to wait")
        broker.reload({"synchronous_standby_names": ""})
        assert produced(wire.receive()) == (0, 0)
    assert broker.values(topic) == [b"v"]


def test_failover_ends_the_leader_epoch(new_broker):
    primary = new_broker()
    topic = primary.topic()
    primary.produce(topic, "a", "b")
    standby = new_broker({"pg_topics.kafka_database": ""}, standby_of=primary)
    standby.wait_for_replay(primary)
    standby.promote()
    primary.produce(topic, "lost")
    primary.stop()
    standby.produce(topic, "before the listener")
    standby.restart({"pg_topics.kafka_database": "postgres"})
    standby.wait_for_listener()
    with standby.wire() as wire:
        assert wire.produce(topic, batch(b"c")) == (0, 3)

        def epoch_end(believed, epoch):
            answer = call_by_hand(wire, 23, 2, one_partition(topic, "ii", believed, epoch))
            error, _, *end = struct.unpack(">hiiq", answer[-18:])
            return (error, *end)

        assert epoch_end(2, 1) == (0, 1, 2)
        assert epoch_end(2, 2) == (0, 2, 4)
        assert epoch_end(1, 1) == (74, -1, -1)
        assert epoch_end(3, 1) == (75, -1, -1)
