"""topics.erase(): every way to a record, the disk, and what runs beside it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka_support import batch
from keys_support import create, erase, files_with, produce, rows, segments
from maintenance_support import MAINTAIN, column, db, other, restored_values, values
from psycopg import errors
from transaction_support import Producer

from cluster import wait_until

__all__ = ["db", "other"]

ANN = "ann@example.com"
SECRET = "her-secret"
LARGE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 2000) n)"


def mixed(db, count, **options):
    """Every third record is Ann's."""
    produce(
        db,
        *((ANN, f"{SECRET}-{n}") if n % 3 == 0 else (f"k{n % 7}", f"v{n}") for n in range(count)),
        **options,
    )


def without_ann(records):
    return [record for record in records if record[2] != ANN]


@pytest.mark.parametrize("compression", ["none", pytest.param("zstd", marks=pytest.mark.slow)])
def test_no_path_shows_the_key(cluster, db, compression):
    create(db, 2, compression=compression)
    mixed(db, 300)
    db.execute("SELECT topics.resize('t', 4)")
    mixed(db, 30)
    for partition in range(4):
        produce(db, (ANN, SECRET), partition=partition)
    db.execute("ANALYZE topic.t")
    kept = without_ann(rows(db))
    statistics = "SELECT FROM pg_stats s WHERE tablename = 't' AND s::text ~ 'ann@|secret'"
    assert db.execute(statistics).fetchall()

    assert erase(db, ANN) == 114
    assert erase(db, ANN) == 0
    assert not db.execute(statistics).fetchall()
    produce(db, (ANN, "new"))
    [later] = rows(db, "topics.latest('t', %s)", ANN)
    assert later[3] == "new"
    kept = sorted([*kept, later])

    for number in range(2):
        db.execute("SELECT topics.create_group('t', %s)", [f"c{number}"])
        assert rows(db) == kept
        assert column(db, "SELECT count(*) FROM topic.t") == [len(kept)]
        assert (
            rows(db, "(SELECT r.* FROM generate_series(0, 3) p, topics.read('t', p) r) r") == kept
        )
        assert rows(db, f"topics.peek('t', 'c{number}')") == kept
        assert rows(db, f"topics.consume('t', 'c{number}')") == kept
        assert rows(db, f"topics.poll('t', 'p{number}', 'me')") == [
            record for record in kept if record[1] < resize_end(db, record[0])
        ]
        assert rows(db, "topics.key_history('t', %s)", ANN) == [later]
        assert rows(db, "topic.t WHERE key = %s", ANN) == [later]
        assert column(db, "SELECT key FROM topics.split_keys('t')") == []
        assert column(db, "SELECT * FROM topics.verify('t')") == []
        db.execute(MAINTAIN)
    assert files_with(cluster, db, SECRET) == []
    assert column(db, "SELECT count(*) FROM topics_data.erased") == [0]


def resize_end(db, partition):
    """A poll stops there until the first epoch's records are acknowledged."""
    [ends] = column(db, "SELECT end_offsets FROM topics_data.resize")
    return ends[partition]


def test_bytes_leave_the_disk_and_other_segments_stay(cluster, db):
    create(db, compression="none")
    produce(db, ("bob", "b" * 100000))
    db.execute("SELECT topics.roll('t')")
    db.execute(f"SELECT topics.produce('t', %s, %s || {LARGE})", [ANN, SECRET])
    db.execute("SELECT topics.resize('t', 2)")
    produce(db, ("bob", "last"))
    before = segments(db)
    db.execute("SELECT topics.resize('t', 4)")
    mixed(db, 10)
    assert len(files_with(cluster, db, ANN, SECRET)) == 2

    erase(db, ANN)
    db.execute(MAINTAIN)
    assert files_with(cluster, db, ANN, SECRET) == []
    assert before[2] in segments(db) and before[1] not in segments(db)

    after = segments(db)
    assert erase(db, "nobody") == 0
    db.execute(MAINTAIN)
    assert segments(db) == after


@pytest.mark.parametrize("left_by", ["rollback", "vacuum", "delete_records"])
def test_bytes_that_no_reader_gets_go_too(cluster, db, left_by):
    create(db, compression="none")
    if left_by == "delete_records":
        produce(db, (ANN, SECRET), *[("bob", "b")] * 9)
        db.execute("SELECT topics.delete_records('t', 0, 1)")
    else:
        produce(db, ("bob", "b"))
        with db.transaction(force_rollback=True):
            db.execute("SELECT topics.append('t', %s, %s)", [ANN, SECRET])
    if left_by == "vacuum":
        db.execute(f"VACUUM {segments(db)[0]}")
    before = rows(db)
    assert files_with(cluster, db, SECRET)

    erase(db, ANN)
    db.execute(MAINTAIN)
    assert files_with(cluster, db, ANN, SECRET) == []
    assert rows(db) == before


def test_a_half_read_batch_and_deferred_rows(db, other):
    create(db)
    mixed(db, 30)
    everything = rows(db)
    assert rows(db, "topics.consume('t', 'g', 2)") == everything[:2]
    erase(other, ANN)
    assert rows(db, "topics.consume('t', 'g')") == without_ann(everything[2:])

    # What an erasure hid must not stay hidden once it is rolled back.
    with db.transaction(force_rollback=True):
        erase(db, "k2")
        assert rows(db, "topics.read('t', 0, 0, 1)") == everything[1:2]
    assert rows(db, "topics.read('t', 0, 2)") == without_ann(everything[2:])

    mixed(db, 60000)
    erase(db, ANN)
    assert db.execute(
        "SELECT count(*), count(*) FILTER (WHERE key = %s) FROM topics.read('t', 0, 30, 100000)",
        [ANN],
    ).fetchone() == (40000, 0)


def test_transactions_in_flight(cluster, database, db, other):
    create(db)
    with cluster.connect(database) as slow, slow.transaction():
        slow.execute("SELECT topics.append('t', %s, 'appended elsewhere')", [ANN])
        slow.execute("SELECT topics.produce('t', %s, 'produced elsewhere')", [ANN])
        with db.transaction():
            db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            db.execute("SELECT topics.append('t', %s, 'appended by us')", [ANN])
            produce(other, (ANN, "after our snapshot, behind an undecided row"))
            produce(db, (ANN, "produced by us"), ("bob", "b"))
            assert erase(db, ANN) == 3
            produce(db, (ANN, "ours, afterwards"))
        db.execute(MAINTAIN)
    expected = ["appended elsewhere", "b", "ours, afterwards", "produced elsewhere"]
    assert values(db) == expected
    db.execute(MAINTAIN)
    assert values(db) == expected
    assert files_with(cluster, db, "by us", "our snapshot") == []


def test_an_offset_that_is_given_out_again_is_not_erased(db, other):
    create(db)
    with other.transaction(force_rollback=True):
        other.execute("SELECT topics.append('t', %s, 'x')", [ANN])
        erase(db, ANN)
    produce(db, ("bob", "b"))
    assert rows(db) == [(0, 0, "bob", "b")]


def test_an_old_snapshot_keeps_its_view(db, other):
    create(db)
    mixed(db, 9)
    with other.transaction():
        other.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        before = rows(other)
        erase(db, ANN)
        db.execute(MAINTAIN)
        assert rows(other) == before
    assert rows(other) == without_ann(before)


def test_outstanding_records_hold_no_lane(cluster, db):
    create(db)
    produce(db, (ANN, "1"), ("bob", "2"), (ANN, "3"), (ANN, "4"), ("bob", "5"))
    poll = "SELECT receipt FROM topics.poll('t', 'g', 'me')"
    first, _, third, fourth, _ = column(db, poll)
    for receipt in (first, third):
        db.execute("SELECT topics.nack(%s, '1 hour', %s)", [receipt, SECRET])
    erase(db, ANN)
    assert column(db, "SELECT last_error FROM topics.lanes") == [None]
    db.execute("SELECT topics.nack(%s, '1 hour', %s)", [fourth, SECRET])

    again = db.execute("SELECT value, receipt FROM topics.poll('t', 'g', 'me')").fetchall()
    assert [value for value, _ in again] == ["2", "5"]
    for _, receipt in again:
        db.execute("SELECT topics.ack(%s)", [receipt])
    assert column(db, poll) == []
    assert column(db, "SELECT lag FROM topics.lag") == [0]
    db.execute(MAINTAIN)
    assert files_with(cluster, db, SECRET) == []


def with_dead_letters(db, topic, destination):
    db.execute(
        "SELECT topics.create_group(%s, 'g',"
        " config => jsonb_build_object('dead_letter_topic', %s::text))",
        [topic, destination],
    )


def skip(db, topic, *offsets):
    for offset in offsets:
        db.execute("SELECT topics.skip(%s, 'g', 0, %s)", [topic, offset])


def test_dead_letters_of_this_topic_only(cluster, db):
    for name in ("t", "u", "dead", "deader"):
        create(db, name=name, compression="none")
    for source, destination in (("t", "dead"), ("u", "dead"), ("dead", "deader")):
        with_dead_letters(db, source, destination)
    produce(db, (ANN, SECRET), ("bob", "b"))
    produce(db, (ANN, "of u"), topic="u")
    skip(db, "t", 0, 1)
    skip(db, "u", 0)
    skip(db, "dead", 0, 1, 2)

    assert erase(db, ANN) == 1
    for table in ("topic.dead", "topic.deader"):
        assert rows(db, table) == [(0, 1, "bob", "b"), (0, 2, ANN, "of u")]
    db.execute(MAINTAIN)
    assert files_with(cluster, db, SECRET) == []


def test_scheduled_records(cluster, db):
    create(db, compression="none")
    for key, value, when in (
        (ANN, "%s", "now()"),
        (ANN, "%s", "now() + '1 hour'"),
        (ANN, f"{LARGE} || %s", "now() + '1 hour'"),
        ("bob", "left(%s, 1)", "now() + '1 hour'"),
    ):
        db.execute(f"SELECT topics.schedule('t', %s, {value}, {when})", [key, SECRET])
    db.execute("CALL topics.run_subscriptions()")
    assert values(db) == [SECRET]
    assert len(files_with(cluster, db, SECRET)) == 3

    assert erase(db, ANN) == 1
    assert column(db, "SELECT key FROM topics.scheduled") == ["bob"]
    db.execute(MAINTAIN)
    assert files_with(cluster, db, ANN, SECRET) == []


def test_redriven_records(cluster, db):
    create(db, compression="none")
    create(db, name="dead", compression="none")
    with_dead_letters(db, "t", "dead")
    produce(db, (ANN, SECRET), ("bob", "b"))
    skip(db, "t", 0, 1)
    db.execute("SELECT topics.redrive('t', 'g')")
    db.execute("SELECT topics.nack(receipt, '1 hour') FROM topics.poll('t', 'g', 'me', 1)")
    erase(db, ANN)
    assert column(db, "SELECT value FROM topics.poll('t', 'g', 'me')") == ["b"]
    db.execute(MAINTAIN)
    assert files_with(cluster, db, ANN, SECRET) == []


@pytest.mark.parametrize("first", ["letter", "erasure"])
def test_a_dead_letter_in_flight(cluster, db, other, first):
    create(db)
    create(db, name="dead")
    with_dead_letters(db, "t", "dead")
    produce(db, (ANN, SECRET))
    steps = [lambda session: skip(session, "t", 0), lambda session: erase(session, ANN)]
    if first == "erasure":
        steps.reverse()
    with ThreadPoolExecutor() as pool:
        with db.transaction():
            steps[0](db)
            second = pool.submit(steps[1], other)
            wait_until(
                lambda: second.done() or cluster.sql("SELECT 1 FROM pg_locks WHERE NOT granted"),
                "the second to wait",
            )
        second.result()
    assert rows(db, "topic.dead") == []


def test_a_dump_lacks_them(cluster, database, db):
    create(db, compression="none")
    db.execute(
        f"SELECT topics.produce('t', k, v || {LARGE}) "
        " FROM (VALUES (%s, %s), ('bob', 'b')) r (k, v)",
        [ANN, SECRET],
    )
    mixed(db, 9)
    erase(db, ANN)
    script = cluster.client("pg_dump", database).stdout
    assert not any(word.encode().hex() in script or word in script for word in (ANN, SECRET))
    assert restored_values(cluster, script) == values(db)


@pytest.mark.slow
def test_a_compaction_beside_a_pending_erasure(cluster, db):
    create(db, cleanup="compact", compression="none")
    for _ in range(2):
        mixed(db, 30)
        db.execute("SELECT topics.roll('t')")
    last = without_ann(rows(db, "topics.latest('t')"))
    erase(db, ANN)
    db.execute(MAINTAIN)
    assert rows(db) == last
    assert files_with(cluster, db, ANN, SECRET) == []


@pytest.mark.slow
def test_many_erasures_leave_few_segments(db):
    create(db)
    for number in range(16):
        produce(db, ("bob", "b"), (str(number), "x"))
        erase(db, str(number))
        db.execute(MAINTAIN)
    assert values(db) == ["b"] * 16
    assert len(segments(db)) <= 4


def test_kafka_fetches_the_rest_of_a_batch(broker, wire):
    topic = broker.topic()
    produce_here = "SELECT topics.produce(%s, k, k) FROM unnest(%s::text[]) k"
    broker.as_guest(produce_here, topic, ["a", ANN, "b", ANN])
    wire.produce(topic, batch(b"x", b"y", key=ANN.encode(), codec=1))
    broker.as_guest(produce_here, topic, ["c"])
    broker.as_guest("SELECT topics.erase(%s, %s)", topic, ANN)
    assert wire.fetch(topic, 0)[-1] == [(0, b"a"), (2, b"b"), (6, b"c")]


@pytest.mark.parametrize("ending", ["aborted before", "aborted after", "committed after"])
def test_batches_of_kafka_transactions(broker, wire, ending):
    topic, secret = broker.topic(), f"{SECRET} {ending}"
    producer = Producer(wire, topic).started()
    assert producer.send(topic, secret.encode(), key=ANN.encode()) == 0
    assert producer.send(topic, b"b", key=b"bob") == 0
    if ending == "aborted before":
        assert producer.abort() == 0
    with broker.connect() as session:
        assert files_with(broker, session, secret)
        assert erase(session, ANN, topic) == 1
        if ending != "aborted before":
            assert producer.end(ending == "committed after") == 0
        assert broker.values(topic) == ([b"b"] if ending == "committed after" else [])
        session.execute("CALL topics.maintain(%s)", [topic])
        wait_until(lambda: not files_with(broker, session, secret), "clean files", 30)


def test_refusals(db):
    create(db)
    with pytest.raises(errors.InvalidParameterValue, match='"key"'):
        erase(db, None)
    with pytest.raises(errors.UndefinedObject):
        erase(db, ANN, "missing")
    with pytest.raises(errors.ReadOnlySqlTransaction), db.transaction():
        db.execute("SET TRANSACTION READ ONLY")
        erase(db, ANN)


def test_binary_and_empty_keys(db):
    db.execute("SELECT topics.create_topic('t', key_type => 'bytea', value_type => 'bytea')")
    keys = [b"\xff\0", b"", None]
    db.execute("SELECT topics.produce_bytes('t', k, 'v') FROM unnest(%s::bytea[]) k", [keys])
    assert column(db, "SELECT key FROM topics.latest_bytes('t', %s)", keys[0]) == keys[:1]
    for key in keys[:2]:
        assert column(db, "SELECT topics.erase_bytes('t', %s)", key) == [1]
    assert column(db, "SELECT key FROM topic.t") == [None]


@pytest.mark.slow
def test_the_worker_a_crash_and_a_standby(new_cluster):
    primary = new_cluster({"shared_preload_libraries": "pg_topics"})
    with primary.standby() as standby:
        with primary.connect() as db:
            create(db, 2, compression="none")
            mixed(db, 300)
            kept = without_ann(rows(db))
            erase(db, ANN)
        standby.wait_for_replay(primary)
        with standby.connect() as db:
            assert rows(db) == kept
        primary.restart(mode="immediate")
        for server in (primary, standby):
            with server.connect() as db:
                assert rows(db) == kept
                wait_until(lambda: not files_with(server, db, ANN, SECRET), "clean files")  # noqa: B023
                assert rows(db) == kept
