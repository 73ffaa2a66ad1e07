"""Every link between the project's Markdown files leads to a file, and to a heading in it."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest

from cluster import ROOT
from doc_examples import FENCE

# What the build and the package managers leave in the tree is not ours.
FOREIGN = {"build", "debian", "node_modules", "tmp_check"}
PAGES = sorted(
    path
    for top in ROOT.iterdir()
    if top.name not in FOREIGN and not top.name.startswith(".")
    for path in (top.rglob("*.md") if top.is_dir() else [top])
    if path.suffix == ".md" and FOREIGN.isdisjoint(path.relative_to(ROOT).parts)
)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them: lower case, no punctuation, and a number for a repeat."""
    seen = Counter()
    for heading in re.findall(r"(?m)^#+ +(.*?) *$", prose(page)):
        words = re.sub(r"\]\([^)]*\)", "", heading).lower()
        anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def broken_links(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    for link in re.findall(r"\]\(([^)\s]+)", text) + re.findall(r"(?m)^\[[^]]+\]: +(\S+)", text):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        names_heading = url.fragment and target.suffix == ".md"
        if not target.exists() or (names_heading and unquote(url.fragment) not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=[str(page.relative_to(ROOT)) for page in PAGES])
def test_links_resolve(page):
    assert list(broken_links(page)) == []


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# It's `a_b`\n## [Twice](page.md)\n## Twice\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n```sh\n# Comment [a](fenced.md)\n```\n`[a](code.md)` [a](https://example.com/x)\n"
        "[`a`](other.md#its-a_b) [a](other.md#twice-1) [a](#top) [a](.)\n"
        "[a](gone.md) [a](other.md#twice-2) [a](#comment)\n\n[a]: lost.md\n"
    )
    assert list(broken_links(page)) == ["gone.md", "other.md#twice-2", "#comment", "lost.md"]
