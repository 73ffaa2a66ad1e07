"""A module includes only the headers of those before it in the Makefile's LAYERS."""

import re

from cluster import ROOT

SOURCE = ROOT / "src"
LAYERS = re.search(r"^LAYERS = (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].split()


def test_every_module_is_a_layer():
    assert {path.name for path in SOURCE.iterdir() if path.is_dir()} == set(LAYERS)


def test_no_module_includes_a_later_one():
    ours = [
        (path.relative_to(SOURCE), header)
        for path in SOURCE.glob("*/*.[ch]")
        for header in re.findall(r'^#include "(\w+/.*)"', path.read_text(), re.MULTILINE)
        # PostgreSQL has a directory "catalog" too.
        if (SOURCE / header).exists()
    ]
    assert ours
    assert [
        f"{path} includes {header}"
        for path, header in ours
        if LAYERS.index(header.split("/")[0]) > LAYERS.index(path.parent.name)
    ] == []
