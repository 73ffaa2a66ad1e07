"""An installation whose files can be switched between the last release and this checkout."""

import os
import shutil
import subprocess
from pathlib import Path


def directory(bindir: Path, option: str) -> Path:
    return Path(subprocess.check_output([bindir / "pg_config", option], text=True).strip())


def release_is_built() -> bool:
    """It is built from git's history, which an unpacked archive lacks."""
    return "PG_TOPICS_RELEASE_BINDIR" in os.environ


class Installation:
    """It starts with the release's files."""

    def __init__(self) -> None:
        self.bindir = Path(os.environ["PG_TOPICS_RELEASE_BINDIR"])
        self.release = Path(os.environ["PG_TOPICS_RELEASE_BUILD"])
        self._install(self.release, self.release)

    def _install(self, library: Path, scripts: Path) -> None:
        """As a package manager does: running processes keep the library that they have."""
        target = directory(self.bindir, "--pkglibdir") / "pg_topics.so"
        target.unlink()
        shutil.copy(library / "pg_topics.so", target)
        for script in (scripts / "pg_topics.control", *scripts.glob("pg_topics--*.sql")):
            shutil.copy(script, directory(self.bindir, "--sharedir") / "extension")

    def use_checkout(self) -> None:
        bindir = Path(os.environ["PG_TOPICS_BINDIR"])
        self._install(
            directory(bindir, "--pkglibdir"), directory(bindir, "--sharedir") / "extension"
        )
