"""Implicit Q-learning (Kostrikov et al., 2022), which never values an action outside its data."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ..policies.py_policy import Splitter
from ..specs import BoundedArraySpec, Nest, as_array_specs
from ..trajectories import TimeStep
from . import losses
from .keras_agent import JitCompile, Optimizer, penalty
from .networks import Critics, Encoder, Mlp, Torso, feed_forward_model
from .off_policy import Minibatch
from .offline import OfflineAgent
from .schedules import Schedule
from .settings import bounded_action, checked_number, configurable, discrete_action, spawn_seeds

__all__ = ["IQLAgent"]


@configurable
class IQLAgent(OfflineAgent):
    """Imitates the data's better actions, by values that it learns from the data's rewards.

    The discount, normalisation and `jit_compile` are those of `OffPolicyAgent`.

    Args:
        time_step_spec: The environment's, or the data's. The reward must be a scalar.
        action_spec: Likewise: floats with finite bounds, or one discrete action.
        seed: Fixes the initial weights and the minibatches.
        encoder: From observations to features. The actor, the critics and V each have their own.
        actor_torso: The policy's hidden layers; by default ReLU layers of `hidden_sizes`.
        critic_torso: Those of each of the two critics and of V; the same by default.
        hidden_sizes: The widths of the default torsos.
        optimizer: A Keras optimiser's name, or what makes one; by default Adam.
        learning_rate: Its step size, or a function of the progress.
        expectile: Where V lies among the values of the data's actions. 0.5 is their mean, and
            towards 1 it nears the best.
        beta: How strongly the policy favours the better actions; 0 clones the data. It applies to
            advantages in units of their spread within the minibatch.
        tau: The share by which the target critics follow the critics in each gradient step.
        batch_size: The transitions in one gradient step.
        use_action_mask: Whether to keep to an action mask that the data or the environment offers.
        observation_and_action_constraint_splitter: Finds any other mask in an observation.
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
        learning_rate: Schedule = 3e-4,
        gamma: float = 0.99,
        n_steps: int = 1,
        expectile: float = 0.7,
        beta: float = 3.0,
        tau: float = 0.005,
        batch_size: int = 256,
        normalize_rewards: bool | None = None,
        normalize_observations: bool | None = None,
        use_action_mask: bool = True,
        observation_and_action_constraint_splitter: Splitter | None = None,
        jit_compile: JitCompile = True,
    ) -> None:
        data_seed, encoder_seed, actor_seed, value_seed, *critic_seeds = spawn_seeds(seed, 6)
        dtype = getattr(as_array_specs(action_spec), "dtype", float)
        self._is_discrete = np.issubdtype(dtype, np.integer)
        spec = (discrete_action if self._is_discrete else bounded_action)("IQL", action_spec)
        super().__init__(
            time_step_spec,
            spec,
            seed=data_seed,
            gamma=gamma,
            n_steps=n_steps,
            batch_size=batch_size,
            normalize_rewards=normalize_rewards,
            normalize_observations=normalize_observations,
            jit_compile=jit_compile,
        )
        self._expectile = checked_number("expectile", expectile, 0, 1)
        self._beta, self._tau = checked_number("beta", beta, 0), checked_number("tau", tau, 0, 1)
        if self._is_discrete:  # The critics get it one-hot.
            spec = BoundedArraySpec(
                (int(spec.maximum) - int(spec.minimum) + 1,), np.float32, -1, 1, None
            )
        self._action_size = spec.shape

        splitter = self.find_splitter(observation_and_action_constraint_splitter, use_action_mask)
        encoding = self.add_encoding(encoder, encoder_seed, splitter)
        default = Mlp(hidden_sizes, "relu")
        actor = self.add_actor(encoding, actor_torso or default, actor_seed, splitter)
        critics = Critics(encoding.own_copy(), spec, critic_torso or default, critic_seeds)
        value = feed_forward_model(encoding.own_copy(), critic_torso or default, 1, value_seed)
        self._critics = self.add_network("critics", critics)
        self._target_critics = self.add_target("target_critics", critics)
        self._value = self.add_network("value", value)
        self._step = self.add_optimizer("all", [*actor, critics, value], learning_rate, optimizer)

    def gradient_step(self, batch: Minibatch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Updates the three networks, whose losses share no weight, and then the target critics."""
        with tf.GradientTape() as tape:
            named, errors = self._losses(batch, training=True)
            networks = self.policy.actor.model, self._critics, self._value
            loss = tf.add_n([*named.values(), *map(penalty, networks)])
        self._step.minimize(tape, loss)
        self._target_critics.polyak_update(self._tau)
        return {"loss": loss} | named, errors

    def losses(self, batch: Minibatch) -> dict[str, tf.Tensor]:
        """None is named "loss": a low one does not mark a good policy."""
        return self._losses(batch, training=False)[0]

    def _losses(
        self, batch: Minibatch, *, training: bool
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        seen, seen_next = map(
            self.policy.actor.visible, (batch.observation, batch.next_observation)
        )
        pair = seen, self._as_input(batch.action)
        q = tf.stop_gradient(tf.reduce_min(self._target_critics(pair), axis=0))
        y = losses.td_target(batch.reward, batch.discount, self._value(seen_next)[:, 0])
        advantage = q - self._value(seen, training=training)[:, 0]
        errors = self._critics(pair, training=training) - y
        weight = batch.weight * losses.advantage_weight(advantage, self._beta)
        return {
            "value_loss": losses.expectile_loss(advantage, batch.weight, self._expectile),
            "critic_loss": tf.reduce_mean(batch.weight * tf.square(errors)),
            "actor_loss": -tf.reduce_mean(weight * self.log_likelihood(batch, training=training)),
        }, tf.reduce_mean(tf.abs(errors), axis=0)

    def _as_input(self, action: tf.Tensor) -> tf.Tensor:
        if not self._is_discrete:
            return self._critics.unit_action(action)
        index = tf.cast(action, tf.int32) - int(self.action_spec.minimum)
        return tf.one_hot(index, self._action_size[0])
