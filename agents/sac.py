"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature."""

import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from ..policies.distributions import SquashedGaussian
from ..replay_buffers.hindsight import Hindsight
from ..specs import Array, BoundedArraySpec, Nest
from ..trajectories import TimeStep
from . import losses
from .keras_agent import JitCompile, OfflinePolicy, Optimizer, penalty
from .networks import Critics, Encoder, Mlp, Torso, feed_forward_model
from .off_policy import Minibatch, OffPolicyAgent
from .schedules import Schedule
from .settings import bounded_action, checked_count, checked_number, configurable, spawn_seeds

__all__ = ["SACAgent"]


@configurable
class SACAgent(OffPolicyAgent):
    """SAC for a bounded continuous action.

    The critics and the entropy see actions rescaled to ±1, so no setting depends on their units.
    The discount, normalisation, `jit_compile` and the settings of replay and of updates are those
    of `OffPolicyAgent`.

    Args:
        time_step_spec: The environment's. The reward must be a scalar.
        action_spec: The environment's: floats with finite bounds.
        seed: Fixes the initial weights, the sampled actions and sampling from replay.
        encoder: From observations to features, such as `Cnn()`; by default it follows the spec.
            The actor has one, and the two critics share a copy.
        actor_torso: The policy's hidden layers; by default ReLU layers of `hidden_sizes`.
        critic_torso: Those of each of the two critics; the same by default.
        hidden_sizes: The widths of the default torsos.
        optimizer: A Keras optimiser's name, or what makes one; by default Adam.
        learning_rate: Its step size, for actor, critics and temperature, or a function of progress.
        tau: The share by which the target critics follow the critics in each gradient step.
        actor_delay: The actor and the temperature learn in one of so many gradient steps.
        target_entropy: What the temperature steers to; by default minus the action's size.
        initial_temperature: The first weight of entropy against reward.
        warmup_steps: After `init_from` an offline agent, the steps in which only the critics learn.
            The actor's rate then rises to its own over as many again.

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
        hidden_sizes: Sequence[int] = (128, 128),
        optimizer: Optimizer | None = None,
        learning_rate: Schedule = 1e-3,
        gamma: float = 0.99,
        n_steps: int = 1,
        tau: float = 0.005,
        actor_delay: int = 1,
        target_entropy: float | None = None,
        initial_temperature: float = 0.2,
        normalize_rewards: bool | None = None,
        normalize_observations: bool | None = None,
        batch_size: int = 128,
        updates_per_step: float = 0.5,
        gradient_steps: int | None = None,
        replay_capacity: int = 1_000_000,
        priority_exponent: float = 0.0,
        learning_starts: int = 100,
        hindsight: Hindsight | None = None,
        warmup_steps: int = 10_000,
        jit_compile: JitCompile = True,
    ) -> None:
        actor_seed, policy_seed, replay_seed, noise_seed, *seeds = spawn_seeds(seed, 7)
        *critic_seeds, encoder_seed = seeds
        spec = bounded_action("SAC", action_spec)
        super().__init__(
            time_step_spec,
            spec,
            seed=replay_seed,
            gamma=gamma,
            n_steps=n_steps,
            normalize_rewards=normalize_rewards,
            normalize_observations=normalize_observations,
            batch_size=batch_size,
            updates_per_step=updates_per_step,
            gradient_steps=gradient_steps,
            replay_capacity=replay_capacity,
            priority_exponent=priority_exponent,
            learning_starts=learning_starts,
            hindsight=hindsight,
            jit_compile=jit_compile,
        )
        size = math.prod(spec.shape)
        self.warmup_steps = checked_count("warmup_steps", warmup_steps, 0)
        self._actor_delay = checked_count("actor_delay", actor_delay)
        self._tau = checked_number("tau", tau, 0, 1)
        entropy = -size if target_entropy is None else target_entropy
        self._target_entropy = checked_number("target_entropy", entropy)
        log_alpha = math.log(checked_number("initial_temperature", initial_temperature, 1e-30))
        self._gaussian = SquashedGaussian(BoundedArraySpec(spec.shape, np.float32, -1, 1, None))
        self._generator = self.add_generator("noise", noise_seed)

        default = Mlp(hidden_sizes, "relu")
        encoding = self.add_encoding(encoder, encoder_seed)
        actor = feed_forward_model(
            encoding, actor_torso or default, 2 * size, actor_seed, gain=0.01
        )
        critics = Critics(encoding.own_copy(), spec, critic_torso or default, critic_seeds)
        self._actor = self.add_network("actor", actor)
        self._critics = self.add_network("critics", critics)
        self._target_critics = self.add_target("target_critics", critics)
        self._log_alpha = self.add_network("log_temperature", keras.Variable(np.float32(log_alpha)))
        self._critic_step = self.add_optimizer("critics", [critics], learning_rate, optimizer)
        self._actor_step = self.add_optimizer(
            "actor", [actor, self._log_alpha], learning_rate, optimizer
        )
        self.set_policy(actor, policy_seed)

    def networks_for(self, policy: OfflinePolicy) -> dict[str, Sequence[Array]]:
        """The offline actor, with its deviation as outputs that ignore the observation at first."""
        *torso, kernel, bias, log_std, _ = policy.exploring_actor
        head = np.hstack([kernel, np.zeros_like(kernel)]), np.hstack([bias, log_std])
        return {"actor": [*policy.encoder, *torso, *head]}

    def follow_schedules(self, progress: float | None, steps: int) -> None:
        super().follow_schedules(progress, steps)
        if (share := self.warm_up(steps)) < 1:
            self._actor_step.optimizer.learning_rate *= share

    def draw_noise(self, outer_shape: tuple[int, int]) -> Nest:
        """Two draws for each transition: for the next action, and for the actor's own."""
        return self._gaussian.draw_noise(self._generator, (*outer_shape, 2))

    def gradient_step(self, batch: Minibatch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Updates the critics, then the actor and the temperature α, then the target critics."""
        alpha = tf.exp(self._log_alpha.value)

        next_action, next_log_pi = self._sample(batch.next_observation, batch.noise[:, 0])
        next_q = self._target_critics((batch.next_observation, next_action))
        next_value = losses.soft_value(next_q, next_log_pi, alpha)
        y = losses.td_target(batch.reward, batch.discount, next_value)
        action = self._critics.unit_action(batch.action)
        with tf.GradientTape() as tape:
            errors = self._critics((batch.observation, action), training=True) - y
            critic_loss = tf.reduce_mean(batch.weight * tf.square(errors)) + penalty(self._critics)
        self._critic_step.minimize(tape, critic_loss)

        if self._actor_delay == 1:
            actor_loss, entropy = self._actor_gradient_step(batch, alpha)
        else:  # A step that leaves the actor alone logs what the next observations show.
            is_due = self._critic_step.optimizer.iterations % self._actor_delay == 0
            actor_loss, entropy = tf.cond(
                is_due,
                lambda: self._actor_gradient_step(batch, alpha),
                lambda: (-tf.reduce_mean(next_value), -tf.reduce_mean(next_log_pi)),
            )

        self._target_critics.polyak_update(self._tau)
        metrics = {"loss": critic_loss, "actor_loss": actor_loss}
        metrics |= {"entropy": entropy, "temperature": alpha}
        return metrics, tf.reduce_mean(tf.abs(errors), axis=0)

    def _actor_gradient_step(
        self, batch: Minibatch, alpha: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Updates the actor and α. Returns the actor's loss and its entropy."""
        with tf.GradientTape() as tape:
            action, log_pi = self._sample(batch.observation, batch.noise[:, 1], training=True)
            q = self._critics((batch.observation, action), training=False)
            actor_loss = penalty(self._actor) - tf.reduce_mean(losses.soft_value(q, log_pi, alpha))
            entropy = -tf.reduce_mean(log_pi)
            alpha_loss = losses.temperature_loss(self._log_alpha, entropy, self._target_entropy)
            total = actor_loss + alpha_loss
        self._actor_step.minimize(tape, total)
        return actor_loss, entropy

    def _sample(
        self, observation: Nest, noise: tf.Tensor, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """An action a within ±1, and log π(a | s)."""
        parameters = self._actor(observation, training=training)
        sample = self._gaussian.sample(parameters, noise)
        return tf.tanh(sample), self._gaussian.log_probability(parameters, sample)
