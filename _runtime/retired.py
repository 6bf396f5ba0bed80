"""Released spellings of the argument checks. Only `_moved.toml` refers to them."""

import functools
import math

from .arguments import checked_count, checked_number

checked_probability = functools.partial(checked_number, low=0, high=1)


def check_counts(minimum: int = 1, /, **values: object) -> None:
    for name, value in values.items():
        checked_count(name, value, minimum)


def check_range(low: float, high: float = math.inf, /, **values: object) -> None:
    for name, value in values.items():
        checked_number(name, value, low, high)
