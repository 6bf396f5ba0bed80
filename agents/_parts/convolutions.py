"""Convolutions over the images of an observation."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from ...specs import ArraySpec, Leaf, Nest, nest
from ..inputs import image_axes, is_image, network_rules, pixel_range
from .flat_encoder import ObservationEncoder
from .models import require_room

_MAX_POSITIONS = 128
"""The default encoder halves an image until it has no more positions than this."""


class Layers(NamedTuple):
    """The filters, kernel size and stride of each convolution, and the dense layers' widths."""

    convolutions: Sequence[tuple[int, int, int]]
    hidden_sizes: Sequence[int]

    @property
    def least_side(self) -> int:
        """The shortest side of an image that the convolutions fit."""
        side = 1
        for _, kernel, stride in reversed(self.convolutions):
            side = (side - 1) * stride + kernel
        return side


class Convolutions:
    """An `Encoder` that gives each image layers of its own, and appends the other arrays.

    Args:
        layers: By default they are sized for each image, and `is_image` says what is one.
        channel_axis: As `image_axes` takes it.
    """

    def __init__(self, layers: Layers | None = None, channel_axis: int | None = None) -> None:
        self._layers, self._channel_axis = layers, channel_axis

    def convolves(self, spec: ArraySpec) -> bool:
        """Whether it takes this array as an image."""
        if self._layers is None:
            return is_image(spec)
        if network_rules() == 1 and len(spec.shape) > 2:
            return True
        frame = spec.shape if network_rules() == 1 else spec.shape[spec.stacked :]
        if len(frame) < 2:
            return False
        axes = image_axes(spec, self._channel_axis)
        sides = sorted(frame[-3:])[1:] if axes is None else [spec.shape[axis] for axis in axes]
        return min(sides) >= self._layers.least_side

    def __call__(self, observation: Nest) -> Leaf:
        features, others = [], []
        for path, leaf in nest.named_leaves(observation, "observation"):
            spec = getattr(leaf, "spec", None) or ArraySpec(leaf.shape[1:], np.float32, None)
            if self.convolves(spec):
                features.append(self._convolved(path, leaf, spec))
            else:
                others.append((spec, leaf))
        if self._layers and not features:
            shapes = [spec.shape for spec, _ in others]
            raise ValueError(
                f"Cnn needs an image with sides of {self._layers.least_side}, got {shapes}. For a "
                "smaller image, give it smaller kernel_sizes and strides."
            )
        if others:
            specs, leaves = zip(*others, strict=True)
            features.append(ObservationEncoder(specs, normalize=False)(list(leaves)))
        return features[0] if len(features) == 1 else keras.layers.Concatenate()(features)

    def _convolved(self, path: str, image: Leaf, spec: ArraySpec) -> Leaf:
        if (axes := image_axes(spec, self._channel_axis)) is None:
            raise ValueError(
                f"{path}, of shape {spec.shape}, could have its channels first or last. Give the "
                "agent encoder=Cnn(channel_axis=0) for first, or channel_axis=-1 for last."
            )
        height, width = (spec.shape[axis] for axis in axes)
        layers = self._layers or _sized_for(height, width)
        channels = [axis for axis in range(len(spec.shape)) if axis not in axes]
        order = [0, *(axis + 1 for axis in (*axes, *channels))]
        hidden = keras.ops.transpose(keras.ops.cast(image, "float32"), order)
        depth = math.prod(spec.shape) // (height * width)
        hidden = keras.layers.Reshape((height, width, depth))(hidden)
        offset, divisor = pixel_range(spec) or (0, 1)
        if (offset, divisor) != (0, 1):
            hidden = keras.layers.Rescaling(1 / divisor, -offset / divisor)(hidden)
        for filters, kernel, stride in layers.convolutions:
            require_room("filters", filters, kernel**2 * hidden.shape[-1] * filters)
            settings = {"data_format": "channels_last", **_relu()}
            hidden = keras.layers.Conv2D(filters, kernel, stride, **settings)(hidden)
        hidden = keras.layers.Flatten("channels_last")(hidden)
        for size in layers.hidden_sizes:
            require_room("hidden_sizes", size, hidden.shape[-1] * size)
            hidden = keras.layers.Dense(size, **_relu())(hidden)
        return hidden


def _sized_for(height: int, width: int) -> Layers:
    """The network of Mnih et al. (2013) or, for a small image, that of Young and Tian (2019)."""
    is_large = min(height, width) >= 36
    convolutions = [(16, 8, 4), (32, 4, 2)] if is_large else [(16, 3, 1)]
    sides = np.array([height, width])
    for _, kernel, stride in convolutions:
        sides = (sides - kernel) // stride + 1
    while sides.prod() > _MAX_POSITIONS and sides.min() >= 3:
        convolutions.append((32, 3, 2))
        sides = (sides - 3) // 2 + 1
    return Layers(convolutions, [256 if is_large else 128])


def _relu() -> dict[str, Any]:
    return {"activation": "relu", "kernel_initializer": keras.initializers.Orthogonal(math.sqrt(2))}
