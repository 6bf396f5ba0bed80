"""Starts or joins Ray for as long as something needs it."""

import contextlib
import logging
import os
import random
import sys
from collections.abc import Iterator
from types import ModuleType

from ..._runtime import import_optional
from ..._runtime.machine import count_cores

_users = 0  # Of a connection made here.


def import_ray() -> ModuleType:
    """The module `ray`, or an error that says how to install it."""
    return import_optional("ray", "ray")


@contextlib.contextmanager
def connected(address: str | None, cpus: int) -> Iterator[None]:
    """Uses this process's connection if it has one; one made here ends with its last user.

    Args:
        address: The cluster to join. By default that in `RAY_ADDRESS`, or else a new local one.
        cpus: The fewest CPUs that a new local cluster should claim to have.
    """
    global _users
    ray = import_ray()
    if not ray.is_initialized():
        _connect(address or os.environ.get("RAY_ADDRESS") or "local", cpus)
    elif not _users:
        yield
        return
    _users += 1
    try:
        yield
    finally:
        _users -= 1
        if not _users and not sys.is_finalizing():  # By then Ray has shut itself down.
            ray.shutdown()


def _connect(address: str, cpus: int) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    local = {"num_cpus": max(cpus, count_cores()), "include_dashboard": False}
    generator = random.getstate()  # Ray draws ports from it, and Keras its default seeds.
    try:
        import_ray().init(
            address, logging_level=logging.WARNING, **(local if address == "local" else {})
        )
    except ConnectionError as error:
        raise ConnectionError(f"Cannot reach Ray at {address!r}: {error}") from error
    finally:
        random.setstate(generator)
