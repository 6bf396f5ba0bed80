"""Masks of rows, for logic that is written once for one environment and for a batch.

A mask is a bool array of the *outer shape*: `[B]` on a batch, and a scalar otherwise.
"""

import operator
from collections.abc import Sequence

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


def row_seeds(seed: int | Sequence[int], batch_size: int) -> list[int]:
    """A seed for each row: those given, or `seed + i` for row i."""
    if not isinstance(seed, Sequence) and not np.ndim(seed):
        return [operator.index(seed) + row for row in range(batch_size)]
    seeds = [operator.index(one) for one in np.ravel(np.array(seed, object))]
    if len(seeds) != batch_size:
        raise ValueError(f"Expected one seed, or one for each of {batch_size} rows, got {seed}.")
    return seeds


def some(rows: Leaf) -> bool:
    """`rows.any()`, but quicker."""
    return bool(np.count_nonzero(rows) if rows.ndim else rows)


def every(rows: Leaf) -> bool:
    """`rows.all()`, but quick for a scalar."""
    return bool(rows.all() if rows.ndim else rows)


def choose(rows: Leaf, then: Nest, otherwise: Nest) -> Nest:
    """`then` in `rows` and `otherwise` elsewhere. Only `then` may lack the outer axes."""
    if not rows.ndim:
        return then if rows else otherwise
    return _array_ops.select(rows, then, otherwise)
