"""Masks over `[batch, time]` data, and statistics of what a mask keeps."""

import tensorflow as tf

from ..specs.nest import Leaf
from .compiled import as_batch_time, compiled
from .time_step import StepType, TimeStep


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


def masked_mean(values: Leaf, mask: Leaf) -> tf.Tensor:
    """The mean of `values` where `mask`, of the same shape, is set; 0 if it is set nowhere."""
    keep = tf.cast(mask, tf.bool)
    total = tf.reduce_sum(tf.where(keep, values, tf.zeros_like(values)))
    return total / tf.maximum(tf.reduce_sum(tf.cast(keep, total.dtype)), 1)


def masked_normalize(values: Leaf, mask: Leaf, epsilon: float = 1e-8) -> tf.Tensor:
    """`values` shifted and scaled to mean 0 and variance 1 where `mask` is set, and 0 elsewhere."""
    centred = tf.where(tf.cast(mask, tf.bool), values - masked_mean(values, mask), 0)
    return centred * tf.math.rsqrt(masked_mean(tf.square(centred), mask) + epsilon)
