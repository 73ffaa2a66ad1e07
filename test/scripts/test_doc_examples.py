"""The check of the manual notices each way in which an example can be wrong."""

import pytest

from doc_examples import check_examples, find_examples

TABLE = " n\n---\n 1\n(1 row)\n"


def block(info, body):
    return f"```{info}\n{body.rstrip()}\n```\n\n"


@pytest.mark.parametrize(
    ("page", "problem"),
    [
        (block("sql", "SELECT 1 AS n;") + block("text", TABLE), None),
        (block("sql", "SELECT 2 AS n;") + block("text", TABLE), "line 1 shows other output"),
        (block("sql", "SELECT 2 AS n;") + "Unrelated:\n\n" + block("text", TABLE), None),
        (block("sql", "SELECT now() AS n;") + block("text", "n\n...\n(1 row)"), None),
        (block("sql", "BEGIN;") + block("sql", "SAVEPOINT same_session;"), None),
        (block("sql", "SELECT 1;") + block("sql", "SELECT 1 / 0;"), "line 5 failed"),
        (block("sql", "SELECT 1 / 0"), "lacks its semicolon"),
        (block("sql", "SELECT 'open;"), "line 1 never ended"),
        (block("sql skip", "SELECT 1 / 0;"), None),
        (block("sql error", "SELECT 1 / 0;") + block("text", "ERROR:  division by zero"), None),
        (block("sql error", "SELECT 1;"), "should have failed"),
        ("1. Step\n\n   ```sql\n   SELECT 1 / 0;\n   ```\n", "line 3 failed"),
    ],
)
def test_example(cluster, page, problem):
    problems = check_examples(find_examples(page), cluster.env())
    if problem:
        assert len(problems) == 1
        assert problem in problems[0]
    else:
        assert problems == []
