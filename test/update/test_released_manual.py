"""A program that follows the last release's manual keeps working.  What it prints may differ."""

import dataclasses
import os
from pathlib import Path

import pytest

from doc_examples import check_page, find_examples


def test_its_examples_still_run(new_cluster):
    if "PG_TOPICS_RELEASE_BUILD" not in os.environ:
        pytest.skip("the release is taken from git's history, which is missing")
    release = Path(os.environ["PG_TOPICS_RELEASE_BUILD"])
    problems = []
    pages = [release / "README.md", *sorted(release.glob("docs/*.md"))]
    texts = {page.name: page.read_text(encoding="utf-8") for page in pages}
    texts |= {
        file.name: f"```sql\n{file.read_text()}```" for file in release.glob("examples/*.sql")
    }
    found = {name: examples for name, text in texts.items() if (examples := find_examples(text))}
    assert len(found) > 10
    for name, examples in found.items():
        cluster = new_cluster()
        unchecked = [dataclasses.replace(example, output=None) for example in examples]
        problems += [f"{name}: {problem}" for problem in check_page(unchecked, cluster)]
        cluster.stop()
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)
