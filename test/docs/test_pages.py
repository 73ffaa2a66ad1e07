"""The SQL examples of the README and the manual run, and print what the page shows."""

import re

import pytest

from cluster import ROOT
from doc_examples import check_examples, find_examples

PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=[str(page.relative_to(ROOT)) for page in PAGES])
def test_page(page, new_cluster):
    examples = find_examples(page.read_text(encoding="utf-8"))
    if not examples:
        pytest.skip("the page has no examples to run")
    # Roles and prepared transactions outlive a database, so each page gets a cluster.
    cluster = new_cluster()
    creates = re.compile(r"CREATE EXTENSION (IF NOT EXISTS )?pg_topics", re.IGNORECASE)
    cluster.create_database("app", extension=not creates.search(examples[0].sql))
    if problems := check_examples(examples, cluster.env("app")):
        pytest.fail("\n".join(problems), pytrace=False)
