"""The spec of several arrays laid end to end."""

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from ...specs import ArraySpec, BoundedArraySpec, Leaf, array_spec


def flat_spec(specs: Sequence[Leaf], dtype: npt.DTypeLike | None, name: str) -> ArraySpec:
    """A vector's spec, bounded if all `specs` are. `dtype=None` takes one that holds them all."""
    if not specs or any(spec.dtype.kind not in "biuf" for spec in specs):
        raise ValueError(f"Flattening needs one or more numeric arrays, got {list(specs)}.")
    dtype = np.result_type(*[spec.dtype for spec in specs]) if dtype is None else np.dtype(dtype)
    shape = (sum(math.prod(spec.shape) for spec in specs),)
    if not all(map(array_spec.is_bounded, specs)):
        return ArraySpec(shape, dtype, name)

    def joined(bound: str) -> Leaf:
        parts = [np.broadcast_to(getattr(spec, bound), spec.shape) for spec in specs]
        values = np.concatenate(parts, axis=None)
        if dtype.kind != "f":
            return values
        return np.clip(values.astype(np.float64), *array_spec.dtype_limits(dtype))

    return BoundedArraySpec(shape, dtype, joined("minimum"), joined("maximum"), name)
