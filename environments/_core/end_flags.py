"""Reads the flags by which other libraries end an episode."""

import reprlib
from typing import Any

import numpy as np

from ...specs import SpecError

_PLAIN_FLAGS = bool, np.bool_


def end_flag(value: Any, name: str) -> bool:
    """The truth of one flag. Python would take `(False, False)`, `"False"` or 0.5 as true."""
    if type(value) in _PLAIN_FLAGS or value is None:
        return bool(value)
    if isinstance(value, int | float) or hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.size == 1 and array.dtype.kind in "biuf" and array.item() in (0, 1):
            return bool(array.item())
    raise SpecError(name, "one bool", reprlib.repr(value))
