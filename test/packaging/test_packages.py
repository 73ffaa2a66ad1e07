"""Each way to get pg_topics installs outside the checkout and runs the README's first example."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from cluster import ROOT, Cluster
from doc_examples import check_examples, find_examples

VERSION = re.search(r"default_version = '(.*)'", (ROOT / "pg_topics.control").read_text())[1]


def run(*command, cwd=None, **env):
    done = subprocess.run(
        command, cwd=cwd, env={**os.environ, **env}, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done.stdout.strip()


def call_scripts(code, **env):
    return run("bash", "-c", f"source scripts/lib/common.sh; {code}", cwd=ROOT, **env)


class Installation:
    """A private copy of a PostgreSQL, at first without pg_topics."""

    def __init__(self, pg_config):
        self.pg_config = pg_config
        self.prefix = Path(tempfile.mkdtemp(dir=os.environ["PG_TOPICS_SCRATCH"]))
        self.prefix.chmod(0o755)
        call_scripts("umask 022; copy_postgresql", PG_CONFIG=pg_config, PREFIX=str(self.prefix))
        assert not list(self.prefix.rglob("pg_topics*"))

    def make_install(self, source):
        make = ["make", f"PG_CONFIG={self.pg_config}", f"CC={os.environ.get('CC', 'gcc')}"]
        run(*make, f"-j{os.cpu_count()}", cwd=source)
        run(
            "sh",
            "-c",
            'umask 022; "$@"',
            "-",
            *make,
            "install",
            f"DESTDIR={self.prefix}",
            cwd=source,
        )
        shutil.rmtree(source)

    def check_update_scripts(self):
        extensions = Path(f"{self.prefix}{run(self.pg_config, '--sharedir')}", "extension")
        releases = [path.name for path in (ROOT / "src/update").iterdir() if path.is_dir()]
        assert releases
        for release in releases:
            assert (extensions / f"pg_topics--{release}--{VERSION}.sql").stat().st_size > 0

    def check_first_example(self, monkeypatch):
        example = find_examples((ROOT / "README.md").read_text(encoding="utf-8"))[0]
        assert "CREATE EXTENSION" in example.sql and example.output
        monkeypatch.setenv("PG_TOPICS_BINDIR", f"{self.prefix}{run(self.pg_config, '--bindir')}")
        with Cluster() as cluster:
            libraries = cluster.value("SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'")
            assert Path(libraries).is_relative_to(self.prefix)
            cluster.create_database("app", extension=False)
            assert check_examples([example], cluster.env("app")) == []


@pytest.fixture
def clone(tmp_path):
    """A clone of a repository that holds the checkout's files, committed or not."""
    origin = tmp_path / "origin"
    shutil.copytree(ROOT, origin, ignore=shutil.ignore_patterns(".git", "build", "node_modules"))
    run("git", "init", cwd=origin)
    run("git", "add", ".", cwd=origin)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All", cwd=origin)
    run("git", "clone", origin.as_uri(), tmp_path / "pg_topics")
    return tmp_path / "pg_topics"


def test_versions_agree():
    meta = json.loads((ROOT / "META.json").read_text())
    assert meta["version"] == meta["provides"]["pg_topics"]["version"] == VERSION
    assert (ROOT / "debian/changelog").read_text().startswith(f"pg-topics ({VERSION})")


@pytest.mark.slow
def test_clone(clone, monkeypatch):
    installation = Installation(os.environ["PG_CONFIG"])
    installation.make_install(clone)
    installation.check_update_scripts()
    installation.check_first_example(monkeypatch)


@pytest.mark.slow
def test_pgxn_archive(clone, tmp_path, monkeypatch):
    run("make", "dist", cwd=clone)
    run("unzip", clone / f"pg_topics-{VERSION}.zip", cwd=tmp_path)
    source = tmp_path / f"pg_topics-{VERSION}"
    provided = json.loads((source / "META.json").read_text())["provides"]["pg_topics"]
    assert (source / provided["file"]).is_file() and (source / provided["docfile"]).is_file()

    installation = Installation(os.environ["PG_CONFIG"])
    installation.make_install(source)
    installation.check_update_scripts()
    installation.check_first_example(monkeypatch)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pg_buildext"), reason="this is not Debian or Ubuntu")
def test_debian_package(clone, tmp_path, monkeypatch):
    major = call_scripts('major_version "$PG_CONFIG"')
    if os.environ["PG_CONFIG"] not in (
        "/usr/bin/pg_config",
        f"/usr/lib/postgresql/{major}/bin/pg_config",
    ):
        pytest.skip("this PostgreSQL is not from a Debian package")
    # The build's own tests are the regress and isolation suites, which run anyway.
    settings = {"PG_SUPPORTED_VERSIONS": major, "DEB_BUILD_OPTIONS": "nocheck"}
    run("pg_buildext", "updatecontrol", cwd=clone, **settings)
    run("dpkg-buildpackage", "-b", "--no-sign", "-Pnocheck", cwd=clone, **settings)
    shutil.rmtree(clone)

    [package] = tmp_path.glob(f"postgresql-{major}-topics_{VERSION}_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert f"postgresql-{major}" in depends and "libsnappy" in depends
    installation = Installation(os.environ["PG_CONFIG"])
    run("dpkg-deb", "--extract", package, installation.prefix)
    documents = installation.prefix / f"usr/share/doc/postgresql-{major}-topics"
    for name in ("CHANGELOG.md", "monitoring/alerts.yml", "monitoring/dashboard.json"):
        assert (documents / name).is_file()
    installation.check_update_scripts()
    installation.check_first_example(monkeypatch)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("micromamba"), reason="actionlint comes through micromamba")
def test_workflows():
    workflows = list(ROOT.glob(".github/workflows/*.yml"))
    assert workflows
    run(f"{call_scripts('conda_programs actionlint')}/actionlint", *workflows)
