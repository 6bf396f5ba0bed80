"""Behaviour cloning (Pomerleau, 1988): the policy that makes the recorded actions likeliest."""

from collections.abc import Sequence

import tensorflow as tf

from ..policies.py_policy import Splitter
from ..specs import Nest
from ..trajectories import TimeStep
from .keras_agent import JitCompile, Optimizer, penalty
from .networks import Encoder, Mlp, Torso
from .off_policy import Minibatch
from .offline import OfflineAgent
from .schedules import Schedule
from .settings import check_flags, configurable, scheduled, spawn_seeds

__all__ = ["BCAgent"]


@configurable
class BCAgent(OfflineAgent):
    """Imitates the data's actions, whatever their rewards.

    Args:
        time_step_spec: The environment's, or the data's.
        action_spec: Likewise: discrete, multi-discrete, continuous, or a nest of these.
        seed: Fixes the initial weights and the minibatches.
        encoder: From observations to features, such as `Cnn()`; by default it follows the spec.
        actor_torso: The policy's hidden layers; by default ReLU layers of `hidden_sizes`.
        hidden_sizes: The widths of those.
        optimizer: A Keras optimiser's name, or what makes one; by default Adam.
        learning_rate: Its step size, or a function of the progress.
        anneal: Whether that falls linearly to 0.
        batch_size: The steps of data in one gradient step.
        normalize_observations: Whether to standardise quantities by the data's statistics; by
            default yes, except before an encoder of your own, for which it means vectors of floats.
        use_action_mask: Whether to keep to an action mask that the data or the environment offers.
        observation_and_action_constraint_splitter: Finds any other mask in an observation.
        jit_compile: Whether XLA compiles the update, unless it has convolutions; or "always".
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        *,
        seed: int | None = None,
        encoder: Encoder | None = None,
        actor_torso: Torso | None = None,
        hidden_sizes: Sequence[int] = (128, 128),
        optimizer: Optimizer | None = None,
        learning_rate: Schedule = 3e-4,
        anneal: bool = False,
        batch_size: int = 256,
        normalize_observations: bool | None = None,
        use_action_mask: bool = True,
        observation_and_action_constraint_splitter: Splitter | None = None,
        jit_compile: JitCompile = True,
    ) -> None:
        data_seed, encoder_seed, actor_seed = spawn_seeds(seed, 3)
        super().__init__(
            time_step_spec,
            action_spec,
            seed=data_seed,
            batch_size=batch_size,
            normalize_rewards=False,
            normalize_observations=normalize_observations,
            jit_compile=jit_compile,
        )
        check_flags(anneal=anneal)
        splitter = self.find_splitter(observation_and_action_constraint_splitter, use_action_mask)
        encoding = self.add_encoding(encoder, encoder_seed, splitter)
        torso = actor_torso or Mlp(hidden_sizes, "relu")
        networks = self.add_actor(encoding, torso, actor_seed, splitter)
        rate = scheduled("learning_rate", learning_rate, anneal)
        self._step = self.add_optimizer("actor", networks, rate, optimizer)

    def gradient_step(self, batch: Minibatch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Minimises −log π(a | s)."""
        with tf.GradientTape() as tape:
            errors = -self.log_likelihood(batch, training=True)
            loss = tf.reduce_mean(batch.weight * errors) + penalty(self.policy.actor.model)
        self._step.minimize(tape, loss)
        return {"loss": loss}, errors

    def losses(self, batch: Minibatch) -> dict[str, tf.Tensor]:
        return {"loss": -tf.reduce_mean(self.log_likelihood(batch, training=False))}
