"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature."""

import math

import keras
import numpy as np
import tensorflow as tf

from .._runtime import check_flags, checked_number, configurable, randomness
from ..policies.distributions import SquashedGaussian
from ..specs import ArraySpec, BoundedArraySpec, Nest, array_spec
from ..trajectories import TimeStep, Unroll
from ._parts.keras_agent import KerasAgent, check_scalar_reward
from ._parts.off_policy import Minibatch, ReplayLearner, blend
from .networks import Mlp, Torso, feed_forward_model

__all__ = ["SACAgent"]


@configurable
class SACAgent(KerasAgent):
    """SAC for a bounded continuous action. All gradient steps of a `train` are one compiled call.

    The critics and the entropy see actions rescaled to ±1, so no setting depends on their units.
    The discount and the settings of replay are those of `DQNAgent`.

    Args:
        time_step_spec: The environment's. The reward must be a scalar.
        action_spec: The environment's: floats with finite bounds.
        seed: Fixes the initial weights, the sampled actions and sampling from replay.
        actor_torso: The policy's hidden layers; by default two ReLU layers of 256.
        critic_torso: Those of each of the two critics; the same by default.
        learning_rate: Adam's step size, for the actor, the critics and the temperature.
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
        actor_torso: Torso | None = None,
        critic_torso: Torso | None = None,
        learning_rate: float = 3e-4,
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
        jit_compile: bool = True,
    ) -> None:
        learning_rate = checked_number("learning_rate", learning_rate, 0)
        checked_number("initial_temperature", initial_temperature, 1e-30)
        check_flags(jit_compile=jit_compile)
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

        actor_seed, policy_seed, replay_seed, noise_seed, *seeds = randomness.spawn_seeds(seed, 6)
        observation_spec = array_spec.as_array_specs(time_step_spec.observation)
        default = Mlp((256, 256), "relu")
        self._actor = feed_forward_model(
            observation_spec, actor_torso or default, 2 * size, actor_seed, gain=0.01
        )
        pair_spec = observation_spec, ArraySpec(spec.shape, np.float32, None)
        self._critics, self._targets = (
            [feed_forward_model(pair_spec, critic_torso or default, 1, own) for own in seeds]
            for _ in range(2)
        )
        blend(_weights(self._targets), _weights(self._critics), 1.0)
        self._log_temperature = keras.Variable(np.float32(math.log(initial_temperature)))
        super().__init__(time_step_spec, spec, self._actor, policy_seed)
        self._critic_optimizer, self._actor_optimizer = (
            keras.optimizers.Adam(learning_rate, epsilon=1e-8) for _ in range(2)
        )
        self._critic_variables = [v for v in _weights(self._critics) if v.trainable]
        self._actor_variables = [*self._actor.trainable_weights, self._log_temperature]
        self._critic_optimizer.build(self._critic_variables)
        self._actor_optimizer.build(self._actor_variables)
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
            jit_compile=jit_compile,
            seed=replay_seed,
        )
        self.replay = self._saved_parts["replay"] = self._learner.replay

    def train(self, unroll: Unroll, progress: float = 0.0) -> dict[str, float]:
        """Stores an unroll and learns from replay."""
        return self._learner.train(unroll, progress)

    def _gradient_step(self, batch: Minibatch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        temperature = tf.exp(self._log_temperature.value)

        def soft_value(critics: list[keras.Model], observation: Nest, noise: tf.Tensor) -> Nest:
            parameters = self._actor(observation)
            sample = self._unit.sample(parameters, noise)
            log_p = self._unit.log_probability(parameters, sample)
            q = _q_values(critics, observation, tf.tanh(sample))
            return tf.reduce_min(q, axis=0) - temperature * log_p, log_p

        next_value, _ = soft_value(self._targets, batch.next_observation, batch.noise[:, 0])
        target = batch.reward + batch.discount * next_value
        action = tf.math.divide_no_nan(
            tf.cast(batch.action, tf.float32) - self._centre, self._radius
        )
        with tf.GradientTape() as tape:
            errors = _q_values(self._critics, batch.observation, action) - target
            critic_loss = tf.reduce_mean(batch.weight * tf.square(errors))
        gradients = tape.gradient(critic_loss, self._critic_variables)
        self._critic_optimizer.apply(gradients, self._critic_variables)

        with tf.GradientTape() as tape:
            value, log_p = soft_value(self._critics, batch.observation, batch.noise[:, 1])
            actor_loss = -tf.reduce_mean(value)
            entropy = -tf.stop_gradient(tf.reduce_mean(log_p))
            both = actor_loss + self._log_temperature * (entropy - self._target_entropy)
        gradients = tape.gradient(both, self._actor_variables)
        # The temperature's gradient needs none of its uses, so its update could overtake them.
        with tf.control_dependencies([temperature]):
            gradients = [tf.identity(gradient) for gradient in gradients]
        self._actor_optimizer.apply(gradients, self._actor_variables)

        blend(_weights(self._targets), _weights(self._critics), self._tau)
        metrics = {"loss": critic_loss, "actor_loss": actor_loss}
        metrics |= {"entropy": entropy, "temperature": temperature}
        return metrics, tf.reduce_mean(tf.abs(errors), axis=0)

    def _variables(self) -> list[keras.Variable]:
        networks = _weights([self._actor, *self._critics, *self._targets])
        optimizers = [*self._critic_optimizer.variables, *self._actor_optimizer.variables]
        return [*networks, self._log_temperature, *optimizers]


def _bounded_floats(spec: Nest) -> BoundedArraySpec:
    if isinstance(spec, BoundedArraySpec) and array_spec.is_continuous(spec):
        limit = min(array_spec.dtype_limits(spec.dtype)[1], np.finfo(np.float32).max)
        if np.all(-limit < spec.minimum) and np.all(spec.maximum < limit):
            return spec
    raise ValueError(f"SAC needs one bounded continuous action, got {spec}. PPO takes any.")


def _q_values(critics: list[keras.Model], observation: Nest, action: tf.Tensor) -> tf.Tensor:
    """`[2, N]`."""
    return tf.stack([critic((observation, action))[:, 0] for critic in critics])


def _weights(models: list[keras.Model]) -> list[keras.Variable]:
    return [weight for model in models for weight in model.weights]
