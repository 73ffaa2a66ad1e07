"""scripts/demo, run as a user runs it."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from cluster import ROOT, process_status


def demo(*arguments, stdin=""):
    return subprocess.run(
        [ROOT / "scripts/demo", *arguments], input=stdin, capture_output=True, encoding="utf-8"
    )


def verdicts(output):
    """Each group's first verdict, as its numbers of events and keys."""
    rows = re.findall(r"^ (\w+) +\| +(\d+) \| +(\d+) \| every event once", output, re.MULTILINE)
    return {group: (int(events), int(keys)) for group, events, keys in reversed(rows)}


def test_all_groups_get_the_default_input():
    done = demo()
    assert done.returncode == 0, done.stderr
    events = int(re.search(r"holds (\d+) events", done.stdout)[1])
    assert verdicts(done.stdout)["audit"] == verdicts(done.stdout)["search"]
    assert verdicts(done.stdout)["audit"] == verdicts(done.stdout)["archive"]
    assert verdicts(done.stdout)["audit"][0] == events > 0


def test_kcat_and_sql_see_each_other():
    done = demo("--kafka", ROOT / "scripts/tour/sample.txt")
    assert done.returncode == 0, done.stderr
    assert "kcat got order-1 = PAID at partition 0" in done.stdout
    assert re.search(r"\| order-2 +\| SHIPPED", done.stdout)


def test_psql_stays_and_nothing_is_left_behind():
    done = demo(
        "--psql",
        ROOT / "scripts/tour/sample.txt",
        stdin=r"""\pset tuples_only
            SELECT 'data=' || current_setting('data_directory'),
                   'pid=' || split_part(pg_read_file('postmaster.pid'), E'\n', 1);""",
    )
    assert done.returncode == 0, done.stderr
    assert verdicts(done.stdout)["search"] == (24, 8)
    data, pid = re.search(r"data=(\S+) +\| pid=(\d+)", done.stdout).groups()
    assert not Path(data).parents[1].exists()
    assert process_status(int(pid)).get("State", "Z").startswith("Z")


def test_awkward_lines_arrive_unchanged(tmp_path):
    records = [
        ("a", r"C:\new\table \N \."),
        ("b", 'it\'s "quoted"; $$ :name `id`'),
        ("ключ", "tab\there ☃"),
        ("a", ""),
        ("\\.", "12:30:00"),
    ]
    file = tmp_path / "my 'events'.txt"
    lines = "".join(f"{key}: {value}\r\n\r\n" for key, value in records)
    file.write_bytes(lines.encode("utf-8-sig"))
    query = """SELECT 'got=' || encode(convert_to(key || ':' || value, 'UTF8'), 'hex')
               FROM received WHERE group_name = 'audit';"""
    done = demo("--psql", file, stdin=query)
    assert done.returncode == 0, done.stderr
    got = {bytes.fromhex(text).decode() for text in re.findall(r"got=(\w+)", done.stdout)}
    assert got >= {f"{key}:{value}" for key, value in records}
    assert verdicts(done.stdout)["audit"] == (5, 4)


def test_shipped_overtakes_paid_only_in_kafkas_way():
    done = demo(ROOT / "scripts/tour/sample.txt")
    assert done.returncode == 0, done.stderr
    kafka, default = done.stdout.split("== The way Kafka")[1].split("== By default")
    delivered = re.compile(r"^ +(\d) \| order-1 \| (\w+)", re.MULTILINE)
    assert delivered.findall(kafka) == [("6", "SHIPPED")]
    assert re.search(r"delivered *\n-+\n +0\n", default)
    assert delivered.findall(default) == [("4", "CREATED"), ("4", "PAID"), ("6", "SHIPPED")]


def test_the_check_notices_a_swap():
    swap = """UPDATE received SET arrival = DEFAULT
              WHERE group_name = 'audit' AND key = 'order-2' AND value LIKE '%CREATED%';
              SELECT check_delivery('audit');"""
    done = demo("--psql", ROOT / "scripts/tour/sample.txt", stdin=swap)
    assert "did not get the events of key 'order-2'" in done.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a:1\n\nno colon\n", "line 3 of .* has no colon"),
        ("a:1\nb:café\n".encode("latin-1"), "line 2 of .* is not UTF-8"),
        ("a:1\n".encode("utf-16-le"), "line 1 of .* is not UTF-8"),
        (b"\n", "has no key:value lines"),
        (None, f"could not open .*: {os.strerror(2)}"),
    ],
)
def test_bad_input_is_explained(tmp_path, content, message):
    file = tmp_path / "events.txt"
    if content is not None:
        file.write_bytes(content)
    done = demo(file)
    assert done.returncode != 0
    assert re.search(message, done.stderr)
