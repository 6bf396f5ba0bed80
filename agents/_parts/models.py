"""Puts encoders, torsos and heads together as Keras models."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import keras
import numpy as np
import numpy.typing as npt
import tensorflow as tf

from ..._runtime import spawn_seeds
from ..._runtime.memory import require_memory
from ...policies.distributions import Distribution, SquashedGaussian
from ...specs import Array, ArraySpec, BoundedArraySpec, Leaf, Nest, nest
from ..inputs import network_rules
from .flat_encoder import Encoding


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


def require_room(name: str, size: int, weights: int) -> None:
    """Training holds four floats for a weight: itself, its gradient, and two moments."""
    require_memory(f"{name} {size:,}, a layer of {weights:,} weights,", 16 * weights)


def output_layer(size: int, gain: float, seed: int) -> keras.Layer:
    """A linear layer that stays in float32 under mixed precision."""
    return dense(size, gain, seed, dtype="float32")


class FreeLogStd(keras.layers.Layer):  # type: ignore[misc]
    """Appends to `[B, D]` means D learned log standard deviations that ignore the observation.

    Both are learned in units of `spread`, so that a narrow Gaussian also moves in small steps.
    That is a weight, which a warm start takes along.
    """

    def __init__(self, spread: Array | None) -> None:
        super().__init__(dtype="float32")
        self._spread = spread

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.log_std = self.add_weight((input_shape[-1],), "zeros", name="log_std")
        if self._spread is not None:
            self.spread = self.add_weight(
                self._spread.shape, "ones", trainable=False, name="spread"
            )
            self.spread.assign(self._spread)

    def call(self, mean: tf.Tensor) -> tf.Tensor:
        log_std = tf.zeros_like(mean) + self.log_std
        if self._spread is not None:
            mean, log_std = mean * self.spread, log_std + keras.ops.log(self.spread)
        return tf.concat([mean, log_std], axis=1)


def policy_head(
    hidden: Leaf, distribution: Distribution, seed: int, initial_std: npt.ArrayLike | None = None
) -> Leaf:
    """The parameters of `distribution`, `[B, P]`, starting out close to uniform.

    Args:
        initial_std: The first deviation of continuous actions, in their own units.
    """
    parts = getattr(distribution, "parts", [distribution])
    spreads = iter(_spreads([x for x in parts if isinstance(x, SquashedGaussian)], initial_std))
    heads = [
        FreeLogStd(next(spreads))(output_layer(part.noise_size, 0.01, part_seed)(hidden))
        if isinstance(part, SquashedGaussian)
        else output_layer(part.num_parameters, 0.01, part_seed)(hidden)
        for part, part_seed in zip(parts, spawn_seeds(seed, len(parts)), strict=True)
    ]
    return heads[0] if len(heads) == 1 else keras.ops.concatenate(heads, axis=1)


def _spreads(
    gaussians: Sequence[SquashedGaussian], initial_std: npt.ArrayLike | None
) -> Sequence[Array | None]:
    """Each Gaussian's first deviation before squashing. Beyond 1, tanh would favour the bounds."""
    if initial_std is None:
        return [np.ones(x.noise_size, "f") if network_rules() > 1 else None for x in gaussians]
    sizes = [gaussian.noise_size for gaussian in gaussians]
    std = np.ravel(initial_std)
    is_positive = std.dtype.kind in "iuf" and bool(np.all(np.isfinite(std) & (std > 0)))
    if not (sizes and is_positive and len(std) in (1, sum(sizes))):
        raise ValueError(
            "initial_action_std must be a number above 0, or one for each of the action's "
            f"{sum(sizes)} continuous elements, got {initial_std!r}."
        )
    pieces = np.split(np.broadcast_to(std, sum(sizes)), np.cumsum(sizes)[:-1])
    return [
        np.where(x.is_bounded, np.minimum(piece / x.radius, 1), piece).astype(np.float32)
        for x, piece in zip(gaussians, pieces, strict=True)
    ]


class PolicyModel(keras.Model):  # type: ignore[misc]
    """A model for `KerasPolicy`, from symbolic tensors, that takes observations of any nesting.

    Args:
        encoding: Tells how an observation is nested.
        leaves: The inputs, from the encoding's `symbolic_leaves`.
        parameters: The output.
        states: The inputs for a recurrent state, if any.
        next_states: Their next values.
    """

    def __init__(
        self,
        encoding: Encoding,
        leaves: Sequence[Leaf],
        parameters: Leaf,
        states: Sequence[Leaf] = (),
        next_states: Sequence[Leaf] = (),
    ) -> None:
        super().__init__(dtype="float32")
        self._leaves = encoding.leaves_of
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
    """Symbolic `[B, outputs]`, from a torso that must not be recurrent and a linear layer."""
    torso_seed, head_seed = spawn_seeds(seed, 2)
    hidden, states, _ = torso(features, seed=torso_seed)
    if states:
        raise ValueError("This agent learns from single transitions, so it cannot be recurrent.")
    return output_layer(outputs, gain, head_seed)(hidden)


def feed_forward_model(
    encoding: Encoding,
    torso: Torso,
    outputs: int,
    seed: int,
    *,
    gain: float = 1.0,
    head: Callable[[Leaf], Leaf] | None = None,
) -> PolicyModel:
    """A model from observations to `[B, outputs]`: the encoding, the torso and a linear layer.

    Args:
        gain: The size of the linear layer's initial weights.
        head: Any further Keras ops or layers, on the linear layer's symbolic output.
    """
    leaves = encoding.symbolic_leaves()
    linear = feed_forward(encoding(leaves), torso, outputs, seed, gain)
    return PolicyModel(encoding, leaves, linear if head is None else head(linear))


class Critics(keras.layers.Layer):  # type: ignore[misc]
    """Q-networks over one encoding: from `(observation, action)` to `[critics, N]`.

    The action that they are called with is in the range ±1, as `unit_action` gives it.

    Args:
        seeds: One for each critic.
    """

    def __init__(
        self, encoding: Encoding, action_spec: BoundedArraySpec, torso: Torso, seeds: Sequence[int]
    ) -> None:
        super().__init__(dtype="float32")
        self._encoding, self._action_size = encoding, math.prod(action_spec.shape)
        self._centre = np.float32(action_spec.maximum / 2 + action_spec.minimum / 2)
        self._radius = np.float32(action_spec.maximum / 2 - action_spec.minimum / 2)
        pair = keras.Input((encoding(encoding.symbolic_leaves()).shape[1] + self._action_size,))
        self._heads = [keras.Model(pair, feed_forward(pair, torso, 1, seed)) for seed in seeds]
        self.built = True

    def unit_action(self, action: tf.Tensor) -> tf.Tensor:
        """Rescales actions `[N, ...]` from their bounds to ±1."""
        return tf.math.divide_no_nan(tf.cast(action, tf.float32) - self._centre, self._radius)

    def call(self, inputs: Nest, training: bool = False) -> tf.Tensor:
        observation, action = inputs
        features = self._encoding(self._encoding.leaves_of(observation), training=training)
        pair = tf.concat([features, tf.reshape(action, [-1, self._action_size])], axis=1)
        return tf.stack([head(pair, training=training)[:, 0] for head in self._heads])
