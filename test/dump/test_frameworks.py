"""The recipes of docs/frameworks.md work as they are written, for a role that is no superuser."""

import re
import subprocess
import sys

import pytest

from cluster import ROOT, Cluster
from doc_examples import FENCE

PAGE = (ROOT / "docs/frameworks.md").read_text()


def recipe(start):
    """The page's only block that starts so."""
    [body] = [block["body"] for block in FENCE.finditer(PAGE) if block["body"].startswith(start)]
    return body


class Project:
    """A developer's directory, and a server where that role may only create databases."""

    def __init__(self, server, directory):
        self.server, self.directory = server, directory
        self.env = server.env("app_development", "developer")

    def write(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run(self, *command):
        done = subprocess.run(
            command, cwd=self.directory, env=self.env, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def shell(self, script):
        return self.run("sh", "-ec", script)

    def python(self, module, *arguments):
        return self.run(sys.executable, "-B", "-m", module, *arguments)

    def sql(self, query, dbname="app_development"):
        with self.server.connect(dbname, "developer") as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else []


@pytest.fixture(params=[False, True], ids=["loaded on demand", "preloaded"])
def project(request, tmp_path):
    with Cluster(preload=request.param) as server:
        server.sql("CREATE ROLE developer LOGIN CREATEDB")
        result = Project(server, tmp_path)
        result.shell(recipe("psql -U postgres"))
        result.shell("createdb app_development")
        yield result


SCHEMA = """
    CREATE TABLE shop_order (id int PRIMARY KEY);
    SELECT topics.create_topic('orders', 6, value_type => 'jsonb',
        config => '{"retention": "30 days"}');
    SELECT topics.create_topic('prices', config => '{"cleanup": "compact"}');
    SELECT topics.create_topic('dead');
    SELECT topics.capture('shop_order', 'orders');
    SELECT topics.create_group('orders', 'billing',
        config => '{"lanes": 4, "dead_letter_topic": "dead"}');
    CREATE VIEW operations AS SELECT key, value->>'op' AS op FROM topic.orders"""

DEFINITIONS = (
    "SELECT topic, partitions, value_type::text, config, owner::text FROM topics.list ORDER BY 1",
    "SELECT topic, group_name, lanes, config, owner::text FROM topics.groups",
    "SELECT source::text, topic, key_columns, enabled FROM topics.captures",
)


def test_structure_sql(project):
    def load():
        project.shell("dropdb --if-exists app_test\n" + recipe("pg_dump"))
        text = (project.directory / "structure.sql").read_text()
        return re.sub(r"(?m)^\\(un)?restrict .*", "", text)

    project.sql(SCHEMA)
    defined = [project.sql(query) for query in DEFINITIONS]
    first = load()
    project.sql("INSERT INTO shop_order VALUES (1); SELECT topics.roll('orders')")
    for group in ("billing", "automatic"):
        assert project.sql(f"SELECT key FROM topics.consume('orders', '{group}')") == [("1",)]

    for _ in range(2):
        assert load() == first
        assert [project.sql(query, "app_test") for query in DEFINITIONS] == defined
        project.sql("INSERT INTO shop_order VALUES (2)", "app_test")
        assert project.sql("TABLE operations", "app_test") == [("2", "insert")]
        assert project.sql("SELECT key FROM topics.consume('orders', 'billing')", "app_test") == [
            ("2",)
        ]


def test_emptying_topics(project):
    project.sql(SCHEMA)
    for member in ("first", "second"):
        project.sql(recipe("SELECT topics.delete_records"))
        for topic in ("orders", "prices", "dead"):
            assert project.sql(f"TABLE topic.{topic}") == []

        # Each round leaves unread records, a member, a delayed lane and a resize behind.
        project.sql("INSERT INTO shop_order SELECT generate_series(1, 30)")
        project.sql("SELECT topics.produce('prices', 'k', 'v')")
        polled = project.sql(f"SELECT receipt FROM topics.poll('orders', 'billing', '{member}')")
        assert len(polled) == 30
        project.sql(f"SELECT topics.nack('{polled[0][0]}', '1 hour')")
        assert project.sql("SELECT key FROM topics.consume('orders', 'audit', 1)") != []
        if member == "first":
            project.sql("SELECT topics.resize('orders', 4)")
        project.sql("TRUNCATE shop_order")


ALEMBIC_ENV = """
import sqlalchemy as sa
from alembic import context

models = sa.MetaData()
sa.Table("shop_order", models, sa.Column("id", sa.Integer, primary_key=True))

with sa.create_engine("postgresql+psycopg2://").connect() as connection:
    context.configure(connection=connection, target_metadata=models, include_schemas=True,
        %s
    )
    with context.begin_transaction():
        context.run_migrations()
"""


@pytest.mark.slow
def test_alembic(project):
    def autogenerate(name):
        project.python("alembic", "revision", "--autogenerate", "--rev-id", name, "-m", "x")
        path = project.directory / f"migrations/versions/{name}_x.py"
        return path, re.findall(r"op\.(\w+)\('(\w+)'", path.read_text().split("def downgrade")[0])

    project.python("alembic", "init", "migrations")
    project.write("migrations/env.py", ALEMBIC_ENV % recipe("include_name"))
    assert autogenerate("a")[1] == [("create_table", "shop_order")]
    project.write(
        "migrations/versions/b.py",
        "from alembic import op\nrevision, down_revision = 'b', 'a'\n" + recipe("def upgrade"),
    )
    project.python("alembic", "upgrade", "head")
    project.sql("INSERT INTO shop_order VALUES (1); SELECT topics.roll('orders')")
    assert project.sql("SELECT key FROM topics.consume('orders', 'billing')") == [("1",)]
    assert autogenerate("c")[1] == []

    project.python("alembic", "downgrade", "base")
    assert project.sql("TABLE topics.list") == []
    project.python("alembic", "upgrade", "head")

    # The line is needed.
    project.write("migrations/env.py", ALEMBIC_ENV % "")
    assert autogenerate("d")[1] == [("drop_table", "dump")]


DJANGO_SETTINGS = """
SECRET_KEY = "test"
INSTALLED_APPS = ["shop"]
DEFAULT_AUTO_FIELD = "django.db.models.%s"
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "app_development"}}
"""

DJANGO_TESTS = """
from django.db import connection
from django.test import TestCase, TransactionTestCase
from shop.models import Order

EMPTY_TOPICS = %r
%s

# Each of these would see what an earlier one left.
for n in range(3):
    for case in (ProducerTest, ConsumerTest):
        name = f"{case.__name__}{n}"
        globals()[name] = type(name, (case,), {"__module__": __name__})
del case
"""


@pytest.mark.slow
def test_django(project):
    def manage(*arguments):
        return project.python("django", *arguments, "--settings=settings")

    project.write("settings.py", DJANGO_SETTINGS % "AutoField")
    project.write("shop/__init__.py", "")
    project.write("shop/models.py", "from django.db import models\nclass Order(models.Model): pass")
    manage("makemigrations", "shop")
    project.write(
        "shop/migrations/0002_topics.py",
        "from django.db import migrations\n" + recipe("class Migration"),
    )

    # A later migration changes the type of the captured table's key.
    project.write("settings.py", DJANGO_SETTINGS % "BigAutoField")
    assert "Alter field id" in manage("makemigrations", "shop")
    manage("migrate")
    project.sql("INSERT INTO shop_order VALUES (1)")
    assert project.sql("SELECT key FROM topic.orders") == [("1",)]
    manage("migrate", "shop", "zero")
    assert project.sql("TABLE topics.list") == []

    empty_topics = recipe("SELECT topics.delete_records")
    project.write("shop/tests.py", DJANGO_TESTS % (empty_topics, recipe("def query")))

    # The last run clones a database in which maintenance is at work.
    for options in ([], ["--parallel=2"], ["--keepdb"], ["--keepdb", "--parallel=2"]):
        assert re.search(r"Ran 8 tests.*\s+OK", manage("test", "--noinput", *options))
