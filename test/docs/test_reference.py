"""docs/reference.md has all that is public, and nothing that is gone; docs/limits.md is right."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from cluster import ROOT, Cluster

REFERENCE = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
LIMITS = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
# The listener's errors reach clients as Kafka's codes.
SOURCE = "".join(
    path.read_text(encoding="utf-8")
    for path in ROOT.glob("src/**/*.[ch]")
    if not path.is_relative_to(ROOT / "src/kafka")
)
FUNCTION_SECTIONS = ("Topics", "Producing", "Reading", "Groups", "Delays", "Keys", "Operating")
COLUMNS = """
    SELECT relname, array_agg(attname::text)
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
    WHERE relnamespace = 'topics'::regnamespace AND relkind = %s GROUP BY 1"""


def table_rows(*sections, page=REFERENCE):
    for section in page.split("\n## ")[1:]:
        if re.match(r"\[?([\w ]+)", section)[1] in sections:
            yield from (line.split(" | ") for line in section.splitlines() if line.startswith("| "))


def entries(*sections):
    """The cells of each row, under every name that its first cell gives as code."""
    return {
        name: cells
        for cells in table_rows(*sections)
        for name in re.findall(r"`([\w.]+)[^`]*`", cells[0])
    }


def words(cells):
    """What a row names as code.  Naming a record stands for its fields."""
    found = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]*)`", " ".join(cells)))))
    if "record" in found and "`record`" not in cells[0]:
        found |= words(entries("Types")["record"])
    return found


def assert_documented(actual, *sections):
    documented = entries(*sections)
    assert set(documented) == {name for name, _ in actual}
    for name, parts in actual:
        assert set(parts or []) <= words(documented[name]), name


def assert_defaults(actual, section):
    shown = {name: cells[1] for name, cells in entries(section).items()}
    assert set(shown) == set(actual)
    for name, default in actual.items():
        if default in (None, ""):
            assert "`" not in shown[name], name
        else:
            assert shown[name] == f"`{default}`", name


@pytest.fixture(scope="module")
def server():
    with Cluster(preload=True) as preloaded:
        preloaded.sql("SELECT topics.create_topic('t'), topics.create_group('t', 'g')")
        yield preloaded


def test_functions(server):
    query = "SELECT proname, proargnames FROM pg_proc WHERE pronamespace = 'topics'::regnamespace"
    assert_documented(server.sql(query), *FUNCTION_SECTIONS)


@pytest.mark.parametrize(("kind", "section"), [("v", "Views"), ("c", "Types")])
def test_views_and_types(server, kind, section):
    assert_documented(server.sql(COLUMNS, kind), section)


@pytest.mark.parametrize(("view", "section"), [("list", "Topic"), ("groups", "Group")])
def test_settings(server, view, section):
    defaults = server.sql(f"SELECT key, value FROM topics.{view}, jsonb_each_text(config)")
    assert_defaults(dict(defaults), f"{section} settings")


def test_server_settings(server):
    query = "SELECT name, current_setting(name) FROM pg_settings WHERE name ^@ 'pg_topics.'"
    assert_defaults(dict(server.sql(query)), "Server settings")


@pytest.mark.parametrize(
    ("label", "constant"),
    [
        ("Partitions", "MAX_PARTITIONS"),
        ("Lanes of a partition", "MAX_LANES"),
        ("Lanes of a group", "MAX_GROUP_LANES"),
        ("Subscriptions", "MAX_SUBSCRIPTIONS"),
        ("Members", "MAX_MEMBERS"),
        ("Topic name", "MAX_TOPIC_NAME_BYTES"),
        ("Group, member", "MAX_NAME_BYTES"),
        ("Record ", "MAX_RECORD_BYTES"),
        ("`reason`", "MAX_REASON_BYTES"),
        ("`wait`", "MAX_WAIT"),
    ],
)
def test_limits(label, constant):
    """A constant's first factor is the limit in the unit that the page uses."""
    limit = int(re.search(rf"#define {constant}\s+\(?(\d+)", SOURCE)[1])
    rows = table_rows("Sizes and counts", page=LIMITS)
    [shown] = [cells[1] for cells in rows if f"{cells[0]} ".startswith(f"| {label}")]
    assert shown.startswith(f"{limit:,} ")


def test_sqlstates():
    command = [os.environ["PG_CONFIG"], "--includedir-server"]
    includes = subprocess.check_output(command, text=True).strip()
    definitions = Path(includes, "utils/errcodes.h").read_text(encoding="utf-8") + SOURCE
    codes = {
        name: "".join(re.findall(r"'(.)'", characters))
        for name, characters in re.findall(r"#define (\w+)\s+MAKE_SQLSTATE\((.*)\)", definitions)
    }
    arguments = " ".join(re.findall(r"\berrcode\(([^)]*)\)", SOURCE))
    raised = {codes[name] for name in re.findall(r"ERRCODE_\w+", arguments)}
    assert raised - {codes["ERRCODE_WARNING"]} == set(entries("SQLSTATEs"))
