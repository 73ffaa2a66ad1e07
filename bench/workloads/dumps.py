"""pg_dump and pg_restore, against the last release."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from cluster import Cluster
from framework import Bench, Result, Sample, Target, workload
from release import Installation, release_is_built

DUMP = "dump s"
RESTORE = "restore s"
SETTINGS = {"pg_topics.maintenance": "off", "max_wal_size": "8GB"}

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
def dump_restore(bench: Bench) -> Iterator[Result]:
    """A whole database in pg_dump's own format, uncompressed, with this version and with 0.1.0."""
    if not release_is_built():
        return
    for title, (count, body) in CONTENTS.items():
        with contextlib.ExitStack() as stack:
            clusters = {
                "pg_topics": stack.enter_context(Cluster(SETTINGS)),
                "0.1.0": stack.enter_context(Cluster(SETTINGS, bindir=Installation().bindir)),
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
        targets = [
            Target("pg_topics", each, against="0.1.0", at_most=1.5) for each in (DUMP, RESTORE)
        ]
        yield Result(title, samples, targets)
