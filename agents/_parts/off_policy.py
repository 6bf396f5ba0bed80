"""What off-policy agents share: replay, and a compiled loop of gradient steps over it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ..._runtime import checked_count, checked_number
from ..._runtime.arguments import MAX_COUNT
from ..._runtime.memory import require_memory
from ..._runtime.xla import compiled
from ...policies.py_policy import PyPolicy
from ...replay_buffers.replay_buffer import ReplayBuffer
from ...specs import Nest, nest
from ...specs.array_spec import num_bytes
from ...trajectories import Unroll

_MIN_PRIORITY = 1e-6
_MAX_SAMPLE_BYTES = 2**28
"""One compiled call takes as many minibatches as fit in this; with images that may be few."""


class Minibatch(NamedTuple):
    """N transitions of up to n steps, as `[N, ...]`.

    Attributes:
        observation: Where each starts.
        action: The first action.
        reward: The discounted sum over the steps.
        discount: The whole factor, γ included, on the value of `next_observation`.
        next_observation: Where each ends.
        weight: Importance weights, all 1 without priorities.
        noise: Whatever random numbers the agent asked for.
    """

    observation: Nest
    action: Nest
    reward: tf.Tensor
    discount: tf.Tensor
    next_observation: Nest
    weight: tf.Tensor
    noise: Nest


GradientStep = Callable[[Minibatch], tuple[dict[str, tf.Tensor], tf.Tensor]]
"""Updates an agent, and returns scalar metrics and each transition's error, `[N]`."""


class ReplayLearner:
    """Stores each unroll, then takes gradient steps on minibatches from all that is stored.

    See `DQNAgent` for the settings. `draw_noise` is given the axes `[K, N]` of K minibatches.
    """

    def __init__(
        self,
        policy: PyPolicy,
        gradient_step: GradientStep,
        *,
        draw_noise: Callable[[tuple[int, int]], Nest] = lambda outer: (),
        replay_capacity: int,
        priority_exponent: float,
        learning_starts: int,
        batch_size: int,
        gradient_steps: int,
        gamma: float,
        n_steps: int,
        jit_compile: bool,
        seed: int,
        clip_rewards: bool = False,
    ) -> None:
        self._gamma = checked_number("gamma", gamma, 0, 1)
        self._n_steps = checked_count("n_steps", n_steps, maximum=MAX_COUNT)
        self._prioritised = checked_number("priority_exponent", priority_exponent, 0, 1) > 0
        self._learning_starts = checked_count("learning_starts", learning_starts)
        batch_size = checked_count("batch_size", batch_size)
        gradient_steps = checked_count("gradient_steps", gradient_steps, maximum=MAX_COUNT)
        replay_capacity = checked_count("replay_capacity", replay_capacity)
        if self._learning_starts > replay_capacity // 2:
            raise ValueError(
                f"learning_starts, {self._learning_starts}, must be at most half of "
                f"replay_capacity, {replay_capacity}: final observations take room too."
            )
        data_spec = policy.trajectory_spec.replace(policy_info=())
        self.replay = ReplayBuffer(
            data_spec, replay_capacity, priority_exponent=priority_exponent, seed=seed
        )
        self._gradient_step, self._draw_noise = gradient_step, draw_noise
        self._clip_rewards = clip_rewards

        # A transition holds two observations, and is put together from n rewards and discounts.
        sample_bytes = 2 * batch_size * num_bytes(data_spec)
        what = f"batch_size {batch_size:,}, with n_steps {self._n_steps:,},"
        require_memory(what, sample_bytes + 8 * batch_size * self._n_steps)
        fitting = max(1, _MAX_SAMPLE_BYTES // sample_bytes)
        divisors = [k for k in range(1, gradient_steps + 1) if gradient_steps % k == 0]
        self._outer = max(k for k in divisors if k <= fitting), batch_size
        self._calls = gradient_steps // self._outer[0]
        self._update = compiled(self._update_graph, xla=jit_compile)
        self._metric_names: list[str] = []

    def train(self, unroll: Unroll, progress: float) -> dict[str, float]:
        """The mean metrics of the gradient steps; there are none until enough is stored."""
        steps = unroll.trajectory.replace(policy_info=())
        if self._clip_rewards:
            steps = steps.replace(reward=np.clip(steps.reward, -1, 1))
        self.replay.add_unroll(unroll._replace(trajectory=steps))
        if len(self.replay) < self._learning_starts:
            return {}
        metrics = np.mean([self._learn(progress) for _ in range(self._calls)], axis=0)
        return dict(zip(self._metric_names, metrics.tolist(), strict=True))

    def _learn(self, progress: float) -> Nest:
        (start, step, end), keys, weights = self.replay.sample_transitions(
            self._outer[0] * self._outer[1],
            n_steps=self._n_steps,
            gamma=self._gamma,
            importance_exponent=0.4 + 0.6 * progress,  # As in Schaul et al. (2016).
        )
        discount = np.float32(self._gamma) * end.discount
        flat = Minibatch(
            start.observation, step.action, end.reward, discount, end.observation, weights, ()
        )
        minibatches = nest.map_structure(lambda x: x.reshape(*self._outer, *x.shape[1:]), flat)
        metrics, errors = self._update(minibatches._replace(noise=self._draw_noise(self._outer)))
        errors = np.abs(errors.numpy()).ravel()
        if self._prioritised and np.isfinite(errors).all():
            self.replay.update_priorities(keys, errors + _MIN_PRIORITY)
        return metrics.numpy()

    def _update_graph(self, minibatches: Minibatch) -> tuple[tf.Tensor, tf.Tensor]:
        def step(minibatch: Minibatch) -> tuple[tf.Tensor, tf.Tensor]:
            metrics, errors = self._gradient_step(minibatch)
            self._metric_names = list(metrics)
            return tf.stack(list(metrics.values())), errors

        metrics, errors = tf.map_fn(
            step, minibatches, fn_output_signature=(tf.float32, tf.float32), parallel_iterations=1
        )
        return tf.reduce_mean(metrics, axis=0), errors


def blend(
    targets: Sequence[keras.Variable], sources: Sequence[keras.Variable], share: float | tf.Tensor
) -> None:
    """Moves each target a `share` of the way to its source."""
    for target, source in zip(targets, sources, strict=True):
        if keras.backend.is_float_dtype(target.dtype):
            target.assign((1 - share) * target.value + share * source.value)
