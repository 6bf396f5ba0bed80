"""These checks start Ray, so they run only under the guard. `../ray_test.py` runs them."""

import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def _guarded():
    if not os.environ.get("DRIVETRAIN_LOOPBACK_ONLY"):
        pytest.skip("Run these under tools/loopback_only.")
