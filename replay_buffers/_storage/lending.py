"""Lets a checkpoint read replay in place, through whatever `get_state` an agent has."""

import contextlib
import contextvars
from collections.abc import Iterator

from ...specs import Array

_is_lending = contextvars.ContextVar("is_lending", default=False)


@contextlib.contextmanager
def lending() -> Iterator[None]:
    """Within, a buffer's state holds views, which the next step added may overwrite."""
    token = _is_lending.set(True)
    try:
        yield
    finally:
        _is_lending.reset(token)


def for_state(array: Array) -> Array:
    """A copy, unless `lending`."""
    return array if _is_lending.get() else array.copy()
