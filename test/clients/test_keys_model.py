"""Look-ups by key against a full scan, with index_keys turned on and off, through resizes,
strays, rollbacks, erasures and maintenance."""

import random

import pytest
from keys_support import create, erase, rows
from maintenance_support import MAINTAIN, column, db

__all__ = ["db"]

KEYS = [f"k{n}" for n in range(12)]


def last_records(db):
    """As the manual defines them, from a full scan."""
    return rows(
        db,
        """(SELECT DISTINCT ON (key) * FROM (
            SELECT DISTINCT ON (key, epoch, partition) * FROM (
                SELECT *, (SELECT count(*) FROM topics_data.resize
                           WHERE "offset" >= coalesce(end_offsets[partition + 1], 0)) AS epoch
                FROM topic.t WHERE key IS NOT NULL) numbered
            ORDER BY key, epoch, partition, "offset" DESC) last_of_partition
        ORDER BY key, epoch DESC, ts DESC, partition DESC) r WHERE value IS NOT NULL""",
    )


def check(db, rng):
    everything = rows(db)
    last = last_records(db)
    assert rows(db, "topics.latest('t')") == last
    for key in [*rng.sample(KEYS, 3), "absent"]:
        of_key = [record for record in everything if record[2] == key]
        assert rows(db, "topics.latest('t', %s)", key) == [r for r in last if r[2] == key]
        assert rows(db, "topics.key_history('t', %s)", key) == of_key
        assert rows(db, "topic.t WHERE key = %s", key) == of_key

    some, low = rng.sample(KEYS, 4), rng.randrange(200)
    wanted = [r for r in everything if r[2] in some and low <= r[1] < low + 300]
    query = (
        'SELECT partition, "offset", key, value FROM topic.t WHERE key = ANY (%s)'
        ' AND "offset" >= %s AND "offset" < %s ORDER BY partition {0}, "offset" {0}'
    )
    assert db.execute(query.format("ASC"), [some, low, low + 300]).fetchall() == wanted
    assert db.execute(query.format("DESC"), [some, low, low + 300]).fetchall() == wanted[::-1]


def write(db, rng, partitions):
    count = rng.choice([1, 1, 5, 60])
    stray = rng.randrange(partitions) if rng.random() < 0.2 else None
    call = rng.choice(["append", "produce", "produce"])
    with db.transaction(force_rollback=rng.random() < 0.15):
        db.execute(
            f"SELECT topics.{call}('t', k, v, ts => to_timestamp(s), partition => %s)"
            " FROM unnest(%s::text[], %s::text[], %s::int[]) r (k, v, s)",
            [
                stray,
                [rng.choice(KEYS[: rng.randrange(1, 13)]) for _ in range(count)],
                [
                    rng.choice([None, *[rng.randbytes(size).hex() for size in (4, 4, 200, 5000)]])
                    for _ in range(count)
                ],
                [rng.randrange(5) for _ in range(count)],
            ],
        )


def run(db, seed, steps):
    rng = random.Random(seed)
    partitions = 2
    indexed = seed % 2 == 0
    cleanup = "compact" if seed % 3 == 1 else "delete"
    create(db, partitions, cleanup=cleanup, index_keys=indexed)
    db.execute(f"SET work_mem = {rng.choice([64, 4096])}")
    for _ in range(steps):
        action = rng.random()
        if action < 0.06:
            indexed = not indexed
            db.execute(
                "SELECT topics.configure('t', jsonb_build_object('index_keys', %s))", [indexed]
            )
        elif action < 0.6:
            write(db, rng, partitions)
        elif action < 0.67:
            partitions = rng.choice([count for count in (1, 2, 3, 4) if count != partitions])
            db.execute("SELECT topics.resize('t', %s)", [partitions])
        elif action < 0.74:
            db.execute("SELECT topics.roll('t')")
        elif action < 0.82:
            key = rng.choice(KEYS)
            kept = [record for record in rows(db) if record[2] != key]
            erase(db, key)
            assert rows(db) == kept
        elif action < 0.85:
            db.execute(
                "SELECT topics.delete_records('t', partition, (start_offset + high_watermark) / 2)"
                " FROM topics.partitions WHERE partition = 0"
            )
        else:
            before = set(rows(db))
            db.execute(MAINTAIN)
            assert set(rows(db)) <= before
            assert cleanup == "compact" or set(rows(db)) == before
        check(db, rng)
    assert column(db, "SELECT * FROM topics.verify('t')") == []


def test_one_history(db):
    run(db, 0, 50)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 7))
def test_more_histories(db, seed):
    run(db, seed, 120)


def test_latest_of_many_keys_spills(db):
    create(db, 3)
    db.execute("SET work_mem = '64kB'")
    db.execute(
        "SELECT topics.produce('t', (n % 30000)::text, nullif(n, 59999)::text)"
        " FROM generate_series(0, 59999) n"
    )
    assert db.execute(
        "SELECT count(DISTINCT key), count(*) FILTER (WHERE value::int = key::int + 30000)"
        " FROM topics.latest('t')"
    ).fetchone() == (29999, 29999)
