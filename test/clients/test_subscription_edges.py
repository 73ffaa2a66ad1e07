"""Where subscriptions meet redrive, erasure, resizes, and what else a session or a role has."""

import pytest
from keys_support import files_with
from test_subscriptions import GIVE_UP, POISON, app, manual

from cluster import wait_until

__all__ = ["app", "manual"]

SECRET = "her-secret"


def test_a_batch_has_every_column_as_the_topic_has_it(manual):
    manual.sql(
        """CREATE TABLE copies OF topics.record; GRANT INSERT ON copies TO PUBLIC;
        SELECT topics.produce('t', k, v, headers => h::jsonb)
        FROM unnest('{NULL,"",a,abcde,é}'::text[]) k,
             unnest(ARRAY[NULL, '', 'abc', 'né', repeat('x', 9001)]) v,
             unnest(ARRAY[NULL, '{"a": "b"}']) h;
        CREATE FUNCTION copy(batch topics.record[]) RETURNS void LANGUAGE sql AS $$
            INSERT INTO copies SELECT * FROM unnest(batch);
            INSERT INTO copies SELECT (batch[n]).* FROM generate_subscripts(batch, 1) n $$;
        SELECT topics.subscribe('t', 'g', 'copy')"""
    )
    manual.run()
    rows = 'SELECT partition, "offset", key, value, headers, ts FROM {} ORDER BY 1, 2'
    twice = manual.sql(rows.format("copies"))
    assert len(twice) == 100
    assert twice[::2] == twice[1::2] == manual.sql(rows.format("topic.t"))


@pytest.mark.parametrize("batch", [False, True], ids=["single", "batch"])
def test_redriven_records_fail_again_or_come_once(app, batch):
    app.produce("bad", "worse", "good", keys=1)
    app.subscribe("IF r.value <> 'good' THEN RAISE 'no'; END IF", batch=batch, **GIVE_UP)
    app.run()
    app.subscribe(POISON, batch=batch)
    assert app.value("SELECT topics.redrive('t', 'g')") == 2
    app.run()
    assert app.got() == ["good", "worse"]
    assert [letter[:2] for letter in app.dead_letters()] == [("bad", "3")] * 2 + [("worse", "3")]

    app.subscribe(batch=batch)
    assert app.value("SELECT topics.redrive('t', 'g')") == 1
    app.run()
    assert app.got() == ["good", "worse", "bad"]


def test_a_redriven_record_keeps_its_keys_order_across_resizes(manual, cluster, database):
    """Each key has a dead letter in two epochs, and then a new record in a third."""
    manual.subscribe("RAISE 'no'", **{**GIVE_UP, "max_attempts": 1})
    for first, partitions in ((0, 7), (20, 3)):
        manual.produce(*range(first, first + 20), keys=20)
        manual.sql("SELECT topics.resize('t', %s)", partitions)
    manual.run()
    manual.sql("SELECT topics.unsubscribe('t', 'g')")
    manual.produce(*range(40, 60), keys=20)
    assert manual.value("SELECT topics.redrive('t', 'g')") == 40

    take = "INSERT INTO got (key, value) SELECT key, value FROM topics.consume('t', 'g', %s)"
    with cluster.connect(database, autocommit=False) as holder:
        holder.execute(take, [1])
        manual.sql(take, 100)
        assert max(map(int, manual.got())) < 20
        assert not manual.value("SELECT topics.wait('t', 'g', '0')")
    manual.subscribe(max_records=3)
    manual.run()
    assert len(manual.got()) == 60
    manual.assert_each_key_in_order()


@pytest.mark.parametrize("by", ["handler", "nack"])
def test_a_failure_during_an_erasure_leaves_no_quote(manual, cluster, database, by):
    manual.produce(SECRET)
    with cluster.connect(database, autocommit=False) as eraser:
        if by == "handler":
            manual.subscribe("RAISE 'cannot take %', r.value", retry_after="1 hour")
        else:
            receipt = manual.value("SELECT receipt FROM topics.poll('t', 'g', 'me')")
        eraser.execute("SELECT topics.erase('t', 'k1')")
        if by == "handler":
            manual.run()
        else:
            manual.sql("SELECT topics.nack(%s, '1 hour', %s)", receipt, SECRET)
    manual.sql("CALL topics.maintain()")
    assert files_with(cluster, manual.connection, SECRET) == []


def test_an_erasure_reaches_a_dead_letter_that_its_reader_has_redriven(manual, cluster):
    manual.sql(
        """SELECT topics.create_topic('deader');
        SELECT topics.create_group('t', 'g', config => '{"dead_letter_topic": "dead"}');
        SELECT topics.create_group('dead', 'g', config => '{"dead_letter_topic": "deader"}')"""
    )
    manual.produce(SECRET, "other")
    for topic in ("t", "dead"):
        for place in manual.sql(f'SELECT partition, "offset" FROM topic.{topic}'):
            manual.sql("SELECT topics.skip(%s, 'g', %s, %s)", topic, *place)
    assert manual.value("SELECT topics.redrive('dead', 'g')") == 2
    manual.sql("SELECT topics.erase('t', 'k1')")
    assert manual.sql("SELECT value FROM topics.peek('dead', 'g')") == [("other",)]
    manual.sql("CALL topics.maintain()")
    assert files_with(cluster, manual.connection, SECRET) == []


def test_a_handler_can_erase_the_key_that_it_was_called_for(app):
    app.subscribe("PERFORM topics.erase('t', r.key) WHERE r.value = 'forget'", role="sub_keeper")
    app.produce(1, "forget", keys=1)
    app.run()
    assert app.got() == ["1", "forget"]
    assert app.sql("TABLE topic.t") == []


def test_a_handler_runs_at_its_owners_isolation_level(app):
    app.sql(
        f"ALTER ROLE sub_ann IN DATABASE {app.dbname}"
        " SET default_transaction_isolation = serializable"
    )
    for group, role in (("g", "sub_ann"), ("bob", "sub_bob")):
        body = "note := current_user || ' ' || current_setting('transaction_isolation')"
        app.subscribe(body, group=group, role=role, max_records=1)
    app.produce(1, 2)
    app.run()
    assert app.sql("SELECT note, count(*) FROM got GROUP BY 1 ORDER BY 1") == [
        ("sub_ann serializable", 2),
        ("sub_bob read committed", 2),
    ]
    assert app.value("SHOW transaction_isolation") == "read committed"


def test_subscribe_says_that_the_sessions_search_path_does_not_apply(manual):
    def is_told():
        manual.notices.clear()
        manual.sql("SELECT topics.subscribe('t', 'g', handler::regprocedure) FROM topics.groups")
        return any("search_path" in notice for notice in manual.notices)

    manual.subscribe()
    assert not is_told()
    manual.sql("SET search_path = topic, public")
    assert is_told()
    manual.sql("ALTER FUNCTION g SET search_path FROM CURRENT")
    assert not is_told()


@pytest.mark.parametrize("app", ["worker"], indirect=True)
def test_no_handler_gets_the_connections_of_another_role(app):
    if not app.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'dblink'"):
        pytest.skip("dblink is not installed")
    app.sql("CREATE EXTENSION dblink")
    dsn = app.cluster.dsn(app.dbname) + " application_name=linked"
    app.subscribe(
        f"PERFORM dblink_connect('mine', '{dsn}'), dblink_connect('{dsn}')", role="postgres"
    )
    app.produce(1)
    app.run()
    app.subscribe("note := dblink_get_connections()", group="ann")
    app.run()
    assert app.sql("SELECT count(DISTINCT pid), count(*), max(note) FROM got") == [(1, 2, None)]
    linked = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'linked'"
    wait_until(lambda: not app.sql(linked), "both connections to close", timeout=20)
