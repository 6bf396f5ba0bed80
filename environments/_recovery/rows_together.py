"""Saves and restores the rows of one process together, so that what they share stays shared."""

import contextlib
import contextvars
import itertools
from collections.abc import Iterator
from typing import Any


class Rows:
    """What the rows know of each other during one save, or one restore.

    Attributes:
        objects: When saving, those that a row has stored, by their `id`. When restoring, those that
            a row has made, by the process and the `id` that they were saved with.
        changed: The `id` of each object from the start in which some row has changes.
        restorers: For each row, a generator that yields to wait until all rows have come as far.
    """

    def __init__(self) -> None:
        self.objects: dict[Any, Any] = {}
        self.changed: set[int] = set()
        self.restorers: list[Iterator[None]] = []


_present: contextvars.ContextVar[Rows | None] = contextvars.ContextVar("rows", default=None)


@contextlib.contextmanager
def rows_together() -> Iterator[Rows]:
    """Joins the block that is open, or else opens one, at whose end the `restorers` run."""
    if (rows := _present.get()) is not None:
        yield rows
        return
    token = _present.set(rows := Rows())
    try:
        yield rows
    finally:
        _present.reset(token)
    for _ in itertools.zip_longest(*rows.restorers):
        pass
