"""Puts encoders, torsos and heads together as Keras models."""

from collections.abc import Sequence
from typing import Any, Protocol

import keras
import tensorflow as tf

from ..._runtime import spawn_seeds
from ...policies._keras.actor import input_dtype
from ...policies.distributions import Distribution, SquashedGaussian
from ...specs import ArraySpec, Leaf, Nest, nest
from .encoding import ObservationEncoder


class Torso(Protocol):
    """Builds the hidden layers of a network, on symbolic features `[B, F]`.

    It returns the hidden features, the state inputs that it made, and their next values. The two
    lists are empty for a network that is not recurrent.
    """

    def __call__(self, features: Leaf, *, seed: int) -> tuple[Leaf, list[Leaf], list[Leaf]]: ...


def dense(
    size: int, gain: float, seed: int, activation: Any = None, dtype: str | None = None
) -> keras.Layer:
    """A dense layer whose initial weights are orthogonal, times `gain`."""
    initializer = keras.initializers.Orthogonal(gain, seed)
    return keras.layers.Dense(size, activation, kernel_initializer=initializer, dtype=dtype)


def output_layer(size: int, gain: float, seed: int) -> keras.Layer:
    """A linear layer that stays in float32 under mixed precision."""
    return dense(size, gain, seed, dtype="float32")


def symbolic_inputs(specs: Nest) -> Nest:
    """A `keras.Input` for each spec, floats as float32."""
    return nest.map_structure(lambda s: keras.Input(s.shape, dtype=input_dtype(s).name), specs)


class _FreeLogStd(keras.layers.Layer):  # type: ignore[misc]
    """Appends to `[B, D]` means D learned log standard deviations that ignore the observation."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.log_std = self.add_weight((input_shape[-1],), "zeros", name="log_std")

    def call(self, mean: tf.Tensor) -> tf.Tensor:
        return tf.concat([mean, tf.zeros_like(mean) + self.log_std], axis=1)


def policy_head(hidden: Leaf, distribution: Distribution, seed: int) -> Leaf:
    """The parameters of `distribution`, `[B, P]`, starting out close to uniform."""
    parts = getattr(distribution, "parts", [distribution])
    heads = [
        _FreeLogStd(dtype="float32")(output_layer(part.noise_size, 0.01, part_seed)(hidden))
        if isinstance(part, SquashedGaussian)
        else output_layer(part.num_parameters, 0.01, part_seed)(hidden)
        for part, part_seed in zip(parts, spawn_seeds(seed, len(parts)), strict=True)
    ]
    return heads[0] if len(heads) == 1 else keras.ops.concatenate(heads, axis=1)


class PolicyModel(keras.Model):  # type: ignore[misc]
    """A model for `KerasPolicy`, from symbolic tensors, that takes observations of any nesting.

    Args:
        observation_spec: What the model is called with.
        leaves: The inputs, one for each leaf of the spec.
        parameters: The output.
        states: The inputs for a recurrent state, if any.
        next_states: Their next values.
    """

    def __init__(
        self,
        observation_spec: Nest,
        leaves: Sequence[Leaf],
        parameters: Leaf,
        states: Sequence[Leaf] = (),
        next_states: Sequence[Leaf] = (),
    ) -> None:
        super().__init__(dtype="float32")
        self._leaves = nest.structure(observation_spec).flatten_up_to
        self._flat = keras.Model([*leaves, *states], [parameters, *next_states])
        self.built = True

    @property
    def state_spec(self) -> tuple[ArraySpec, ...]:
        """The policy's `policy_state_spec`."""
        return tuple(ArraySpec(x.shape[1:], x.dtype, None) for x in self._flat.outputs[1:])

    def call(self, inputs: Nest) -> Nest:
        observation, state = inputs if self.state_spec else (inputs, ())
        outputs = nest.flatten(self._flat([*self._leaves(observation), *state]))
        return (outputs[0], tuple(outputs[1:])) if self.state_spec else outputs[0]


def feed_forward(features: Leaf, torso: Torso, outputs: int, seed: int, gain: float = 1.0) -> Leaf:
    """`[B, outputs]`, through a torso that must not be recurrent."""
    torso_seed, head_seed = spawn_seeds(seed, 2)
    hidden, states, _ = torso(features, seed=torso_seed)
    if states:
        raise ValueError("This agent learns from single transitions, so it cannot be recurrent.")
    return output_layer(outputs, gain, head_seed)(hidden)


def feed_forward_model(
    input_spec: Nest,
    torso: Torso,
    outputs: int,
    seed: int,
    gain: float = 1.0,
    encoding: keras.Layer | None = None,
) -> PolicyModel:
    """A model from a nest of inputs to `[B, outputs]`. By default it flattens them."""
    specs = nest.flatten(input_spec)
    leaves = symbolic_inputs(specs)
    features = (encoding or ObservationEncoder(specs, normalize=False))(leaves)
    return PolicyModel(input_spec, leaves, feed_forward(features, torso, outputs, seed, gain))
