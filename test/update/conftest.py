"""An installation whose files can be switched between the last release and this checkout."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


def directory(bindir, option):
    return Path(subprocess.check_output([bindir / "pg_config", option], text=True).strip())


class Installation:
    def __init__(self):
        self.bindir = Path(os.environ["PG_TOPICS_RELEASE_BINDIR"])
        self.release = Path(os.environ["PG_TOPICS_RELEASE_BUILD"])

    def install(self, library, scripts):
        """As a package manager does: running processes keep the library that they have."""
        target = directory(self.bindir, "--pkglibdir") / "pg_topics.so"
        target.unlink()
        shutil.copy(library / "pg_topics.so", target)
        for script in (scripts / "pg_topics.control", *scripts.glob("pg_topics--*.sql")):
            shutil.copy(script, directory(self.bindir, "--sharedir") / "extension")

    def use_release(self):
        self.install(self.release, self.release)

    def use_checkout(self):
        bindir = Path(os.environ["PG_TOPICS_BINDIR"])
        self.install(
            directory(bindir, "--pkglibdir"), directory(bindir, "--sharedir") / "extension"
        )


@pytest.fixture
def installation():
    """It starts with the release's files."""
    if "PG_TOPICS_RELEASE_BINDIR" not in os.environ:
        pytest.skip("the release is built from git's history, which is missing")
    result = Installation()
    result.use_release()
    return result
