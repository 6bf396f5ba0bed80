"""Masks over `[batch, time]` data, and statistics of what a mask keeps."""

from collections.abc import Callable

import tensorflow as tf

from ..specs import Leaf, Nest, nest
from ..specs._array_ops import align
from ._tensors.compiled import as_batch_time, as_leading, compiled
from .time_step import StepType, TimeStep

__all__ = ["make_timestep_mask", "masked_mean", "masked_normalize", "masked_variance"]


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
