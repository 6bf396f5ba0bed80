"""A policy network and a value network over the same observations."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

import keras
import numpy.typing as npt
import tensorflow as tf

from ..._runtime import spawn_seeds
from ...policies._keras.layers import all_layers, changed_by
from ...policies.distributions import distribution_for
from ...policies.py_policy import Splitter
from ...specs import Nest, nest
from ...specs._tf_rows import swap_axes
from ...trajectories import Unroll
from ..inputs import network_rules
from .encoding import Encoder, encoding_for
from .flat_encoder import ObservationEncoder
from .gradient_step import penalty
from .models import PolicyModel, Torso, output_layer, policy_head

T = TypeVar("T")
Features = tuple[tf.Tensor, tf.Tensor]
"""The actor's features and the critic's, each `[N, F]`."""


class Outputs(NamedTuple):
    """What both networks give for N steps.

    Attributes:
        features: `[N, F]`, from the actor's encoder.
        hidden: `[N, H]`, from the actor's torso.
        parameters: `[N, P]`, of the action's distribution, before any action mask.
        value: `[N]`.
        state: The actor's state after the step.
    """

    features: tf.Tensor
    hidden: tf.Tensor
    parameters: tf.Tensor
    value: tf.Tensor
    state: Nest


class ActorCritic:
    """Builds both networks, which share at most their encoder. See `PPOAgent` for the arguments.

    If the actor is recurrent, the critic also reads the actor's state after the observation. The
    actor and its encoder always run as they do in collection, with `training=False`, since
    otherwise an unchanged policy would not have the probability ratio 1.

    Attributes:
        model: The encoder and the actor as one model, for `KerasPolicy`.
        networks: "encoder", any "critic_encoder", "actor" and "critic", to register.
        normalizers: Those of the observation, to register.
    """

    def __init__(
        self,
        observation_spec: Nest,
        action_spec: Nest,
        *,
        actor_torso: Torso,
        critic_torso: Torso,
        seed: int,
        encoder: Encoder | None = None,
        share_encoder: bool = True,
        normalize_observations: bool | None = False,
        normalize_images: bool = False,
        initial_action_std: npt.ArrayLike | None = None,
        splitter: Splitter | None = None,
    ) -> None:
        seeds = spawn_seeds(seed, 5)
        self._splitter = splitter
        encoding = encoding_for(
            self._visible(observation_spec),
            encoder,
            seeds[4],
            normalize=normalize_observations,
            normalize_images=normalize_images,
        )
        if (vectors := encoding.normalizers().get("observations")) and network_rules() > 1:
            vectors.starts_unclipped = True  # So that a policy can be fitted before any update.
        self._has_model = not isinstance(encoding, ObservationEncoder)
        self._encodings = {"encoder": encoding}
        if not share_encoder and (copy := encoding.own_copy()) is not encoding:
            self._encodings["critic_encoder"] = copy

        leaves = encoding.symbolic_leaves()
        encoded = encoding(leaves)
        features = keras.Input(encoded.shape[1:])
        hidden, states, next_states = actor_torso(features, seed=seeds[0])
        parameters = policy_head(
            hidden, distribution_for(action_spec), seeds[1], initial_action_std
        )
        self._actor = keras.Model([features, *states], [parameters, *next_states])
        self._with_hidden = keras.Model([features, *states], [parameters, hidden, *next_states])

        states = [keras.Input(state.shape[1:]) for state in states]
        parameters, *next_states = nest.flatten(self._actor([encoded, *states]))
        self.model = PolicyModel(encoding, leaves, parameters, states, next_states)

        joined = keras.ops.concatenate([features, *states], axis=1) if states else features
        hidden, own_states, _ = critic_torso(joined, seed=seeds[2])
        if own_states:
            raise ValueError("critic_torso must not be recurrent: it reads the actor's state.")
        self._critic = keras.Model([features, *states], output_layer(1, 1.0, seeds[3])(hidden))
        self.networks = self._encodings | {"actor": self._actor, "critic": self._critic}
        self.normalizers = encoding.normalizers()

    def evaluate(self, unroll: Unroll) -> tuple[Outputs, tf.Tensor]:
        """The outputs for a `[B, T]` unroll, and its next observations' values, as `[B·T]`."""
        features, next_features = self._features(unroll)
        outputs = self._heads(features, merge_axes(unroll.policy_state), training=False)
        return outputs, self._heads(next_features, outputs.state, training=False).value

    def run_sequences(
        self, observation: Nest, state: Nest, mask: tf.Tensor, *, training: bool
    ) -> Outputs:
        """The outputs, as `[N·L, ...]`, for N sequences `[N, L, ...]`.

        A recurrent actor plays each sequence again from its first state, and starts afresh after
        each boundary, where `mask` is 0.
        """
        features = self._encode(merge_axes(observation), training)
        if self.model.state_spec:
            state = self._states_before(features[0], state, mask)
        return self._heads(features, merge_axes(state), training=training)

    def penalty(self) -> tf.Tensor:
        """What the regularisers of all networks add to the loss."""
        return tf.add_n([penalty(network) for network in self.networks.values()])

    def update_normalizers(self, observation: Nest, mask: tf.Tensor) -> None:
        """Takes the `[N]` observations where `mask` is 1 into any running statistics."""
        encoding = self._encodings["encoder"]
        encoding.update_statistics(encoding.leaves_of(self._visible(observation)), mask)

    def random_layers(self, observation: Nest, state: Nest) -> list[str]:
        """Names the actor's layers that draw random numbers even while acting, on an example."""
        inputs = (self._visible(observation), state) if state else self._visible(observation)
        changed = set(map(id, changed_by(lambda: self.model(inputs, training=False))))
        names: list[str] = []
        for layer in reversed(all_layers(self.model)):
            if own := changed & set(map(id, layer.variables)):
                names, changed = [f"{type(layer).__name__} {layer.name!r}", *names], changed - own
        return names or ["a call of keras.random"] * bool(changed)

    def _visible(self, observation: Nest) -> Nest:
        return observation if self._splitter is None else self._splitter(observation)[0]

    def _encode(self, observation: Nest, training: bool = False) -> Features:
        leaves = self._encodings["encoder"].leaves_of(self._visible(observation))
        features = [
            encoding(leaves, training=training and name == "critic_encoder")
            for name, encoding in self._encodings.items()
        ]
        return features[0], features[-1]

    def _heads(self, features: Features, state: Nest, *, training: bool) -> Outputs:
        parameters, hidden, *state = self._with_hidden([features[0], *state], training=False)
        value = self._critic([features[1], *state], training=training)[:, 0]
        return Outputs(features[0], tf.cast(hidden, tf.float32), parameters, value, tuple(state))

    def _features(self, unroll: Unroll) -> tuple[Features, Features]:
        """The features of each step's observation, and of its next one, as `[B·T, F]`."""
        seen, seen_next = unroll.trajectory.observation, unroll.next_time_step.observation
        rows, length = unroll.trajectory.step_type.shape
        features = self._encode(merge_axes(seen))
        if not self._has_model:
            return features, self._encode(merge_axes(seen_next))

        def shift(all_steps: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
            return tf.concat([tf.reshape(all_steps, [rows, length, -1])[:, 1:], last[:, None]], 1)

        def shifted() -> Features:
            last = self._encode(_each(lambda x: x[:, -1], seen_next))
            return cast(Features, merge_axes(nest.map_structure(shift, features, last)))

        # In a driver's unroll a step starts where the one before ended, which halves the work.
        pairs = zip(nest.flatten(seen), nest.flatten(seen_next), strict=True)
        chained = tf.reduce_all([tf.reduce_all(x[:, 1:] == y[:, :-1]) for x, y in pairs])
        return features, tf.cond(chained, shifted, lambda: self._encode(merge_axes(seen_next)))

    def _states_before(self, features: tf.Tensor, recorded: Nest, mask: tf.Tensor) -> Nest:
        """The state `[N, L, ...]` before each step under the present weights."""
        features = swap_axes(tf.reshape(features, [*mask.shape, -1]))

        def advance(state: Nest, step: Nest) -> Nest:
            seen, is_step = step
            _, *state = self._actor([seen, *state], training=False)
            return tuple(tf.where(is_step[:, None] > 0, leaf, 0.0) for leaf in state)

        first = _each(lambda leaf: leaf[:, 0], recorded)
        after = tf.scan(advance, (features, swap_axes(mask)), first)
        return nest.map_structure(
            lambda start, later: swap_axes(tf.concat([start[None], later[:-1]], 0)), first, after
        )


def _each(function: Callable[[tf.Tensor], tf.Tensor], tensors: T) -> T:
    return cast(T, nest.map_structure(function, tensors))


def merge_axes(tensors: T) -> T:
    """Merges the first two axes of each tensor in a nest."""
    return _each(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), tensors)
