"""Settings shared by every test."""

import gin
import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_gin_bindings():
    """Keeps one test's bindings from reaching the next."""
    yield
    gin.clear_config()
