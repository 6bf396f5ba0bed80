"""TD3 (Fujimoto et al., 2018), from Drivetrain's parts: `drivetrain train td3.gin`."""

import math
from typing import Any

import gin
import keras
import numpy as np
import tensorflow as tf

from drivetrain.agents import losses
from drivetrain.agents.keras_agent import penalty
from drivetrain.agents.networks import Critics, Encoder, Mlp, feed_forward_model
from drivetrain.agents.off_policy import Minibatch, OffPolicyAgent
from drivetrain.agents.settings import bounded_action, spawn_seeds
from drivetrain.specs import Nest
from drivetrain.trajectories import TimeStep


@gin.configurable
class TD3Agent(OffPolicyAgent):
    """For one bounded continuous action. Further `settings` are those of `OffPolicyAgent`."""

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        *,
        seed: int | None = None,
        encoder: Encoder | None = None,
        hidden_sizes: tuple[int, ...] = (256, 256),
        learning_rate: float = 1e-3,
        tau: float = 0.005,
        policy_delay: int = 2,
        exploration_noise: float = 0.3,
        target_noise: float = 0.2,
        noise_clip: float = 0.5,
        **settings: Any,
    ) -> None:
        replay_seed, noise_seed, encoder_seed, actor_seed, policy_seed, *rest = spawn_seeds(seed, 7)
        spec = bounded_action("TD3", action_spec)
        super().__init__(time_step_spec, spec, seed=replay_seed, **settings)
        self._size, self._tau, self._policy_delay = math.prod(spec.shape), tau, policy_delay
        self._target_noise, self._noise_clip = target_noise, noise_clip
        self._generator = self.add_generator("noise", noise_seed)

        def with_noise(mean: Any) -> Any:
            """A policy takes means and log deviations, and explores by them before its tanh."""
            log_std = keras.ops.zeros_like(mean) + math.log(exploration_noise)
            return keras.ops.concatenate([mean, log_std], axis=1)

        encoding = self.add_encoding(encoder, encoder_seed)
        torso = Mlp(hidden_sizes, "relu")
        actor = feed_forward_model(
            encoding, torso, self._size, actor_seed, gain=0.01, head=with_noise
        )
        critics = Critics(encoding.own_copy(), spec, torso, seeds=rest)
        self._actor = self.add_network("actor", actor)
        self._critics = self.add_network("critics", critics)
        self._target_actor = self.add_target("target_actor", actor)
        self._target_critics = self.add_target("target_critics", critics)
        self._critic_step = self.add_optimizer("critics", [critics], learning_rate)
        self._actor_step = self.add_optimizer("actor", [actor], learning_rate)
        self.set_policy(actor, policy_seed)

    def draw_noise(self, outer_shape: tuple[int, int]) -> Nest:
        noise = self._generator.standard_normal((*outer_shape, self._size), np.float32)
        return np.clip(self._target_noise * noise, -self._noise_clip, self._noise_clip)

    def gradient_step(self, batch: Minibatch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        next_action = self._action(self._target_actor, batch.next_observation) + batch.noise
        next_q = self._target_critics(
            (batch.next_observation, tf.clip_by_value(next_action, -1, 1))
        )
        y = losses.td_target(batch.reward, batch.discount, tf.reduce_min(next_q, axis=0))
        action = self._critics.unit_action(batch.action)
        with tf.GradientTape() as tape:
            q = self._critics((batch.observation, action), training=True)
            loss = tf.reduce_mean(batch.weight * tf.square(q - y)) + penalty(self._critics)
        self._critic_step.minimize(tape, loss)

        is_due = self._critic_step.optimizer.iterations % self._policy_delay == 0
        tf.cond(is_due, lambda: self._update_actor_and_targets(batch.observation), lambda: None)
        return {"loss": loss, "mean_q": tf.reduce_mean(q)}, tf.reduce_mean(abs(q - y), axis=0)

    def _update_actor_and_targets(self, observation: Nest) -> None:
        with tf.GradientTape() as tape:
            action = self._action(self._actor, observation, training=True)
            loss = penalty(self._actor) - tf.reduce_mean(self._critics((observation, action))[0])
        self._actor_step.minimize(tape, loss)
        self._target_actor.polyak_update(self._tau)
        self._target_critics.polyak_update(self._tau)

    def _action(self, actor: keras.Layer, observation: Nest, training: bool = False) -> tf.Tensor:
        """The action without noise, in the range ±1."""
        return tf.tanh(actor(observation, training=training)[:, : self._size])
