"""A subscriber to a publication of all tables, with no more privileges than PostgreSQL asks for."""

from __future__ import annotations

from psycopg import sql

from cluster import Cluster, wait_until

PUBLISHER = {"wal_level": "logical"}
SUBSCRIBER = {"wal_retrieve_retry_interval": "50ms"}
PUBLISH = """CREATE ROLE replicator LOGIN REPLICATION;
    CREATE TABLE pulse (n serial PRIMARY KEY);
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO replicator;
    ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO replicator;
    CREATE PUBLICATION everything FOR ALL TABLES"""


class Subscription:
    """Database "app" of the subscriber follows database "postgres", where PUBLISH has run.

    Role "app" owns it and its tables.  From PostgreSQL 16 on, it owns the subscription too.
    """

    def __init__(self, publisher: Cluster, subscriber: Cluster, *, superuser: bool = False) -> None:
        self.publisher, self.subscriber = publisher, subscriber
        subscriber.sql("CREATE ROLE app LOGIN")
        subscriber.sql("CREATE DATABASE app OWNER app")
        schema = publisher.client("pg_dump", "--schema-only", "-xO", "--no-publications").stdout
        if "CREATE EXTENSION" in schema:
            subscriber.sql("CREATE EXTENSION pg_topics", dbname="app")
        loader = "postgres" if superuser else "app"
        subscriber.client(
            "psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-d", "app", "-U", loader, input=schema
        )

        # Such an owner must log in to the publisher with a password.
        self.owner = "postgres"
        if not superuser and int(subscriber.value("SHOW server_version_num")) >= 160000:
            self.owner = "app"
            subscriber.sql("GRANT pg_create_subscription TO app")
        publisher.sql("ALTER ROLE replicator PASSWORD 'secret'")
        rules = (publisher.data / "pg_hba.conf").read_text()
        publisher.write_file("pg_hba.conf", f"local all replicator scram-sha-256\n{rules}")
        publisher.restart()
        source = sql.quote(f"{publisher.dsn(user='replicator')} password=secret")
        self.run(
            f"CREATE SUBSCRIPTION everything CONNECTION {source} PUBLICATION everything", self.owner
        )
        self.check()

    def run(self, query: str, user: str = "app") -> list[tuple[object, ...]]:
        with self.subscriber.connect("app", user) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else []

    def refresh(self) -> None:
        self.run("ALTER SUBSCRIPTION everything REFRESH PUBLICATION", self.owner)
        self.check()

    def check(self) -> None:
        """Every table is copied, all changes so far are applied, and no worker has failed."""
        n = self.publisher.value("INSERT INTO pulse DEFAULT VALUES RETURNING n")

        def caught_up() -> bool:
            [(errors, done)] = self.run(
                f"""SELECT apply_error_count + sync_error_count, {n} IN (TABLE pulse)
                    AND true = ALL (SELECT srsubstate IN ('s', 'r') FROM pg_subscription_rel)
                FROM pg_stat_subscription_stats""",
                "postgres",
            )
            assert errors == 0, self.subscriber.log()[-2000:]
            return bool(done)

        wait_until(caught_up, "the subscriber to catch up")
