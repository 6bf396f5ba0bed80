"""Learning targets over `[batch, time]` data that never cross the end of an episode.

All share these conventions:

* `values` holds the value of each step's observation, and `next_values` that of the observation it
  led to. An episode that terminated has discount d = 0, which drops its final value. One that was
  truncated has d > 0 and bootstraps from it, and so does one that runs past the window's edge.
* In the recurrences, a term in `[t + 1]` counts only within one episode and the window.
* Results are 0 at boundaries. Nothing, not even a NaN, passes from one episode to another.
* Rewards may be nests of `[B, T, ...]`; values and results then have the same form. Results are
  float32, or float64 for float64 rewards. Being targets, they carry no gradient.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from ..specs import Leaf, Nest, nest
from ..specs._array_ops import align
from ..specs._tf_rows import swap_axes
from ._tensors.compiled import as_batch_time, as_leading, as_tensor, compiled
from ._tensors.shapes import check_factors
from .time_step import StepType
from .trajectory import Trajectory

__all__ = [
    "VTrace",
    "discounted_returns",
    "generalized_advantages",
    "lambda_returns",
    "retrace",
    "vtrace",
]


class VTrace(NamedTuple):
    """Targets for the value function, and advantages for the policy gradient."""

    targets: Nest
    advantages: Nest


def discounted_returns(trajectory: Trajectory, next_values: Nest = None, *, gamma: float) -> Nest:
    """G[t] = r[t] + γ d[t] G[t + 1].

    Where an episode is truncated, by a time limit or the window, `next_values` stands in for the
    rest of its return; without them the rest is 0.
    """
    if next_values is None:
        next_values = nest.map_structure(tf.zeros_like, trajectory.reward)
    return lambda_returns(trajectory, next_values, gamma=gamma, lam=1.0)


def lambda_returns(trajectory: Trajectory, next_values: Nest, *, gamma: float, lam: float) -> Nest:
    """G[t] = r[t] + γ d[t] ((1 − λ) next_values[t] + λ G[t + 1]) (Sutton and Barto, 12.1).

    Where there is no G[t + 1], `next_values[t]` takes the whole weight.
    """
    results = _estimate(_lambda_returns, trajectory, gamma, lam, {"next_values": next_values})
    return nest.pack_as(trajectory.reward, results)


def generalized_advantages(
    trajectory: Trajectory, values: Nest, next_values: Nest, *, gamma: float, lam: float
) -> Nest:
    """GAE (Schulman et al., 2016).

    δ[t] = r[t] + γ d[t] next_values[t] − values[t]
    A[t] = δ[t] + γ d[t] λ A[t + 1]
    """
    named = {"values": values, "next_values": next_values}
    return nest.pack_as(trajectory.reward, _estimate(_advantages, trajectory, gamma, lam, named))


def vtrace(
    trajectory: Trajectory,
    values: Nest,
    next_values: Nest,
    log_ratios: Leaf,
    *,
    gamma: float,
    lam: float = 1.0,
    max_rho: float = 1.0,
    max_c: float = 1.0,
) -> VTrace:
    """V-trace (Espeholt et al., 2018), which corrects for actions of an older policy.

        rho[t] = min(max_rho, ratio[t]),  c[t] = λ min(max_c, ratio[t]),  δ as in GAE
        e[t]   = rho[t] δ[t] + γ d[t] c[t] e[t + 1]
        targets[t]    = values[t] + e[t]
        advantages[t] = rho[t] (δ[t] + γ d[t] λ e[t + 1])

    `log_ratios`, `[B, T]`, is each action's log-probability now less that when it was taken.
    """
    check_factors(math.inf, max_rho=max_rho, max_c=max_c)
    log_ratios = _as_log_ratios(log_ratios, trajectory)
    named = {"values": values, "next_values": next_values}
    results = _estimate(_vtrace, trajectory, gamma, lam, named, log_ratios, max_rho, max_c)
    return VTrace(*(nest.pack_as(trajectory.reward, part) for part in zip(*results, strict=True)))


def retrace(
    trajectory: Trajectory,
    q_values: Nest,
    next_values: Nest,
    log_ratios: Leaf,
    *,
    gamma: float,
    lam: float = 1.0,
    max_c: float = 1.0,
) -> Nest:
    """Retrace (Munos et al., 2016): targets for Q, from the actions of any policy.

        c[t] = λ min(max_c, ratio[t])
        G[t] = r[t] + γ d[t] (next_values[t] + c[t + 1] (G[t + 1] − q_values[t + 1]))

    `q_values` are those of the actions taken, and `next_values` the target policy's expected Q at
    the observations that they led to. `log_ratios` are as in `vtrace`; −∞ cuts the trace.
    """
    check_factors(math.inf, max_c=max_c)
    log_ratios = _as_log_ratios(log_ratios, trajectory)
    named = {"q_values": q_values, "next_values": next_values}
    results = _estimate(_retrace, trajectory, gamma, lam, named, log_ratios, max_c)
    return nest.pack_as(trajectory.reward, results)


def _as_log_ratios(log_ratios: Leaf, trajectory: Trajectory) -> tf.Tensor:
    tensor = as_batch_time(log_ratios, "log_ratios")
    as_leading(tensor, "log_ratios", tf.convert_to_tensor(trajectory.step_type), "trajectory")
    return tensor


def _estimate(
    kernel: Callable[..., Nest],
    trajectory: Trajectory,
    gamma: float,
    lam: float,
    like_reward: dict[str, Nest],
    *others: Leaf,
) -> list[Nest]:
    """Checks the arguments, and calls `kernel` for each leaf of the reward."""
    check_factors(1, gamma=gamma, lam=lam)
    source = "trajectory.step_type"
    step_type = as_batch_time(trajectory.step_type, source, tf.int32)
    next_type = as_batch_time(trajectory.next_step_type, "trajectory.next_step_type", tf.int32)
    discount = as_batch_time(trajectory.discount, "trajectory.discount")
    as_leading(next_type, "trajectory.next_step_type", step_type, source)
    as_leading(discount, "trajectory.discount", step_type, source)
    rewards = as_leading(trajectory.reward, "trajectory.reward", step_type, source)
    columns = [_like_reward(value, name, rewards) for name, value in like_reward.items()]

    results = []
    for reward, *values in zip(nest.flatten(rewards), *columns, strict=True):
        dtype = tf.float64 if reward.dtype == tf.float64 else tf.float32
        floats = [
            tf.stop_gradient(tf.cast(tf.convert_to_tensor(x, dtype_hint=dtype), dtype))
            for x in (discount, gamma, lam, reward, *values, *others)
        ]
        results.append(kernel(step_type, next_type, *floats))
    return results


def _like_reward(value: Nest, name: str, rewards: Nest) -> list[tf.Tensor]:
    try:
        leaves = nest.structure(rewards).flatten_up_to(value)
    except ValueError:
        raise ValueError(f"{name} must have the structure of trajectory.reward.") from None
    tensors = [as_tensor(leaf, name) for leaf in leaves]
    for tensor, (path, reward) in zip(tensors, nest.named_leaves(rewards, ""), strict=True):
        if not tensor.shape.is_compatible_with(reward.shape):
            raise ValueError(
                f"{name}{path} must have the shape of trajectory.reward{path}, "
                f"{list(reward.shape)}, but has {list(tensor.shape)}."
            )
        as_leading(tensor, name + path, reward, "trajectory.reward")
    return tensors


class _Window:
    """Where the episodes of a window lie, as tensors that broadcast against a reward."""

    def __init__(
        self, step_type: tf.Tensor, next_type: tf.Tensor, discount: tf.Tensor, reward: tf.Tensor
    ) -> None:
        followed = _next(tf.equal(step_type, StepType.MID))
        self.real = align(tf.not_equal(next_type, StepType.FIRST), reward)
        self.continues = align(tf.equal(next_type, StepType.MID) & followed, reward)
        self.discount = align(discount, reward)

    def errors(self, reward: tf.Tensor, values: tf.Tensor, next_values: tf.Tensor) -> tf.Tensor:
        """The one-step errors δ."""
        return reward + _scale(self.discount, next_values) - values

    def on_steps(self, value: tf.Tensor) -> tf.Tensor:
        """`value`, with 0 at boundaries."""
        return tf.where(self.real, value, tf.zeros((), value.dtype))

    def onward(self, weight: tf.Tensor) -> tf.Tensor:
        """γ d[t] `weight` where step t + 1 belongs to the same episode, and 0 elsewhere."""
        return tf.where(self.continues, self.discount * weight, tf.zeros((), weight.dtype))

    def accumulate(self, terms: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        """x[t] = terms[t] + onward(weight)[t] x[t + 1]."""
        sums = tf.scan(
            lambda later, now: now[0] + _scale(now[1], later),
            (swap_axes(self.on_steps(terms)), swap_axes(self.onward(weight))),
            initializer=tf.zeros_like(terms[:, 0]),
            reverse=True,
        )
        return swap_axes(sums)


def _scale(factor: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """The product, which is 0 where `factor` is, even if `value` is not finite."""
    return tf.math.multiply_no_nan(value, factor)


def _next(value: tf.Tensor) -> tf.Tensor:
    """`value[:, t + 1]`, and zero past the window's edge."""
    return tf.concat([value[:, 1:], tf.zeros_like(value[:, :1])], axis=1)


@compiled
def _lambda_returns(*tensors: tf.Tensor) -> tf.Tensor:
    step_type, next_type, discount, gamma, lam, reward, next_values = tensors
    window = _Window(step_type, next_type, gamma * discount, reward)
    bootstrap = window.discount * tf.where(window.continues, 1 - lam, tf.ones_like(lam))
    return window.accumulate(reward + _scale(bootstrap, next_values), lam)


@compiled
def _advantages(*tensors: tf.Tensor) -> tf.Tensor:
    step_type, next_type, discount, gamma, lam, reward, values, next_values = tensors
    window = _Window(step_type, next_type, gamma * discount, reward)
    return window.accumulate(window.errors(reward, values, next_values), lam)


@compiled
def _vtrace(*tensors: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    step_type, next_type, discount, gamma, lam, reward, values, next_values = tensors[:8]
    log_ratios, max_rho, max_c = tensors[8:]
    window = _Window(step_type, next_type, gamma * discount, reward)
    ratio = align(tf.exp(log_ratios), reward)
    rho, errors = tf.minimum(max_rho, ratio), window.errors(reward, values, next_values)
    corrections = window.accumulate(rho * errors, lam * tf.minimum(max_c, ratio))
    advantages = rho * (errors + _scale(window.onward(lam), _next(corrections)))
    return window.on_steps(values + corrections), window.on_steps(advantages)


@compiled
def _retrace(*tensors: tf.Tensor) -> tf.Tensor:
    step_type, next_type, discount, gamma, lam, reward, q_values, next_values = tensors[:8]
    log_ratios, max_c = tensors[8:]
    window = _Window(step_type, next_type, gamma * discount, reward)
    next_c = _next(_scale(lam, tf.minimum(max_c, align(tf.exp(log_ratios), reward))))
    bootstrap = _scale(window.discount, next_values) - _scale(
        window.onward(next_c), _next(q_values)
    )
    return window.accumulate(reward + bootstrap, next_c)
