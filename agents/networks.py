"""The Keras networks that agents use unless given others."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf

from .._runtime import checked_count, configurable, spawn_seeds
from ..policies._keras.actor import input_dtype
from ..policies.distributions import Distribution, SquashedGaussian
from ..specs import ArraySpec, BoundedArraySpec, Leaf, Nest, array_spec, nest
from ._parts.normalization import RunningNormalization

__all__ = ["Mlp", "Recurrent", "Torso"]

MAX_ONE_HOT = 1024
"""A scalar integer observation with more values than this is taken as a quantity."""

_CELLS = {"gru": (keras.layers.GRUCell, 1), "lstm": (keras.layers.LSTMCell, 2)}


class Torso(Protocol):
    """Builds the hidden layers of a network, on symbolic features `[B, F]`.

    It returns the hidden features, the state inputs that it made, and their next values. The two
    lists are empty for a network that is not recurrent.
    """

    def __call__(self, features: Leaf, *, seed: int) -> tuple[Leaf, list[Leaf], list[Leaf]]: ...


@configurable
class Mlp:
    """A torso of dense layers, with orthogonal initial weights.

    Args:
        hidden_sizes: The width of each layer.
        activation: The name of a Keras activation.
    """

    def __init__(self, hidden_sizes: Sequence[int] = (64, 64), activation: str = "tanh") -> None:
        if not isinstance(hidden_sizes, tuple | list):
            raise TypeError(f"hidden_sizes must be a tuple such as (64, 64), got {hidden_sizes!r}.")
        self._hidden_sizes = [checked_count("hidden_sizes", size) for size in hidden_sizes]
        try:
            self._activation = keras.activations.get(activation)
        except ValueError:
            raise ValueError(
                f"activation must be one of Keras's, such as 'relu', got {activation!r}."
            ) from None

    def __call__(self, features: Leaf, *, seed: int) -> tuple[Leaf, list[Leaf], list[Leaf]]:
        seeds = spawn_seeds(seed, len(self._hidden_sizes))
        for size, layer_seed in zip(self._hidden_sizes, seeds, strict=True):
            features = dense(size, math.sqrt(2), layer_seed, self._activation)(features)
        return features, [], []


@configurable
class Recurrent:
    """A recurrent torso: dense layers, then a recurrent cell.

    Args:
        cell: "gru" or "lstm".
        units: The size of the cell's state.
        hidden_sizes: The widths of the tanh layers before the cell.
    """

    def __init__(
        self, cell: str = "gru", units: int = 64, hidden_sizes: Sequence[int] = (64,)
    ) -> None:
        if cell not in _CELLS:
            raise ValueError(f"cell must be one of {list(_CELLS)}, got {cell!r}.")
        self._cell, self._units = cell, checked_count("units", units)
        self._before = Mlp(hidden_sizes, "tanh")

    def __call__(self, features: Leaf, *, seed: int) -> tuple[Leaf, list[Leaf], list[Leaf]]:
        dense_seed, kernel_seed, recurrent_seed = spawn_seeds(seed, 3)
        cell_class, num_states = _CELLS[self._cell]
        cell = cell_class(
            self._units,
            kernel_initializer=keras.initializers.GlorotUniform(kernel_seed),
            recurrent_initializer=keras.initializers.Orthogonal(seed=recurrent_seed),
        )
        states = [keras.Input((self._units,)) for _ in range(num_states)]
        output, next_states = cell(self._before(features, seed=dense_seed)[0], states)
        return output, states, list(next_states)


def dense(size: int, gain: float, seed: int, activation: Any = None) -> keras.Layer:
    """A dense layer whose initial weights are orthogonal, times `gain`."""
    initializer = keras.initializers.Orthogonal(gain, seed)
    return keras.layers.Dense(size, activation, kernel_initializer=initializer)


class ObservationEncoder(keras.layers.Layer):  # type: ignore[misc]
    """Turns a list of observation leaves into float32 features `[B, F]`.

    Scalar integers become one-hot, uint8 arrays are divided by 255, and the rest is flattened.
    """

    def __init__(self, specs: Sequence[ArraySpec], normalize: bool) -> None:
        super().__init__()
        self._specs = tuple(BoundedArraySpec.from_spec(spec) for spec in specs)
        self.normalization = RunningNormalization() if normalize else None
        if self.normalization is not None:
            self.normalization.build((sum(map(_width, self._specs)),))
        self.built = True

    def raw_features(self, leaves: Sequence[tf.Tensor]) -> tf.Tensor:
        """The features before normalisation."""
        return tf.concat([_encode(s, x) for s, x in zip(self._specs, leaves, strict=True)], axis=1)

    def call(self, leaves: Sequence[tf.Tensor]) -> tf.Tensor:
        features = self.raw_features(leaves)
        return features if self.normalization is None else self.normalization(features)


def _width(spec: BoundedArraySpec) -> int:
    if not spec.shape and array_spec.is_discrete(spec):
        count = int(spec.maximum) - int(spec.minimum) + 1
        return count if count <= MAX_ONE_HOT else 1
    return math.prod(spec.shape)


def _encode(spec: BoundedArraySpec, leaf: tf.Tensor) -> tf.Tensor:
    width = _width(spec)
    if not spec.shape and width > 1:
        return tf.one_hot(tf.cast(leaf, tf.int32) - int(spec.minimum), width)
    features = tf.reshape(tf.cast(leaf, tf.float32), [-1, width])
    return features / 255 if spec.dtype == np.uint8 and np.max(spec.maximum) == 255 else features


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
        _FreeLogStd()(dense(part.noise_size, 0.01, part_seed)(hidden))
        if isinstance(part, SquashedGaussian)
        else dense(part.num_parameters, 0.01, part_seed)(hidden)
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
        super().__init__()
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


def feed_forward_model(
    input_spec: Nest, torso: Torso, outputs: int, seed: int, gain: float = 1.0
) -> PolicyModel:
    """A feed-forward model from a nest of inputs to `[B, outputs]`."""
    torso_seed, head_seed = spawn_seeds(seed, 2)
    specs = nest.flatten(input_spec)
    leaves = symbolic_inputs(specs)
    hidden, states, _ = torso(ObservationEncoder(specs, normalize=False)(leaves), seed=torso_seed)
    if states:
        raise ValueError("This agent learns from single transitions, so it cannot be recurrent.")
    return PolicyModel(input_spec, leaves, dense(outputs, gain, head_seed)(hidden))
