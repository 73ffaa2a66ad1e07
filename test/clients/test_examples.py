"""The programs in examples/, run as their headers say."""

import contextlib
import json
import os
import subprocess
import sys

import psycopg.conninfo
import pytest
from group_support import Client

from cluster import ROOT, wait_until

EXAMPLES = ROOT / "examples"
STATUSES = ["created", "paid", "shipped"]


@contextlib.contextmanager
def started(command, dsn, **options):
    address = psycopg.conninfo.conninfo_to_dict(dsn)
    names = {"PGHOST": "host", "PGPORT": "port", "PGDATABASE": "dbname", "PGUSER": "user"}
    env = {**os.environ, **{variable: address[name] for variable, name in names.items()}}
    with subprocess.Popen(command, env=env, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    "program",
    [
        pytest.param([sys.executable, EXAMPLES / "worker.py"], id="python"),
        pytest.param(["node", EXAMPLES / "worker.js"], id="node", marks=pytest.mark.slow),
    ],
)
def test_two_workers_share_a_topic_and_get_past_a_bad_record(dsn, program):
    keys = [f"order-{n}" for n in range(30)]
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(Client(dsn))
        client.sql("SELECT topics.create_topic('dead')")
        client.create(4, dead_letter_topic="dead", max_attempts=2)
        workers = [
            stack.enter_context(started([*program, "t", "g", member], dsn, stdout=subprocess.PIPE))
            for member in "ab"
        ]
        wait_until(lambda: [*map(len, client.shares().values())] == [2, 2], "both to join")

        with client.connection.transaction():
            client.produce(keys[0], "not JSON")
            for status in STATUSES:
                for key in keys:
                    client.produce(key, json.dumps({"status": status}))
        wait_until(lambda: client.lag() == 0, "the workers to finish")
        for worker in workers:
            worker.terminate()
        outputs = [worker.communicate(timeout=120)[0] for worker in workers]
        assert [worker.returncode for worker in workers] == [0, 0]
        assert client.shares() == {}
        [(value, reason)] = client.sql(
            "SELECT value, headers ->> 'dead_letter.reason' AS reason FROM topic.dead"
        )

    assert value == "not JSON" and "JSON" in reason
    assert all(outputs)
    lines = [line.split() for line in "".join(outputs).splitlines()]
    for key in keys:
        assert [status for name, status in lines if name == key] == STATUSES


def test_the_pipeline_counts_each_payment_once_although_it_is_killed(db):
    db.execute((EXAMPLES / "pipeline.sql").read_text())
    runners = """FROM pg_stat_activity
                 WHERE backend_type = 'pg_topics subscription' AND datname = current_database()"""
    with Client(db.info.dsn) as client:
        for _ in range(4):
            client.sql(
                """SELECT count(topics.produce('payments', mod(n, 20)::text, '{"amount": 3}'))
                   FROM generate_series(1, 5000) n"""
            )
            wait_until(
                lambda: client.sql(f"SELECT pg_terminate_backend(pid) {runners}"), "a worker"
            )
        wait_until(lambda: not client.value("SELECT sum(lag) FROM topics.lag"), "the end")

        assert client.sql("SELECT amount, count(*) FROM balance GROUP BY 1") == [(3000, 20)]
        published = client.sql(
            """SELECT array_agg((value ->> 'amount')::int ORDER BY "offset")
               FROM topic.balances GROUP BY key"""
        )
    assert len(published) == 20
    assert all(each == sorted(set(each)) and each[-1] == 3000 for (each,) in published)
