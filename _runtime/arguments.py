"""Checks that refuse a bad argument by its name."""

import math
import numbers
from typing import Any

import numpy as np


def check_range(low: float, high: float = math.inf, /, **values: object) -> None:
    """Each value must be a number from `low` to `high`."""
    for name, value in values.items():
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, got {value!r}.")
        if not low <= float(value) <= high:
            raise ValueError(f"{name} must be {_span(low, high)}, got {value}.")


def _span(low: float, high: float) -> str:
    return f"at least {low}" if high == math.inf else f"from {low} to {high}"


def check_counts(minimum: int = 1, /, **values: object) -> None:
    """Each value must be an integer of at least `minimum`."""
    for name, value in values.items():
        checked_count(name, value, minimum)


def check_flags(**values: object) -> None:
    """Each value must be `True` or `False`; the text 'False' would otherwise count as true."""
    for name, value in values.items():
        if value not in (True, False):
            raise TypeError(f"{name} must be True or False, got {value!r}.")


def checked_count(name: str, value: Any, minimum: int = 1) -> int:
    """`value`, if it is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}.")
    return int(value)


def positive_count(name: str, value: float) -> int:
    """Checks an argument that counts steps. As in TF-Agents, it may be a float such as 1e3."""
    whole = isinstance(value, float) and value.is_integer()
    return checked_count(name, int(value) if whole else value)


def checked_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """`value`, if it is a finite number from `low` to `high`."""
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, got {value!r}.")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must be {_span(low, high)}, got {value}.")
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


def check_scalar_reward(algorithm: str, reward_spec: object) -> None:
    """The environment's reward must be one number."""
    if getattr(reward_spec, "shape", None) != ():
        raise ValueError(f"{algorithm} needs a scalar reward, got {reward_spec}.")
