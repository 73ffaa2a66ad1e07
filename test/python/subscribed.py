"""A database with topic "t", and a handler that writes what it gets to table "got"."""

from __future__ import annotations

import json
from typing import Any

from cluster import Cluster, wait_until

ROLES = """DO $$ BEGIN
    CREATE ROLE sub_keeper LOGIN; CREATE ROLE sub_ann LOGIN; CREATE ROLE sub_bob;
EXCEPTION WHEN duplicate_object THEN END $$"""

SETUP = """
GRANT CREATE ON SCHEMA public, topic TO sub_keeper, sub_ann, sub_bob;
SET ROLE sub_keeper;
SELECT topics.create_topic('t', 4), topics.create_topic('dead');
GRANT SELECT, INSERT ON topic.t, topic.dead TO sub_ann, sub_bob;
CREATE TABLE got (n bigint GENERATED ALWAYS AS IDENTITY, key text, value text, pid int, note text);
GRANT SELECT, INSERT ON got TO PUBLIC;
RESET ROLE"""


class Subscribed:
    def __init__(self, cluster: Cluster, dbname: str = "postgres", *, fresh: bool = True) -> None:
        self.cluster, self.dbname = cluster, dbname
        self.notices: list[str] = []
        self.connect()
        if fresh:
            self.sql(ROLES)
            self.sql(SETUP)

    def connect(self) -> None:
        self.connection = self.cluster.connect(self.dbname)
        self.connection.add_notice_handler(lambda n: self.notices.append(n.message_primary or ""))

    def sql(self, query: str, *parameters: object) -> list[Any]:
        cursor = self.connection.execute(query, parameters or None, prepare=False)
        return cursor.fetchall() if cursor.description else []

    def value(self, query: str, *parameters: object) -> Any:
        [(result,)] = self.sql(query, *parameters)
        return result

    def sql_as(self, role: str, query: str, *parameters: object) -> list[Any]:
        self.sql(f"SET SESSION AUTHORIZATION {role}")
        try:
            return self.sql(query, *parameters)
        finally:
            self.sql("RESET SESSION AUTHORIZATION")

    def subscribe(
        self,
        body: str = "",
        *,
        group: str = "g",
        role: str = "sub_ann",
        batch: bool = False,
        **config: object,
    ) -> None:
        """The body sees record "r", and may set "note".  The handler is named as the group."""
        each = f"""{body}; INSERT INTO public.got (key, value, pid, note)
                   VALUES (r.key, r.value, pg_backend_pid(), note);""".lstrip("; ")
        if batch:
            head, declare = "batch topics.record[]", "r topics.record;"
            each = f"FOREACH r IN ARRAY batch LOOP {each} END LOOP;"
        else:
            head, declare = "r topics.record", ""
        self.sql_as(
            role,
            f"""CREATE OR REPLACE FUNCTION {group}({head}) RETURNS void LANGUAGE plpgsql AS $h$
                DECLARE note text; {declare} BEGIN {each} END $h$""",
        )
        self.sql_as(
            role,
            "SELECT topics.subscribe('t', %s, %s, %s::jsonb)",
            group,
            group,
            json.dumps(config),
        )

    def produce(self, *values: object, keys: int = 7) -> None:
        self.sql(
            """SELECT topics.produce('t', 'k' || mod(n, %s), value)
               FROM unnest(%s::text[]) WITH ORDINALITY AS v (value, n)""",
            keys,
            list(map(str, values)),
        )

    def got(self) -> list[str]:
        return [value for (value,) in self.sql("SELECT value FROM got ORDER BY n")]

    def await_count(self, count: int) -> None:
        wait_until(lambda: len(self.got()) >= count, f"{count} records", timeout=40)
        assert len(self.got()) == count

    def dead_letters(self) -> list[Any]:
        return self.sql(
            """SELECT value, headers ->> 'dead_letter.attempts', headers ->> 'dead_letter.reason'
               FROM topic.dead ORDER BY value"""
        )

    def state(self, group: str = "g") -> tuple[str, str | None]:
        query = "SELECT handler_state, handler_problem FROM topics.groups WHERE group_name = %s"
        [(state, problem)] = self.sql(query, group)
        return state, problem

    def runners(self) -> list[int]:
        rows = self.sql(
            """SELECT pid FROM pg_stat_activity
               WHERE backend_type = 'pg_topics subscription' AND datname = current_database()"""
        )
        return [pid for (pid,) in rows]

    def await_sleepers(self, count: int) -> list[int]:
        """The processes whose handlers are in pg_sleep."""
        query = """SELECT array_agg(pid) FROM pg_stat_activity
                   WHERE wait_event = 'PgSleep' AND datname = current_database()
                   HAVING count(*) >= %s"""
        [(pids,)] = wait_until(lambda: self.sql(query, count), "sleeping handlers", timeout=40)
        return list(pids)

    def assert_each_key_in_order(self) -> None:
        """For values that are rising numbers."""
        for (values,) in self.sql("SELECT array_agg(value::int ORDER BY n) FROM got GROUP BY key"):
            assert values == sorted(set(values))
