"""A policy that runs a Keras model inside a graph."""

from typing import Any, Self

import keras
import tensorflow as tf

from .._runtime import configurable
from ..specs import Nest, as_array_specs
from ..trajectories import PolicyStep, TimeStep
from ._keras.actor import Actor
from ._tf_masks import rows_with_choice
from .distributions import Categorical, Distribution, Joint, SquashedGaussian
from .keras_policy import KerasPolicy
from .py_policy import PyPolicy, Splitter
from .tf_policy import TFPolicy

__all__ = ["TFKerasPolicy"]

_HALF_A_STEP = 2.0**-24  # Uniform float32 numbers are multiples of twice this, and may be 0.


@configurable
class TFKerasPolicy(TFPolicy):
    """`KerasPolicy` for graphs, with the same models, arguments and `info`.

    It reads the model's variables as it acts, so it needs no refreshing.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        model: keras.Model,
        *,
        greedy: bool = False,
        seed: int | None = None,
        observation_and_action_constraint_splitter: Splitter | None = None,
        policy_state_spec: Nest = None,
        distribution: Distribution | None = None,
    ) -> None:
        self.actor = Actor(
            as_array_specs(time_step_spec.observation),
            as_array_specs(action_spec),
            model,
            splitter=observation_and_action_constraint_splitter,
            state_spec=policy_state_spec,
            distribution=distribution,
        )
        super().__init__(
            time_step_spec,
            action_spec,
            self.actor.state_spec,
            self._info_spec_for(self.actor.info_spec, self.actor.state_spec),
            noise_size=0 if greedy else self.actor.distribution.noise_size,
            seed=seed,
            observation_and_action_constraint_splitter=observation_and_action_constraint_splitter,
        )
        self._greedy = greedy
        self._model = model  # Where `tf.Module` finds it.

    def variables(self) -> tuple[Any, ...]:
        """The model's weights, and then any settings of the distribution, such as ε."""
        return *self._model.weights, *self.actor.distribution.variables

    def _info_spec_for(self, info_spec: Nest, state_spec: Nest) -> Nest:
        """A subclass whose `_action` gives another info than the actor's declares it here."""
        return info_spec

    @classmethod
    def like(cls, policy: PyPolicy, *, seed: int | None = None) -> Self:
        """The twin of a `KerasPolicy`: it shares the model, and has its own random stream."""
        if not isinstance(policy, KerasPolicy):
            raise TypeError(f"Only a KerasPolicy can run in a graph, got {type(policy).__name__}.")
        splitter = policy.observation_and_action_constraint_splitter
        return cls(
            policy.time_step_spec,
            policy.action_spec,
            policy.actor.model,
            greedy=policy._greedy,
            seed=policy.draw_seed() if seed is None else seed,
            observation_and_action_constraint_splitter=splitter,
            policy_state_spec=policy.policy_state_spec,
            distribution=policy.actor.distribution,
        )

    def draw_noise(self, steps: int, rows: int) -> tf.Tensor:
        uniform = super().draw_noise(steps, rows)
        return uniform if self._greedy else _noise(self.actor.distribution, uniform + _HALF_A_STEP)

    def has_choice(self, time_step: TimeStep) -> tf.Tensor:
        if self.observation_and_action_constraint_splitter is None:
            return super().has_choice(time_step)
        allowed = self.actor.allowed(time_step.observation)
        return rows_with_choice(allowed, self.actor.mask_columns) | time_step.is_last()

    def _action(self, time_step: TimeStep, policy_state: Nest, noise: tf.Tensor) -> PolicyStep:
        given = None if self._greedy else noise
        decision = self.actor.decide(time_step.observation, policy_state, given)
        return PolicyStep(decision.action, decision.state, decision.info)


def _noise(distribution: Distribution, uniform: tf.Tensor) -> tf.Tensor:
    """Turns numbers in (0, 1), `[..., N]`, into the noise that a distribution samples with."""
    if isinstance(distribution, Joint):
        pieces = tf.split(uniform, [part.noise_size for part in distribution.parts], axis=-1)
        return tf.concat(list(map(_noise, distribution.parts, pieces)), axis=-1)
    if type(distribution).draw_noise is Categorical.draw_noise:
        return -tf.math.log(-tf.math.log(uniform))
    if type(distribution).draw_noise is SquashedGaussian.draw_noise:
        return tf.math.ndtri(uniform)
    raise TypeError(
        f"{type(distribution).__name__} draws noise of its own kind. To use it in a graph, "
        "override TFKerasPolicy.draw_noise."
    )
