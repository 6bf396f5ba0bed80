"""Checks of shapes and factors for the operations over `[batch, time]` data."""

import numbers
import re

import numpy as np

from ..._runtime import checked_number
from ...specs import Leaf, Nest, nest

Shape = tuple[int | None, ...]


def static_shape(value: Leaf) -> Shape | None:
    """The shape of an array or tensor, with `None` for a size or a rank that is not yet known."""
    return None if getattr(value.shape, "rank", 0) is None else tuple(value.shape)


def batch_time_shape(value: Leaf, name: str) -> Shape:
    """The shape of `value`, which must be `[B, T]`."""
    shape = static_shape(value)
    if shape is not None and len(shape) != 2:
        raise ValueError(
            f"{name} must have rank 2, [batch, time], but has rank {len(shape)}: {list(shape)}."
        )
    return shape or (None, None)


def check_leading(values: Nest, name: str, leading: Shape, source: str) -> None:
    """Checks that every leaf of `values` starts with the axes `leading`, taken from `source`."""
    for path, leaf in nest.named_leaves(values, name):
        shape = static_shape(leaf)
        if shape is None:
            continue
        pairs = zip(shape, leading, strict=False)
        if len(shape) < len(leading) or any(None not in (a, b) and a != b for a, b in pairs):
            in_list = not shape and re.search(r"\[\d+\]$", path)
            hint = " A list or tuple counts as a nest: make it an array." if in_list else ""
            raise ValueError(
                f"{path} must start with the axes of {source}, {list(leading)}, "
                f"but has shape {list(shape)}.{hint}"
            )


def check_factors(maximum: float, /, **factors: Leaf) -> None:
    """Checks that each is one number from 0 to `maximum`. Of a tensor, only the shape is known."""
    for name, factor in factors.items():
        shape = static_shape(factor) if hasattr(factor, "shape") else np.shape(factor)
        if shape:
            raise ValueError(f"{name} must be one number, but has shape {list(shape)}.")
        if isinstance(factor, numbers.Real | np.ndarray):
            checked_number(name, float(factor), 0, maximum)
