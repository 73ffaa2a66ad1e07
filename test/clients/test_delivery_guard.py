"""A group moves past a record only if the query's user got it, or a WHERE, join or aggregate did.

Each case runs as a session's first statement, when the library is not yet loaded, and again in a
session that has it.
"""

import asyncio
import subprocess
from pathlib import Path

import psycopg
import pytest
from psycopg.errors import FeatureNotSupported, InvalidCursorState, SerializationFailure

from cluster import wait_until

DRIVERS = Path(__file__).parent / "drivers"
RECORDS = 30

SETUP = f"""
SELECT topics.create_topic('t');
SELECT topics.produce('t', 'k' || n % 3, n::text) FROM generate_series(1, {RECORDS}) n;
SELECT topics.create_group('t', 'g');
CREATE TABLE seen (value text);
CREATE TABLE keys AS SELECT 'k0' AS k;
CREATE TABLE nothing (k text);
CREATE VIEW unread AS SELECT * FROM topics.consume('t', 'g');
CREATE FUNCTION handle(v text) RETURNS void LANGUAGE sql AS 'INSERT INTO seen VALUES (v)';
CREATE FUNCTION by_sql() RETURNS SETOF topics.record LANGUAGE sql AS 'TABLE unread';
CREATE FUNCTION by_query() RETURNS SETOF topics.record LANGUAGE plpgsql
    AS 'BEGIN RETURN QUERY TABLE unread; END';
CREATE FUNCTION by_loop() RETURNS SETOF topics.record LANGUAGE plpgsql
    AS 'DECLARE r topics.record; BEGIN FOR r IN TABLE unread LOOP RETURN NEXT r; END LOOP; END';
CREATE FUNCTION twice_wrapped() RETURNS SETOF topics.record LANGUAGE sql
    AS 'SELECT * FROM by_query()';
CREATE FUNCTION summary() RETURNS TABLE (n int) LANGUAGE plpgsql AS $$
    DECLARE r record;
    BEGIN n := 0; FOR r IN TABLE unread LOOP n := n + 1; END LOOP; RETURN NEXT; END $$;
CREATE FUNCTION first_value() RETURNS text LANGUAGE sql AS 'SELECT value FROM unread';
CREATE FUNCTION first_after_write() RETURNS text LANGUAGE sql
    AS 'WITH w AS (DELETE FROM seen) SELECT value FROM unread';
CREATE FUNCTION handle_all() RETURNS void LANGUAGE sql AS 'SELECT handle(value) FROM unread';
CREATE FUNCTION with_heading() RETURNS SETOF text LANGUAGE plpgsql
    AS $$ BEGIN RETURN NEXT 'heading'; RETURN QUERY SELECT value FROM unread; END $$;
CREATE FUNCTION drained() RETURNS SETOF topics.record LANGUAGE plpgsql
    AS 'BEGIN LOOP RETURN QUERY TABLE unread; EXIT WHEN NOT FOUND; END LOOP; END';
CREATE FUNCTION explained(query text) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE r record; BEGIN FOR r IN EXECUTE 'EXPLAIN ANALYZE ' || query LOOP END LOOP; END $$;
CREATE FUNCTION process() RETURNS int LANGUAGE plpgsql AS $$
    DECLARE r record; BEGIN FOR r IN TABLE unread LOOP END LOOP; RETURN 1; END $$;
CREATE FUNCTION numbers() RETURNS SETOF int LANGUAGE sql AS 'VALUES (1), (2)';
CREATE TABLE nudges (n int);
CREATE FUNCTION nudged() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE r record; BEGIN FOR r IN TABLE unread LOOP END LOOP; RETURN NULL; END $$;
CREATE TRIGGER nudged AFTER INSERT ON nudges EXECUTE FUNCTION nudged();
CREATE FUNCTION polled() RETURNS SETOF topics.delivery LANGUAGE sql
    AS $$ SELECT * FROM topics.poll('t', 'g', 'm') $$;
"""

# The custom scan, a Function Scan, and a call in the target list.
SOURCES = [
    "topics.consume('t', 'g')",
    "topics.consume('t', 'g') WITH ORDINALITY",
    "(SELECT (topics.consume('t', 'g')).*)",
]
POLL = "topics.poll('t', 'g', 'm')"
GENERIC_PLANS = "SET plan_cache_mode = force_generic_plan"


def block(body):
    return f"DO $$ DECLARE r record; n int := 0; c refcursor; BEGIN {body}; END $$"


# A list is run one statement at a time.  @ stands for each source in turn.
LOSING = [
    "SELECT * FROM @ s LIMIT 1",
    "SELECT * FROM (SELECT * FROM @ s) s LIMIT 1",
    "SELECT * FROM (SELECT * FROM @ s ORDER BY value) s OFFSET 1",
    "SELECT count(*) FROM (SELECT * FROM (SELECT * FROM @ s) s LIMIT 1) s",
    "SELECT key, count(*) FROM @ s GROUP BY 1 LIMIT 1",
    "SELECT EXISTS (SELECT FROM @ s)",
    "SELECT * FROM keys WHERE NOT EXISTS (SELECT FROM @ s)",
    "SELECT * FROM keys WHERE EXISTS (SELECT FROM @ s WHERE k = 'k0')",
    "SELECT * FROM keys WHERE NOT EXISTS (SELECT FROM @ s WHERE k = 'k0')",
    "SELECT '1' IN (SELECT value FROM @ s)",
    "SELECT (SELECT value FROM (SELECT * FROM @ s) s LIMIT 1)",
    "WITH c AS (SELECT * FROM @ s) SELECT * FROM c LIMIT 1",
    "WITH c AS (SELECT * FROM @ s) SELECT EXISTS (TABLE c), (SELECT value FROM c LIMIT 1)",
    "WITH i AS (INSERT INTO seen SELECT value FROM (SELECT * FROM @ s) s LIMIT 1) SELECT",
    "SELECT value FROM @ s UNION ALL SELECT 'x' LIMIT 2",
    "SELECT * FROM (SELECT row_number() OVER () n FROM @ s) s WHERE n <= 1",
    "SELECT * FROM keys, LATERAL (SELECT * FROM @ s WHERE key = k LIMIT 1) s",
    "SELECT * FROM @ s JOIN keys ON k = key FOR UPDATE OF keys SKIP LOCKED",
    "EXPLAIN ANALYZE SELECT * FROM @ s",
    "SELECT * FROM unread LIMIT 1",
    "SELECT * FROM by_sql() LIMIT 1",
    "SELECT by_sql() LIMIT 1",
    "SELECT * FROM by_query() LIMIT 1",
    "SELECT * FROM by_loop() LIMIT 1",
    "SELECT EXISTS (SELECT FROM twice_wrapped())",
    "INSERT INTO seen SELECT value FROM by_sql() LIMIT 1",
    "SELECT first_value()",
    block("PERFORM FROM by_sql() LIMIT 1"),
    block("PERFORM FROM drained() LIMIT 1"),
    block("SELECT * INTO r FROM by_query()"),
    block("SELECT * INTO r FROM by_loop()"),
    block("EXECUTE 'SELECT * FROM by_query()' INTO r"),
    ["PREPARE p AS TABLE unread", block("EXECUTE 'EXECUTE p' INTO r")],
    "EXPLAIN ANALYZE SELECT * FROM by_query()",
    "EXPLAIN (ANALYZE, TIMING off) TABLE unread",
    block("EXECUTE 'EXPLAIN ANALYZE TABLE unread'"),
    "SELECT explained('TABLE unread')",
    "DECLARE c CURSOR WITH HOLD FOR SELECT * FROM by_query()",
    ["BEGIN", "DECLARE c CURSOR FOR SELECT * FROM by_query()", "MOVE ALL c", "COMMIT"],
    ["BEGIN", "DECLARE c CURSOR FOR SELECT * FROM with_heading()", "FETCH 30 c", "COMMIT"],
    ["PREPARE p AS TABLE unread LIMIT $1", GENERIC_PLANS, "EXECUTE p(1)"],
    ["PREPARE p AS TABLE unread OFFSET $1", GENERIC_PLANS, "EXECUTE p(1)"],
    block("FOR r IN WITH w AS (DELETE FROM seen) TABLE unread LOOP EXIT; END LOOP"),
    ["BEGIN", "DECLARE c CURSOR FOR SELECT * FROM by_loop()", "FETCH 29 c", "COMMIT"],
    block("SELECT * INTO r FROM @ s"),
    block("EXECUTE $q$SELECT * FROM @ s$q$ INTO r"),
    block("FOR r IN SELECT * FROM @ s LOOP EXIT; END LOOP"),
    block("FOR r IN SELECT * FROM @ s LOOP COMMIT; END LOOP"),
    block("FOR r IN SELECT * FROM @ s LOOP ROLLBACK; END LOOP"),
    block("OPEN c FOR SELECT * FROM @ s; FETCH c INTO r"),
    block("OPEN c FOR SELECT * FROM @ s; MOVE c; FOR i IN 1..30 LOOP FETCH c INTO r; END LOOP"),
    # Inside a transaction block, a loop fetches ahead.
    ["BEGIN", block("FOR r IN SELECT * FROM @ s LOOP RETURN; END LOOP"), "COMMIT"],
    ["BEGIN", block("FOR r IN SELECT * FROM @ s LOOP EXIT WHEN r.value = '29'; END LOOP"), "END"],
    ["BEGIN", "DECLARE c CURSOR FOR SELECT * FROM @ s", "FETCH 1 c", "COMMIT"],
    ["BEGIN", "DECLARE c CURSOR FOR SELECT * FROM by_sql()", "FETCH 1 c", "COMMIT"],
    ["BEGIN", "DECLARE c CURSOR FOR SELECT * FROM @ s", "FETCH 29 c", "CLOSE c", "COMMIT"],
    ["BEGIN", "DECLARE c CURSOR FOR SELECT * FROM @ s", "MOVE ALL c", "COMMIT"],
    ["BEGIN", "DECLARE c SCROLL CURSOR FOR SELECT * FROM @ s", "FETCH LAST c", "COMMIT"],
    ["BEGIN", "DECLARE c CURSOR WITH HOLD FOR SELECT * FROM @ s", "FETCH 20 c", "COMMIT"],
    "DECLARE c CURSOR WITH HOLD FOR SELECT * FROM @ s",
    [
        *["BEGIN", "DECLARE c CURSOR FOR SELECT * FROM @ s", "FETCH 1 c"],
        *["SAVEPOINT s", "FETCH ALL c", "CLOSE c", "ROLLBACK TO s", "COMMIT"],
    ],
    f"SELECT topics.ack(receipt) FROM {POLL} WHERE value LIKE '1%'",
    f"SELECT * FROM (SELECT * FROM {POLL}) s LIMIT 1",
    f"WITH p AS MATERIALIZED (SELECT * FROM {POLL}) SELECT * FROM p WHERE value = '1'",
    f"SELECT * FROM {POLL} JOIN keys ON k = key",
    f"SELECT * FROM keys LEFT JOIN {POLL} ON k = key",
    f"SELECT * FROM keys WHERE k IN (SELECT key FROM {POLL})",
    f"SELECT DISTINCT ON (key) * FROM {POLL}",
    f"SELECT key FROM {POLL} GROUP BY key HAVING count(*) > 10",
    "SELECT * FROM polled() WHERE value = '1'",
    block(f"SELECT * INTO r FROM {POLL}"),
    block(f"FOR r IN SELECT * FROM {POLL} LOOP EXIT; END LOOP"),
]

# Each consumes all the records, unless a number says otherwise.
WORKING = [
    "SELECT * FROM @ s",
    "SELECT * FROM @ s WHERE value = '1' ORDER BY key LIMIT ALL",
    "SELECT count(*) FROM @ s LIMIT 1",
    "SELECT ARRAY(SELECT value FROM @ s) LIMIT 1",
    'SELECT DISTINCT ON (key) * FROM @ s ORDER BY key, "offset" DESC',
    "SELECT * FROM (SELECT row_number() OVER (PARTITION BY key) n FROM @ s) s WHERE n <= 1",
    "SELECT * FROM keys WHERE k IN (SELECT key FROM @ s)",
    "SELECT * FROM keys WHERE k NOT IN (SELECT key FROM @ s)",
    "SELECT * FROM keys WHERE NOT EXISTS (SELECT FROM @ s WHERE key = k)",
    ["SET enable_hashjoin = off", "SELECT * FROM @ s JOIN keys ON k = key"],
    "SELECT * FROM @ s LEFT JOIN LATERAL (SELECT * FROM keys WHERE k = key LIMIT 1) k ON true",
    "WITH c AS (SELECT * FROM @ s), i AS (INSERT INTO seen SELECT value FROM c) TABLE c LIMIT 1",
    "WITH i AS (INSERT INTO seen SELECT value FROM @ s RETURNING *) SELECT * FROM i LIMIT 1",
    "WITH w AS (DELETE FROM seen) SELECT * FROM @ s",
    "EXPLAIN ANALYZE INSERT INTO seen SELECT value FROM @ s",
    "CREATE TEMP TABLE copied AS SELECT * FROM @ s",
    ["PREPARE p AS SELECT * FROM @ s", "EXECUTE p"],
    "SELECT * FROM twice_wrapped()",
    "SELECT (SELECT count(*) FROM @ s) FROM generate_series(1, 3) LIMIT 1",
    "SELECT by_sql()",
    "SELECT * FROM keys, by_loop()",
    "SELECT count(*) FROM by_sql() LIMIT 1",
    "SELECT handle_all()",
    "SELECT process() FROM numbers() LIMIT 1",
    "SELECT process(), EXISTS (SELECT FROM numbers())",
    block("FOR r IN SELECT * FROM numbers() LOOP n := process(); EXIT; END LOOP"),
    "INSERT INTO nudges SELECT numbers() LIMIT 1",
    ["PREPARE p AS TABLE unread LIMIT $1 OFFSET $2", GENERIC_PLANS, "EXECUTE p(NULL, 0)"],
    "MERGE INTO seen USING unread ON false WHEN NOT MATCHED THEN INSERT VALUES (unread.value)",
    "SELECT * FROM keys WHERE EXISTS (SELECT FROM @ s WHERE key >= k)",
    block("SELECT * INTO r FROM summary()"),
    ["BEGIN", "DECLARE c CURSOR FOR SELECT n + 1 FROM summary()", "FETCH 1 c", "COMMIT"],
    ["BEGIN", "DECLARE c CURSOR FOR SELECT * FROM by_loop()", "FETCH 30 c", "COMMIT"],
    block("SELECT count(*) INTO n FROM @ s"),
    block("SELECT count(*) INTO n FROM by_query()"),
    block("PERFORM handle(value) FROM @ s"),
    block("EXECUTE $q$SELECT handle(value) FROM @ s$q$"),
    block("FOR r IN SELECT * FROM @ s LOOP PERFORM handle(r.value); END LOOP; COMMIT"),
    ["BEGIN", block("FOR r IN EXECUTE $q$SELECT * FROM @ s$q$ LOOP END LOOP"), "COMMIT"],
    block(
        "FOR r IN SELECT * FROM @ s LOOP BEGIN n := 1 / 0; EXCEPTION WHEN others THEN END; END LOOP"
    ),
    block(
        """OPEN c FOR SELECT * FROM @ s;
           LOOP BEGIN FETCH c INTO r; EXIT WHEN NOT FOUND; EXCEPTION WHEN others THEN RAISE; END;
           END LOOP"""
    ),
    ["BEGIN", "DECLARE c CURSOR FOR SELECT * FROM @ s", "FETCH 20 c", "FETCH 10 c", "COMMIT"],
    ["BEGIN", "DECLARE c NO SCROLL CURSOR WITH HOLD FOR SELECT * FROM @ s", "FETCH ALL c", "END"],
    ["BEGIN", "DECLARE c CURSOR FOR SELECT * FROM by_sql()", "FETCH ALL c", "COMMIT"],
    (1, block("SELECT * INTO r FROM topics.consume('t', 'g', 1) LEFT JOIN keys ON k = key")),
    (1, block("FOR r IN SELECT * FROM topics.consume('t', 'g', 1) LOOP COMMIT; EXIT; END LOOP")),
    (1, "SELECT (SELECT value FROM topics.consume('t', 'g', 1))"),
    (0, ["BEGIN", "EXPLAIN ANALYZE SELECT * FROM @ s", "ROLLBACK"]),
    (0, ["BEGIN", "DECLARE c CURSOR FOR SELECT * FROM @ s", "FETCH 1 c", "CLOSE c", "ROLLBACK"]),
    (0, block("BEGIN SELECT * INTO r FROM @ s; EXCEPTION WHEN feature_not_supported THEN END")),
    f"SELECT topics.ack(receipt) FROM {POLL} LEFT JOIN keys ON k = key",
    f"SELECT topics.ack(receipt) FROM {POLL}, LATERAL (SELECT count(*) FROM keys WHERE k = key) c",
    f"SELECT topics.ack_all(array_agg(receipt)) FROM {POLL} HAVING count(*) > 0",
    f"SELECT topics.ack(receipt) FROM {POLL}, json_to_record(json_build_object(key, 1)) r (a int)",
    "SELECT topics.ack(receipt) FROM unnest('{m}'::text[]) m, topics.poll('t', 'g', m)",
    block(f"FOR r IN SELECT * FROM {POLL} LOOP PERFORM topics.ack(r.receipt); COMMIT; END LOOP"),
]


@pytest.fixture(autouse=True)
def setup(db):
    db.execute(SETUP)


def take_consumed(db):
    """How many records the group has passed or tried.  It is put back at the start."""
    left = db.execute(f"SELECT count(*) FILTER (WHERE attempt = 1) FROM {POLL}").fetchone()[0]
    db.execute("SELECT topics.drop_group('t', 'g'), topics.create_group('t', 'g')")
    return RECORDS - left


def outcomes(cluster, database, db, case):
    """For each form of the case: its text, whether it was refused, and how much it consumed."""
    statements = [case] if isinstance(case, str) else case
    forms = dict.fromkeys(tuple(s.replace("@", source) for s in statements) for source in SOURCES)
    for form in forms:
        for loaded in (False, True):
            refused = False
            with cluster.connect(database) as session:
                if loaded:
                    session.execute("SELECT FROM topics.read('t', 0)")
                try:
                    for statement in form:
                        session.execute(statement)
                except FeatureNotSupported as error:
                    assert "max_records" in (error.diag.message_hint or ""), (form, error)
                    refused = True
            yield (form, loaded), refused, take_consumed(db)


def test_what_would_lose_records_fails_and_consumes_nothing(cluster, database, db):
    assert [
        (form, refused, consumed)
        for case in LOSING
        for form, refused, consumed in outcomes(cluster, database, db, case)
        if not refused or consumed != 0
    ] == []


def test_what_loses_nothing_works(cluster, database, db):
    cases = [case if isinstance(case, tuple) else (RECORDS, case) for case in WORKING]
    assert [
        (form, refused, consumed)
        for expected, case in cases
        for form, refused, consumed in outcomes(cluster, database, db, case)
        if refused or consumed != expected
    ] == []


def test_sql_function_that_writes_and_returns_one_value(db):
    with pytest.raises(FeatureNotSupported):
        db.execute("SELECT first_after_write()")
    assert take_consumed(db) == 0


def test_cursor_does_not_outlive_the_rollback_of_its_delivery(db):
    with pytest.raises(InvalidCursorState):
        db.execute(
            block(
                """OPEN c FOR TABLE unread;
                   LOOP BEGIN
                       FETCH c INTO r; EXIT WHEN NOT FOUND;
                       PERFORM handle(r.value), 1 / (r.value::int - 1);
                   EXCEPTION WHEN division_by_zero THEN END; END LOOP"""
            )
        )
    assert take_consumed(db) == 0
    assert db.execute("TABLE seen").fetchall() == []


def test_loop_that_commits_and_leaves_makes_no_dead_letter_unseen(db):
    db.execute(
        """SELECT topics.create_topic('dead'), topics.configure_group('t', 'g',
           '{"lanes": 4, "max_attempts": 2, "dead_letter_topic": "dead"}')"""
    )
    body = "PERFORM handle(r.value), topics.ack(r.receipt); COMMIT; EXIT"
    for _ in range(RECORDS):
        db.execute(block(f"FOR r IN SELECT * FROM {POLL} LOOP {body}; END LOOP"))
    assert db.execute("SELECT count(DISTINCT value) FROM seen").fetchone() == (RECORDS,)
    assert db.execute("TABLE topic.dead").fetchall() == []


def test_prepare_transaction_is_checked_as_a_commit_is(db):
    db.execute("BEGIN; DECLARE c CURSOR FOR TABLE unread; FETCH 1 c")
    with pytest.raises(FeatureNotSupported, match="unseen records"):
        db.execute("PREPARE TRANSACTION 'p'")
    assert take_consumed(db) == 0


def test_recheck_of_an_update_does_not_consume_again(cluster, database, db):
    update = "UPDATE keys SET k = (SELECT count(*) FROM topics.consume('t', 'g', 4 + length(k)))"
    with cluster.connect(database) as holder:
        holder.execute("BEGIN; UPDATE keys SET k = 'k1'")
        db.pgconn.send_query(update.encode())
        wait_until(lambda: cluster.sql("SELECT 1 FROM pg_locks WHERE NOT granted"), "the wait")
        holder.execute("COMMIT")
    [result] = iter(db.pgconn.get_result, None)
    assert result.error_field(ord("C")).decode() == SerializationFailure.sqlstate
    assert take_consumed(db) == 0


def test_foreign_table(cluster, database, db):
    db.execute(
        f"""CREATE EXTENSION postgres_fdw;
            CREATE SERVER loopback FOREIGN DATA WRAPPER postgres_fdw
                OPTIONS (host '{db.info.host}', port '{db.info.port}', dbname '{database}');
            CREATE USER MAPPING FOR CURRENT_USER SERVER loopback OPTIONS (user '{db.info.user}');
            CREATE FOREIGN TABLE remote (value text) SERVER loopback
                OPTIONS (table_name 'unread')"""
    )
    for query in ("SELECT * FROM remote LIMIT 1", "SELECT EXISTS (TABLE remote)"):
        with pytest.raises(FeatureNotSupported):
            db.execute(query)
        assert take_consumed(db) == 0


def test_psycopg(db):
    with db.transaction(), db.cursor("pages") as cursor:
        cursor.itersize = 7
        assert len(list(cursor.execute("TABLE unread"))) == RECORDS
    assert take_consumed(db) == RECORDS

    with pytest.raises(FeatureNotSupported), db.transaction(), db.cursor("one") as cursor:
        cursor.execute("TABLE unread").fetchone()
    assert take_consumed(db) == 0

    # The application's own error is not hidden by the closing of its cursor.
    with pytest.raises(psycopg.errors.DivisionByZero), db.transaction(), db.cursor("c") as cursor:
        cursor.execute("TABLE unread").fetchone()
        db.execute("SELECT 1 / 0")
    assert take_consumed(db) == 0


@pytest.mark.slow
def test_asyncpg(database, db):
    import asyncpg

    async def first_row(session, query):
        await session.fetchrow(query)

    async def pages(session, query):
        async with session.transaction():
            assert len([row async for row in session.cursor(query, prefetch=7)]) == RECORDS

    async def consumed_by(use, query, before="SELECT"):
        session = await asyncpg.connect(
            host=db.info.host, port=db.info.port, user=db.info.user, database=database
        )
        try:
            await session.execute(before)
            await use(session, query)
        except asyncpg.FeatureNotSupportedError:
            assert take_consumed(db) == 0
            return "refused"
        finally:
            await session.close()
        return take_consumed(db)

    async def main():
        stored = "WITH w AS (DELETE FROM seen) TABLE unread"
        for query in ("TABLE unread", "SELECT * FROM by_sql()", f"SELECT * FROM {POLL}", stored):
            assert await consumed_by(first_row, query) == "refused", query
            assert await consumed_by(pages, query) == RECORDS, query
        assert await consumed_by(first_row, "EXECUTE p", "PREPARE p AS TABLE unread") == "refused"
        assert await consumed_by(first_row, "SELECT * FROM topics.consume('t', 'g', 1)") == 1
        assert await consumed_by(first_row, "SELECT count(*) FROM unread") == RECORDS

    asyncio.run(main())


@pytest.mark.slow
@pytest.mark.parametrize(
    "program",
    [["node", DRIVERS / "row_limits.js"], ["java", DRIVERS / "RowLimits.java"]],
    ids=["pg", "jdbc"],
)
def test_other_drivers(cluster, database, db, program):
    """The program prints how many rows it committed, or the SQLSTATE."""
    for mode, printed, consumed in (("pages", "30", RECORDS), ("limit", "0A000", 0)):
        done = subprocess.run(
            [*program, mode], env=cluster.env(database), capture_output=True, text=True
        )
        assert done.stdout.strip() == printed, done.stderr
        assert take_consumed(db) == consumed
