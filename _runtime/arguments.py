"""Checks that refuse a bad argument by its name: a count, a number or a flag."""

import math
import numbers
import sys
from typing import Any

MAX_COUNT = 2**20
"""The most environments, episodes of an evaluation, or repeats within one update."""

MAX_PYTHON_ROWS = 2**17
"""The most Python environments in a batch. They are built one by one, which takes minutes."""

_FINITE = sys.float_info.max


class ArgumentError(TypeError, ValueError):
    """Callers may catch either."""


def checked_count(name: str, value: Any, minimum: int = 1, *, maximum: float = math.inf) -> int:
    """`value` as an int, if it is a whole number, such as 1e6, from `minimum` to `maximum`."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and minimum <= value < math.inf and int(value) == value):
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}.")
    if int(value) > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, got {int(value):,}.")
    return int(value)


def checked_number(name: str, value: Any, low: float = -_FINITE, high: float = _FINITE) -> float:
    """`value` as a float from `low` to `high`. It must be finite, unless `high` is not."""
    if not isinstance(value, numbers.Real):
        raise ArgumentError(f"{name} must be a number, got {value!r}.")
    if not low <= float(value) <= high:
        from_low = f"at least {low}" if math.isfinite(value) else "finite"
        span = from_low if high >= _FINITE else f"from {low} to {high}"
        raise ValueError(f"{name} must be {span}, got {value}.")
    return float(value)


def check_flags(**values: object) -> None:
    """Each value must be `True` or `False`; the text 'False' would otherwise count as true."""
    for name, value in values.items():
        if value not in (True, False):
            raise TypeError(f"{name} must be True or False, got {value!r}.")
