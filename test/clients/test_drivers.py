"""Every public call resolves and runs with each driver's ordinary parameters, and no casts.

The calls come from the catalog: each function with its required arguments, and with all.
"""

import json
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from psycopg.types.json import Json, Jsonb

DRIVERS = Path(__file__).parent / "drivers"

SETUP = """
CREATE FUNCTION handle(topics.record) RETURNS void LANGUAGE sql AS '';
CREATE TABLE source (id int PRIMARY KEY);
SELECT topics.create_topic('t', 2), topics.create_topic('changes'), topics.create_topic('dead');
SELECT topics.capture('source', 'changes');
SELECT topics.produce('t', 'k', '{}', partition => n) FROM unnest('{1,1}'::int[]) n;
SELECT topics.create_group('t', 'g',
    config => '{"session_timeout": "1 day", "dead_letter_topic": "dead"}');
"""

SIGNATURES = """
SELECT proname, prokind = 'p', pronargs - pronargdefaults,
       proargnames, proargmodes::text[], proargtypes::oid[]::regtype[]::text[]
FROM pg_proc
WHERE pronamespace = 'topics'::regnamespace AND prokind IN ('f', 'p')
  AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
  AND proname NOT IN ('distribute_topic', 'move_partition', 'rebalance')  -- these need Citus
ORDER BY 1, oid
"""

# An argument's value is the first found: by function and name, by name, by type.
VALUES = {
    ("create_topic", "topic"): "new",
    ("create_group", "group_name"): "new",
    ("mirror", "topic"): "remote",
    ("mirror", "server"): "other",
    ("release", "topic"): "changes",
    "topic": "t",
    "topics": "t",
    "group_name": "g",
    "member": "m",
    "partitions": "3",
    "sequence": "0",
    "start": "2020-01-01T00:00:00+00:00",
    "target": "2020-01-01T00:00:00+00:00",
    "partitioner": "crc32",
    "key_columns": "id",
    "text": "{}",
    "text[]": "k",
    "bytea": "k",
    "json": "{}",
    "jsonb": "{}",
    "integer": "1",
    "bigint": "1",
    "boolean": "true",
    "interval": "1",
    "timestamp with time zone": "2020-01-01T00:00:00+00:00",
    "regclass": "source",
    "regproc": "handle",
    "regtype": "text",
    "regrole": "postgres",
}

FOR_PSYCOPG = {
    "text[]": lambda value: [value],
    "bytea": str.encode,
    "json": lambda value: Json(json.loads(value)),
    "jsonb": lambda value: Jsonb(json.loads(value)),
    "integer": int,
    "bigint": int,
    "boolean": json.loads,
    "interval": lambda value: timedelta(milliseconds=int(value)),
    "timestamp with time zone": datetime.fromisoformat,
}


@pytest.fixture(scope="module")
def other_database(cluster):
    """It has a topic to mirror."""
    cluster.create_database("drivers_other")
    cluster.sql("SELECT topics.create_topic('remote')", dbname="drivers_other")
    return "drivers_other"


@pytest.fixture
def calls(cluster, db, other_database):
    """Each is SQL with "?" for its parameters, and their types and values as text."""
    db.execute(SETUP)
    db.execute(
        f"""CREATE EXTENSION postgres_fdw;
        CREATE SERVER other FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{cluster.home}', port '{cluster.port}', dbname '{other_database}');
        CREATE USER MAPPING FOR CURRENT_USER SERVER other OPTIONS (user 'postgres')"""
    )
    [receipt] = db.execute("SELECT receipt FROM topics.poll('t', 'g', 'm', 1)").fetchone()
    values = {**VALUES, "receipt": receipt, "receipts": receipt}
    found = []
    for function, is_procedure, required, names, modes, types in db.execute(SIGNATURES).fetchall():
        inputs = [name for n, name in enumerate(names or []) if not modes or modes[n] == "i"]
        arguments = [
            (kind, values.get((function, name)) or values.get(name) or values[kind])
            for name, kind in zip(inputs, types, strict=True)
        ]
        for count in sorted({required, len(arguments)}):
            verb = "CALL" if is_procedure else "SELECT * FROM"
            found.append((f"{verb} topics.{function}({', '.join('?' * count)})", arguments[:count]))
    assert len(found) > 80
    return found


def test_psycopg(db, calls):
    for query, arguments in calls:
        parameters = [FOR_PSYCOPG.get(kind, str)(value) for kind, value in arguments]
        if query.startswith("CALL"):
            db.execute(query.replace("?", "%s"), parameters)
            continue
        with db.transaction(force_rollback=True):
            db.execute(query.replace("?", "%s"), parameters)


@pytest.mark.slow
@pytest.mark.parametrize(
    "program",
    [["node", DRIVERS / "calls.js"], ["java", DRIVERS / "Calls.java"]],
    ids=["pg", "jdbc"],
)
def test_other_drivers(cluster, database, calls, program):
    """The program reads a call from each line: the SQL, then types and values, between tabs."""
    lines = ["\t".join([query, *map("\t".join, arguments)]) for query, arguments in calls]
    done = subprocess.run(
        program, input="\n".join(lines), env=cluster.env(database), capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["ok"] * len(calls), done.stderr
