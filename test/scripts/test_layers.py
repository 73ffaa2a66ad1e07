"""A folder uses only those before it in the Makefile's LAYERS, and no files call in a circle."""

import functools
import graphlib
import os
import re
import subprocess
from pathlib import Path

from cluster import ROOT

SOURCE = ROOT / "src"
MAKEFILE = (ROOT / "Makefile").read_text().replace("\\\n", " ")
LAYERS = re.search(r"^LAYERS = (.*)", MAKEFILE, re.MULTILINE)[1].split()
FILES = {path.relative_to(SOURCE): path.read_text() for path in sorted(SOURCE.glob("*/**/*.[ch]"))}
COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
# A function's name starts a line, below its result's type.  A variable's follows its type.
DEFINITION = re.compile(
    r"^(?!static|extern|typedef)[A-Za-z][\w *]*\n(\w+)\("
    r"|^(?!static|extern|typedef|struct)[A-Za-z][\w \t]*[ \t*]+(\w+)(?:\[\w*\])?\s*[=;]",
    re.MULTILINE,
)


def layer(path):
    return LAYERS.index(path.parent.as_posix())


def includes(path):
    headers = map(Path, re.findall(r'^#include "(\w+/.*)"', FILES[path], re.MULTILINE))
    return [header for header in headers if header in FILES]


@functools.cache
def declared_for(path):
    """The names that our headers declare to the file.  Any other name in it is its own."""
    own = re.findall(r"^extern[^;(\[]*?(\w+)\s*[(\[;]", FILES[path], re.MULTILINE)
    return set(own).union(*map(declared_for, includes(path)))


def uses():
    """For each C file, the other files whose functions and variables it names, with one name."""
    code = {path: COMMENT_OR_STRING.sub("", text) for path, text in FILES.items()}
    defined = {
        name: path
        for path, text in code.items()
        if path.suffix == ".c"
        for name in map("".join, DEFINITION.findall(text))
    }
    assert len(defined) > 300
    return {
        path: {
            defined[name]: name
            for name in re.findall(r"(?<![.>\w])\w+", text)
            if name in declared_for(path) and defined.get(name, path) != path
        }
        for path, text in code.items()
        if path.suffix == ".c"
    }


def test_every_folder_is_a_layer():
    assert {path.parent.as_posix() for path in FILES} == set(LAYERS)


def test_no_folder_hides_one_of_postgresql():
    command = [os.environ["PG_CONFIG"], "--includedir-server"]
    headers = Path(subprocess.check_output(command, text=True).strip())
    assert (headers / "catalog").is_dir()
    assert [name for name in LAYERS if (headers / name).exists()] == []


def test_no_folder_includes_a_later_one():
    ours = [(path, header) for path in FILES for header in includes(path)]
    assert ours
    assert [
        f"{path} includes {header}" for path, header in ours if layer(header) > layer(path)
    ] == []


def test_no_folder_calls_a_later_one():
    assert [
        f"{path} uses {name} of {other}"
        for path, others in uses().items()
        for other, name in others.items()
        if layer(other) > layer(path)
    ] == []


def test_no_files_call_each_other_in_a_circle():
    graph = uses()
    circles = []
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            break
        except graphlib.CycleError as error:
            circle = error.args[1]
            circles.append(" <- ".join(map(str, circle)))
            del graph[circle[1]][circle[0]]
    assert circles == []
