"""The reports on keys against a model, past work_mem, and on a standby."""

import collections
import json
import random

import pytest

from cluster import process_status

REPORTS = [
    "remap_keys('t', 8)",
    "remap_impact('t', 8)",
    "remap_risk('t', 8)",
    "remap_waits('t', 8)",
    "skew('t', 8)",
    "hot_keys('t')",
    "advise_partitions('t', 4)",
    "split_keys('t')",
    "key_history('t', 'key-1')",
]
Stored = collections.namedtuple("Stored", "key value partition stray")


def partitions_for(db, keys, count, partitioner):
    query = "SELECT k, topics.partition_for(k, %s, %s) FROM unnest(%s::text[]) k"
    return dict(db.execute(query, (count, partitioner, keys)))


@pytest.mark.parametrize("seed, partitioner", enumerate(["murmur2", "crc32", "fnv1a"]))
def test_reports_match_a_model(db, seed, partitioner):
    rng = random.Random(seed)
    *counts, proposed = rng.sample(range(2, 13), 4)
    keys = ["", "x" * 100_000, *(f"key-{n}" for n in range(8000))]
    db.execute("SET work_mem = '64kB'")
    db.execute(
        "SELECT topics.create_topic('t', %s, config => %s)",
        (counts[0], json.dumps({"partitioner": partitioner})),
    )
    db.execute("""SELECT topics.create_group('t', 'g', config => '{"lanes": 3}')""")

    log = []
    for count in counts:
        db.execute("SELECT topics.resize('t', %s)", (count,))
        now = partitions_for(db, keys, count, partitioner)
        chosen = [*keys[:2], *[None] * 50, *rng.choices(keys[2:], k=8000), *keys[2:9] * 30]
        named = [rng.randrange(count) if rng.random() < 0.05 else None for _ in chosen]
        values = [str(len(log) + n) for n in range(len(chosen))]
        placed = db.execute(
            """SELECT k, v, topics.produce('t', k, v, partition => p)
               FROM unnest(%s::text[], %s::text[], %s::int[]) u (k, v, p)""",
            (chosen, values, named),
        )
        log += [Stored(k, v, p, k is not None and p != now[k]) for k, v, p in placed]

    then = partitions_for(db, keys, proposed, partitioner)
    by_key = collections.defaultdict(list)
    for record in log:
        by_key[record.key].append(record)
    keyless = by_key.pop(None)
    hashed = {key: sum(not r.stray for r in records) for key, records in by_key.items()}
    moved = {key for key in by_key if hashed[key] and now[key] != then[key]}

    def report(columns, call):
        return db.execute(f"SELECT {columns} FROM topics.{call}").fetchall()

    assert report("*", f"remap_keys('t', {proposed})") == [
        (key, *((now[key], then[key]) if hashed[key] else (None, None)), key in moved, len(records))
        for key, records in sorted(by_key.items())
    ]
    assert report(
        "keys, moved_keys, records, moved_records, keyless_records, stray_records",
        f"remap_impact('t', {proposed})",
    ) == [
        (
            len(by_key),
            len(moved),
            len(log),
            sum(hashed[key] for key in moved),
            len(keyless),
            sum(r.stray for r in log),
        )
    ]
    hottest = sorted((-len(records), key) for key, records in by_key.items())[:20]
    assert report("-records, key", "hot_keys('t', 20)") == hottest

    spread = {key: sorted({r.partition for r in records}) for key, records in by_key.items()}
    assert report("key, partitions", "split_keys('t')") == sorted(
        (key, partitions) for key, partitions in spread.items() if len(partitions) > 1
    )
    assert sorted(report("value", "key_history('t', 'key-1')")) == sorted(
        (r.value,) for r in by_key["key-1"]
    )

    loads = collections.Counter(
        r.partition if r.stray and r.partition < proposed else then[r.key]
        for r in log
        if r.key is not None
    )
    for partition, records in report("partition, records", f"skew('t', {proposed})"):
        assert 0 <= records - loads[partition] - len(keyless) // proposed <= 1

    for count, moved_keys in report("partitions, moved_keys", "advise_partitions('t', 5)"):
        assert report("moved_keys", f"remap_impact('t', {count})") == [(moved_keys,)]

    # Leave the lanes at different offsets, with acknowledgements beyond them.
    done = {value for (value,) in report("value", "consume('t', 'g', 3000)")}
    acked = rng.sample(report("value, receipt", "poll('t', 'g', 'ann', 2000)"), 500)
    db.execute("SELECT topics.ack_all(%s)", ([receipt for _, receipt in acked],))
    done |= {value for value, _ in acked}
    at_risk = collections.Counter(
        (r.key, r.partition, then[r.key])
        for r in log
        if r.key is not None and not r.stray and r.value not in done and r.partition != then[r.key]
    )
    risks = report(
        "key, old_partition, new_partition, unread_records, old_partition = ANY (waits_for::int[])",
        f"remap_risk('t', {proposed})",
    )
    assert risks == [(*where, records, True) for where, records in sorted(at_risk.items())]


def test_memory_does_not_grow_with_the_keys(new_cluster):
    cluster = new_cluster({"shared_buffers": "1MB", "work_mem": "1MB", "jit": "off"})
    cluster.sql("SELECT topics.create_topic('t', 6), topics.create_group('t', 'g')")

    def peak_after_reports(keys):
        produce = """SELECT count(topics.produce('t', repeat(md5(i::text), 8), ''))
                     FROM generate_series(1, %s) i"""
        cluster.sql(produce, keys)
        with cluster.connect() as db:
            for call in REPORTS:
                db.execute(f"SELECT count(r) FROM topics.{call} r")
            return int(process_status(db.info.backend_pid)["VmHWM"].split()[0])

    # The larger set of keys takes 75MB.
    small = peak_after_reports(30_000)
    assert peak_after_reports(300_000) - small < 20_000


def test_standby_gives_the_same_reports(new_cluster):
    primary = new_cluster()
    produce = "SELECT topics.produce('t', 'key-' || i % 20, 'v') FROM generate_series(1, 100) i"
    with primary.connect() as db:
        db.execute("SELECT topics.create_topic('t', 3)")
        db.execute(produce)
        db.execute("SELECT topics.consume('t', 'g', 30)")
        db.execute("SELECT topics.resize('t', 5)")
        db.execute(produce)
    with primary.standby() as standby:
        standby.wait_for_replay(primary)
        for call in [*REPORTS, "resizes"]:
            query = f"SELECT * FROM topics.{call}"
            assert standby.sql(query) == primary.sql(query) != []
