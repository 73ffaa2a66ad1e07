"""Whether cost grows no faster than the job: each case at its usual size, and at ten times it."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cluster import process_status, wait_until
from framework import Bench, Database, Result, Sample, Target, workload

PEAK = "peak MB"
HELD = "disk / limit"
LIMIT = 4 * 2**20

WAITS = {
    "read": "SELECT count(*) FROM topics.read('events', 1, wait => '5 min')",
    "wait": "SELECT topics.wait('events', 'g', '5 min')::int",
    "poll": "SELECT count(*) FROM topics.poll('events', 'g', 'm', wait => '5 min')",
}


def at_two_sizes(
    bench: Bench,
    title: str,
    size: int,
    run: Callable[[int, Database], Sample],
    bounds: Mapping[str, float],
) -> Result:
    """A bound is on a metric's ratio between the two sizes."""
    small, large = f"{size:,}", f"{10 * size:,}"
    return bench.compare(
        title,
        {small: partial(run, size), large: partial(run, 10 * size)},
        [Target(large, metric, against=small, at_most=bound) for metric, bound in bounds.items()],
        rounds=1,
    )


def write_beside_snapshot(config: Mapping[str, object], limits: int, db: Database) -> Sample:
    """Each round writes about an eighth of the limit.  If compacted, eight rounds' keys stay."""
    fill = """SELECT count(topics.produce('events', %s || '-' || n, md5(random()::text)))
              FROM generate_series(1, 12000) n"""
    count = "SELECT count(*) FROM topic.events"
    db.sql("SET pg_topics.maintenance = off")
    db.sql("SELECT topics.create_topic('events', config => %s)", json.dumps(config))
    peak = 0
    with db.cluster.connect(db.name) as old:
        old.execute("SET pg_topics.maintenance = off")
        for number in range(8 * (limits + 1)):
            if number == 8:
                old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
                seen = old.execute(count).fetchall()
            db.sql(fill, str(number % 8))
            db.sql("SELECT topics.roll('events')")
            db.sql("CALL topics.maintain('events')")
            peak = max(peak, db.value("SELECT sum(bytes)::bigint FROM topics.segments"))
        assert old.execute(count).fetchall() == seen
    return {HELD: peak / LIMIT}


@workload
def growth_disk(bench: Bench) -> Iterator[Result]:
    """The disk that a topic takes beside one old snapshot."""
    for name, config in [
        ("size limit", {"retention_bytes": LIMIT}),
        ("compacted", {"cleanup": "compact"}),
    ]:
        title = f"Beside an old snapshot, {name}: times that the topic's content is written anew"
        run = partial(write_beside_snapshot, config)
        yield at_two_sizes(bench, title, 1, run, {HELD: 1.2})


def wait_through_rolls(call: str, segments: int, rolls: int, db: Database) -> Sample:
    roll = "SELECT topics.produce('events', 'k', 'v', partition => 0), topics.roll('events')"
    asleep = "SELECT 1 FROM pg_stat_activity WHERE pid = %s AND wait_event = 'Extension'"
    config = json.dumps({"filter": '$.key == "last"', "session_timeout": "1 hour"})
    db.sql(f"ALTER DATABASE {db.name} SET pg_topics.maintenance = off")
    db.sql("SET pg_topics.maintenance = off")
    db.sql("SELECT topics.create_topic('events', 1000)")
    db.sql("SELECT topics.create_group('events', 'g', config => %s)", config)
    for _ in range(segments):
        db.sql(roll)
    if call == WAITS["poll"]:
        # A poll that passes over records returns, so their lane is made to wait.
        db.sql("SELECT topics.produce('events', 'last', 'v', partition => 0)")
        receipt = db.value("SELECT receipt FROM topics.poll('events', 'g', 'm')")
        db.sql("SELECT topics.nack(%s, '1 hour')", receipt)
    peak = 0
    with db.cluster.connect(db.name) as waiter, ThreadPoolExecutor(1) as pool:
        pid = waiter.info.backend_pid
        found = pool.submit(lambda: waiter.execute(call).fetchall())
        for _ in range(rolls):
            wait_until(lambda: db.sql(asleep, pid), "the call to wait")
            db.sql(roll)
            peak = max(peak, int(process_status(pid)["RssAnon"].split()[0]))
        db.sql("SELECT topics.produce('events', 'last', 'v', partition => 1)")
        assert found.result() == [(1,)]
    return {PEAK: peak / 1024}


@workload
def growth_wait(bench: Bench) -> Iterator[Result]:
    """The memory of one waiting call, while the topic is rolled."""
    segments = bench.scaled(300)
    for name, call in WAITS.items():
        title = f"One {name} on 1,000 partitions and {segments} segments: rolls while it waits"
        run = partial(wait_through_rolls, call, segments)
        yield at_two_sizes(bench, title, 15, run, {PEAK: 2})


def many_members(count: int, db: Database) -> Sample:
    config = json.dumps({"session_timeout": "1 hour"})
    db.sql("SET synchronous_commit = off")
    db.sql("SELECT topics.create_topic('events', %s::int)", count)
    db.sql("SELECT topics.create_group('events', 'g', config => %s)", config)
    sample = {}
    for name in ("join", "poll"):
        started = time.perf_counter()
        for n in range(count):
            db.sql("SELECT count(*) FROM topics.poll('events', 'g', %s)", f"worker-{n}")
        sample[f"{name} µs"] = (time.perf_counter() - started) * 1e6 / count
    assert db.value("SELECT count(*) FROM topics.members WHERE lanes = 1") == count
    return sample


@workload
def growth_members(bench: Bench) -> Iterator[Result]:
    """One call in a group of many members.  A join rewrites the list of them all."""
    bounds = {"join µs": 10, "poll µs": 3}
    yield at_two_sizes(bench, "Members of one group", bench.scaled(200), many_members, bounds)


LANE_STEPS = {
    "consume": "SELECT count(*) FROM topics.consume('events', 'g', 10000)",
    "seek": "SELECT count(*) FROM topics.seek('events', 'g', 'earliest')",
    "lag": "SELECT sum(lag) FROM topics.lag",
    "poll": "SELECT count(topics.ack(receipt)) FROM topics.poll('events', 'g', 'm', 10000)",
}


def many_lanes(count: int, db: Database) -> Sample:
    partitions = count // 250
    db.sql("SELECT topics.create_topic('events', %s::int)", partitions)
    db.sql("""SELECT topics.create_group('events', 'g', config => '{"lanes": 250}')""")
    db.sql(
        """SELECT topics.produce('events', n::text, 'v', partition => n - 1)
           FROM generate_series(1, %s::int) n""",
        partitions,
    )
    sample = {}
    for name, statement in LANE_STEPS.items():
        started = time.perf_counter()
        assert db.value(statement) == partitions
        sample[f"{name} µs/lane"] = (time.perf_counter() - started) * 1e6 / count
    return sample


@workload
def growth_lanes(bench: Bench) -> Iterator[Result]:
    """Calls that go through all lanes of a group, with 250 in each partition."""
    bounds = {f"{name} µs/lane": 1.5 for name in LANE_STEPS}
    yield at_two_sizes(bench, "Lanes of one group", bench.scaled(10_000), many_lanes, bounds)


TOPIC_STEPS = {
    "create": """SELECT topics.create_topic(%s, config => '{"retention_bytes": 0}')""",
    "produce": "SELECT topics.produce(%s, 'k', 'v')",
    "roll": "SELECT topics.roll(%s)",
}
WHOLE_STEPS = {
    "list": "SELECT count(l.*) FROM topics.list l",
    "maintain": "CALL topics.maintain()",
}


def many_topics(count: int, db: Database) -> Sample:
    db.sql(f"ALTER DATABASE {db.name} SET pg_topics.maintenance = off")
    db.sql("SET pg_topics.maintenance = off")
    db.sql("SET synchronous_commit = off")
    sample = {}
    for name, statement in {**TOPIC_STEPS, **WHOLE_STEPS}.items():
        started = time.perf_counter()
        if name in WHOLE_STEPS:
            db.sql(statement)
        else:
            for n in range(count):
                db.sql(statement, f"topic-{n}")
        sample[f"{name} µs/topic"] = (time.perf_counter() - started) * 1e6 / count
    assert db.value("SELECT count(*) FROM topics.segments") == count
    assert db.value("SELECT count(*) FROM topics.partitions WHERE start_offset = 1") == count
    return sample


@workload
def growth_topics(bench: Bench) -> Iterator[Result]:
    """Creating, producing to, rolling, listing and expiring many topics."""
    bounds = {f"{name} µs/topic": 1.5 for name in (*TOPIC_STEPS, *WHOLE_STEPS)}
    yield at_two_sizes(bench, "Topics in one database", bench.scaled(1000), many_topics, bounds)
