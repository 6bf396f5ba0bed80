"""The parts of an agent's networks.

observation ──encoder──> features [B, F] ──torso──> hidden ──head──> distribution or values
"""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from .._runtime import checked_count, configurable, spawn_seeds
from .._runtime.arguments import MAX_COUNT
from .._runtime.memory import require_memory
from .._runtime.registration import RemembersArguments
from ..specs import ArraySpec, BoundedArraySpec, Leaf, Nest, nest
from ._parts.actor_critic import ActorCritic, merge_axes
from ._parts.encoding import Encoder, Encoding, ObservationEncoder, encoding_for, seeded_layers
from ._parts.models import Critics, PolicyModel, Torso, dense, feed_forward_model
from ._parts.own_copy import TargetNetwork

__all__ = [
    "ActorCritic",
    "Cnn",
    "Critics",
    "Encoder",
    "Encoding",
    "Mlp",
    "ObservationEncoder",
    "PolicyModel",
    "Recurrent",
    "TargetNetwork",
    "Torso",
    "encoding_for",
    "feed_forward_model",
    "merge_axes",
    "seeded_layers",
]

_MAX_LAYERS = 100
_CELLS = {"gru": (keras.layers.GRUCell, 1), "lstm": (keras.layers.LSTMCell, 2)}


@configurable
class Mlp(RemembersArguments):
    """A torso of dense layers, with orthogonal initial weights.

    Args:
        hidden_sizes: The width of each layer.
        activation: The name of a Keras activation.
    """

    def __init__(self, hidden_sizes: Sequence[int] = (64, 64), activation: str = "tanh") -> None:
        self._hidden_sizes = _sizes("hidden_sizes", hidden_sizes)
        try:
            if isinstance(activation, dict):  # Keras would import the module that it names.
                raise ValueError
            self._activation = keras.activations.get(activation)
        except ValueError:
            raise ValueError(
                f"activation must be one of Keras's, such as 'relu', got {activation!r}."
            ) from None

    def __call__(self, features: Leaf, *, seed: int) -> tuple[Leaf, list[Leaf], list[Leaf]]:
        seeds = spawn_seeds(seed, len(self._hidden_sizes))
        for size, layer_seed in zip(self._hidden_sizes, seeds, strict=True):
            _require_room("hidden_sizes", size, features.shape[-1] * size)
            features = dense(size, math.sqrt(2), layer_seed, self._activation)(features)
        return features, [], []


@configurable
class Recurrent(RemembersArguments):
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
        _require_room("units", self._units, 3 * self._units**2)
        self._before = Mlp(hidden_sizes, "tanh")

    def __call__(self, features: Leaf, *, seed: int) -> tuple[Leaf, list[Leaf], list[Leaf]]:
        dense_seed, kernel_seed, recurrent_seed = spawn_seeds(seed, 3)
        cell_class, num_states = _CELLS[self._cell]
        cell = cell_class(
            self._units,
            kernel_initializer=keras.initializers.GlorotUniform(kernel_seed),
            recurrent_initializer=keras.initializers.Orthogonal(seed=recurrent_seed),
            dtype="float32",  # Rounding would pile up in the state.
        )
        states = [keras.Input((self._units,)) for _ in range(num_states)]
        output, next_states = cell(self._before(features, seed=dense_seed)[0], states)
        return output, states, list(next_states)


@configurable
class Cnn(RemembersArguments):
    """An encoder of ReLU convolutions and dense layers; by default that of Mnih et al. (2015).

    An image is `[H, W]`, `[H, W, C]` or `[C, H, W]`, or a stack `[K, ...]` of those, whose frames
    become channels. One with values up to 255 is divided by that. In a nest, each image gets its
    own layers, and the other arrays are flattened and appended to the features.

    Args:
        filters: The output channels of each convolution. None is padded.
        kernel_sizes: The side of each one's kernel.
        strides: The stride of each.
        hidden_sizes: The widths of the dense layers that follow.
    """

    def __init__(
        self,
        filters: Sequence[int] = (32, 64, 64),
        kernel_sizes: Sequence[int] = (8, 4, 3),
        strides: Sequence[int] = (4, 2, 1),
        hidden_sizes: Sequence[int] = (512,),
    ) -> None:
        columns = _sizes("filters", filters), _sizes("kernel_sizes", kernel_sizes)
        if len({*map(len, columns), len(_sizes("strides", strides))}) > 1 or not filters:
            raise ValueError(
                "filters, kernel_sizes and strides need an entry for each convolution."
            )
        self._convolutions = list(zip(*columns, strides, strict=True))
        self._hidden_sizes = _sizes("hidden_sizes", hidden_sizes)
        self._least_side = 1
        for _, kernel, stride in reversed(self._convolutions):
            self._least_side = (self._least_side - 1) * stride + kernel

    def __call__(self, observation: Nest) -> Leaf:
        features, others = [], []
        for path, leaf in nest.named_leaves(observation, "observation"):
            spec = getattr(leaf, "spec", None) or ArraySpec(leaf.shape[1:], np.float32, None)
            if len(spec.shape) > 2 or (
                len(spec.shape) == 2 and min(spec.shape) >= self._least_side
            ):
                features.append(self._convolved(path, leaf, spec))
            else:
                others.append((spec, leaf))
        if not features:
            shapes = [spec.shape for spec, _ in others]
            raise ValueError(f"Cnn needs an image with sides of {self._least_side}, got {shapes}.")
        if others:
            specs, leaves = zip(*others, strict=True)
            features.append(ObservationEncoder(specs, normalize=False)(list(leaves)))
        return features[0] if len(features) == 1 else keras.layers.Concatenate()(features)

    def _convolved(self, path: str, image: Leaf, spec: ArraySpec) -> Leaf:
        shape = spec.shape
        # Of a frame's three axes, the channels are the odd one out, or else the shorter end.
        first, middle, last = shape[-3:] if len(shape) > 2 else (1, *shape)
        is_last = len(shape) > 2 and (first == middle or (middle != last and last <= first))
        top = len(shape) - 1 - is_last  # The axis of the height, counting the batch's.
        height, width = image.shape[top : top + 2]
        if min(height, width) < self._least_side:
            raise ValueError(
                f"{path} is {height}×{width}, and these convolutions need sides of "
                f"{self._least_side}. Give Cnn smaller kernel_sizes and strides."
            )
        channels = [axis for axis in range(1, len(shape) + 1) if axis not in (top, top + 1)]
        hidden = keras.ops.transpose(keras.ops.cast(image, "float32"), [0, top, top + 1, *channels])
        hidden = keras.layers.Reshape((height, width, math.prod(shape) // (height * width)))(hidden)
        if np.max(BoundedArraySpec.from_spec(spec).maximum) == 255:
            hidden = keras.layers.Rescaling(1 / 255)(hidden)
        for filters, kernel, stride in self._convolutions:
            _require_room("filters", filters, kernel**2 * hidden.shape[-1] * filters)
            settings = {"data_format": "channels_last", **_relu()}
            hidden = keras.layers.Conv2D(filters, kernel, stride, **settings)(hidden)
        hidden = keras.layers.Flatten("channels_last")(hidden)
        for size in self._hidden_sizes:
            _require_room("hidden_sizes", size, hidden.shape[-1] * size)
            hidden = keras.layers.Dense(size, **_relu())(hidden)
        return hidden


def _relu() -> dict[str, Any]:
    return {"activation": "relu", "kernel_initializer": keras.initializers.Orthogonal(math.sqrt(2))}


def _require_room(name: str, size: int, weights: int) -> None:
    """Training holds four floats for a weight: itself, its gradient, and two moments."""
    require_memory(f"{name} {size:,}, a layer of {weights:,} weights,", 16 * weights)


def _sizes(name: str, sizes: Sequence[int]) -> list[int]:
    if not isinstance(sizes, tuple | list):
        raise TypeError(f"{name} must be a tuple such as (64, 64) or (64,), got {sizes!r}.")
    if len(sizes) > _MAX_LAYERS:
        raise ValueError(f"{name} may list at most {_MAX_LAYERS} layers, got {len(sizes):,}.")
    return [checked_count(name, size, maximum=MAX_COUNT) for size in sizes]
