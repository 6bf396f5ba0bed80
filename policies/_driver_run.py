"""Tells policies which run of a driver they act in, so that they read their weights once in it."""

import contextlib
import contextvars
from collections.abc import Iterator

CURRENT_RUN = contextvars.ContextVar[object]("drivetrain_run", default=None)
"""A new object for each call of `run` or `unroll` in this thread, and `None` outside of them."""


@contextlib.contextmanager
def driver_run() -> Iterator[None]:
    """Marks one call of `run` or `unroll`."""
    token = CURRENT_RUN.set(object())
    try:
        yield
    finally:
        CURRENT_RUN.reset(token)
