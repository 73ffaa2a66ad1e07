"""What the tests of maintenance share.  Most have one topic, "t"."""

import json

import pytest

MAINTAIN = "CALL topics.maintain()"


@pytest.fixture
def db(cluster, database):
    """No worker runs in this database, so each test decides when maintenance happens."""
    cluster.sql(f"ALTER DATABASE {database} SET pg_topics.maintenance = off")
    with cluster.connect(database) as connection:
        yield connection


@pytest.fixture
def other(cluster, database, db):
    with cluster.connect(database) as connection:
        yield connection


def column(db, query, *parameters):
    return [row[0] for row in db.execute(query, parameters or None)]


def create(db, **config):
    db.execute("SELECT topics.create_topic('t', config => %s)", [json.dumps(config)])


def seal(db, *values):
    for value in values:
        db.execute("SELECT topics.produce('t', 'k', %s::text)", [value])
    db.execute("SELECT topics.roll('t')")


def values(db):
    return column(db, 'SELECT value FROM topic.t ORDER BY "offset"')


def unlinked(db):
    return column(db, "SELECT relation::text FROM topics.segments WHERE state = 'unlinked'")


def restored_values(cluster, script):
    cluster.create_database("restored", extension=False)
    cluster.sql("ALTER DATABASE restored SET pg_topics.maintenance = off")
    try:
        cluster.client("psql", "-qX", "-v", "ON_ERROR_STOP=1", "restored", input=script)
        with cluster.connect("restored") as restored:
            assert restored.execute("SELECT * FROM topics.verify('t')").fetchall() == []
            return values(restored)
    finally:
        cluster.sql("DROP DATABASE restored")
