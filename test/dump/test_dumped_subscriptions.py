"""Subscriptions in dumps, in pg_upgrade and on a mirror."""

import itertools

import pytest
from psycopg import errors

from cluster import wait_until
from populated import pg_upgrade
from subscribed import Subscribed

numbers = itertools.count()


@pytest.fixture
def source(cluster, database):
    """Record 1 has been handled and record 2 has not.  A trigger marks each row of "got"."""
    cluster.sql(f"ALTER DATABASE {database} SET pg_topics.subscription_workers = 0")
    app = Subscribed(cluster, database)
    app.sql(
        """CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql
               AS $$ BEGIN NEW.note := current_user; RETURN NEW; END $$;
           CREATE TRIGGER mark BEFORE INSERT ON got FOR EACH ROW EXECUTE FUNCTION mark()"""
    )
    app.subscribe(max_records=7)
    app.produce(1)
    app.sql("CALL topics.run_subscriptions()")
    app.produce(2)
    return app


@pytest.fixture
def target(cluster):
    name = f"subscribed_copy_{next(numbers)}"
    cluster.create_database(name, extension=False)
    yield Subscribed(cluster, name, fresh=False)
    cluster.sql(f"DROP DATABASE {name} WITH (FORCE)")


def dump(app, *options):
    return app.cluster.client("pg_dump", *options, app.dbname).stdout


def load(app, script):
    app.cluster.client("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-d", app.dbname, input=script)


def assert_carries_on(app):
    app.await_count(2)
    assert app.sql("SELECT value, note FROM got ORDER BY n") == [("1", "sub_ann"), ("2", "sub_ann")]


def test_a_schema_brings_its_subscriptions(source, target):
    schema = dump(source, "--schema-only")
    load(target, schema)
    shown = "SELECT handler, owner::text, config FROM topics.groups"
    assert target.sql(shown) == source.sql(shown)
    target.produce(1, 2, keys=1)
    assert_carries_on(target)


def test_a_handler_waits_for_the_last_section_of_a_restore(source, target):
    for section in ["pre-data", "data"]:
        load(target, dump(source, f"--section={section}"))
    wait_until(lambda: "has yet to make 1 of" in target.state()[1], "psql to disconnect")
    target.sql("CALL topics.run_subscriptions()")
    assert target.got() == ["1"]
    load(target, dump(source, "--section=post-data"))
    assert_carries_on(target)


@pytest.mark.slow
def test_a_handler_waits_for_the_restoring_session(source, target):
    checks = """SELECT pg_sleep(1.5);
                DO $$ BEGIN ASSERT (SELECT count(*) FROM public.got) = 1; END $$"""
    load(target, dump(source) + checks)
    assert_carries_on(target)


@pytest.mark.slow
def test_a_parallel_restore_and_a_clean_one(source, target, tmp_path):
    """The second meets workers that remember the first one's positions."""
    dump(source, "-Fc", "-f", tmp_path / "dump")
    for options in [["--jobs=3"], ["--clean", "--if-exists"]]:
        target.cluster.client("pg_restore", *options, "-d", target.dbname, tmp_path / "dump")
        assert_carries_on(target)


@pytest.mark.parametrize("options", [[], ["--schema-only"]], ids=["full", "schema"])
def test_nobody_stands_in_for_a_missing_owner(source, target, options):
    load(target, dump(source, "--no-owner", "--no-acl", *options).replace("sub_ann", "sub_gone"))
    target.produce(3)
    target.sql("CALL topics.run_subscriptions()")
    assert "3" not in target.got()
    assert "has not agreed" in target.state()[1]
    target.sql("SELECT topics.subscribe('t', 'g', 'g')")
    wait_until(lambda: "3" in target.got(), "the record")


@pytest.mark.parametrize("has_schema", [True, False])
def test_a_mirror_runs_nothing_until_it_is_subscribed(source, target, has_schema):
    cluster = source.cluster
    if has_schema:
        load(target, dump(source, "--schema-only"))
    else:
        load(
            target,
            dump(source, "--schema-only", "--schema=public").replace(
                "CREATE SCHEMA public;", "CREATE EXTENSION pg_topics;"
            ),
        )
    target.sql(
        f"""CREATE EXTENSION postgres_fdw;
        CREATE SERVER blue FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{cluster.home}', port '{cluster.port}', dbname '{source.dbname}');
        CREATE USER MAPPING FOR postgres SERVER blue OPTIONS (user 'postgres')"""
    )
    for _ in range(2):
        target.sql("CALL topics.mirror('t', 'blue')")
    target.sql("CALL topics.run_subscriptions()")
    assert (target.state()[0], target.got()) == ("mirror", [])
    target.sql("SELECT topics.subscribe('t', 'g', 'g')")
    target.await_count(1)
    assert target.got() == ["2"]


@pytest.mark.slow
def test_pg_upgrade(new_cluster):
    old = new_cluster({"pg_topics.subscription_workers": 0})
    app = Subscribed(old)
    app.subscribe()
    app.produce(1)
    new = new_cluster()
    app.sql("ALTER FUNCTION g RENAME TO renamed")
    pg_upgrade(old, new)
    app = Subscribed(new, fresh=False)
    app.produce(2)
    app.await_count(2)
    with pytest.raises(errors.DependentObjectsStillExist, match="subscription's handler"):
        app.sql("DROP FUNCTION renamed")
