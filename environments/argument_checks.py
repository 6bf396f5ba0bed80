"""Checks of the arguments and actions that environments are given."""

import math
import numbers
from typing import Any

import numpy as np


def checked_count(name: str, value: Any, minimum: int = 1) -> int:
    """`value`, if it is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}.")
    return int(value)


def checked_number(name: str, value: Any) -> float:
    """`value`, if it is a finite number."""
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, got {value!r}.")
    return float(value)


def checked_probability(name: str, value: Any) -> float:
    """`value`, if it is a number from 0 to 1."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a probability from 0 to 1, got {value!r}.")
    return float(value)


def checked_choice(name: str, value: Any, count: int) -> int:
    """`value`, if it is a whole number from 0 to `count - 1`."""
    choice = np.asarray(value).tolist()
    if choice not in range(count):
        raise ValueError(f"{name} must be an integer from 0 to {count - 1}, got {choice!r}.")
    return int(choice)
