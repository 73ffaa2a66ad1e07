"""A dump of 0.1.0 brings each segment as a table, and clients may come before the last one."""

import re

import psycopg
import pytest

NOT_YET = psycopg.errors.ObjectNotInPrerequisiteState


def steps_of(contents):
    """As a parallel restore may go: the catalog first, then the segments from the newest on."""
    items = [line for line in contents.splitlines() if re.match(r"\d+;", line)]
    segments = map(int, re.findall(r"TABLE DATA topics_data segment_(\d+) ", contents))
    return [
        "\n".join(item for item in items if not re.search(r"segment_\d", item)),
        *(
            item
            for segment in sorted(segments, reverse=True)
            for item in items
            if re.search(rf"segment_{segment}(_offsets)? ", item)
        ),
    ]


def succeeds(connection, statement):
    try:
        connection.execute(statement)
    except NOT_YET:
        return False
    return True


def test_clients_and_maintenance_try_after_each_step(installation, new_cluster, tmp_path):
    cluster = new_cluster({"pg_topics.maintenance": "off"}, bindir=installation.bindir)
    dump, listing = tmp_path / "dump", tmp_path / "list"
    cluster.sql("""SELECT topics.create_topic('t', config => '{"cleanup": "compact"}')""")
    for key in "abc":
        cluster.sql("SELECT topics.roll('t')")
        cluster.sql("SELECT topics.produce('t', %s, 'dumped')", key)
    cluster.client("pg_dump", "--no-sync", "-Fc", "-f", dump)
    installation.use_checkout()
    cluster.restart({"pg_topics.maintenance": "on"})
    cluster.create_database("copy", extension=False)

    def restore(*options):
        cluster.client("pg_restore", "--exit-on-error", "-d", "copy", *options, dump)

    restore("--section=pre-data")
    contents = cluster.client("pg_restore", "--list", "--section=data", "--section=post-data", dump)
    steps, written = steps_of(contents.stdout), []
    assert len(steps) == 7
    with cluster.connect("copy") as db:
        for step in steps:
            listing.write_text(step + "\n")
            restore("--use-list", listing)
            if step == steps[-1]:
                break
            written.append(succeeds(db, "SELECT topics.produce('t', 'd', 'early')"))
            succeeds(db, "CALL topics.maintain('t')")
            with pytest.raises(NOT_YET, match="not fully restored"):
                db.execute("SELECT count(*) FROM topic.t")

        assert written[:2] == [False, False], "the active segment lacks its rows or its index"
        assert db.execute(
            """SELECT string_agg(key || "offset", ' ') FILTER (WHERE value = 'dumped'),
                count(*) FILTER (WHERE value = 'early' AND "offset" > 2),
                (SELECT count(*) FROM topics.verify('t')) FROM topic.t"""
        ).fetchall() == [("a0 b1 c2", sum(written), 0)]
