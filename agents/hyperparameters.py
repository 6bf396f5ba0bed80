"""Checks that refuse a bad hyperparameter by its name."""

import math
import numbers

from ..trajectories.time_step import TimeStep


def check_range(low: float, high: float = math.inf, /, **values: object) -> None:
    """Each value must be a number from `low` to `high`."""
    for name, value in values.items():
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, got {value!r}.")
        if not low <= float(value) <= high:
            span = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise ValueError(f"{name} must be {span}, got {value}.")


def check_counts(minimum: int = 1, /, **values: object) -> None:
    """Each value must be an integer of at least `minimum`."""
    for name, value in values.items():
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} must be an integer, got {value!r}.")
    check_range(minimum, **values)


def check_flags(**values: object) -> None:
    """Each value must be `True` or `False`; the text 'False' would otherwise count as true."""
    for name, value in values.items():
        if value not in (True, False):
            raise TypeError(f"{name} must be True or False, got {value!r}.")


def check_scalar_reward(algorithm: str, time_step_spec: TimeStep) -> None:
    """The environment's reward must be one number."""
    if getattr(time_step_spec.reward, "shape", None) != ():
        raise ValueError(f"{algorithm} needs a scalar reward, got {time_step_spec.reward}.")
