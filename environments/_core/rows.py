"""Masks of rows, for logic that is written once for one environment and for a batch.

A mask is a bool array of the *outer shape*: `[B]` on a batch, and a scalar otherwise.
"""

import numpy as np

from ...specs import Array, Leaf, Nest, _array_ops


def check_row_mask(rows: Array, batch_size: int) -> Array:
    """The `rows` argument of `step_rows` or `reset_rows`, as a bool `[B]` array."""
    mask = np.asarray(rows)
    if mask.dtype != bool or mask.shape != (batch_size,):
        raise ValueError(
            f"rows must be a bool mask of shape ({batch_size},), got {mask.dtype} {mask.shape}."
        )
    return mask


def some(rows: Leaf) -> bool:
    """`rows.any()`, but quick for a scalar."""
    return bool(rows.any() if rows.ndim else rows)


def every(rows: Leaf) -> bool:
    """`rows.all()`, but quick for a scalar."""
    return bool(rows.all() if rows.ndim else rows)


def choose(rows: Leaf, then: Nest, otherwise: Nest) -> Nest:
    """`then` in `rows` and `otherwise` elsewhere. Only `then` may lack the outer axes."""
    if not rows.ndim:
        return then if rows else otherwise
    return _array_ops.select(rows, then, otherwise)
