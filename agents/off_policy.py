"""The base of off-policy agents: replay, and a compiled loop of gradient steps over it."""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..policies.py_policy import Splitter
from ..replay_buffers.hindsight import ACHIEVED, DESIRED, Hindsight
from ..replay_buffers.replay_buffer import ReplayBuffer
from ..specs import Array, ArraySpec, Nest, nest
from ..specs._python_call import call_python
from ..specs.array_spec import num_bytes
from ..trajectories import StepType, TimeStep, Trajectory, Unroll
from ..trajectories.trajectory import from_transition, to_n_step_transition
from ._parts.experience import Experience, Minibatch
from ._parts.gradient_step import check_jit_compile
from .keras_agent import JitCompile, KerasAgent, stacked_metrics
from .networks import Encoder, Encoding, encoding_for, merge_axes
from .settings import MAX_COUNT, checked_count, checked_number, require_memory, spawn_seeds

__all__ = ["Minibatch", "OffPolicyAgent"]

_STATISTICS_BYTES = 2**20
_MAX_UPDATES_PER_STEP = 1024
_MAX_UPDATES_PER_CALL = 128
_MAX_SAMPLE_BYTES = 2**28
"""One compiled call takes as many minibatches as fit in this; with images that may be few."""


class OffPolicyAgent(KerasAgent):
    """Stores each unroll, then takes gradient steps on minibatches from all that is stored.

    A subclass registers its parts as for `KerasAgent`, and writes `gradient_step`. Replay holds
    observations and rewards as they came, and they are normalised when they are sampled.

    Args:
        time_step_spec: The environment's. The reward must be a scalar.
        action_spec: The environment's.
        seed: Fixes the sampling from replay.
        gamma: The discount factor.
        n_steps: How many rewards a target sums before it bootstraps.
        clip_rewards: Whether to learn from rewards clipped to ±1. Logged returns are not clipped.
        normalize_rewards: Whether to scale rewards by the running deviation of the return; by
            default yes, unless they are clipped or relabelled.
        normalize_observations: What `add_encoding` gives to `encoding_for` as `normalize`.
        batch_size: The transitions in one gradient step.
        updates_per_step: The gradient steps for each step that is collected.
        gradient_steps: A fixed number of them after each unroll, in place of that.
        replay_capacity: How many frames replay holds.
        priority_exponent: 0 samples uniformly; above it, by the latest error to this power.
        learning_starts: How many steps replay must hold before the first gradient step.
        hindsight: A `Hindsight`, which gives samples the goals that their episodes achieved.
        jit_compile: Whether XLA compiles the update, unless it has convolutions; or "always".

    Attributes:
        replay: The `ReplayBuffer`.
        n_steps: That argument.
    """

    replay_is_optional = True
    training_arguments = *KerasAgent.training_arguments, "hindsight"

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        *,
        seed: int | None = None,
        gamma: float = 0.99,
        n_steps: int = 1,
        clip_rewards: bool = False,
        normalize_rewards: bool | None = None,
        normalize_observations: bool | None = None,
        batch_size: int = 256,
        updates_per_step: float = 1.0,
        gradient_steps: int | None = None,
        replay_capacity: int = 1_000_000,
        priority_exponent: float = 0.0,
        learning_starts: int = 100,
        hindsight: Hindsight | None = None,
        jit_compile: JitCompile = True,
    ) -> None:
        super().__init__(time_step_spec, action_spec)
        check_jit_compile(jit_compile)
        self._clip_rewards, self._jit_compile = clip_rewards, jit_compile
        self._gamma = checked_number("gamma", gamma, 0, 1)
        self.n_steps = checked_count("n_steps", n_steps, maximum=MAX_COUNT)
        self._prioritised = checked_number("priority_exponent", priority_exponent, 0, 1) > 0
        learning_starts = checked_count("learning_starts", learning_starts)
        batch_size = checked_count("batch_size", batch_size)
        self._updates_per_step = checked_number(
            "updates_per_step", updates_per_step, 1 / MAX_COUNT, _MAX_UPDATES_PER_STEP
        )
        if gradient_steps is not None:
            gradient_steps = checked_count("gradient_steps", gradient_steps, maximum=MAX_COUNT)
        replay_capacity = checked_count("replay_capacity", replay_capacity)
        if learning_starts > replay_capacity // 2:
            raise ValueError(
                f"learning_starts, {learning_starts}, must be at most half of "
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
        if hindsight is not None:
            if not isinstance(hindsight, Hindsight):
                raise TypeError(f"hindsight must be a Hindsight() or None, got {hindsight!r}.")
            hindsight.check_spec(self.observation_spec)
            normalize_rewards = bool(normalize_rewards)  # The real rewards may all be 0.
        self.wants_goal_functions = hindsight is not None and not (
            hindsight.compute_reward and hindsight.compute_terminated
        )
        self._experience = Experience(
            self.replay,
            n_steps=self.n_steps,
            gamma=self._gamma,
            clip_rewards=clip_rewards,
            learning_starts=learning_starts,
            hindsight=hindsight,
            seed=spawn_seeds(seed, 1)[0],
        )

        # A transition holds two observations, and is put together from n rewards and discounts.
        sample_bytes = 2 * batch_size * num_bytes(data_spec)
        what = f"batch_size {batch_size:,}, with n_steps {self.n_steps:,},"
        require_memory(what, sample_bytes + 8 * batch_size * self.n_steps)
        self._fitting = max(1, _MAX_SAMPLE_BYTES // sample_bytes)
        self._most_steps_in_a_call = min(self._fitting, _MAX_UPDATES_PER_CALL)
        self._batch_size, self._gradient_steps = batch_size, gradient_steps
        self._steps_collected = 0
        self._metric_names: list[str] = []
        self._normalize_observations = normalize_observations
        self._statistics_updates: list[Callable[[Nest, tf.Tensor], None]] = []
        self._reward_scaler = self.add_reward_scaler(gamma, normalize_rewards, clip_rewards)

    def add_encoding(
        self,
        encoder: Encoder | None,
        seed: int,
        splitter: Splitter | None = None,
        *,
        normalize_images: bool = False,
    ) -> Encoding:
        """The observations' `Encoding`, whose normalisers are registered and kept up to date."""

        def visible(observation: Nest) -> Nest:
            return observation if splitter is None else splitter(observation)[0]

        def update(observation: Nest, mask: tf.Tensor) -> None:
            encoding.update_statistics(encoding.leaves_of(visible(observation)), mask)
            if self._experience.hindsight is not None:  # The networks see achieved goals there too.
                goal = tf.cast(observation[ACHIEVED], observation[DESIRED].dtype)
                relabelled = visible({**observation, DESIRED: goal})
                encoding.update_statistics(encoding.leaves_of(relabelled), mask)

        spec, normalize = visible(self.observation_spec), self._normalize_observations
        encoding = encoding_for(
            spec, encoder, seed, normalize=normalize, normalize_images=normalize_images
        )
        for name, normalizer in encoding.normalizers().items():
            self.add_normalizer(name, normalizer)
        if encoding.normalizers():
            self._statistics_updates.append(update)
        return encoding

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

    def follow_schedules(self, progress: float | None, steps: int) -> None:
        """Sets all that follows the progress. If that is not known, `steps` have passed since."""
        self.begin_update(progress or 0.0)

    def train(self, unroll: Unroll, progress: float | None = None) -> dict[str, float]:
        """Stores an unroll and learns from replay. Returns the mean metrics, once there are any."""
        steps = unroll.trajectory.replace(policy_info=())
        collected = int(np.count_nonzero(steps.next_step_type != StepType.FIRST))
        self.follow_schedules(progress, collected)
        self.replay.add_unroll(unroll._replace(trajectory=steps))
        self.returns_so_far = self._learn_statistics(steps, self.returns_for(len(steps.reward)))
        return self._take_steps(*self._count_updates(collected, steps.reward.size), progress or 0.0)

    def _take_steps(self, due: int, size: int, progress: float) -> dict[str, float]:
        """Takes `due` gradient steps, in calls with room for `size`. Averages their metrics."""
        counts = [min(size, due - done) for done in range(0, due, size)]
        totals = [self._sample_and_update(count, size, progress) for count in counts]
        self.end_update()
        if not due:
            return {}
        return dict(zip(self._metric_names, (np.sum(totals, axis=0) / due).tolist(), strict=True))

    def use_data(self, data: ReplayBuffer) -> None:
        """From now on, half of each minibatch comes from `data`, which nothing overwrites.

        The normalisers take it in now, learning starts at once, and `updates_per_step` doubles.
        """
        self._experience.use_data(data)
        returns = np.zeros(1, np.float32)
        size = min(len(data), max(1, _STATISTICS_BYTES // num_bytes(self.replay.data_spec)))
        for transitions in data.in_batches(size):
            steps = from_transition(*transitions)
            is_padding = np.arange(size) >= len(steps.reward)  # Each shape is compiled anew.
            steps = nest.map_structure(lambda x: np.resize(x, (1, size, *x.shape[1:])), steps)
            steps.next_step_type[0, is_padding] = StepType.FIRST
            returns = self._learn_statistics(steps, returns)
        self.end_update()

    def use_goal_functions(self, find: Callable[..., tuple[Any, Any]]) -> None:
        """See `GoalAgent`."""
        if (own := self._experience.hindsight) is not None:
            reward, terminated = find(is_needed=own.compute_reward is None)
            functions = own.compute_reward or reward, own.compute_terminated or terminated
            self._experience.hindsight = Hindsight(*functions, own.share)

    def _learn_statistics(self, steps: Trajectory, returns: Array) -> Array:
        """Gives `[B, T]` steps to the normalisers. Takes and gives each row's return so far."""
        if not self._statistics_updates and self._reward_scaler is None:
            return returns
        unused = {"action": (), "policy_info": ()}
        unused |= {} if self._statistics_updates else {"observation": ()}
        if self._clip_rewards:
            steps = steps.replace(reward=np.clip(steps.reward, -1, 1))
        return np.asarray(self._update_statistics(steps.replace(**unused), returns).numpy())

    @functools.cached_property
    def _update_statistics(self) -> Callable[..., Any]:
        def update(steps: Trajectory, returns: tf.Tensor) -> tf.Tensor:
            mask = tf.cast(tf.not_equal(steps.next_step_type, StepType.FIRST), tf.float32)
            for update_encoding in self._statistics_updates:
                update_encoding(*merge_axes((steps.observation, mask)))
            scaler = self._reward_scaler
            return returns if scaler is None else scaler.update(steps, mask, returns)

        return self.compile(update, self._jit_compile)

    def _count_updates(self, collected: int, frames: int) -> tuple[int, int]:
        """How many gradient steps are due after this unroll, and the most that one call takes."""
        # With data, new steps fill half of a minibatch, and are to be sampled as often as without.
        rate = self._updates_per_step * (1 if self._experience.data is None else 2)
        before = self._steps_collected
        self._steps_collected += collected
        if (due := self._gradient_steps) is None:
            due = math.floor(self._steps_collected * rate) - math.floor(before * rate)
            size = min(math.ceil(frames * rate), self._most_steps_in_a_call)
        else:
            size = next(k for k in range(min(due, self._fitting), 0, -1) if due % k == 0)
        return due if self._experience.is_enough else 0, size

    def _sample_and_update(self, count: int, size: int, progress: float) -> Array:
        """Takes `count` gradient steps in a call that has room for `size`. Sums their metrics."""
        minibatches = self._experience.draw(count, self._batch_size, progress)
        minibatches = minibatches._replace(noise=self.draw_noise((count, self._batch_size)))
        if count < size:  # Arrays of another shape would be compiled anew.
            minibatches = nest.map_structure(
                lambda x: np.resize(x, (size, *x.shape[1:])), minibatches
            )
        metrics, errors = self._update(minibatches, np.array(count, np.int32))
        if self._prioritised:
            self._experience.prioritise(errors.numpy()[:count])
        return np.asarray(metrics.numpy())

    @functools.cached_property
    def _update(self) -> Callable[..., Any]:
        return self.compile(self._update_graph, self._jit_compile)

    def _scaled(self, batch: Minibatch) -> Minibatch:
        scaler = self._reward_scaler
        return batch if scaler is None else batch._replace(reward=scaler(batch.reward))

    def _update_graph(self, minibatches: Minibatch, count: tf.Tensor) -> Nest:
        minibatches = self._scaled(minibatches)

        def step(done: tf.Tensor, metrics: tf.TensorArray, errors: tf.TensorArray) -> Nest:
            minibatch = nest.map_structure(lambda x: tf.gather(x, done), minibatches)
            named, error = self.gradient_step(minibatch)
            if error.shape != minibatch.reward.shape:
                raise ValueError(
                    f"gradient_step must return one error for each transition, of shape "
                    f"{minibatch.reward.shape}, got {error.shape}."
                )
            self._metric_names = list(named)
            return done + 1, metrics.write(done, stacked_metrics(named)), errors.write(done, error)

        size = minibatches.reward.shape[0]
        start = 0, tf.TensorArray(tf.float32, size), tf.TensorArray(tf.float32, size)
        _, metrics, errors = tf.while_loop(
            lambda done, *_: done < count, step, start, parallel_iterations=1
        )
        return tf.reduce_sum(metrics.stack(), axis=0), errors.stack()  # Unwritten rows are zeros.

    def train_on_windows(
        self, windows: Trajectory, weights: tf.Tensor
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """One `gradient_step` on `[N, n_steps + 1]` frames from another buffer than `replay`.

        Call it inside a `tf.function`. The normalisers learn from these samples. A window that
        starts on a boundary counts for nothing.
        """
        if self._experience.hindsight is not None:
            raise ValueError("Hindsight needs whole episodes, which only the agent's replay has.")
        if (size := windows.step_type.shape[0]) is None:
            raise ValueError("The batch's size must be known while tracing. Drop any remainder.")
        none = self.draw_noise((0, size))  # It shows the shapes, and takes no random number.
        noise = nest.map_structure(lambda x: ArraySpec(x.shape[1:], x.dtype, None), none)
        if nest.flatten(noise):
            noise = call_python(lambda: self.draw_noise((1, size)), (), noise)
        return self._step_on_windows(windows.replace(policy_info=()), weights, noise)  # type: ignore[no-any-return]

    @functools.cached_property
    def _step_on_windows(self) -> Callable[..., Any]:
        def step(windows: Trajectory, weights: tf.Tensor, noise: Nest) -> Nest:
            mask = tf.cast(~windows.is_boundary()[:, 0], tf.float32)
            # A real window stands in for each boundary, whose values may be anything.
            rows = tf.where(
                mask > 0, tf.range(tf.size(mask)), tf.argmax(mask, output_type=tf.int32)
            )
            windows = nest.map_structure(lambda x: tf.gather(x, rows), windows)
            if self._clip_rewards:
                windows = windows.replace(reward=tf.clip_by_value(windows.reward, -1, 1))
            start, action, end = to_n_step_transition(windows, self._gamma)
            for update_encoding in self._statistics_updates:
                update_encoding(start.observation, mask)
            if (scaler := self._reward_scaler) is not None:
                scaler.update_from_samples(windows.reward[:, 0], windows.discount[:, 0], mask)
            batch = Minibatch(
                observation=start.observation,
                action=action.action,
                reward=end.reward if scaler is None else scaler(end.reward),
                discount=self._gamma * end.discount,
                next_observation=end.observation,
                weight=weights * mask,
                noise=noise,
            )
            metrics, errors = self.gradient_step(batch)
            return metrics, errors * mask

        return self.compile(step, self._jit_compile)

    def get_state(self) -> Nest:
        """That of `KerasAgent`, "replay", and "steps_collected", which the updates follow."""
        own = self._experience.get_state() | {"steps_collected": self._steps_collected}
        return super().get_state() | own

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`. A "replay" of `None` leaves replay as it is."""
        super().set_state(state)
        self._steps_collected = int(state.get("steps_collected", 0))  # Format 2 had no such count.
        self._experience.set_state(state)
