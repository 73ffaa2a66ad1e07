"""The SQL examples of the README and the manual run, and print what the page shows."""

import pytest

from cluster import ROOT
from doc_examples import check_page, find_examples

PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=[str(page.relative_to(ROOT)) for page in PAGES])
def test_page(page, new_cluster):
    examples = find_examples(page.read_text(encoding="utf-8"))
    if page.name == "citus.md":
        pytest.skip("test/cluster/test_citus_calls.py runs this page on a cluster")
    if not examples:
        pytest.skip("the page has no examples to run")
    # Roles and prepared transactions outlive a database, so each page gets a cluster.
    if problems := check_page(examples, new_cluster()):
        pytest.fail("\n".join(problems), pytrace=False)
