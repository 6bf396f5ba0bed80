"""These checks start Ray, so they run only under the guard. `../ray_test.py` runs them."""

import os

import pytest

from drivetrain.drivers._ray.connection import connected


@pytest.fixture(scope="session", autouse=True)
def _guarded():
    if not os.environ.get("DRIVETRAIN_LOOPBACK_ONLY"):
        pytest.skip("Run these under tools/loopback_only.")


@pytest.fixture(scope="session")
def local_ray(_guarded):
    """One Ray for all later checks. `cluster_check.py` needs its own, and its name sorts first."""
    with connected(None, 2):
        yield
