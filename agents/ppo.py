"""Proximal policy optimisation (Schulman et al., 2017)."""

import warnings
from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

import keras
import numpy as np
import tensorflow as tf

from .._runtime import check_flags, checked_count, checked_number, configurable, randomness
from .._runtime.arguments import MAX_COUNT
from .._runtime.memory import require_memory
from .._runtime.xla import compiled
from ..policies._keras.actor import UNSQUASHED_ACTION, Actor
from ..policies._keras.layers import all_layers, changed_by
from ..policies.py_policy import Splitter
from ..specs import Array, Nest, as_array_specs, nest
from ..specs._tf_rows import swap_axes
from ..trajectories import TimeStep, Unroll
from ..trajectories.masks import make_timestep_mask, masked_mean, masked_normalize
from ..trajectories.policy_step import LOG_PROBABILITY
from ..trajectories.returns import generalized_advantages, vtrace
from ._parts.actor_critic import ActorCritic, Features
from ._parts.descent import Descent, JitCompile, Optimizer, scheduled, uses_xla
from ._parts.encoding import Encoder
from ._parts.keras_agent import KerasAgent, check_scalar_reward
from ._parts.normalization import RewardScaler
from ._parts.variables import set_values
from .networks import Mlp, Torso
from .schedules import Schedule

__all__ = ["PPOAgent"]

T = TypeVar("T")

_METRICS = "loss", "policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction"
_MAX_LOG_RATIO = 20.0
"""An older policy's action may start so improbable that its ratio would overflow."""
_MAX_WEIGHT = 2.0
"""Where V-trace truncates. At its usual 1, a lag of one update would shorten every trace."""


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
        encoder: From observations to features, such as `Cnn()`; by default they are flattened.
        share_encoder: Whether the critic uses the actor's encoder, or a copy of its own.
        actor_torso: The policy's hidden layers: `Mlp()`, the default, or `Recurrent()`.
        critic_torso: The value function's hidden layers; by default `Mlp()`.
        optimizer: A Keras optimiser's name, or what makes one; by default Adam.
        learning_rate: Its step size. Like `clip_range` and `entropy_coefficient`, it may be a
            function of the progress.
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
        target_kl: An update ends with the first minibatch whose `approx_kl` is above this.
        normalize_observations: Whether to standardise observations by their running statistics.
            With an encoder, that applies to vectors of floats only.
        normalize_images: Whether to standardise each pixel likewise, before the encoder.
        clip_rewards: Whether to learn from rewards clipped to ±1. Logged returns are not clipped.
        normalize_rewards: Whether to scale rewards by the running deviation of the return.
        observation_and_action_constraint_splitter: Finds the action mask in an observation.
        jit_compile: Whether XLA compiles the update, unless it has convolutions; or "always".

    Attributes:
        policy_lag: How many updates old the collecting policy is; a job with `overlap` sets 1.
            Above 0, V-trace weighs the steps, and the clip range is around the present policy.
    """

    policy_lag = 0

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        *,
        seed: int | None = None,
        encoder: Encoder | None = None,
        share_encoder: bool = True,
        actor_torso: Torso | None = None,
        critic_torso: Torso | None = None,
        optimizer: Optimizer | None = None,
        learning_rate: Schedule = 3e-4,
        clip_range: Schedule = 0.2,
        anneal: bool = False,
        gamma: float = 0.99,
        lam: float = 0.95,
        epochs: int = 10,
        minibatch_size: int = 64,
        sequence_length: int | None = None,
        value_coefficient: float = 0.5,
        entropy_coefficient: Schedule = 0.0,
        max_gradient_norm: float = 0.5,
        target_kl: float | None = None,
        normalize_observations: bool = False,
        normalize_images: bool = False,
        clip_rewards: bool = False,
        normalize_rewards: bool = False,
        observation_and_action_constraint_splitter: Splitter | None = None,
        jit_compile: JitCompile = True,
    ) -> None:
        check_flags(anneal=anneal, clip_rewards=clip_rewards, normalize_rewards=normalize_rewards)
        check_flags(normalize_observations=normalize_observations, share_encoder=share_encoder)
        check_flags(normalize_images=normalize_images)
        check_scalar_reward("PPO", time_step_spec.reward)
        self._clip_rewards = clip_rewards
        self.schedules = {
            "learning_rate": scheduled("learning_rate", learning_rate, anneal),
            "clip_range": scheduled("clip_range", clip_range, anneal),
            "entropy_coefficient": scheduled("entropy_coefficient", entropy_coefficient),
        }
        self._gamma = checked_number("gamma", gamma, 0, 1)
        self._lam = checked_number("lam", lam, 0, 1)
        self._epochs = checked_count("epochs", epochs, maximum=MAX_COUNT)
        self._minibatch_size = checked_count("minibatch_size", minibatch_size)
        self._value_coefficient = checked_number("value_coefficient", value_coefficient, 0)
        self._rewards_entropy = bool(entropy_coefficient)
        self._target_kl = None if target_kl is None else checked_number("target_kl", target_kl, 0)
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
            encoder=encoder,
            share_encoder=share_encoder,
            normalize_images=normalize_images,
        )
        super().__init__(time_step_spec, action_spec, self._networks.actor, policy_seed, splitter)
        self._actor = self.collect_policy.actor
        self._has_encoder = encoder is not None
        self._recurrent = bool(self._actor.state_spec)
        self._sequence_length = sequence_length if self._recurrent else 1
        self._descent = Descent(
            optimizer,
            self.schedules["learning_rate"](0.0),
            self._networks.parts,
            [variable for variable in self._networks.variables if variable.trainable],
            epsilon=1e-5,
            max_norm=checked_number("max_gradient_norm", max_gradient_norm, 0, np.inf),
        )
        self._reward_scaler = RewardScaler(gamma) if normalize_rewards else None
        self._returns_so_far = np.zeros(0, np.float32)
        self._generator = np.random.default_rng(shuffle_seed)
        xla = uses_xla(jit_compile, self._networks.variables)
        self._update = compiled(self._update_graph, xla=xla)
        self._save_seeds_of(lambda: self._forward(*self._actor.example, training=True))
        _warn_of_changing_layers(self._actor)

    def train(self, unroll: Unroll, progress: float = 0.0) -> dict[str, float]:
        """Runs all epochs on an unroll of `collect_policy`, and returns the mean metrics."""
        rows, length = unroll.trajectory.step_type.shape
        return self.finish_update(self.update(unroll, self.plan_update(rows, length, progress)))

    def plan_update(self, rows: int, length: int, progress: float) -> Nest:
        """The first part of `train`: the arrays that `update` needs for an unroll of this size."""
        self._before_update()
        if len(self._returns_so_far) != rows:
            self._returns_so_far = np.zeros(rows, np.float32)
        span = self._sequence_length or length
        if length % span:
            raise ValueError(f"sequence_length {span} must divide the unroll's length, {length}.")
        minibatches = self._draw_minibatches(rows * length // span, self._minibatch_size // span)
        settings = [schedule(progress) for schedule in self.schedules.values()]
        return minibatches, np.array(settings, np.float32), self._returns_so_far

    def update(self, unroll: Unroll, plan: Nest) -> Nest:
        """The compiled part of `train`, which may be called inside another `tf.function`."""
        return self._update(unroll, *plan, self.policy_lag > 0)

    def finish_update(self, result: Nest) -> dict[str, float]:
        """The last part of `train`: takes what `update` returned, and gives the mean metrics."""
        self._after_update()
        metrics, returns = result
        self._returns_so_far = returns.numpy()
        *means, steps = metrics.numpy().tolist()
        counted = {} if self._target_kl is None else {"gradient_steps": steps}
        return dict(zip(_METRICS, means, strict=True)) | counted

    def _draw_minibatches(self, count: int, most: int) -> Array:
        """Indices of sequences, `[gradient steps, size]`. Those from `count` up are padding."""
        parts = -(-count // max(1, most))
        size = -(-count // parts)
        require_memory(f"epochs {self._epochs:,}, of {count:,} samples,", 8 * self._epochs * count)
        indices = np.tile(np.arange(parts * size, dtype=np.int32), (self._epochs, 1))
        if parts > 1:
            indices = self._generator.permuted(indices, axis=1)
        return indices.reshape(-1, size)

    def _update_graph(
        self,
        unroll: Unroll,
        minibatches: tf.Tensor,
        settings: tf.Tensor,
        returns: tf.Tensor,
        lags: bool,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        # Advantages bootstrap at the window's edge, so unfinished episodes count too.
        mask = make_timestep_mask(unroll.next_time_step, allow_partial_episodes=True)
        steps = unroll.trajectory
        if self._clip_rewards:
            steps = steps._replace(reward=tf.clip_by_value(steps.reward, -1, 1))
        if self._reward_scaler is not None:
            reward, returns = self._reward_scaler(steps, mask, returns)
            steps = steps._replace(reward=reward)
        samples = self._samples(unroll._replace(trajectory=steps), mask, lags)
        count = samples.mask.shape[0]
        self._descent.optimizer.learning_rate, clip_range, entropy_weight = tf.unstack(settings)

        def gradient_step(done: tf.Tensor, total: tf.Tensor, _: tf.Tensor) -> Nest:
            batch, indices = samples, tf.gather(minibatches, done)
            if minibatches.shape[1] < count:
                rows = tf.minimum(indices, count - 1)
                batch = nest.map_structure(lambda x: tf.gather(x, rows), samples)
                batch = batch._replace(mask=tf.where(indices[:, None] < count, batch.mask, 0.0))
            with tf.GradientTape() as tape:
                metrics = self._losses(batch, clip_range, entropy_weight)
            self._descent.apply(self._descent.gradients(tape, metrics[0]))
            return done + 1, total + tf.stack(metrics), metrics[_METRICS.index("approx_kl")]

        def goes_on(done: tf.Tensor, _: tf.Tensor, kl: tf.Tensor) -> tf.Tensor:
            more = done < minibatches.shape[0]
            return more if self._target_kl is None else more & (kl <= self._target_kl)

        start = 0, tf.zeros(len(_METRICS)), 0.0
        done, total, _ = tf.while_loop(goes_on, gradient_step, start, parallel_iterations=1)
        # Only now, so that the update saw observations as the policy that collected them did.
        flat, done = _flat(samples), tf.cast(done, tf.float32)
        self._networks.update_normalization(self._actor.visible(flat.observation), flat.mask)
        return tf.concat([total / done, [done]], axis=0), returns

    def _samples(self, unroll: Unroll, mask: tf.Tensor, lags: bool) -> _Samples:
        steps = _flat(unroll)
        trajectory = steps.trajectory
        features, next_features = self._features(unroll)
        parameters, values, state = self._heads(
            trajectory.observation, features, steps.policy_state, False
        )
        _, next_values, _ = self._heads(
            steps.next_time_step.observation, next_features, state, False
        )
        sample = trajectory.policy_info.get(UNSQUASHED_ACTION, trajectory.action)
        log_probability = trajectory.policy_info[LOG_PROBABILITY]
        now, then = (tf.reshape(x, mask.shape) for x in (values, next_values))
        window, gamma, lam = unroll.trajectory, self._gamma, self._lam
        if lags:  # The weights times the loss's ratio are the ratio to the recorded probability.
            recorded = log_probability
            log_probability = self._actor.distribution.log_probability(parameters, sample)
            log_weights = tf.where(mask > 0, tf.reshape(log_probability - recorded, mask.shape), 0)
            limits = {"max_rho": _MAX_WEIGHT, "max_c": _MAX_WEIGHT}
            estimates = vtrace(window, now, then, log_weights, gamma=gamma, lam=lam, **limits)
            targets, advantages = _flat(estimates)
        else:
            advantages = _flat(generalized_advantages(window, now, then, gamma=gamma, lam=lam))
            targets = values + advantages
        samples = _Samples(
            observation=trajectory.observation,
            state=steps.policy_state,
            sample=sample,
            log_probability=log_probability,
            advantage=advantages,
            value_target=targets,
            mask=_flat(mask),
        )
        span = self._sequence_length or mask.shape[1]
        return _each(lambda x: tf.reshape(x, [-1, span, *x.shape[1:]]), samples)

    def _features(self, unroll: Unroll) -> tuple[Features, Features]:
        """Those of each step's observation and of its next one, `[B T, F]`."""
        seen, seen_next = unroll.trajectory.observation, unroll.next_time_step.observation
        rows, length = unroll.trajectory.step_type.shape
        features = self._encode(_flat(seen))
        if not self._has_encoder:
            return features, self._encode(_flat(seen_next))

        def shifted() -> Features:
            def then(now: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
                return tf.concat([tf.reshape(now, [rows, length, -1])[:, 1:], last[:, None]], 1)

            last = self._encode(_each(lambda x: x[:, -1], seen_next))
            return _flat(nest.map_structure(then, features, last))  # type: ignore[no-any-return]

        # In a driver's unroll a step starts where the one before ended, which halves the work.
        pairs = zip(nest.flatten(seen), nest.flatten(seen_next), strict=True)
        chained = tf.reduce_all([tf.reduce_all(x[:, 1:] == y[:, :-1]) for x, y in pairs])
        return features, tf.cond(chained, shifted, lambda: self._encode(_flat(seen_next)))

    def _encode(self, observation: Nest, training: bool = False) -> Features:
        return self._networks.encode(self._actor.visible(observation), training)

    def _forward(self, observation: Nest, state: Nest, training: bool = False) -> Nest:
        return self._heads(observation, self._encode(observation, training), state, training)

    def _heads(self, observation: Nest, features: Features, state: Nest, training: bool) -> Nest:
        """The distribution's masked parameters, the values, and the next state."""
        parameters, state = self._networks.act(features[0], state, training)
        values = self._networks.value(features[1], state, training)
        return self._actor.masked(parameters, observation), values, state

    def _states_before(self, sequences: _Samples, features: tf.Tensor) -> Nest:
        """The state before each step under the current weights, from each sequence's first."""
        features = swap_axes(tf.reshape(features, [*sequences.mask.shape, -1]))

        def advance(state: Nest, step: Nest) -> Nest:
            seen, is_step = step
            _, state = self._networks.act(seen, state)
            return _each(lambda leaf: tf.where(is_step[:, None] > 0, leaf, 0.0), state)

        first = _each(lambda leaf: leaf[:, 0], sequences.state)
        after = tf.scan(advance, (features, swap_axes(sequences.mask)), first)
        return nest.map_structure(
            lambda start, later: swap_axes(tf.concat([start[None], later[:-1]], 0)), first, after
        )

    def _losses(
        self, batch: _Samples, clip_range: tf.Tensor, entropy_weight: tf.Tensor
    ) -> list[tf.Tensor]:
        """The metrics named in `_METRICS`; the first is minimised."""
        features = self._encode(_flat(batch.observation), True)
        if self._recurrent:
            batch = batch._replace(state=self._states_before(batch, features[0]))
        batch = _flat(batch)
        distribution, mask = self._actor.distribution, batch.mask
        parameters, values, _ = self._heads(batch.observation, features, batch.state, True)
        log_ratio = distribution.log_probability(parameters, batch.sample) - batch.log_probability
        log_ratio = tf.where(mask > 0, tf.minimum(log_ratio, _MAX_LOG_RATIO), 0.0)
        ratio = tf.exp(log_ratio)
        clipped = tf.clip_by_value(ratio, 1 - clip_range, 1 + clip_range)
        advantage = masked_normalize(batch.advantage, mask)

        policy_loss = -masked_mean(tf.minimum(ratio * advantage, clipped * advantage), mask)
        value_loss = masked_mean(tf.square(values - batch.value_target), mask)
        entropy = masked_mean(distribution.entropy(parameters), mask)
        loss = policy_loss + self._value_coefficient * value_loss + self._networks.penalty()
        if self._rewards_entropy:
            loss -= entropy_weight * entropy

        approx_kl = masked_mean(ratio - 1 - log_ratio, mask)
        clip_fraction = masked_mean(tf.cast(tf.not_equal(ratio, clipped), tf.float32), mask)
        return [loss, policy_loss, value_loss, entropy, approx_kl, clip_fraction]

    def _variables(self) -> list[keras.Variable]:
        scaling = [] if self._reward_scaler is None else self._reward_scaler.variables
        return [*self._networks.variables, *self._descent.optimizer.variables, *scaling]

    def init_from(self, state: Nest) -> None:
        super().init_from(state)
        if self._reward_scaler is not None:
            last = state["variables"][-3:]
            if [value.shape for value in last] == [(), (1,), (1,)]:  # It scaled rewards too.
                set_values(self._reward_scaler.variables, last)

    def get_state(self) -> Nest:
        return super().get_state() | {"returns_so_far": self._returns_so_far.copy()}

    def set_state(self, state: Nest) -> None:
        super().set_state(state)
        self._returns_so_far = np.array(state["returns_so_far"])


def _warn_of_changing_layers(actor: Actor) -> None:
    """The ratio takes for granted that, before any step, the update sees the policy that acted."""
    changed = set(map(id, changed_by(lambda: actor.forward(*actor.example, training=True))))
    names: list[str] = []
    for layer in reversed(all_layers(actor.model)):
        if own := changed & set(map(id, layer.variables)):
            names, changed = [f"{type(layer).__name__} {layer.name!r}", *names], changed - own
    if names or changed:
        warnings.warn(
            f"PPO's probability ratio is biased by {', '.join(names) or 'a call of keras.random'}, "
            "which acts differently in the update than in collection. Keep such layers to "
            "critic_torso; LayerNormalization is safe anywhere.",
            stacklevel=4,
        )


def _each(function: Callable[[tf.Tensor], tf.Tensor], tensors: T) -> T:
    return cast(T, nest.map_structure(function, tensors))


def _flat(tensors: T) -> T:
    """Merges the first two axes."""
    return _each(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), tensors)
