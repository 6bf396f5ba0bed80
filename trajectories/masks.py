"""Masks over `[batch, time]` data, and statistics of what a mask keeps."""

import sys
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..specs import Leaf, Nest, nest
from ..specs._array_ops import align
from ._tensors.compiled import as_batch_time, as_leading, compiled
from ._tensors.shapes import batch_time_shape
from .time_step import StepType, TimeStep

__all__ = [
    "episode_segments",
    "make_attention_mask",
    "make_timestep_mask",
    "masked_mean",
    "masked_normalize",
    "masked_variance",
]


def make_timestep_mask(
    batched_next_time_step: TimeStep, allow_partial_episodes: bool = False
) -> tf.Tensor:
    """Marks the steps that a loss should count.

        next step type     MID  LAST  FIRST  MID  MID
        whole episodes      1    1      0     0    0
        partial episodes    1    1      0     1    1

    Args:
        batched_next_time_step: What each action led to, `[B, T]`. Only `step_type` is read.
        allow_partial_episodes: Whether to keep the steps after a row's final LAST, whose episode
            goes on beyond the window. Learners that bootstrap from a value should.

    Returns:
        float32 `[B, T]`. Boundaries, where the next step is FIRST, are always 0.
    """
    name = "batched_next_time_step.step_type"
    next_type = as_batch_time(batched_next_time_step.step_type, name, tf.int32)
    return _timestep_mask(next_type, allow_partial=bool(allow_partial_episodes))


@compiled
def _timestep_mask(next_type: tf.Tensor, *, allow_partial: bool) -> tf.Tensor:
    keep = tf.not_equal(next_type, StepType.FIRST)
    if not allow_partial:
        time = tf.range(tf.shape(next_type)[1])
        ends = tf.where(tf.equal(next_type, StepType.LAST), time, -1)
        keep &= time <= tf.reduce_max(ends, axis=1, keepdims=True)
    return tf.cast(keep, tf.float32)


def episode_segments(batched_next_time_step: TimeStep) -> tuple[tf.Tensor, tf.Tensor]:
    """Numbers the episodes in each row, and the steps in each episode.

        next step type   MID  LAST  FIRST  MID  MID
        segment ids       1    1      0     2    2
        positions         0    1      0     0    1

    Args:
        batched_next_time_step: What each action led to, `[B, T]`. Only `step_type` is read.

    Returns:
        The segment ids and the positions, int32 `[B, T]`, both 0 at boundaries. An episode that
        began before the window counts its positions from the window's edge.
    """
    given = batched_next_time_step  # A trajectory's step types would be off by one.
    if hasattr(given, "next_step_type") or not hasattr(given, "step_type"):
        kind = type(given).__name__
        raise TypeError(f"Expected a TimeStep, such as unroll.next_time_step, got {kind}.")
    name = "batched_next_time_step.step_type"
    return _segments(as_batch_time(given.step_type, name, tf.int32))


@compiled
def _segments(next_type: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    rows, length = tf.unstack(tf.shape(next_type))
    real, goes_on = tf.not_equal(next_type, StepType.FIRST), tf.equal(next_type, StepType.MID)
    follows = tf.concat([tf.zeros_like(goes_on[:, :1]), goes_on[:, :-1]], axis=1)
    starts, keep = tf.cast(real & ~follows, tf.int32), tf.cast(real, tf.int32)
    ids, time = tf.cumsum(starts, axis=1), tf.range(length)
    slots = ids + (length + 1) * tf.range(rows)[:, None]  # A number for each segment in the batch.
    start_times = tf.math.unsorted_segment_sum(starts * time, slots, rows * (length + 1))
    positions = tf.ensure_shape(time - tf.gather(start_times, slots), next_type.shape)
    return keep * ids, keep * positions


def make_attention_mask(segment_ids: Leaf) -> tf.Tensor:
    """Lets each step attend to itself and to the earlier steps of its segment.

    A step with id 0 attends to itself alone, so that no softmax is over nothing.

    Args:
        segment_ids: Integers `[B, T]`, from `episode_segments` or `pack_episodes`, or a
            `keras.Input` for them.

    Returns:
        Bool `[B, T, T]`, by query and then key: the `attention_mask` of `MultiHeadAttention`.
    """
    keras = sys.modules.get("keras")
    is_symbolic = keras is not None and isinstance(segment_ids, keras.KerasTensor)
    ids = segment_ids if is_symbolic else as_batch_time(segment_ids, "segment_ids")
    batch_time_shape(ids, "segment_ids")
    if not (dtype := tf.as_dtype(ids.dtype)).is_integer:  # A loss mask would join the episodes.
        raise ValueError(f"segment_ids must be integers, got {dtype.name}.")
    return _attention_mask(ids, keras.ops) if keras and is_symbolic else _compiled_attention(ids)


def _attention_mask(ids: Leaf, ops: Any = tf) -> Leaf:
    time = ops.cumsum(ops.ones_like(ids, dtype="int32"), axis=1)
    query, key, now, then = (ops.expand_dims(x, axis) for x in (ids, time) for axis in (2, 1))
    together = ops.equal(query, key) & ops.not_equal(query, 0)
    return (together & (now > then)) | ops.equal(now, then)


_compiled_attention = compiled(_attention_mask)


def masked_mean(values: Nest, mask: Leaf) -> Nest:
    """The mean over the entries where `mask` is not 0; it is 0 if there are none.

    What the mask leaves out, NaN included, reaches neither the result nor its gradient.

    Args:
        values: A nest whose leaves start with the axes of `mask`. All but float64 become float32.
        mask: Bool or numeric, usually `[B, T]`.

    Returns:
        The nest without the axes of `mask`: `[B, T]` gives a scalar and `[B, T, F]` gives `[F]`.
    """
    return _masked(_mean, values, mask)


def masked_variance(values: Nest, mask: Leaf) -> Nest:
    """The mean squared deviation from `masked_mean`, which see."""
    return _masked(lambda leaf, keep: _mean(tf.square(_centred(leaf, keep)), keep), values, mask)


def masked_normalize(values: Nest, mask: Leaf, *, epsilon: float = 1e-8) -> Nest:
    """`(values − mean) / sqrt(variance + epsilon)` where `mask` is set, and 0 elsewhere."""

    def normalize(leaf: tf.Tensor, keep: tf.Tensor) -> tf.Tensor:
        centred = _centred(leaf, keep)
        return centred * tf.math.rsqrt(_mean(tf.square(centred), keep) + epsilon)

    return _masked(normalize, values, mask)


def _masked(function: Callable[[Leaf, Leaf], tf.Tensor], values: Nest, mask: Leaf) -> Nest:
    keep = tf.cast(mask, tf.bool)
    if keep.shape.rank is None:
        raise ValueError("The rank of mask must be known while tracing: use tf.ensure_shape.")

    def apply(leaf: tf.Tensor) -> tf.Tensor:
        # Sums in half precision overflow, and integers have no mean.
        return function(leaf if leaf.dtype == tf.float64 else tf.cast(leaf, tf.float32), keep)

    return nest.map_structure(apply, as_leading(values, "values", keep, "mask"))


def _kept(leaf: tf.Tensor, keep: tf.Tensor) -> tf.Tensor:
    return tf.where(align(keep, leaf), leaf, tf.zeros((), leaf.dtype))


def _mean(leaf: tf.Tensor, keep: tf.Tensor) -> tf.Tensor:
    total = tf.reduce_sum(_kept(leaf, keep), axis=list(range(keep.shape.rank)))
    return total / tf.cast(tf.maximum(tf.reduce_sum(tf.cast(keep, tf.int32)), 1), leaf.dtype)


def _centred(leaf: tf.Tensor, keep: tf.Tensor) -> tf.Tensor:
    return _kept(leaf - _mean(leaf, keep), keep)
