"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature."""

import functools
import math

import keras
import numpy as np
import tensorflow as tf

from .._runtime import checked_number, configurable, randomness
from ..policies.distributions import SquashedGaussian
from ..specs import BoundedArraySpec, Nest, array_spec, nest
from ..trajectories import TimeStep, Unroll
from ._parts.descent import Descent, JitCompile, Optimizer, penalty, scheduled, uses_xla
from ._parts.encoding import Encoder, encoding_for, own_copy
from ._parts.keras_agent import KerasAgent, check_scalar_reward
from ._parts.models import feed_forward, feed_forward_model, symbolic_inputs
from ._parts.off_policy import Minibatch, ReplayLearner, blend
from ._parts.own_copy import OwnCopy
from ._parts.suitability import advice_on, suits_sac
from .networks import Mlp, Torso
from .schedules import Schedule

__all__ = ["SACAgent"]


@configurable
class SACAgent(KerasAgent):
    """SAC for a bounded continuous action. All gradient steps of a `train` are one compiled call.

    The critics and the entropy see actions rescaled to ±1, so no setting depends on their units.
    The discount, `jit_compile` and the settings of replay are those of `DQNAgent`.

    Args:
        time_step_spec: The environment's. The reward must be a scalar.
        action_spec: The environment's: floats with finite bounds.
        seed: Fixes the initial weights, the sampled actions and sampling from replay.
        encoder: From observations to features, such as `Cnn()`; by default they are flattened. The
            actor has one, and the two critics share a copy.
        actor_torso: The policy's hidden layers; by default two ReLU layers of 256.
        critic_torso: Those of each of the two critics; the same by default.
        optimizer: A Keras optimiser's name, or what makes one; by default Adam.
        learning_rate: Its step size, for actor, critics and temperature, or a function of progress.
        tau: The share by which the target critics follow the critics in each gradient step.
        target_entropy: What the temperature steers to; by default minus the action's size.
        initial_temperature: The first weight of entropy against reward.

    Attributes:
        replay: The `ReplayBuffer`.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        *,
        seed: int | None = None,
        encoder: Encoder | None = None,
        actor_torso: Torso | None = None,
        critic_torso: Torso | None = None,
        optimizer: Optimizer | None = None,
        learning_rate: Schedule = 3e-4,
        gamma: float = 0.99,
        n_steps: int = 1,
        tau: float = 0.005,
        target_entropy: float | None = None,
        initial_temperature: float = 1.0,
        batch_size: int = 256,
        gradient_steps: int = 64,
        replay_capacity: int = 1_000_000,
        priority_exponent: float = 0.0,
        learning_starts: int = 100,
        jit_compile: JitCompile = True,
    ) -> None:
        self._learning_rate = scheduled("learning_rate", learning_rate)
        self.schedules = {"learning_rate": self._learning_rate}
        checked_number("initial_temperature", initial_temperature, 1e-30)
        check_scalar_reward("SAC", time_step_spec.reward)
        spec = _bounded_floats(array_spec.as_array_specs(action_spec))
        size = math.prod(spec.shape)
        self._tau = checked_number("tau", tau, 0, 1)
        entropy = -size if target_entropy is None else target_entropy
        self._target_entropy = checked_number("target_entropy", entropy)
        self._centre, self._radius = (
            np.float32(spec.maximum / 2 + sign * spec.minimum / 2) for sign in (1, -1)
        )
        self._unit = SquashedGaussian(BoundedArraySpec(spec.shape, np.float32, -1, 1, None))

        actor_seed, policy_seed, replay_seed, noise_seed, *seeds = randomness.spawn_seeds(seed, 7)
        observation_spec = array_spec.as_array_specs(time_step_spec.observation)
        default = Mlp((256, 256), "relu")
        encoding = encoding_for(observation_spec, encoder, False, seeds.pop())
        self._actor = feed_forward_model(
            observation_spec, actor_torso or default, 2 * size, actor_seed, 0.01, encoding
        )
        self._critics = _Critics(
            observation_spec, own_copy(encoding), size, critic_torso or default, seeds
        )
        self._targets = OwnCopy(self._critics)
        self._log_temperature = keras.Variable(np.float32(math.log(initial_temperature)))
        super().__init__(time_step_spec, spec, self._actor, policy_seed)
        descent = functools.partial(Descent, optimizer, self._learning_rate(0.0), epsilon=1e-8)
        self._critic_descent = descent([self._critics], self._critics.trainable_weights)
        trained = [*self._actor.trainable_weights, self._log_temperature]
        self._actor_descent = descent([self._actor], trained)
        seen, action = self.policy.actor.example[0], tf.zeros((2, size))
        self._save_seeds_of(
            lambda: (self._actor(seen, training=True), self._critics((seen, action), training=True))
        )
        self._generator = np.random.default_rng(noise_seed)
        self._learner = ReplayLearner(
            self.collect_policy,
            self._gradient_step,
            draw_noise=lambda outer: self._unit.draw_noise(self._generator, (*outer, 2)),
            replay_capacity=replay_capacity,
            priority_exponent=priority_exponent,
            learning_starts=learning_starts,
            batch_size=batch_size,
            gradient_steps=gradient_steps,
            gamma=gamma,
            n_steps=n_steps,
            jit_compile=uses_xla(jit_compile, self._variables()),
            seed=replay_seed,
        )
        self.replay = self._saved_parts["replay"] = self._learner.replay

    def train(self, unroll: Unroll, progress: float = 0.0) -> dict[str, float]:
        """Stores an unroll and learns from replay."""
        self._before_update()
        for descent in self._critic_descent, self._actor_descent:
            descent.optimizer.learning_rate = self._learning_rate(progress)
        metrics = self._learner.train(unroll, progress)
        self._after_update()
        return metrics

    def _gradient_step(self, batch: Minibatch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        temperature = tf.exp(self._log_temperature.value)

        def soft_value(critics: keras.Layer, observation: Nest, noise: tf.Tensor) -> Nest:
            parameters = self._actor(observation, training=critics is self._critics)
            sample = self._unit.sample(parameters, noise)
            log_p = self._unit.log_probability(parameters, sample)
            q = critics((observation, tf.tanh(sample)), training=False)
            return tf.reduce_min(q, axis=0) - temperature * log_p, log_p

        next_value, _ = soft_value(self._targets, batch.next_observation, batch.noise[:, 0])
        target = batch.reward + batch.discount * next_value
        action = tf.math.divide_no_nan(
            tf.cast(batch.action, tf.float32) - self._centre, self._radius
        )
        with tf.GradientTape() as tape:
            errors = self._critics((batch.observation, action), training=True) - target
            critic_loss = tf.reduce_mean(batch.weight * tf.square(errors)) + penalty(self._critics)
        self._critic_descent.apply(self._critic_descent.gradients(tape, critic_loss))

        with tf.GradientTape() as tape:
            value, log_p = soft_value(self._critics, batch.observation, batch.noise[:, 1])
            actor_loss = penalty(self._actor) - tf.reduce_mean(value)
            entropy = -tf.stop_gradient(tf.reduce_mean(log_p))
            both = actor_loss + self._log_temperature * (entropy - self._target_entropy)
        gradients = self._actor_descent.gradients(tape, both)
        # The temperature's gradient needs none of its uses, so its update could overtake them.
        with tf.control_dependencies([temperature]):
            gradients = [tf.identity(gradient) for gradient in gradients]
        self._actor_descent.apply(gradients)

        blend(self._targets.copies, self._critics.weights, self._tau)
        metrics = {"loss": critic_loss, "actor_loss": actor_loss}
        metrics |= {"entropy": entropy, "temperature": temperature}
        return metrics, tf.reduce_mean(tf.abs(errors), axis=0)

    def _variables(self) -> list[keras.Variable]:
        networks = [*self._actor.weights, *self._critics.weights, *self._targets.copies]
        descents = self._critic_descent, self._actor_descent
        optimizers = [variable for each in descents for variable in each.optimizer.variables]
        return [*networks, self._log_temperature, *optimizers]


class _Critics(keras.layers.Layer):  # type: ignore[misc]
    """Two Q-networks over one encoding: from `(observation, action)` to `[2, N]`."""

    def __init__(
        self, spec: Nest, encoding: keras.Layer, action_size: int, torso: Torso, seeds: list[int]
    ) -> None:
        super().__init__(dtype="float32")
        self._leaves, self._action_size = nest.structure(spec).flatten_up_to, action_size
        self._encoding = encoding
        pair = keras.Input((encoding(symbolic_inputs(nest.flatten(spec))).shape[1] + action_size,))
        self._heads = [keras.Model(pair, feed_forward(pair, torso, 1, seed)) for seed in seeds]
        self.built = True

    def call(self, inputs: Nest, training: bool = False) -> tf.Tensor:
        observation, action = inputs
        features = self._encoding(self._leaves(observation), training=training)
        pair = tf.concat([features, tf.reshape(action, [-1, self._action_size])], axis=1)
        return tf.stack([head(pair, training=training)[:, 0] for head in self._heads])


def _bounded_floats(spec: Nest) -> BoundedArraySpec:
    if isinstance(spec, BoundedArraySpec) and suits_sac(spec):
        return spec
    raise ValueError(f"SAC needs one bounded continuous action, got {spec}. {advice_on(spec)}")
