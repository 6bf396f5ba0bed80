"""Gives each observer its own copy of a step, so that none can change what others see."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from .._runtime.read_only import READ_ONLY
from ..specs import Nest, nest

T = TypeVar("T")

_SCALARS = frozenset(np.dtype(code).type for code in np.typecodes["All"] if code not in "OV")
_record = tuple.__new__


def needs_copy(observer: object) -> bool:
    """Whether an observer might change what it is given."""
    return type(observer) not in READ_ONLY


def paired(observers: Iterable[T]) -> list[tuple[T, bool]]:
    """Each observer with its `needs_copy`, for a loop that cannot ask on every step."""
    return [(observer, needs_copy(observer)) for observer in observers]


def own_copy(step: Nest) -> Any:
    """New containers and arrays. Tensors and scalars cannot change, and stay as they are."""
    kind = type(step)
    if kind is dict:
        return {key: x if type(x) in _SCALARS else own_copy(x) for key, x in step.items()}
    if kind is tuple or (isinstance(step, tuple) and hasattr(kind, "_fields")):
        # Inline, as a call for each field would cost more than the copies.
        fields = [
            x if type(x) in _SCALARS else x.copy() if type(x) is np.ndarray else own_copy(x)
            for x in step
        ]
        return _record(kind, fields)
    return _own_leaf(step) if kind is np.ndarray else nest.map_structure(_own_leaf, step)


def _own_leaf(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf
