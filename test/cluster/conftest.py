"""Fixtures for the tests of distributed topics."""

import contextlib
import itertools

import pytest

from citus import CitusCluster, citus_is_installed

topic_numbers = itertools.count()


def skip_without_citus():
    if not citus_is_installed():
        pytest.skip("Citus is not installed")


@pytest.fixture(scope="session")
def citus():
    """A coordinator and two workers that tests share, with the ordinary role "app"."""
    skip_without_citus()
    with CitusCluster() as shared:
        shared.coordinator.sql("CREATE ROLE app LOGIN")
        shared.coordinator.sql("GRANT CREATE ON SCHEMA topic, public TO app")
        yield shared


@pytest.fixture
def new_citus():
    """Takes CitusCluster's arguments, and starts a cluster that lasts until the test ends."""
    skip_without_citus()
    with contextlib.ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(CitusCluster(*args, **kwargs))


@pytest.fixture
def topic(citus):
    """The name of a distributed topic of four partitions, which "app" owns."""
    name = f"topic_{next(topic_numbers)}"
    with citus.coordinator.connect(user="app") as app:
        app.execute("SELECT topics.create_topic(%s, 4)", [name])
        app.execute("SELECT topics.distribute_topic(%s)", [name])
    return name
