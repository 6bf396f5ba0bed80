"""The losses of the agents, as pure functions of tensors.

All share these conventions:

* Each argument holds one number for each step, `[N]`, unless its function says otherwise.
  Arguments of different shapes are refused, since broadcasting them would give a wrong loss.
* A loss is a scalar: the mean over the steps, or over those where `mask` is not 0.
* A target carries no gradient. Its `discount` is the whole factor on the next value, γ included.
"""

import math
from typing import NamedTuple, Protocol

import tensorflow as tf

from ..policies.distributions import FORBIDDEN
from ..specs import Nest
from ..trajectories.masks import masked_mean

__all__ = [
    "PPOBatch",
    "PPOLoss",
    "advantage_learning_target",
    "advantage_weight",
    "approx_kl",
    "clipped_surrogate_loss",
    "expectile_loss",
    "huber_loss",
    "ppo_loss",
    "q_learning_target",
    "soft_value",
    "td_target",
    "temperature_loss",
    "value_of",
]


class PPOBatch(NamedTuple):
    """One minibatch of N steps, and what PPO's networks make of it with their present weights.

    Gradients reach the networks through `features`, `hidden`, `parameters`, `log_ratio`, `value`
    and `entropy`.

    Attributes:
        observation: `[N, ...]`, as the environment gave it.
        action: `[N, ...]`, as the environment took it.
        reward: That of the step, clipped or scaled if the agent does so.
        features: `[N, F]`, from the actor's encoder.
        hidden: `[N, H]`, from the actor's torso.
        parameters: `[N, P]`, of the action's distribution, such as logits.
        log_ratio: The log of the action's present probability over that before the update.
        advantage: Standardised within the minibatch.
        raw_advantage: In the units of `reward`.
        value: The critic's estimate.
        value_target: What the critic should have estimated.
        entropy: That of the action's distribution.
        mask: 1 for a step, and 0 for a boundary or padding, which no loss may count.
        clip_range: A scalar: the agent's setting at this point of its schedule.
        value_coefficient: Likewise.
        entropy_coefficient: Likewise.
    """

    observation: Nest
    action: Nest
    reward: tf.Tensor
    features: tf.Tensor
    hidden: tf.Tensor
    parameters: tf.Tensor
    log_ratio: tf.Tensor
    advantage: tf.Tensor
    raw_advantage: tf.Tensor
    value: tf.Tensor
    value_target: tf.Tensor
    entropy: tf.Tensor
    mask: tf.Tensor
    clip_range: tf.Tensor
    value_coefficient: tf.Tensor
    entropy_coefficient: tf.Tensor


class PPOLoss(Protocol):
    """Returns the scalar to minimise, and any scalars to log by name.

    A loss with weights of its own must be a Keras layer. The agent then trains and saves them.
    """

    def __call__(self, batch: PPOBatch, /) -> tuple[tf.Tensor, dict[str, tf.Tensor]]: ...


def ppo_loss(batch: PPOBatch) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
    """L = L_clip + c₁ (V − V_target)² − c₂ H (Schulman et al., 2017, equation 9)."""
    mask = batch.mask
    _check_shapes(value=batch.value, value_target=batch.value_target, mask=mask)
    policy_loss = clipped_surrogate_loss(batch.log_ratio, batch.advantage, batch.clip_range, mask)
    value_loss = masked_mean(tf.square(batch.value - batch.value_target), mask)
    entropy = masked_mean(batch.entropy, mask)
    loss = policy_loss + batch.value_coefficient * value_loss - batch.entropy_coefficient * entropy

    ratio = tf.exp(batch.log_ratio)
    is_clipped = (ratio < 1 - batch.clip_range) | (ratio > 1 + batch.clip_range)
    return loss, {
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        "approx_kl": approx_kl(batch.log_ratio, mask),
        "clip_fraction": masked_mean(tf.cast(is_clipped, tf.float32), mask),
    }


def clipped_surrogate_loss(
    log_ratio: tf.Tensor, advantage: tf.Tensor, clip_range: tf.Tensor | float, mask: tf.Tensor
) -> tf.Tensor:
    """L_clip = −min(r A, clip(r, 1 − ε, 1 + ε) A) (Schulman et al., 2017, equation 7)."""
    _check_shapes(log_ratio=log_ratio, advantage=advantage, mask=mask)
    ratio = tf.exp(log_ratio)
    clipped = tf.clip_by_value(ratio, 1 - clip_range, 1 + clip_range)
    return -masked_mean(tf.minimum(ratio * advantage, clipped * advantage), mask)


def approx_kl(log_ratio: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """KL(old ‖ new) ≈ r − 1 − log r, from actions of the old policy (Schulman, 2020)."""
    _check_shapes(log_ratio=log_ratio, mask=mask)
    return masked_mean(tf.exp(log_ratio) - 1 - log_ratio, mask)


def td_target(reward: tf.Tensor, discount: tf.Tensor, next_value: tf.Tensor) -> tf.Tensor:
    """y = r + d V(s') (Sutton, 1988)."""
    _check_shapes(reward=reward, discount=discount, next_value=next_value)
    return tf.stop_gradient(reward + discount * next_value)


def q_learning_target(
    reward: tf.Tensor, discount: tf.Tensor, next_q: tf.Tensor, choosing_q: tf.Tensor
) -> tf.Tensor:
    """y = r + d Q(s', argmaxₐ Q_choosing(s', a)) (van Hasselt et al., 2016).

    Both sets of action values are `[N, actions]`. Where they are the same, this is the target of
    Mnih et al. (2015). A state whose actions are all `FORBIDDEN` has the value 0.
    """
    _check_shapes(next_q=next_q, choosing_q=choosing_q)
    next_value = value_of(next_q, tf.argmax(choosing_q, axis=1))
    return td_target(reward, discount, tf.where(next_value > FORBIDDEN / 2, next_value, 0.0))


def advantage_learning_target(
    target: tf.Tensor, q: tf.Tensor, action: tf.Tensor, coefficient: float
) -> tf.Tensor:
    """y − α (maxₐ Q(s, a) − Q(s, a)), from Q-learning's y (Bellemare et al., 2016).

    `q` is `[N, actions]`. An action that is `FORBIDDEN` keeps its y.
    """
    taken = value_of(q, action)
    _check_shapes(target=target, action=action)
    gap = tf.where(taken > FORBIDDEN / 2, tf.reduce_max(q, axis=1) - taken, 0.0)
    return tf.stop_gradient(target - coefficient * gap)


def value_of(q: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """Q(s, a), from action values `[N, actions]` and each row's action, counted from 0."""
    _check_shapes(q=q[:, 0], action=action)
    return tf.reduce_sum(tf.one_hot(action, q.shape[1]) * q, axis=1)


def huber_loss(error: tf.Tensor, weight: tf.Tensor, delta: float) -> tf.Tensor:
    """L = w e² / 2 where |e| ≤ δ, and w δ (|e| − δ / 2) beyond (Huber, 1964)."""
    _check_shapes(error=error, weight=weight)
    clipped = tf.clip_by_value(error, -delta, delta)
    return tf.reduce_mean(weight * clipped * (error - clipped / 2))


def soft_value(q: tf.Tensor, log_probability: tf.Tensor, temperature: tf.Tensor) -> tf.Tensor:
    """V(s) = minᵢ Qᵢ(s, a) − α log π(a | s), for a sampled a (Haarnoja et al., 2018, equation 3).

    `q` is `[critics, N]`. SAC's actor minimises the mean of −V.
    """
    least = tf.reduce_min(q, axis=0)
    _check_shapes(q=least, log_probability=log_probability)
    return least - temperature * log_probability


def temperature_loss(
    log_temperature: tf.Tensor, entropy: tf.Tensor, target_entropy: float
) -> tf.Tensor:
    """L = log α (H − H_target), of scalars (Haarnoja et al., 2018, equation 18, in log α)."""
    return log_temperature * (tf.stop_gradient(entropy) - target_entropy)


def expectile_loss(error: tf.Tensor, weight: tf.Tensor, expectile: float) -> tf.Tensor:
    """L = w |τ − 1(u < 0)| u², for u = Q − V (Kostrikov et al., 2022, equation 5)."""
    _check_shapes(error=error, weight=weight)
    return tf.reduce_mean(weight * tf.where(error < 0, 1 - expectile, expectile) * tf.square(error))


def advantage_weight(advantage: tf.Tensor, beta: float, most: float = 100.0) -> tf.Tensor:
    """w = min(exp(β A / σ), 100), without a gradient (Kostrikov et al., 2022, equation 7).

    σ is the root mean square of the N advantages, so that β does not depend on the rewards' units.
    """
    advantage = tf.stop_gradient(advantage)
    standard = tf.math.divide_no_nan(advantage, tf.sqrt(tf.reduce_mean(tf.square(advantage))))
    return tf.exp(tf.minimum(beta * standard, math.log(most)))


def _check_shapes(**tensors: tf.Tensor) -> None:
    (first, shape), *others = ((name, tf.TensorShape(x.shape)) for name, x in tensors.items())
    for name, other in others:
        if not shape.is_compatible_with(other):
            raise ValueError(f"{first} has shape {shape}, so {name} must too, but it has {other}.")
