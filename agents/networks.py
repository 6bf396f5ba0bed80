"""The parts of an agent's networks.

observation ──encoder──> features [B, F] ──torso──> hidden ──head──> distribution or values
"""

import math
from collections.abc import Sequence

import keras

from .._runtime import check_flags, checked_count, configurable, spawn_seeds
from .._runtime.arguments import MAX_COUNT
from .._runtime.registration import RemembersArguments
from ..specs import Leaf
from ._parts.actor_critic import ActorCritic, merge_axes
from ._parts.convolutions import Convolutions, Layers
from ._parts.encoding import Encoder, encoding_for, seeded_layers
from ._parts.flat_encoder import Encoding, ObservationEncoder
from ._parts.models import Critics, PolicyModel, Torso, dense, feed_forward_model, require_room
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
_CHANNEL_AXES = {None: None, 0: 0, -3: 0, -1: -1, 2: -1}
_CELLS = {"gru": (keras.layers.GRUCell, 1), "lstm": (keras.layers.LSTMCell, 2)}


@configurable
class Mlp(RemembersArguments):
    """A torso of dense layers, with orthogonal initial weights.

    Args:
        hidden_sizes: The width of each layer.
        activation: The name of a Keras activation.
        layer_norm: Whether each layer is normalised before its activation (Ba et al., 2016), which
            keeps a critic's values in range where it has little data.

    Attributes:
        description: These as plain data; `None` if the activation was given as a function.
    """

    def __init__(
        self,
        hidden_sizes: Sequence[int] = (64, 64),
        activation: str = "tanh",
        *,
        layer_norm: bool = False,
    ) -> None:
        check_flags(layer_norm=layer_norm)
        self._layer_norm = layer_norm
        self._hidden_sizes = _sizes("hidden_sizes", hidden_sizes)
        try:
            if isinstance(activation, dict):  # Keras would import the module that it names.
                raise ValueError
            self._activation = keras.activations.get(activation)
        except ValueError:
            raise ValueError(
                f"activation must be one of Keras's, such as 'relu', got {activation!r}."
            ) from None
        plain: dict[str, object] = {"hidden_sizes": self._hidden_sizes, "activation": activation}
        plain |= {"layer_norm": True} if layer_norm else {}
        self.description = plain if isinstance(activation, str) else None

    def __call__(self, features: Leaf, *, seed: int) -> tuple[Leaf, list[Leaf], list[Leaf]]:
        seeds = spawn_seeds(seed, len(self._hidden_sizes))
        for size, layer_seed in zip(self._hidden_sizes, seeds, strict=True):
            require_room("hidden_sizes", size, features.shape[-1] * size)
            if self._layer_norm:
                linear = dense(size, math.sqrt(2), layer_seed)(features)
                normal = keras.layers.LayerNormalization(epsilon=1e-5)(linear)
                features = keras.layers.Activation(self._activation)(normal)
            else:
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
        require_room("units", self._units, 3 * self._units**2)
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
class Cnn(Convolutions, RemembersArguments):
    """An encoder of ReLU convolutions and dense layers; by default that of Mnih et al. (2015).

    An image is `[H, W]`, `[H, W, C]` or `[C, H, W]`, or a stack `[K, ...]` of those, whose frames
    become channels. It is scaled by its bounds. In a nest, each image gets its own layers, and the
    other arrays are encoded as without an encoder, and appended to the features.

    Args:
        filters: The output channels of each convolution. None is padded.
        kernel_sizes: The side of each one's kernel.
        strides: The stride of each.
        hidden_sizes: The widths of the dense layers that follow.
        channel_axis: 0 if an image's channels come first, and -1 if last. It is needed only where
            the shape leaves that open.
    """

    def __init__(
        self,
        filters: Sequence[int] = (32, 64, 64),
        kernel_sizes: Sequence[int] = (8, 4, 3),
        strides: Sequence[int] = (4, 2, 1),
        hidden_sizes: Sequence[int] = (512,),
        *,
        channel_axis: int | None = None,
    ) -> None:
        columns = _sizes("filters", filters), _sizes("kernel_sizes", kernel_sizes)
        if len({*map(len, columns), len(_sizes("strides", strides))}) > 1 or not filters:
            raise ValueError(
                "filters, kernel_sizes and strides need an entry for each convolution."
            )
        if channel_axis not in _CHANNEL_AXES:
            raise ValueError(f"channel_axis must be 0 (first) or -1 (last), got {channel_axis!r}.")
        convolutions = list(zip(*columns, strides, strict=True))
        layers = Layers(convolutions, _sizes("hidden_sizes", hidden_sizes))
        super().__init__(layers, _CHANNEL_AXES[channel_axis])


def _sizes(name: str, sizes: Sequence[int]) -> list[int]:
    if not isinstance(sizes, tuple | list):
        raise TypeError(f"{name} must be a tuple such as (64, 64) or (64,), got {sizes!r}.")
    if len(sizes) > _MAX_LAYERS:
        raise ValueError(f"{name} may list at most {_MAX_LAYERS} layers, got {len(sizes):,}.")
    return [checked_count(name, size, maximum=MAX_COUNT) for size in sizes]
