"""Learning targets over `[batch, time]` data that never cross the end of an episode."""

import tensorflow as tf

from ..specs.nest import Leaf
from . import shapes
from .compiled import as_batch_time, compiled
from .time_step import StepType
from .trajectory import Trajectory


def generalized_advantages(
    trajectory: Trajectory, values: Leaf, next_values: Leaf, *, gamma: float, lam: float
) -> tf.Tensor:
    """GAE (Schulman et al., 2016), float32 `[B, T]`, and 0 at boundaries.

        δ[t] = r[t] + γ d[t] next_values[t] − values[t]
        A[t] = δ[t] + γ λ d[t] A[t + 1]     (the second term only within an episode and the window)

    An episode that was cut short has d > 0, so it bootstraps from its final observation's value.

    Args:
        trajectory: `[B, T]`.
        values: `[B, T]`, the value of each step's observation.
        next_values: `[B, T]`, the value of the observation that each step led to.
        gamma: The discount factor γ.
        lam: λ, from 0 (one-step errors) to 1 (whole returns).
    """
    next_type = as_batch_time(trajectory.next_step_type, "trajectory.next_step_type", tf.int32)
    named = {
        "trajectory.reward": trajectory.reward,
        "trajectory.discount": trajectory.discount,
        "values": values,
        "next_values": next_values,
    }
    floats = [as_batch_time(value, name, tf.float32) for name, value in named.items()]
    for name, tensor in zip(named, floats, strict=True):
        shapes.check_leading(tensor, name, tuple(next_type.shape), "trajectory.next_step_type")
    return _advantages(next_type, *floats, tf.cast(gamma, tf.float32), tf.cast(lam, tf.float32))


@compiled
def _advantages(
    next_type: tf.Tensor,
    reward: tf.Tensor,
    discount: tf.Tensor,
    values: tf.Tensor,
    next_values: tf.Tensor,
    gamma: tf.Tensor,
    lam: tf.Tensor,
) -> tf.Tensor:
    errors = reward + tf.math.multiply_no_nan(next_values, gamma * discount) - values
    errors = tf.where(tf.equal(next_type, StepType.FIRST), 0.0, errors)
    decay = tf.where(tf.equal(next_type, StepType.MID), gamma * lam * discount, 0.0)
    advantages = tf.scan(
        lambda later, now: now[0] + tf.math.multiply_no_nan(later, now[1]),
        (tf.transpose(errors), tf.transpose(decay)),
        initializer=tf.zeros(tf.shape(errors)[:1]),
        reverse=True,
    )
    return tf.transpose(advantages)
