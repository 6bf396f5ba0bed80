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
from . import local

_users = 0  # Of a connection made here.
_is_local = False  # Whether that connection is to a Ray that was started here.


def import_ray() -> ModuleType:
    """The module `ray`, or an error that says how to install it."""
    return import_optional("ray", "ray")


@contextlib.contextmanager
def connected(address: str | None, cpus: int) -> Iterator[dict[str, str | None]]:
    """Uses this process's connection if it has one; one made here ends with its last user.

    Args:
        address: The cluster to join. By default that in `RAY_ADDRESS`, or else a new local one.
        cpus: The fewest CPUs that a new local cluster should claim to have.

    Yields:
        The environment variables that an actor must set, to undo what starting Ray has changed.
    """
    global _users, _is_local
    ray = import_ray()
    if not ray.is_initialized():
        address = address or os.environ.get("RAY_ADDRESS") or "local"
        _connect(address, cpus)
        _is_local = address == "local"
    elif not _users:
        yield {}
        return
    _users += 1
    try:
        yield local.own_variables() if _is_local else {}
    finally:
        _users -= 1
        if not _users and not sys.is_finalizing():  # By then Ray has shut itself down.
            ray.shutdown()


def _connect(address: str, cpus: int) -> None:
    ray = import_ray()
    generator = random.getstate()  # Ray draws ports from it, and Keras its default seeds.
    try:
        if address == "local":
            local.start(ray, num_cpus=max(cpus, count_cores()), logging_level=logging.WARNING)
        else:
            ray.init(address, logging_level=logging.WARNING)
    except ConnectionError as error:
        raise ConnectionError(f"Cannot reach Ray at {address!r}: {error}") from error
    finally:
        random.setstate(generator)
