"""Fixtures for the tests of the Kafka listener."""

import contextlib

import pytest
from kafka_support import Broker


@pytest.fixture(scope="session")
def broker():
    """A server with the listener, which tests share.  Do not restart or reconfigure it."""
    with Broker() as shared:
        yield shared


@pytest.fixture
def wire(broker):
    with broker.wire() as connection:
        yield connection


@pytest.fixture
def new_broker():
    """Takes Broker's arguments, and starts one that lasts until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(Broker(*args, **kwargs))
