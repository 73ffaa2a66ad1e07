"""Fixtures for the tests of the Kafka listener."""

import contextlib

import pytest
from kafka_support import Broker

from broker import ApacheKafka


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


@pytest.fixture(scope="session")
def apache():
    """A real Kafka broker, for slow tests.  It keeps records whatever their timestamps."""
    settings = {
        "log.retention.check.interval.ms": 10**9,
        "log.initial.task.delay.ms": 10**9,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 200,
        "transaction.state.log.num.partitions": 1,
    }
    with ApacheKafka(settings, sasl=True) as shared:
        yield shared


@pytest.fixture(params=["broker", "apache"], ids=["listener", "apache"])
def address(request):
    """Runs a slow test twice, which shows that what it expects is what Kafka does."""
    return request.getfixturevalue(request.param).address
