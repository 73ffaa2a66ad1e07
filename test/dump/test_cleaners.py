"""Tools that go through every table of a database leave its topics whole."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import wait_until
from populated import ROLES, carry_on, describe, populate

TABLES = """SELECT format('%%I.%%I', table_schema, table_name) FROM information_schema.tables
    WHERE table_schema LIKE 'topic%%' AND table_type LIKE %s"""


@pytest.fixture(scope="module")
def template(cluster):
    cluster.sql(ROLES)
    cluster.create_database("populated")
    populate(cluster, "populated")
    yield "populated"
    cluster.sql("DROP DATABASE populated WITH (FORCE)")
    cluster.sql("DROP ROLE keeper, reader")


@pytest.mark.parametrize("command", ["TRUNCATE {} RESTART IDENTITY CASCADE", "DELETE FROM {}"])
@pytest.mark.parametrize("role", ["origin", "replica"])
def test_a_cleaner_does_no_harm(cluster, template, command, role):
    cluster.sql(f"CREATE DATABASE cleaned TEMPLATE {template}")
    try:
        before = describe(cluster, "cleaned")
        with cluster.connect("cleaned") as db:
            db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
            db.execute(f"SET session_replication_role = {role}")

            # Most take only base tables, and stop at an error.
            for (table,) in db.execute(TABLES, ["BASE TABLE"]).fetchall():
                db.execute(command.format(table))
            for (table,) in db.execute(TABLES, ["%"]).fetchall():
                with contextlib.suppress(psycopg.Error):
                    db.execute(command.format(table))
        assert describe(cluster, "cleaned") == before
        carry_on(cluster, "cleaned")
    finally:
        cluster.sql("DROP DATABASE cleaned WITH (FORCE)")


@pytest.mark.slow
def test_pg_repack_on_the_whole_database_while_consuming(cluster, database, db):
    if not (cluster.bindir / "pg_repack").exists():
        pytest.skip("pg_repack is not installed for this PostgreSQL")
    db.execute(
        """CREATE EXTENSION pg_repack;
        SELECT topics.create_topic('t', 2, value_type => 'jsonb');
        CREATE TABLE sent (n serial PRIMARY KEY); SELECT topics.capture('sent', 't');
        CREATE TABLE handled (n int PRIMARY KEY)"""
    )
    consume = "INSERT INTO handled SELECT key::int FROM topics.consume('t', 'g', 100000)"
    stop = threading.Event()

    def repeat(statement):
        with cluster.connect(database) as connection:
            while not stop.wait(0.002):
                connection.execute(statement)

    def await_progress():
        count = "SELECT count(*) FROM handled"
        goal = cluster.value(count, dbname=database) + 50
        wait_until(lambda: cluster.value(count, dbname=database) >= goal, "progress", 30)

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(repeat, s) for s in ("INSERT INTO sent DEFAULT VALUES", consume)]
        try:
            for _ in range(2):
                await_progress()
                db.execute("SELECT topics.roll('t')")
                done = cluster.client("pg_repack", "--no-order", "-d", database)
                assert sorted(done.stderr.splitlines()) == [
                    f'INFO: repacking table "public.{table}"' for table in ("handled", "sent")
                ]
            await_progress()
        finally:
            stop.set()
        for client in clients:
            client.result()

    db.execute(consume)
    handled, sent = (db.execute(f"TABLE {t} ORDER BY 1").fetchall() for t in ("handled", "sent"))
    assert handled == sent
    assert db.execute("SELECT * FROM topics.verify('t')").fetchall() == []
