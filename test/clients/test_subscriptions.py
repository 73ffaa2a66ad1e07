"""What a handler gets and what it may do, the same in a background worker as in the procedure."""

import pytest
from psycopg import errors

from cluster import wait_until
from subscribed import Subscribed

POISON = "IF r.value = 'bad' THEN RAISE 'cannot take %', r.value; END IF"
GIVE_UP = {"dead_letter_topic": "dead", "retry_after": "0", "max_attempts": 3}


@pytest.fixture
def manual(cluster, database):
    """Only the procedure runs handlers here."""
    cluster.sql(f"ALTER DATABASE {database} SET pg_topics.subscription_workers = 0")
    made = Subscribed(cluster, database)
    made.run = lambda: made.sql("CALL topics.run_subscriptions()")
    return made


@pytest.fixture(params=["worker", "procedure"])
def app(request, cluster, database):
    """Its run() returns when each lane has caught up or has a long wait.  One session does all."""
    if request.param == "procedure":
        return request.getfixturevalue("manual")
    cluster.sql(f"ALTER DATABASE {database} SET pg_topics.subscription_workers = 1")
    made = Subscribed(cluster, database)
    busy = """SELECT 1 FROM topics.lanes WHERE state <> 'caught up'
              AND NOT coalesce(retry_at > now() + interval '1 minute', false)"""
    made.run = lambda: wait_until(lambda: not made.sql(busy), "the workers", timeout=40)
    return made


@pytest.mark.parametrize("batch", [False, True], ids=["single", "batch"])
def test_bad_records_become_dead_letters_and_neighbours_are_applied_once(app, batch):
    """One fails in the handler, and one in a deferred constraint."""
    app.sql(
        """CREATE TABLE late (value text UNIQUE DEFERRABLE INITIALLY DEFERRED);
           INSERT INTO late VALUES ('late'); GRANT INSERT ON late TO PUBLIC"""
    )
    values = [*range(300), "bad", *range(300, 500), "late", *range(500, 900)]
    app.produce(*values)
    app.subscribe(f"{POISON}; INSERT INTO late VALUES (r.value)", batch=batch, **GIVE_UP)
    app.run()
    assert sorted(map(int, app.got())) == list(range(900))
    app.assert_each_key_in_order()
    assert app.dead_letters() == [
        ("bad", "3", "cannot take bad"),
        ("late", "3", 'duplicate key value violates unique constraint "late_value_key"'),
    ]

    app.subscribe(batch=batch)
    assert app.value("SELECT topics.redrive('t', 'g')") == 2
    app.run()
    app.await_count(902)


def test_a_failing_record_holds_up_its_lane_and_shows_there(manual):
    manual.sql(
        "SELECT topics.produce('t', 'k', v, partition => 0) FROM unnest('{1,bad,2}'::text[]) v"
    )
    manual.sql("SELECT topics.produce('t', 'other', '3', partition => 1)")
    manual.subscribe(POISON, batch=True, retry_after="2 minutes")
    manual.run()
    assert sorted(manual.got()) == ["1", "3"]
    lane = """SELECT state, record_offset, attempts, last_error,
              round(extract(epoch FROM retry_at - now()) / 60)
              FROM topics.lanes WHERE attempts > 0"""
    assert manual.sql(lane) == [("waiting to retry", 1, 1, "cannot take bad", 2)]
    assert manual.sql_as("pg_monitor", lane) == [("waiting to retry", 1, 1, None, 2)]
    manual.sql("SELECT topics.skip('t', 'g', 0, 1)")
    manual.run()
    assert sorted(manual.got()) == ["1", "2", "3"]


def test_the_wait_doubles(manual):
    manual.produce("bad")
    manual.subscribe(POISON, retry_after="20ms", max_attempts=100)
    lane = "SELECT attempts, retry_at - last_progress FROM topics.lanes WHERE attempts >= 4"
    [(attempts, wait)] = wait_until(lambda: manual.run() or manual.sql(lane), "4 attempts")
    assert 0.5 < wait.total_seconds() / (0.02 * 2 ** (attempts - 1)) <= 1


def test_filters_bytes_chains_and_resizes(manual):
    manual.sql(
        r"""SELECT topics.create_topic('raw', value_type => 'bytea');
        CREATE FUNCTION pass_on(batch topics.raw_record[]) RETURNS void LANGUAGE sql AS
            $$ SELECT topics.produce('t', 'k', length(value)::text) FROM unnest(batch) $$;
        CREATE FUNCTION as_text(topics.record) RETURNS int LANGUAGE sql AS 'SELECT 1';
        SELECT topics.produce_bytes('raw', NULL, v)
        FROM unnest(ARRAY['\xff', 'ab', 'abc']::bytea[]) v;
        SELECT topics.subscribe('raw', 'text', 'as_text', '{"retry_after": "1 hour"}')"""
    )
    manual.subscribe(filter="$.value != 2")
    manual.produce(0, keys=1)
    manual.sql("SELECT topics.resize('t', 3)")
    manual.sql("SELECT topics.subscribe('raw', 'pass', 'pass_on')")
    manual.run()
    assert sorted(manual.got()) == ["0", "1", "3"]
    assert "is not text" in manual.value("SELECT last_error FROM topics.lanes WHERE attempts > 0")


def test_unsubscribe_keeps_the_position(app):
    app.subscribe(workers=8)
    assert app.value("SELECT lanes FROM topics.groups") == 2
    app.produce(1)
    app.run()
    app.sql("SELECT topics.unsubscribe('t', 'g')")
    app.produce(2)
    app.sql("CALL topics.run_subscriptions()")
    assert app.sql("SELECT handler, config ? 'workers' FROM topics.groups") == [(None, False)]
    assert app.sql("SELECT value FROM topics.peek('t', 'g')") == [("2",)]
    app.subscribe()
    app.run()
    assert app.got() == ["1", "2"]


REFUSED = [
    "RESET ROLE",
    "SET ROLE postgres",
    "SET SESSION AUTHORIZATION postgres",
    "RESET SESSION AUTHORIZATION",
    "SELECT set_config('role', 'none', false)",
    "RESET ALL",
    "PREPARE p AS SELECT 1",
    "DEALLOCATE ALL",
    "DECLARE c CURSOR WITH HOLD FOR SELECT 1",
    "CLOSE ALL",
    "LISTEN c",
    "DISCARD TEMP",
    "SELECT FROM pg_authid",
    "SET session_replication_role = replica",
]
WHO = "concat_ws(' ', current_user, session_user, current_setting('is_superuser'))"


def test_a_handler_has_only_its_owners_rights(app):
    """The second deferred trigger is queued by the first, which also defers it anew."""
    app.sql_as(
        "sub_ann",
        f"""CREATE TABLE mine (n int);
        CREATE FUNCTION later() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO got (note) VALUES ({WHO});
            SET CONSTRAINTS ALL DEFERRED;
            INSERT INTO mine SELECT 2 WHERE NEW.n = 1;
            RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER later AFTER INSERT ON mine INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION later()""",
    )
    app.subscribe(
        f"""BEGIN EXECUTE r.value; note := {WHO};
            EXCEPTION WHEN insufficient_privilege THEN note := 'refused'; END"""
    )
    app.produce(*REFUSED, "INSERT INTO mine VALUES (1)")
    app.run()
    assert sorted(app.sql("SELECT note, count(*) FROM got GROUP BY 1")) == [
        ("refused", len(REFUSED)),
        ("sub_ann sub_ann off", 3),
    ]
    assert app.value(f"SELECT {WHO}") == "postgres postgres on"


def test_so_have_its_parallel_workers(app):
    setting = (
        "debug_parallel_query"
        if app.connection.info.server_version >= 160000
        else "force_parallel_mode"
    )
    app.subscribe(
        f"SET LOCAL {setting} = on; CREATE TEMP TABLE who AS SELECT {WHO}; note := (TABLE who)"
    )
    app.produce(1)
    app.run()
    assert app.sql("SELECT note FROM got") == [("sub_ann sub_ann off",)]


LEAVINGS = """concat_ws(' ', current_setting('search_path'), current_setting('work_mem'),
    nullif(current_setting('app.tenant', true), ''), to_regclass('pg_temp.got'),
    to_regproc('pg_temp.f'), (SELECT string_agg(objid::text, ',') FROM pg_locks
                              WHERE locktype = 'advisory' AND objsubid = 1))"""


def test_a_handler_leaves_nothing_and_finds_nothing(app):
    app.sql(f"ALTER ROLE sub_bob IN DATABASE {app.dbname} SET work_mem = '7MB'")
    app.subscribe(
        """SET search_path = pg_temp; SET work_mem = '64kB'; SET app.tenant = 'ann';
           PERFORM pg_advisory_lock(5), pg_advisory_lock(5), pg_advisory_lock_shared(6);
           CREATE TEMP TABLE IF NOT EXISTS got (LIKE public.got);
           CREATE OR REPLACE FUNCTION pg_temp.f() RETURNS int LANGUAGE sql AS 'SELECT 1';"""
        + POISON,
        **GIVE_UP,
    )
    app.produce(1, "bad")
    app.run()
    assert app.value(f"SELECT {LEAVINGS}") == '"$user", public 4MB'

    app.sql("SET app.tenant = 'caller'; SET search_path = public; SET work_mem = '5MB'")
    app.subscribe(f"note := {LEAVINGS}", group="bob", role="sub_bob")
    app.run()
    assert app.sql("SELECT DISTINCT note FROM got WHERE note > ''") == [('"$user", public 7MB',)]
    assert app.value("SELECT count(DISTINCT pid) FROM got") == 1
    assert app.value(f"SELECT {LEAVINGS}") == "public 5MB caller"


def test_the_caller_keeps_what_is_its_own(manual):
    manual.sql("CREATE TEMP TABLE kept (); SELECT pg_advisory_lock(9)")
    manual.subscribe(
        "CREATE TEMP TABLE scratch (); PERFORM pg_advisory_unlock_all(), pg_advisory_lock(5)"
    )
    manual.produce(1)
    manual.sql("DECLARE c CURSOR WITH HOLD FOR SELECT rolpassword FROM pg_authid")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="cursors are open"):
        manual.run()
    manual.sql("CLOSE c")
    manual.run()
    assert manual.got() == ["1"]
    temporary = "SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()"
    assert manual.sql(temporary) == [("kept",)]
    assert manual.sql(
        "SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1"
    ) == [(9,)]


def test_a_topics_owner_cannot_run_code_as_a_reader(manual):
    manual.subscribe(group="anns")
    manual.subscribe(group="own", role="sub_keeper")
    for call in [
        """subscribe('t', 'new', 'own', '{"owner": "sub_ann"}')""",
        "subscribe('t', 'anns', 'own')",
        """configure_group('t', 'own', '{"owner": "sub_ann"}')""",
        """configure_group('t', 'anns', '{"owner": "sub_bob"}')""",
    ]:
        with pytest.raises(errors.InsufficientPrivilege, match="to run a handler as role"):
            manual.sql_as("sub_keeper", f"SELECT topics.{call}")
    for call in ["configure_group('t', 'anns',", "create_group('t', 'new', config =>"]:
        with pytest.raises(errors.InvalidParameterValue, match="handler"):
            manual.sql_as(
                "sub_keeper",
                f"""SELECT topics.{call} '{{"handler": "public.own(topics.record)"}}')""",
            )

    manual.sql_as(
        "sub_keeper",
        """CREATE FOREIGN TABLE topic.forged (partition int, "offset" bigint, key text, value text,
               headers jsonb, ts timestamptz) SERVER pg_topics OPTIONS (partitions '1',
               groups '{"forged": {"owner": "postgres", "handler": "public.own(topics.record)"}}');
           SELECT topics.produce('forged', 'k', 'v')""",
    )
    manual.run()
    assert manual.got() == []
    assert "has not agreed" in manual.state("forged")[1]

    manual.sql("ALTER FOREIGN TABLE topic.t OWNER TO postgres")
    assert (
        manual.value("SELECT owner::text FROM topics.groups WHERE group_name = 'own'")
        == "sub_keeper"
    )


def test_what_stops_a_subscription_is_shown_and_costs_no_attempt(app):
    app.subscribe(**GIVE_UP)
    for privilege, problem in [
        ("SELECT ON topic.t {} sub_ann", "may not read the topic"),
        ("EXECUTE ON FUNCTION g {} PUBLIC, sub_ann", "may not execute the handler"),
    ]:
        app.sql(f"REVOKE {privilege.format('FROM')}")
        app.produce(1)
        app.sql("CALL topics.run_subscriptions()")
        assert problem in app.notices[-1] and problem in app.state()[1]
        assert 'subscription_stopped{topic="t",group="g"} 1' in app.value("SELECT topics.metrics()")
        app.sql(f"GRANT {privilege.format('TO')}")
    app.run()
    assert (app.got(), app.dead_letters()) == (["1", "1"], [])


def test_unfit_handlers_and_settings_are_refused(manual):
    manual.sql(
        """CREATE FUNCTION wrong(text) RETURNS void LANGUAGE sql AS '';
           CREATE FUNCTION two(topics.record, int DEFAULT 0) RETURNS void LANGUAGE sql AS '';
           CREATE FUNCTION rows(topics.record) RETURNS SETOF int LANGUAGE sql AS 'SELECT 1';
           CREATE PROCEDURE commits(topics.record) LANGUAGE sql AS '';
           CREATE FUNCTION pg_temp.brief(topics.record) RETURNS void LANGUAGE sql AS ''"""
    )
    for name in ["wrong", "two", "rows", "commits", "pg_temp.brief"]:
        with pytest.raises(errors.InvalidFunctionDefinition):
            manual.sql("SELECT topics.subscribe('t', 'g', %s)", name)
    for config in [
        {"workers": 0},
        {"max_records": 0},
        {"retry_after": "soon"},
        {"suspended": "no"},
    ]:
        with pytest.raises(errors.InvalidParameterValue):
            manual.subscribe(**config)
    with pytest.raises(errors.ActiveSqlTransaction), manual.connection.transaction():
        manual.run()
    assert manual.sql("TABLE topics.groups") == []


def test_a_handler_is_followed_through_renames_and_kept_from_drops(manual):
    manual.subscribe()
    manual.sql(
        '''CREATE SCHEMA s; ALTER FUNCTION g SET SCHEMA s; ALTER ROUTINE s.g RENAME TO "a.(""b";
           ALTER SCHEMA s RENAME TO "My Schema"'''
    )
    name = '"My Schema"."a.(""b"(topics.record)'
    assert manual.value("SELECT handler FROM topics.groups") == name
    manual.produce(1)
    manual.run()
    assert manual.got() == ["1"]

    manual.sql(f"ALTER FUNCTION {name} OWNER TO sub_bob")
    for drop in [f"DROP FUNCTION {name}", "DROP OWNED BY sub_bob"]:
        with pytest.raises(errors.DependentObjectsStillExist, match="subscription's handler"):
            manual.sql(drop)
    manual.sql('DROP SCHEMA "My Schema" CASCADE')
    assert manual.sql("SELECT group_name, handler FROM topics.groups") == [("g", None)]

    manual.subscribe()
    manual.sql("DROP OWNED BY sub_ann")
    assert manual.sql("TABLE topics.groups") == []
