"""Settings shared by every test."""

import ctypes
import gc

import gin
import hypothesis
import pytest

gc.set_threshold(20_000)  # As in the command: importing and tracing make little garbage.
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_gin_bindings():
    """Keeps one test's bindings from reaching the next."""
    yield
    gin.clear_config()


@pytest.fixture(autouse=True, scope="module")
def _no_garbage():
    """Frees a file's graphs and environments, which wait long at the threshold above."""
    yield
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # Or glibc keeps what was freed.


def pytest_collection_modifyitems(items):
    """Ray's tests need the most time and memory, so they start while the processes are small."""
    items.sort(key=lambda item: item.path.name != "ray_test.py")
