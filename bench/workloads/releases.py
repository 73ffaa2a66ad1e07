"""This version against the last release, which is built from git's history."""

import contextlib
import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from brokers import clients
from brokers.servers import JSON, Listener
from cluster import Cluster
from framework import Bench, Contender, Database, Result, Sample, Target, loads, workload
from framework.comparison import SETTINGS
from framework.loads import RATE, SMALL
from framework.stores import PolledTopic, ReadTopic, Topic
from release import Installation, release_is_built
from workloads import consume, kafka, produce

OURS = "pg_topics"
RELEASE = "0.1.0"
DUMP = "dump s"
RESTORE = "restore s"
DUMP_SETTINGS = {"pg_topics.maintenance": "off", "max_wal_size": "8GB"}

# Each is the body of a loop over n, with how often it runs.
CONTENTS = {
    "One record a transaction": (
        400_000,
        """PERFORM topics.produce('t', (n % 1000)::text,
            json_build_object('n', n, 'h', md5(n::text))::text)""",
    ),
    "Batches of 1,000 records of 100 B": (
        600,
        """PERFORM topics.produce('t', i::text, md5(random()::text) || repeat(md5(i::text), 2))
        FROM generate_series(1, 1000) i""",
    ),
    "Small topics, each with a group": (
        300,
        """PERFORM topics.create_topic('t' || n, 8), topics.create_group('t' || n, 'g');
        PERFORM topics.produce('t' || n, i::text, 'v') FROM generate_series(1, 100) i; COMMIT;
        PERFORM count(*) FROM topics.consume('t' || n, 'g')""",
    ),
}


def dump_and_restore(cluster: Cluster) -> Sample:
    archive = Path(os.environ["PG_TOPICS_SCRATCH"]) / "archive"
    cluster.create_database("copy", extension=False)
    started = time.perf_counter()
    cluster.client("pg_dump", "-Fc", "-Z0", "--no-sync", "-f", archive, "source")
    dumped = time.perf_counter()
    cluster.client("pg_restore", "--exit-on-error", "-d", "copy", archive)
    restored = time.perf_counter()
    ends = "SELECT sum(high_watermark) FROM topics.partitions"
    assert cluster.value(ends, dbname="copy") == cluster.value(ends, dbname="source")
    cluster.sql("DROP DATABASE copy")
    return {DUMP: dumped - started, RESTORE: restored - dumped}


@workload
def release_dumps(bench: Bench) -> Iterator[Result]:
    """A whole database in pg_dump's own format, uncompressed, with this version and with 0.1.0."""
    if not release_is_built():
        return
    for title, (count, body) in CONTENTS.items():
        with contextlib.ExitStack() as stack:
            clusters = {
                OURS: stack.enter_context(Cluster(DUMP_SETTINGS)),
                RELEASE: stack.enter_context(Cluster(DUMP_SETTINGS, bindir=Installation().bindir)),
            }
            for cluster in clusters.values():
                cluster.create_database("source")
                cluster.sql("SELECT topics.create_topic('t', 8)", dbname="source")
                loop = f"FOR n IN 1..{bench.scaled(count)} LOOP {body}; COMMIT; END LOOP"
                cluster.sql(f"DO $$ BEGIN {loop}; END $$", dbname="source")
                cluster.sql("VACUUM", dbname="source")
            samples: dict[str, list[Sample]] = {name: [] for name in clusters}
            for name in bench.turns(list(clusters)):
                samples[name].append(dump_and_restore(clusters[name]))
        targets = [Target(OURS, each, against=RELEASE, at_most=1.5) for each in (DUMP, RESTORE)]
        yield Result(title, samples, targets)


def level(title: str, samples: dict[str, list[Sample]], *metrics: str) -> Result:
    return Result(title, samples, [Target(OURS, each, RELEASE, at_least=0.9) for each in metrics])


@workload
def release_sql(bench: Bench) -> Iterator[Result]:
    """The main rates of writing and reading, with this version and with 0.1.0."""
    if not release_is_built():
        return
    in_server = partial(consume.backlog, loads.drain_in_server)
    to_client = partial(consume.backlog, loads.drain_to_client)
    size = bench.scaled
    cases: dict[str, Contender] = {
        "1 record a transaction, 1 client": partial(produce.singly, Topic(8), SMALL, 1, size(4000)),
        "1 record a transaction, 16 clients": partial(
            produce.singly, Topic(8), SMALL, 16, size(24_000)
        ),
        "Batches of small records": partial(produce.in_batches, Topic(), SMALL, size(600)),
        "Batches of 1 KB random": partial(produce.in_batches, Topic(), "1 KB random", size(100)),
        "consume, in the server": partial(in_server, Topic(), SMALL, size(600)),
        "read, in the server": partial(in_server, ReadTopic(), SMALL, size(600)),
        "consume, to a client": partial(to_client, Topic(), SMALL, size(400)),
        "poll and ack_all, to a client": partial(to_client, PolledTopic(), SMALL, size(400)),
        "Produce one, then consume it": partial(
            consume.on_new_store, loads.take_turns, Topic(), (size(1500),)
        ),
    }
    with Cluster(SETTINGS, bindir=Installation().bindir) as release:
        clusters = {OURS: bench.cluster, RELEASE: release}
        for title, run in cases.items():
            samples: dict[str, list[Sample]] = {name: [] for name in clusters}
            for name in bench.turns(list(clusters)):
                with Database.fresh(clusters[name]) as database:
                    samples[name].append({RATE: run(database)[RATE]})
            yield level(title, samples, RATE)


@workload
def release_kafka(bench: Bench) -> Iterator[Result]:
    """librdkafka produces JSON for 30 seconds, then consumes, with this version and 0.1.0."""
    if not release_is_built():
        return
    clients.install()
    with contextlib.ExitStack() as stack:
        servers = {OURS: Listener(), RELEASE: Listener(Installation().bindir)}
        for server in servers.values():
            stack.callback(server.destroy)
        for size, label in kafka.SIZES.items():
            samples: dict[str, list[Sample]] = {name: [] for name in servers}
            for name in bench.turns(list(servers), rounds=1):
                seconds = kafka.duration(bench, kafka.LASTING_SECONDS)
                samples[name].append(
                    kafka.produce_lasting(False, size, JSON, seconds, servers[name])
                )
            yield level(f"Kafka protocol, {label}, 16 producers", samples, RATE, kafka.READ_RATE)
