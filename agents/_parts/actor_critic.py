"""A policy network and a value network over the same observations."""

import keras
import tensorflow as tf

from ..._runtime import spawn_seeds
from ...policies.distributions import distribution_for
from ...policies.py_policy import Splitter
from ...specs import Nest, nest
from .descent import penalty
from .encoding import Encoder, encoding_for, own_copy
from .models import PolicyModel, Torso, output_layer, policy_head, symbolic_inputs

Features = tuple[tf.Tensor, tf.Tensor]
"""Those of the actor and those of the critic, each `[B, F]`."""


class ActorCritic:
    """Builds both networks, which share at most their encoder.

    If the actor is recurrent, the critic also reads the actor's state after the observation.

    Attributes:
        actor: A model for `KerasPolicy`, with the `state_spec` to pass along.
        parts: The encoders and the two networks above them, each once.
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
        encoder: Encoder | None = None,
        share_encoder: bool = True,
        normalize_images: bool = False,
    ) -> None:
        seeds = spawn_seeds(seed, 5)
        visible_spec = observation_spec if splitter is None else splitter(observation_spec)[0]
        self._leaves = nest.structure(visible_spec).flatten_up_to
        encoding = encoding_for(
            visible_spec, encoder, normalize_observations, seeds[4], normalize_images
        )
        critics = encoding if share_encoder else own_copy(encoding)
        self._encodings = [encoding] if critics is encoding else [encoding, critics]

        leaves = symbolic_inputs(nest.flatten(visible_spec))
        encoded = encoding(leaves)
        features = keras.Input(encoded.shape[1:])
        hidden, states, next_states = actor_torso(features, seed=seeds[0])
        parameters = policy_head(hidden, distribution_for(action_spec), seeds[1])
        self._policy = keras.Model([features, *states], [parameters, *next_states])

        states = [keras.Input(state.shape[1:]) for state in states]
        parameters, *next_states = nest.flatten(self._policy([encoded, *states]))
        self.actor = PolicyModel(visible_spec, leaves, parameters, states, next_states)

        joined = keras.ops.concatenate([features, *states], axis=1) if states else features
        hidden, own_states, _ = critic_torso(joined, seed=seeds[2])
        if own_states:
            raise ValueError("critic_torso must not be recurrent: it reads the actor's state.")
        self._critic = keras.Model([features, *states], output_layer(1, 1.0, seeds[3])(hidden))
        self.parts = [*self._encodings, self._policy, self._critic]

    @property
    def variables(self) -> list[keras.Variable]:
        """The weights of both networks, each once."""
        return list({id(v): v for part in self.parts for v in part.weights}.values())

    def encode(self, visible: Nest, training: bool = False) -> Features:
        """The features of `[B]` observations, as the actor sees them."""
        features = [part(self._leaves(visible), training=training) for part in self._encodings]
        return features[0], features[-1]

    def act(
        self, features: tf.Tensor, state: Nest, training: bool = False
    ) -> tuple[tf.Tensor, Nest]:
        """The distribution's parameters, not yet masked, and the next state."""
        parameters, *state = nest.flatten(self._policy([features, *state], training=training))
        return parameters, tuple(state)

    def value(self, features: tf.Tensor, next_state: Nest, training: bool = False) -> tf.Tensor:
        """`[B]`, from the critic's features and the state that the actor returned."""
        return self._critic([features, *next_state], training=training)[:, 0]

    def penalty(self) -> tf.Tensor:
        """What the regularisers of all parts add to the loss."""
        return tf.add_n([penalty(part) for part in self.parts])

    def update_normalization(self, visible: Nest, mask: tf.Tensor) -> None:
        """Takes `[B]` observations into the running statistics, if there are any."""
        self._encodings[0].update_statistics(self._leaves(visible), mask)
