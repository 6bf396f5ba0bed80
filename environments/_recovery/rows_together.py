"""Saves and restores the rows of one process together, so that what they share stays shared."""

import contextlib
import contextvars
import itertools
from collections.abc import Iterator
from typing import Any


class Rows:
    """What the rows know of each other during one save, or one restore.

    Attributes:
        objects: When saving, the objects that some row has stored, by `id`. When restoring, the
            objects that some row has recreated, by the process and the `id` they were saved with.
        changed: The `id` of each original object for which some row has saved changes.
        restorers: For each row, a generator that restores it. Each `yield` waits for all other
            rows.
    """

    def __init__(self) -> None:
        self.objects: dict[Any, Any] = {}
        self.changed: set[int] = set()
        self.restorers: list[Iterator[None]] = []


_current_rows: contextvars.ContextVar[Rows | None] = contextvars.ContextVar("rows", default=None)


@contextlib.contextmanager
def rows_together() -> Iterator[Rows]:
    """Gives the `Rows` that nested blocks share. The outermost block runs `restorers` on exit."""
    if (rows := _current_rows.get()) is not None:
        yield rows
        return
    token = _current_rows.set(rows := Rows())
    try:
        yield rows
    finally:
        _current_rows.reset(token)
    for _ in itertools.zip_longest(*rows.restorers):
        pass
