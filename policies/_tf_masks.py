"""Action masks as tensors."""

import math

import tensorflow as tf

from ..specs import Array, Nest, nest


def flat_mask(mask: Nest) -> tf.Tensor:
    """bool `[B, P]`, from a mask `[B, ...]` or a nest of them."""
    parts = [tf.cast(part, tf.float32) for part in nest.flatten(mask)]
    parts = [
        part if part.shape.rank == 2 else tf.reshape(part, [-1, math.prod(part.shape[1:])])
        for part in parts
    ]
    return (parts[0] if len(parts) == 1 else tf.concat(parts, axis=1)) != 0


def choices(allowed: tf.Tensor, columns: Array | None) -> tf.Tensor:
    """Whether each element has an allowed value: `[B, K]` by `mask_columns`, or `[B]` for one."""
    if columns is None or len(columns) == 1:
        return tf.reduce_any(allowed, 1)
    return tf.reduce_max(tf.gather(tf.cast(allowed, tf.float32), columns, axis=1), axis=2) > 0


def rows_with_choice(allowed: tf.Tensor, columns: Array | None) -> tf.Tensor:
    """bool `[B]`: whether every element has an allowed value."""
    each = choices(allowed, columns)
    return each if each.shape.rank == 1 else tf.reduce_all(each, 1)
