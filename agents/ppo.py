"""Proximal policy optimisation (Schulman et al., 2017)."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

import keras
import numpy as np
import tensorflow as tf

from .._runtime import check_flags, checked_count, checked_number, configurable, randomness
from ..policies._keras.actor import UNSQUASHED_ACTION
from ..policies.py_policy import Splitter
from ..specs import Array, Nest, as_array_specs, nest
from ..specs._tf_rows import swap_axes
from ..trajectories import TimeStep, Unroll
from ..trajectories.masks import make_timestep_mask, masked_mean, masked_normalize
from ..trajectories.policy_step import LOG_PROBABILITY
from ..trajectories.returns import generalized_advantages
from ._parts.actor_critic import ActorCritic
from ._parts.keras_agent import KerasAgent, check_scalar_reward
from ._parts.normalization import RewardScaler
from .networks import Mlp, Torso

__all__ = ["PPOAgent"]

T = TypeVar("T")

_METRICS = "loss", "policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction"


class _Samples(NamedTuple):
    """What the loss needs, as N sequences `[N, L, ...]`. Unless it is recurrent, L is 1."""

    observation: Nest
    state: Nest
    sample: Nest
    log_probability: tf.Tensor
    advantage: tf.Tensor
    value_target: tf.Tensor
    mask: tf.Tensor


@configurable
class PPOAgent(KerasAgent):
    """PPO with a clipped objective. Each `train` is one compiled call.

    Args:
        time_step_spec: The environment's. The reward must be a scalar.
        action_spec: The environment's: discrete, multi-discrete, continuous, or a nest of these.
        seed: Fixes the initial weights, the sampled actions and the minibatches.
        actor_torso: The policy's hidden layers: `Mlp()`, the default, or `Recurrent()`.
        critic_torso: The value function's hidden layers; by default `Mlp()`.
        learning_rate: Adam's step size.
        clip_range: How far from 1 a probability ratio may move and still be rewarded.
        anneal: Whether the learning rate and the clip range fall linearly to 0.
        gamma: The discount factor.
        lam: GAE's λ.
        epochs: Passes over each unroll.
        minibatch_size: The most steps in one gradient step. An unroll is cut into equal parts.
        sequence_length: If recurrent, how many steps are replayed from each recorded state, and
            so how far back gradients reach. It must divide T, which is the default.
        value_coefficient: The weight of the squared value error.
        entropy_coefficient: The weight of the entropy bonus.
        max_gradient_norm: Gradients are scaled down to this global norm.
        normalize_observations: Whether to standardise observations by their running statistics.
        normalize_rewards: Whether to scale rewards by the running deviation of the return.
        observation_and_action_constraint_splitter: Finds the action mask in an observation.
        jit_compile: Whether XLA compiles the update.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        *,
        seed: int | None = None,
        actor_torso: Torso | None = None,
        critic_torso: Torso | None = None,
        learning_rate: float = 3e-4,
        clip_range: float = 0.2,
        anneal: bool = False,
        gamma: float = 0.99,
        lam: float = 0.95,
        epochs: int = 10,
        minibatch_size: int = 64,
        sequence_length: int | None = None,
        value_coefficient: float = 0.5,
        entropy_coefficient: float = 0.0,
        max_gradient_norm: float = 0.5,
        normalize_observations: bool = False,
        normalize_rewards: bool = False,
        observation_and_action_constraint_splitter: Splitter | None = None,
        jit_compile: bool = True,
    ) -> None:
        check_flags(anneal=anneal, jit_compile=jit_compile, normalize_rewards=normalize_rewards)
        check_flags(normalize_observations=normalize_observations)
        check_scalar_reward("PPO", time_step_spec.reward)
        self.anneals = anneal
        self._learning_rate = checked_number("learning_rate", learning_rate, 0)
        self._clip_range = checked_number("clip_range", clip_range, 0, np.inf)
        self._gamma = checked_number("gamma", gamma, 0, 1)
        self._lam = checked_number("lam", lam, 0, 1)
        self._epochs = checked_count("epochs", epochs)
        self._minibatch_size = checked_count("minibatch_size", minibatch_size)
        self._value_coefficient = checked_number("value_coefficient", value_coefficient, 0)
        self._entropy_coefficient = checked_number("entropy_coefficient", entropy_coefficient, 0)
        self._max_gradient_norm = checked_number("max_gradient_norm", max_gradient_norm, 0, np.inf)
        if sequence_length is not None:
            sequence_length = checked_count("sequence_length", sequence_length)

        network_seed, policy_seed, shuffle_seed = randomness.spawn_seeds(seed, 3)
        splitter = observation_and_action_constraint_splitter
        self._networks = ActorCritic(
            as_array_specs(time_step_spec.observation),
            as_array_specs(action_spec),
            actor_torso=actor_torso or Mlp((64, 64), "tanh"),
            critic_torso=critic_torso or Mlp((64, 64), "tanh"),
            normalize_observations=normalize_observations,
            splitter=splitter,
            seed=network_seed,
        )
        super().__init__(time_step_spec, action_spec, self._networks.actor, policy_seed, splitter)
        self._actor = self.collect_policy.actor
        self._recurrent = bool(self._actor.state_spec)
        self._sequence_length = sequence_length if self._recurrent else 1
        self._trainable = [v for v in self._networks.variables if v.trainable]
        self._optimizer = keras.optimizers.Adam(self._learning_rate, epsilon=1e-5)
        self._optimizer.build(self._trainable)
        self._reward_scaler = RewardScaler(gamma) if normalize_rewards else None
        self._returns_so_far = np.zeros(0, np.float32)
        self._generator = np.random.default_rng(shuffle_seed)
        self._update = tf.function(self._update_graph, autograph=False, jit_compile=jit_compile)

    def train(self, unroll: Unroll, progress: float = 0.0) -> dict[str, float]:
        """Runs all epochs on an unroll of `collect_policy`, and returns the mean metrics."""
        rows, length = unroll.trajectory.step_type.shape
        return self.finish_update(self.update(unroll, self.plan_update(rows, length, progress)))

    def plan_update(self, rows: int, length: int, progress: float) -> Nest:
        """The first part of `train`: the arrays that `update` needs for an unroll of this size."""
        if len(self._returns_so_far) != rows:
            self._returns_so_far = np.zeros(rows, np.float32)
        remaining = np.float32(max(0.0, 1 - progress) if self.anneals else 1)
        span = self._sequence_length or length
        if length % span:
            raise ValueError(f"sequence_length {span} must divide the unroll's length, {length}.")
        minibatches = self._draw_minibatches(rows * length // span, self._minibatch_size // span)
        return minibatches, remaining, self._returns_so_far

    def update(self, unroll: Unroll, plan: Nest) -> Nest:
        """The compiled part of `train`, which may be called inside another `tf.function`."""
        return self._update(unroll, *plan)

    def finish_update(self, result: Nest) -> dict[str, float]:
        """The last part of `train`: takes what `update` returned, and gives the mean metrics."""
        metrics, returns = result
        self._returns_so_far = returns.numpy()
        return dict(zip(_METRICS, metrics.numpy().tolist(), strict=True))

    def _draw_minibatches(self, count: int, most: int) -> Array:
        """Indices of sequences, `[gradient steps, size]`. Those from `count` up are padding."""
        parts = -(-count // max(1, most))
        size = -(-count // parts)
        indices = np.tile(np.arange(parts * size, dtype=np.int32), (self._epochs, 1))
        if parts > 1:
            indices = self._generator.permuted(indices, axis=1)
        return indices.reshape(-1, size)

    def _update_graph(
        self, unroll: Unroll, minibatches: tf.Tensor, remaining: tf.Tensor, returns: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        # Advantages bootstrap at the window's edge, so unfinished episodes count too.
        mask = make_timestep_mask(unroll.next_time_step, allow_partial_episodes=True)
        if self._reward_scaler is not None:
            reward, returns = self._reward_scaler(unroll.trajectory, mask, returns)
            unroll = unroll._replace(trajectory=unroll.trajectory._replace(reward=reward))
        samples = self._samples(unroll, mask)
        count = samples.mask.shape[0]
        self._optimizer.learning_rate = self._learning_rate * remaining

        def gradient_step(total: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
            batch = samples
            if minibatches.shape[1] < count:
                rows = tf.minimum(indices, count - 1)
                batch = nest.map_structure(lambda x: tf.gather(x, rows), samples)
                batch = batch._replace(mask=tf.where(indices[:, None] < count, batch.mask, 0.0))
            with tf.GradientTape() as tape:
                metrics = self._losses(batch, self._clip_range * remaining)
            gradients = tape.gradient(metrics[0], self._trainable)
            gradients, _ = tf.clip_by_global_norm(gradients, self._max_gradient_norm)
            self._optimizer.apply(gradients, self._trainable)
            return total + tf.stack(metrics)

        total = tf.foldl(gradient_step, minibatches, tf.zeros(len(_METRICS)), parallel_iterations=1)
        # Only now, so that the update saw observations as the policy that collected them did.
        steps = _flat(samples)
        self._networks.update_normalization(self._actor.visible(steps.observation), steps.mask)
        return total / minibatches.shape[0], returns

    def _samples(self, unroll: Unroll, mask: tf.Tensor) -> _Samples:
        steps = _flat(unroll)
        trajectory = steps.trajectory
        _, values, state = self._forward(trajectory.observation, steps.policy_state)
        _, next_values, _ = self._forward(steps.next_time_step.observation, state)
        advantages = generalized_advantages(
            unroll.trajectory,
            tf.reshape(values, mask.shape),
            tf.reshape(next_values, mask.shape),
            gamma=self._gamma,
            lam=self._lam,
        )
        advantages = _flat(advantages)
        samples = _Samples(
            observation=trajectory.observation,
            state=steps.policy_state,
            sample=trajectory.policy_info.get(UNSQUASHED_ACTION, trajectory.action),
            log_probability=trajectory.policy_info[LOG_PROBABILITY],
            advantage=advantages,
            value_target=values + advantages,
            mask=_flat(mask),
        )
        span = self._sequence_length or mask.shape[1]
        return _each(lambda x: tf.reshape(x, [-1, span, *x.shape[1:]]), samples)

    def _forward(self, observation: Nest, state: Nest) -> tuple[tf.Tensor, tf.Tensor, Nest]:
        parameters, state = self._actor.forward(observation, state)
        return parameters, self._networks.value(self._actor.visible(observation), state), state

    def _states_before(self, sequences: _Samples) -> Nest:
        """The state before each step under the current weights, from each sequence's first."""
        time_major = _each(swap_axes, sequences)

        def advance(state: Nest, step: Nest) -> Nest:
            observation, is_step = step
            _, state = self._actor.forward(observation, state)
            return _each(lambda leaf: tf.where(is_step[:, None] > 0, leaf, 0.0), state)

        first = _each(lambda leaf: leaf[0], time_major.state)
        after = tf.scan(advance, (time_major.observation, time_major.mask), first)
        return nest.map_structure(
            lambda start, later: swap_axes(tf.concat([start[None], later[:-1]], 0)), first, after
        )

    def _losses(self, batch: _Samples, clip_range: tf.Tensor) -> list[tf.Tensor]:
        """The metrics named in `_METRICS`; the first is minimised."""
        if self._recurrent:
            batch = batch._replace(state=self._states_before(batch))
        batch = _flat(batch)
        distribution, mask = self._actor.distribution, batch.mask
        parameters, values, _ = self._forward(batch.observation, batch.state)
        log_ratio = distribution.log_probability(parameters, batch.sample) - batch.log_probability
        log_ratio = tf.where(mask > 0, log_ratio, 0.0)
        ratio = tf.exp(log_ratio)
        clipped = tf.clip_by_value(ratio, 1 - clip_range, 1 + clip_range)
        advantage = masked_normalize(batch.advantage, mask)

        policy_loss = -masked_mean(tf.minimum(ratio * advantage, clipped * advantage), mask)
        value_loss = masked_mean(tf.square(values - batch.value_target), mask)
        entropy = masked_mean(distribution.entropy(parameters), mask)
        loss = policy_loss + self._value_coefficient * value_loss
        if self._entropy_coefficient:
            loss -= self._entropy_coefficient * entropy

        approx_kl = masked_mean(ratio - 1 - log_ratio, mask)
        clip_fraction = masked_mean(tf.cast(tf.not_equal(ratio, clipped), tf.float32), mask)
        return [loss, policy_loss, value_loss, entropy, approx_kl, clip_fraction]

    def _variables(self) -> list[keras.Variable]:
        scaling = [] if self._reward_scaler is None else self._reward_scaler.variables
        return [*self._networks.variables, *self._optimizer.variables, *scaling]

    def get_state(self) -> Nest:
        return super().get_state() | {"returns_so_far": self._returns_so_far.copy()}

    def set_state(self, state: Nest) -> None:
        super().set_state(state)
        self._returns_so_far = np.array(state["returns_so_far"])


def _each(function: Callable[[tf.Tensor], tf.Tensor], tensors: T) -> T:
    return cast(T, nest.map_structure(function, tensors))


def _flat(tensors: T) -> T:
    """Merges the first two axes."""
    return _each(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), tensors)
