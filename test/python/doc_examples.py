"""Finds and runs the SQL examples of a Markdown page; CONTRIBUTING.md has the rules."""

import re
import subprocess
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

from cluster import Cluster

FENCE = re.compile(
    r"^(?P<indent> *)(?P<ticks>`{3,})(?P<info>.*)\n(?P<body>(?:.*\n)*?)(?P=indent)(?P=ticks)$",
    re.MULTILINE,
)
MARKS = {"skip", "error"}
END_OF_EXAMPLE = "<<end of example>>"


@dataclass
class Example:
    line: int
    sql: str
    fails: bool
    output: str | None


def find_examples(page: str) -> list[Example]:
    examples = []
    blocks = list(FENCE.finditer(page))
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        language, *marks = block["info"].lower().split() or [""]
        if language != "sql" or "skip" in marks:
            continue
        line = page.count("\n", 0, block.start()) + 1
        if not MARKS.issuperset(marks):
            raise ValueError(f"line {line}: the only marks are {sorted(MARKS)}")
        output = None
        if following and following["info"].strip() == "text":
            adjacent = not page[block.end() : following.start()].strip()
            output = following["body"] if adjacent else None
        examples.append(Example(line, textwrap.dedent(block["body"]), "error" in marks, output))
    return examples


def _significant_lines(output: str) -> str:
    lines = (line.strip() for line in output.splitlines())
    return "".join(f"{line}\n" for line in lines if line)


def output_matches(shown: str, actual: str) -> bool:
    """Blank lines and outer spaces do not count, and "..." stands for any text."""
    parts = _significant_lines(shown).split("...")
    pattern = ".*?".join(map(re.escape, parts))
    return re.fullmatch(pattern, _significant_lines(actual), re.DOTALL) is not None


def check_examples(examples: list[Example], env: Mapping[str, str]) -> list[str]:
    """Runs the examples in one psql session, and returns what is wrong with them."""
    script = "".join(f"{example.sql}\n\\echo {END_OF_EXAMPLE}\n" for example in examples)
    transcript = subprocess.run(
        ["psql", "-X", "-q", "-v", "SHOW_CONTEXT=never"],
        input=script,
        env={**env, "PGTZ": "UTC", "PGCLIENTENCODING": "UTF8", "LC_ALL": "C"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=600,
    ).stdout
    *outputs, rest = transcript.split(f"{END_OF_EXAMPLE}\n")

    problems = []
    for example, actual in zip(examples, outputs, strict=False):
        failed = re.search(r"^(ERROR:|invalid command)", actual, re.MULTILINE) is not None
        if failed != example.fails:
            what = "failed" if failed else "should have failed"
        elif example.output is not None and not output_matches(example.output, actual):
            what = "shows other output than this"
        else:
            continue
        problems.append(f"the example at line {example.line} {what}:\n{actual}")
    if len(outputs) < len(examples):
        problems.append(f"the example at line {examples[len(outputs)].line} never ended:\n{rest}")
    elif rest.strip():
        problems.append(f"a statement lacks its semicolon, and then printed:\n{rest}")
    return problems


def check_page(examples: list[Example], cluster: Cluster) -> list[str]:
    """The same in a new database, which has the extension unless the first example creates it."""
    creates = re.compile(r"CREATE EXTENSION (IF NOT EXISTS )?pg_topics", re.IGNORECASE)
    cluster.create_database("app", extension=not creates.search(examples[0].sql))
    return check_examples(examples, cluster.env("app"))
