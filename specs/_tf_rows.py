"""Nests of tensors whose first axis is the batch."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from . import nest
from .array_spec import ArraySpec, as_array_specs
from .conform import SpecError
from .nest import Leaf, Nest


def conform_rows(
    specs: Nest, values: Nest, name: str, rows: int, *, keep_integers: bool = False
) -> Nest:
    """`values` as tensors `[rows, ...]` of their specs' dtypes, checked while tracing.

    A tensor's values are not known then, so one whose dtype might not fit is refused. With
    `keep_integers`, an integer tensor for an integer spec stays as it is.
    """
    specs, values = as_array_specs(specs), nest.untracked(values)
    structure = nest.structure(specs)
    try:
        leaves = structure.flatten_up_to(values)
    except ValueError:
        raise SpecError(name, str(structure), str(nest.structure(values))) from None
    pairs = zip(nest.named_leaves(specs, name), leaves, strict=True)
    return structure.unflatten(
        [_conform(spec, leaf, path, rows, keep_integers) for (path, spec), leaf in pairs]
    )


def _conform(spec: ArraySpec, value: Leaf, path: str, rows: int, keep_integers: bool) -> tf.Tensor:
    try:
        tensor = tf.convert_to_tensor(value, dtype_hint=spec.dtype)
    except (TypeError, ValueError):
        raise SpecError(path, f"a {spec.dtype} tensor", repr(value)) from None
    is_kept = keep_integers and tensor.dtype.is_integer and spec.dtype.kind in "iu"
    if tensor.dtype != spec.dtype and not is_kept:
        source = np.dtype(tensor.dtype.as_numpy_dtype)
        if not np.can_cast(source, spec.dtype, "same_kind" if spec.dtype.kind == "f" else "safe"):
            raise SpecError(path, f"dtype {spec.dtype}", f"{source}, which may not fit")
        tensor = tf.cast(tensor, spec.dtype)
    shape = (rows, *spec.shape)
    if not tensor.shape.is_compatible_with(shape):
        raise SpecError(path, f"shape {shape}", f"shape {tensor.shape}")
    return tensor if tensor.shape.is_fully_defined() else tf.ensure_shape(tensor, shape)


def zero_rows(specs: Nest, rows: int) -> Nest:
    """Zeros `[rows, ...]` for each spec."""
    return nest.map_structure(lambda spec: tf.zeros((rows, *spec.shape), spec.dtype), specs)


def require_rows(good: tf.Tensor, path: str, expected: str) -> None:
    """Fails when the graph runs, naming the first row in which the bool `[B]` `good` is not set."""
    row = tf.argmin(tf.cast(good, tf.int32))
    tf.debugging.Assert(tf.reduce_all(good), [f"{path}: expected {expected} in row", row])


def swap_axes(tensor: tf.Tensor) -> tf.Tensor:
    """From `[B, T, ...]` to `[T, B, ...]`, or back."""
    return tf.transpose(tensor, [1, 0, *range(2, tensor.shape.rank)])


def assign_all(variables: Sequence[tf.Variable], values: Sequence[Nest]) -> None:
    """Gives variables a saved state. If any value does not fit, none is assigned."""
    expected, got = ([tuple(x.shape) for x in group] for group in (variables, values))
    if got != expected:
        raise SpecError("state", f"shapes {expected}", f"shapes {got}")
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
