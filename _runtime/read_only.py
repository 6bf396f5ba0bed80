"""The mark of observers that need no copy of a step."""

from typing import TypeVar

Class = TypeVar("Class", bound=type)

READ_ONLY: set[type] = set()


def read_only(cls: Class) -> Class:
    """Spares the copy for a class that never changes or hands on a step. It is not inherited."""
    READ_ONLY.add(cls)
    return cls
