"""Checks that refuse a bad argument by its name: one for counts, one for numbers, one for flags."""

import math
import numbers
import sys
from typing import Any

_FINITE = sys.float_info.max


class _NotANumberError(TypeError, ValueError):
    """Callers may catch either."""


def checked_count(name: str, value: Any, minimum: int = 1) -> int:
    """`value` as an integer of at least `minimum`. As in TF-Agents, it may be written 1e3."""
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}.")
    return int(value)


def checked_number(name: str, value: Any, low: float = -_FINITE, high: float = _FINITE) -> float:
    """`value` as a float from `low` to `high`. It must be finite, unless `high` is not."""
    if not isinstance(value, numbers.Real):
        raise _NotANumberError(f"{name} must be a number, got {value!r}.")
    if not low <= float(value) <= high:
        span = f"at least {low}" if high >= _FINITE else f"from {low} to {high}"
        raise ValueError(
            f"{name} must be {span if math.isfinite(value) else 'finite'}, got {value}."
        )
    return float(value)


def check_flags(**values: object) -> None:
    """Each value must be `True` or `False`; the text 'False' would otherwise count as true."""
    for name, value in values.items():
        if value not in (True, False):
            raise TypeError(f"{name} must be True or False, got {value!r}.")
