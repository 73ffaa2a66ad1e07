"""The background workers of subscriptions: sharing them, losing them, and getting them back."""

import os
import signal
from datetime import timedelta

import psycopg
import pytest

from cluster import wait_until
from shifted_clock import ShiftedCluster
from subscribed import Subscribed

LOOP = "IF r.value = 'loop' THEN LOOP PERFORM pg_sleep(1); END LOOP; END IF"
GIVE_UP = {"dead_letter_topic": "dead", "retry_after": "0", "max_attempts": 2}
ENDED = "the handler's worker ended"


@pytest.fixture
def app(cluster, database):
    return Subscribed(cluster, database)


def test_workers_run_side_by_side_with_each_key_in_order(app):
    """No handler gets past the gate until three are waiting at it."""
    app.sql("SELECT pg_advisory_lock(1)")
    app.subscribe("PERFORM pg_advisory_xact_lock_shared(1)", workers=3, lanes=2, max_records=20)
    app.produce(*range(1500), keys=50)
    waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    wait_until(lambda: app.value(waiting) == 3, "three handlers", timeout=40)
    app.sql("SELECT pg_advisory_unlock(1)")
    app.sql("SELECT topics.resize('t', 6)")
    app.produce(*range(1500, 3000), keys=50)
    app.sql("CALL topics.run_subscriptions()")
    assert len(app.got()) == 3000
    app.assert_each_key_in_order()


def test_one_worker_means_one_call_at_a_time(app):
    """Even with the procedure beside the background worker."""
    app.subscribe(
        "note := pg_try_advisory_xact_lock(1); PERFORM pg_sleep(0.002)", lanes=4, max_records=2
    )
    app.produce(*range(100), keys=50)
    app.sql("CALL topics.run_subscriptions()")
    assert app.sql("SELECT note, count(*) FROM got GROUP BY 1") == [("true", 100)]


def test_many_subscriptions_share_a_few_workers(app):
    app.subscribe()
    app.sql("SELECT topics.subscribe('t', 'g' || n, 'g') FROM generate_series(1, 59) n")
    app.produce(1, 2)
    app.await_count(120)
    assert app.value("SELECT count(DISTINCT pid) FROM got") <= 4


@pytest.mark.slow
def test_a_looping_handler_holds_up_no_other_and_can_be_ended(cluster, database):
    cluster.sql(f"ALTER DATABASE {database} SET pg_topics.subscription_workers = 1")
    app = Subscribed(cluster, database)
    app.subscribe(LOOP, retry_after="0")
    app.produce("loop")
    [pid] = app.await_sleepers(1)
    app.subscribe(group="other", role="sub_bob")
    app.await_count(1)

    assert app.sql_as("sub_ann", "SELECT max(locking_pid) FROM topics.lanes") == [(pid,)]
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        app.sql_as("sub_bob", "SELECT pg_cancel_backend(%s)", pid)
    app.sql_as("sub_ann", "SELECT pg_cancel_backend(%s)", pid)
    wait_until(lambda: app.value("SELECT max(attempts) FROM topics.lanes"), "the failure")
    app.await_sleepers(1)
    app.sql_as("sub_ann", "SELECT topics.unsubscribe('t', 'g')")
    assert app.value("SELECT sum(lag) FROM topics.lag WHERE group_name = 'g'") == 1


@pytest.mark.slow
def test_more_looping_handlers_than_worker_slots_hold_up_nothing_else(new_cluster):
    """With default settings.  The slow handler needs longer than its first turn may last."""
    server = new_cluster(preload=True)
    app = Subscribed(server)
    app.produce("loop")
    for n in range(7):
        app.subscribe(LOOP, group=f"loop{n}", **GIVE_UP)
    app.await_sleepers(4)
    app.subscribe(group="quick")
    app.await_count(1)

    server.create_database("other")
    other = Subscribed(server, "other")
    other.subscribe()
    other.sql("SELECT topics.schedule('t', 'k', 'due', now())")
    other.await_count(1)
    other.sql("SELECT topics.erase('t', 'k')")
    erasing = "SELECT 1 FROM topics.maintenance WHERE erasing"
    wait_until(lambda: not other.sql(erasing), "maintenance", timeout=40)

    app.subscribe("PERFORM pg_sleep(6)", group="slow")
    wait_until(lambda: len(app.got()) == 2, "the slow handler")
    assert app.sql("SELECT 1 FROM topics.groups WHERE handler_problem LIKE '%did not return%'")
    assert app.value("SELECT max(attempts) FROM topics.lanes") == 0


@pytest.mark.slow
def test_a_looping_handler_does_not_hold_back_an_erasure_for_ever():
    with ShiftedCluster() as server:
        app = Subscribed(server)
        app.sql("SELECT topics.produce('dead', 'ann', 'secret')")
        app.subscribe(LOOP)
        app.produce("loop")
        [first] = app.await_sleepers(1)
        app.sql("SELECT topics.erase('dead', 'ann')")
        server.pass_time(timedelta(minutes=11))
        wait_until(lambda: first not in app.runners(), "the end of the turn", timeout=20)
        server.pass_time(timedelta(minutes=1))
        app.await_sleepers(1)
        app.sql("CALL topics.maintain('dead')")
        assert not app.sql("SELECT 1 FROM topics.maintenance WHERE erasing")
        assert app.value("SELECT max(attempts) FROM topics.lanes") == 0


def test_the_owners_statement_timeout_applies(app):
    app.sql(f"ALTER ROLE sub_ann IN DATABASE {app.dbname} SET statement_timeout = '100ms'")
    app.subscribe(LOOP, **GIVE_UP)
    app.produce("loop")
    [(_, _, reason)] = wait_until(app.dead_letters, "the dead letter", timeout=40)
    assert "statement timeout" in reason


def test_a_record_that_ends_its_worker_becomes_a_dead_letter(app):
    app.produce(*range(20), "fatal", *range(20, 40))
    app.subscribe(
        "PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9) WHERE r.value = 'fatal'",
        batch=True,
        **GIVE_UP,
    )
    app.await_count(40)
    app.assert_each_key_in_order()
    assert wait_until(app.dead_letters, "the dead letter") == [("fatal", "2", ENDED)]


@pytest.mark.slow
def test_a_prepared_subscription_and_a_prepared_record(app):
    app.subscribe()
    app.sql("SELECT topics.unsubscribe('t', 'g')")
    app.sql("BEGIN; SELECT topics.subscribe('t', 'g', 'g'); PREPARE TRANSACTION 'subscribe'")
    app.produce(1)
    app.sql("BEGIN; SELECT topics.produce('t', 'k', '2'); PREPARE TRANSACTION 'produce'")
    app.sql("COMMIT PREPARED 'subscribe'")
    app.await_count(1)
    app.sql("COMMIT PREPARED 'produce'")
    app.await_count(2)


def test_a_busy_handler_keeps_no_database_from_being_copied_or_dropped(cluster):
    cluster.create_database("busy")
    app = Subscribed(cluster, "busy")
    app.subscribe(LOOP, **GIVE_UP)
    app.produce("loop")
    app.await_sleepers(1)
    app.connection.close()
    cluster.sql("CREATE DATABASE busy_copy TEMPLATE busy")

    for name in ["busy", "busy_copy"]:
        app = Subscribed(cluster, name, fresh=False)
        assert app.value("SELECT max(attempts) FROM topics.lanes") == 0
        app.await_sleepers(1)
        app.connection.close()
        cluster.sql(f"DROP DATABASE {name}")


@pytest.mark.slow
def test_a_record_that_crashes_the_server_becomes_a_dead_letter(new_cluster):
    """With preload, nobody needs to use a topic after a crash."""
    server = new_cluster(preload=True)
    app = Subscribed(server)
    app.produce(*range(20), "loop", *range(20, 40))
    app.subscribe(LOOP, batch=True, **GIVE_UP)
    for crashes in (1, 2, 3):
        os.kill(app.await_sleepers(1)[0], signal.SIGKILL)
        wait_until(lambda n=crashes: server.log().count("ready to accept") > n, "the restart")
        app.connect()
    app.await_count(40)
    app.assert_each_key_in_order()
    assert app.dead_letters() == [("loop", "2", ENDED)]


@pytest.mark.slow
@pytest.mark.parametrize("preload", [True, False])
def test_subscriptions_resume_after_a_crash_and_a_promotion(new_cluster, preload):
    def resume(app, count):
        if not preload:
            app.sql("SELECT FROM topics.read('t', 0)")
        app.await_count(count)

    primary = new_cluster({"pg_topics.subscription_workers": 0}, preload=preload)
    app = Subscribed(primary)
    app.subscribe()
    app.produce(1, 2)
    assert app.state() == ("stopped", "pg_topics.subscription_workers is 0")
    standby = new_cluster({"pg_topics.subscription_workers": 4}, standby_of=primary)
    standby.wait_for_replay(primary)
    copy = Subscribed(standby, fresh=False)
    assert copy.state() == ("standby", None)
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        copy.sql("CALL topics.run_subscriptions()")
    assert copy.runners() == []
    standby.promote()
    resume(copy, 2)

    primary.kill()
    primary.configure({"pg_topics.subscription_workers": 4})
    primary.start()
    app.connect()
    resume(app, 2)


@pytest.mark.slow
def test_databases_take_turns_at_scarce_worker_slots(new_cluster):
    """There is room for the launcher, one dispatcher and one runner, and maintenance needs one."""
    settings = {"max_worker_processes": 3, "max_logical_replication_workers": 0}
    server = new_cluster(settings, preload=True)
    apps = []
    for name in ["a", "b", "c"]:
        server.create_database(name)
        apps.append(Subscribed(server, name))
        apps[-1].subscribe()
    for count in (1, 2):
        for app in apps:
            app.produce(count)
        for app in apps:
            app.await_count(count)


@pytest.mark.slow
def test_dispatchers_that_have_every_slot_make_way_for_each_other(new_cluster):
    """A record that is due soon keeps each in its slot, and one is left for tomorrow."""
    settings = {"max_worker_processes": 3, "max_logical_replication_workers": 0}
    server = new_cluster({**settings, "pg_topics.maintenance": "off"}, preload=True)
    apps = []
    for name in ["a", "b"]:
        server.create_database(name)
        apps.append(Subscribed(server, name))
    schedule = "SELECT topics.schedule('t', 'k', 'v', now() + %s::interval, id => %s)"
    dispatchers = """SELECT 1 FROM pg_stat_activity
                     WHERE backend_type = 'pg_topics dispatcher' AND datname = current_database()"""
    for app in apps:
        app.sql(schedule, "1 day", "tomorrow")
        app.sql(schedule, "8 s", "soon")
        wait_until(lambda app=app: app.sql(dispatchers), "the dispatcher")
    for app in apps:
        app.subscribe()
    for app in apps:
        app.await_count(1)


@pytest.mark.slow
def test_the_view_says_when_there_is_no_worker_slot(new_cluster):
    app = Subscribed(new_cluster({"max_worker_processes": 0}))
    app.subscribe()
    app.produce(1)
    assert "max_worker_processes" in app.state()[1]
    app.sql("CALL topics.run_subscriptions()")
    assert app.got() == ["1"]


@pytest.mark.slow
def test_idle_workers_leave_and_a_commit_brings_them_back(app):
    app.subscribe()
    app.produce(1)
    app.await_count(1)
    ours = """SELECT 1 FROM pg_stat_activity WHERE datname = current_database()
              AND backend_type IN ('pg_topics dispatcher', 'pg_topics subscription')"""
    wait_until(lambda: not app.sql(ours), "the workers to leave")
    assert app.state() == ("running", None)
    app.produce(2)
    app.await_count(2)
