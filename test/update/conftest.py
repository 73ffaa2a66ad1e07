"""Fixtures for the tests of updates."""

import pytest

from release import Installation, release_is_built


@pytest.fixture
def installation():
    if not release_is_built():
        pytest.skip("the release is built from git's history, which is missing")
    return Installation()
