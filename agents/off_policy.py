"""The base of off-policy agents: replay, and a compiled loop of gradient steps over it."""

import abc
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..replay_buffers.replay_buffer import ReplayBuffer
from ..specs import Array, Nest, nest
from ..specs.array_spec import num_bytes
from ..trajectories import TimeStep, Trajectory, Unroll
from ._parts.gradient_step import check_jit_compile
from .keras_agent import JitCompile, KerasAgent, stacked_metrics
from .settings import MAX_COUNT, check_flags, checked_count, checked_number, require_memory

__all__ = ["Minibatch", "OffPolicyAgent"]

_MIN_PRIORITY = 1e-6
_MAX_SAMPLE_BYTES = 2**28
"""One compiled call takes as many minibatches as fit in this; with images that may be few."""


class Minibatch(NamedTuple):
    """N transitions of up to n steps, as `[N, ...]`. None crosses the end of an episode.

    Attributes:
        observation: Where each starts.
        action: The first action.
        reward: The discounted sum over the steps.
        discount: The whole factor, γ included, on the value of `next_observation`.
        next_observation: Where each ends.
        weight: Importance weights, all 1 without priorities.
        noise: The random numbers that the agent's `draw_noise` gave.
    """

    observation: Nest
    action: Nest
    reward: tf.Tensor
    discount: tf.Tensor
    next_observation: Nest
    weight: tf.Tensor
    noise: Nest


class OffPolicyAgent(KerasAgent):
    """Stores each unroll, then takes gradient steps on minibatches from all that is stored.

    A subclass registers its parts as for `KerasAgent`, and writes `gradient_step`.

    Args:
        time_step_spec: The environment's. The reward must be a scalar.
        action_spec: The environment's.
        seed: Fixes the sampling from replay.
        gamma: The discount factor.
        n_steps: How many rewards a target sums before it bootstraps.
        clip_rewards: Whether to learn from rewards clipped to ±1. Logged returns are not clipped.
        batch_size: The transitions in one gradient step.
        gradient_steps: How many follow each unroll.
        replay_capacity: How many frames replay holds.
        priority_exponent: 0 samples uniformly; above it, by the latest error to this power.
        learning_starts: How many steps replay must hold before the first gradient step.
        jit_compile: Whether XLA compiles the update, unless it has convolutions; or "always".

    Attributes:
        replay: The `ReplayBuffer`.
    """

    replay_is_optional = True

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        *,
        seed: int | None = None,
        gamma: float = 0.99,
        n_steps: int = 1,
        clip_rewards: bool = False,
        batch_size: int = 256,
        gradient_steps: int = 64,
        replay_capacity: int = 1_000_000,
        priority_exponent: float = 0.0,
        learning_starts: int = 100,
        jit_compile: JitCompile = True,
    ) -> None:
        super().__init__(time_step_spec, action_spec)
        check_flags(clip_rewards=clip_rewards)
        check_jit_compile(jit_compile)
        self._clip_rewards, self._jit_compile = clip_rewards, jit_compile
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
        step_type, reward, discount, _ = time_step_spec
        data_spec = Trajectory(
            step_type=step_type,
            observation=self.observation_spec,
            action=self.action_spec,
            policy_info=(),
            next_step_type=step_type,
            reward=reward,
            discount=discount,
        )
        self.replay = ReplayBuffer(
            data_spec, replay_capacity, priority_exponent=priority_exponent, seed=seed
        )

        # A transition holds two observations, and is put together from n rewards and discounts.
        sample_bytes = 2 * batch_size * num_bytes(data_spec)
        what = f"batch_size {batch_size:,}, with n_steps {self._n_steps:,},"
        require_memory(what, sample_bytes + 8 * batch_size * self._n_steps)
        fitting = max(1, _MAX_SAMPLE_BYTES // sample_bytes)
        divisors = [k for k in range(1, gradient_steps + 1) if gradient_steps % k == 0]
        self._outer_shape = max(k for k in divisors if k <= fitting), batch_size
        self._calls = gradient_steps // self._outer_shape[0]
        self._metric_names: list[str] = []

    @abc.abstractmethod
    def gradient_step(self, batch: Minibatch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Updates the networks once. It is traced without AutoGraph, so branch with `tf.cond`.

        Returns:
            Scalars to log by name, and each transition's error `[N]`, which becomes its priority.
        """

    def draw_noise(self, outer_shape: tuple[int, int]) -> Nest:
        """The random numbers `[K, N, ...]` for K minibatches of N transitions; by default none.

        Draw them from a generator of `add_generator`, so that a run repeats and resumes exactly.
        """
        return ()

    def train(self, unroll: Unroll, progress: float = 0.0) -> dict[str, float]:
        """Stores an unroll and learns from replay. Returns the mean metrics, once there are any."""
        self.begin_update(progress)
        steps = unroll.trajectory.replace(policy_info=())
        if self._clip_rewards:
            steps = steps.replace(reward=np.clip(steps.reward, -1, 1))
        self.replay.add_unroll(unroll._replace(trajectory=steps))
        calls = self._calls if len(self.replay) >= self._learning_starts else 0
        metrics = [self._sample_and_update(progress) for _ in range(calls)]
        self.end_update()
        if not metrics:
            return {}
        return dict(zip(self._metric_names, np.mean(metrics, axis=0).tolist(), strict=True))

    def _sample_and_update(self, progress: float) -> Array:
        outer = self._outer_shape
        (start, step, end), keys, weights = self.replay.sample_transitions(
            outer[0] * outer[1],
            n_steps=self._n_steps,
            gamma=self._gamma,
            importance_exponent=0.4 + 0.6 * progress,  # As in Schaul et al. (2016).
        )
        flat = Minibatch(
            observation=start.observation,
            action=step.action,
            reward=end.reward,
            discount=np.float32(self._gamma) * end.discount,
            next_observation=end.observation,
            weight=weights,
            noise=(),
        )
        minibatches = nest.map_structure(lambda x: x.reshape(*outer, *x.shape[1:]), flat)
        metrics, errors = self._update(minibatches._replace(noise=self.draw_noise(outer)))
        errors = np.abs(errors.numpy()).ravel()
        if self._prioritised and np.isfinite(errors).all():
            self.replay.update_priorities(keys, errors + _MIN_PRIORITY)
        return np.asarray(metrics.numpy())

    @functools.cached_property
    def _update(self) -> Callable[..., Any]:
        return self.compile(self._update_graph, self._jit_compile)

    def _update_graph(self, minibatches: Minibatch) -> tuple[tf.Tensor, tf.Tensor]:
        def step(minibatch: Minibatch) -> tuple[tf.Tensor, tf.Tensor]:
            metrics, errors = self.gradient_step(minibatch)
            if errors.shape != minibatch.reward.shape:
                raise ValueError(
                    f"gradient_step must return one error for each transition, of shape "
                    f"{minibatch.reward.shape}, got {errors.shape}."
                )
            self._metric_names = list(metrics)
            return stacked_metrics(metrics), errors

        metrics, errors = tf.map_fn(
            step, minibatches, fn_output_signature=(tf.float32, tf.float32), parallel_iterations=1
        )
        return tf.reduce_mean(metrics, axis=0), errors

    def get_state(self) -> Nest:
        """That of `KerasAgent`, and "replay"."""
        return super().get_state() | {"replay": self.replay.get_state()}

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`. A "replay" of `None` leaves replay as it is."""
        super().set_state(state)
        if state["replay"] is not None:
            self.replay.set_state(state["replay"])
