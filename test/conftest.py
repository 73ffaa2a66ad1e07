"""Fixtures for every pytest suite."""

import contextlib
import itertools
import os
from pathlib import Path

import pytest

from cluster import Cluster
from pooler import pgbouncer

database_numbers = itertools.count()


@pytest.fixture(scope="session")
def cluster():
    """A server that tests share, without preload.  Do not restart or reconfigure it."""
    with Cluster(tcp=True) as shared:
        yield shared


@pytest.fixture
def database(cluster):
    """The name of a fresh database in the shared cluster, with the extension."""
    name = f"test_{next(database_numbers)}"
    cluster.create_database(name)
    yield name
    cluster.sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def db(cluster, database):
    """An autocommit connection to that database."""
    with cluster.connect(database) as connection:
        yield connection


@pytest.fixture(params=["direct", "pgbouncer"])
def dsn(request, cluster, database):
    """Runs a test twice: straight to that database, and through a transaction-mode pooler."""
    if request.param == "direct":
        yield cluster.dsn(database)
    else:
        with pgbouncer(cluster, database) as pooled:
            yield pooled


@pytest.fixture
def new_cluster():
    """Takes Cluster's arguments, and starts a server that lasts until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(Cluster(*args, **kwargs))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """Shows the end of each server's log beside a failure."""
    report = (yield).get_result()
    if report.failed and "PG_TOPICS_SCRATCH" in os.environ:
        for log in Path(os.environ["PG_TOPICS_SCRATCH"]).glob("*/server.log"):
            lines = log.read_text(errors="replace").splitlines()
            report.sections.append((str(log), "\n".join(line[:300] for line in lines[-20:])))


def pytest_runtest_logreport(report):
    """Lists the outcomes for scripts/test, which adds them to those of the other suites."""
    if "PG_TOPICS_REPORT" in os.environ and (report.when == "call" or not report.passed):
        with open(os.environ["PG_TOPICS_REPORT"], "a") as outcomes:
            print(report.outcome, report.nodeid, file=outcomes)
