"""What the tests of latest, erase and index_keys share.  Most have one topic, "t"."""

import contextlib
import json

from maintenance_support import column

ROWS = 'SELECT partition, "offset", key, value FROM'


def create(db, partitions=1, name="t", **config):
    db.execute(
        "SELECT topics.create_topic(%s, %s, config => %s)", [name, partitions, json.dumps(config)]
    )


def produce(db, *pairs, topic="t", partition=None):
    """Produces (key, value) pairs in one transaction."""
    db.execute(
        "SELECT topics.produce(%s, k, v, partition => %s)"
        " FROM unnest(%s::text[], %s::text[]) AS r (k, v)",
        [topic, partition, [key for key, _ in pairs], [value for _, value in pairs]],
    )


def erase(db, key, topic="t"):
    return db.execute("SELECT topics.erase(%s, %s)", [topic, key]).fetchone()[0]


def rows(db, source="topic.t", *parameters):
    return db.execute(f"{ROWS} {source} ORDER BY 1, 2", parameters or None).fetchall()


def segments(db, topic="t"):
    return column(
        db,
        "SELECT relation::text FROM topics.segments"
        " WHERE topic = %s AND state <> 'unlinked' ORDER BY created_at",
        topic,
    )


def files_with(cluster, db, *words):
    """Those of our tables and indexes whose files have one of the words, in any row or gap."""
    db.execute("CHECKPOINT")
    files = db.execute(
        """WITH ours AS (SELECT * FROM pg_class WHERE relnamespace = 'topics_data'::regnamespace)
        SELECT relname, pg_relation_filepath(oid) FROM pg_class
        WHERE pg_relation_filepath(oid) IS NOT NULL
          AND oid IN (SELECT oid FROM ours UNION SELECT reltoastrelid FROM ours)"""
    ).fetchall()
    found = []
    for name, path in files:
        # A worker may have dropped it since.
        with contextlib.suppress(FileNotFoundError):
            content = (cluster.data / path).read_bytes()
            if any(word.encode() in content for word in words):
                found.append(name)
    return sorted(found)
