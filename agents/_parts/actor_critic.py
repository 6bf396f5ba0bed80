"""A policy network and a value network over the same observations."""

import keras
import tensorflow as tf

from ..._runtime import spawn_seeds
from ...policies.distributions import distribution_for
from ...policies.py_policy import Splitter
from ...specs import Nest, nest
from ..networks import ObservationEncoder, PolicyModel, Torso, dense, policy_head, symbolic_inputs


class ActorCritic:
    """Builds both networks, which share only the encoding of observations.

    If the actor is recurrent, the critic also reads the actor's state after the observation.

    Attributes:
        actor: A model for `KerasPolicy`, with the `state_spec` to pass along.
    """

    def __init__(
        self,
        observation_spec: Nest,
        action_spec: Nest,
        *,
        actor_torso: Torso,
        critic_torso: Torso,
        normalize_observations: bool,
        splitter: Splitter | None,
        seed: int,
    ) -> None:
        seeds = spawn_seeds(seed, 4)
        visible_spec = observation_spec if splitter is None else splitter(observation_spec)[0]
        self._leaves = nest.structure(visible_spec).flatten_up_to
        self._encoder = ObservationEncoder(nest.flatten(visible_spec), normalize_observations)
        leaves = symbolic_inputs(nest.flatten(visible_spec))
        features = self._encoder(leaves)

        hidden, states, next_states = actor_torso(features, seed=seeds[0])
        parameters = policy_head(hidden, distribution_for(action_spec), seeds[1])
        self.actor = PolicyModel(visible_spec, leaves, parameters, states, next_states)

        actor_state = [keras.Input(state.shape[1:]) for state in states]
        joined = (
            keras.ops.concatenate([features, *actor_state], axis=1) if actor_state else features
        )
        hidden, own_states, _ = critic_torso(joined, seed=seeds[2])
        if own_states:
            raise ValueError("critic_torso must not be recurrent: it reads the actor's state.")
        self._critic = keras.Model([*leaves, *actor_state], dense(1, 1.0, seeds[3])(hidden))

    @property
    def variables(self) -> list[keras.Variable]:
        """The weights of both networks, each once."""
        return list({id(v): v for v in [*self.actor.weights, *self._critic.weights]}.values())

    def value(self, visible: Nest, next_state: Nest) -> tf.Tensor:
        """`[B]`, from the observations that the actor saw and the state that it returned."""
        inputs = [*self._leaves(visible), *nest.flatten(next_state)]
        return self._critic(inputs, training=False)[:, 0]

    def update_normalization(self, visible: Nest, mask: tf.Tensor) -> None:
        """Takes `[B]` observations into the running statistics, if there are any."""
        if self._encoder.normalization is not None:
            features = self._encoder.raw_features(self._leaves(visible))
            self._encoder.normalization.update(features, mask)
