"""From the leaves of an observation to features `[B, F]`."""

import contextlib
import inspect
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf

from ..._runtime import check_flags
from ...policies._keras.actor import fitted, input_dtype
from ...specs import ArraySpec, BoundedArraySpec, Leaf, Nest, array_spec, nest
from ..inputs import category_counts, is_image, network_rules, pixel_range
from ..normalization import PixelNormalization
from .convolutions import Convolutions
from .flat_encoder import Encoding, ObservationEncoder
from .own_copy import OwnCopy

Shapes = Mapping[int, tuple[int, ...]]
"""A shape for each of some leaves, by the leaf's place."""


class Encoder(Protocol):
    """Turns an observation, a nest of symbolic Keras tensors `[B, ...]`, into features.

    A function that makes layers is one, and so is a Keras layer or model. Values keep their scale.
    Floats, uint8 and bool arrive as float32, and other integers as they are. Each tensor's
    attribute `spec` is its `ArraySpec`.
    """

    def __call__(self, observation: Nest, /) -> Leaf: ...


def encoding_for(
    spec: Nest,
    encoder: Encoder | None,
    seed: int,
    *,
    normalize: bool | None = False,
    normalize_images: bool = False,
) -> Encoding:
    """The `Encoding` of observations of this spec: the user's encoder, or else the default one.

    Args:
        seed: Fixes the initial weights of the layers that the encoder makes.
        normalize: Whether to standardise the observation's quantities; before a user's own encoder,
            its vectors of floats. `None` means yes, except before a user's own encoder.
        normalize_images: Whether to standardise each pixel, before the encoder.
    """
    check_flags(normalize_observations=False if normalize is None else normalize)
    check_flags(normalize_images=normalize_images)
    if not (leaves := nest.flatten(spec)):
        raise ValueError("The observation holds nothing for a network to see but any mask.")
    if encoder is not None and (inspect.isclass(encoder) or not callable(encoder)):
        raise TypeError(f"encoder must be a function, a layer or Cnn(), got {encoder!r}.")
    if encoder is None and not (normalize_images or any(map(is_image, leaves))):
        with seeded_layers(seed):
            return ObservationEncoder(spec, normalize is not False)
    chosen: Any = Convolutions() if encoder is None else encoder
    if _follows_specs(chosen) and network_rules() > 1:
        images = [i for i, leaf in enumerate(leaves) if chosen.convolves(leaf)]
        shapes, standardized = _by_default(leaves, images) if normalize is not False else ({}, [])
    else:
        images = [i for i, leaf in enumerate(leaves) if len(leaf.shape) > 1]
        shapes, standardized = _vectors_of_floats(leaves) if normalize else {}, []
    if normalize_images:
        if not (asked := [i for i in images if _has_pixels(leaves[i])]):
            raise ValueError(
                "normalize_images needs an image of uint8, bool or floats, whose sides fit the "
                f"encoder's kernels, got {', '.join(f'{x.dtype} {x.shape}' for x in leaves)}."
            )
        standardized += asked

    pixels = {i: PixelNormalization(leaves[i]) for i in sorted(set(standardized))}
    changed = {i: ArraySpec(shape, np.float32, leaves[i].name) for i, shape in shapes.items()}
    changed |= {i: _standardized(leaves[i]) for i in pixels}
    seen = nest.pack_as(spec, [changed.get(i, leaf) for i, leaf in enumerate(leaves)])
    with seeded_layers(seed):
        model = _as_model(seen, chosen)
    vectors = ObservationEncoder([leaves[i] for i in shapes], normalize=True)
    return ModelEncoding(spec, model, vectors, shapes, pixels)


def _by_default(leaves: Sequence[ArraySpec], images: Sequence[int]) -> tuple[Shapes, list[int]]:
    """What is standardised before our own encoders: quantities, and images without bounds."""
    others = [i for i in range(len(leaves)) if images and i not in images]
    shapes = {
        i: (math.prod(leaves[i].shape),) for i in others if category_counts(leaves[i]) is None
    }
    return shapes, [i for i in images if pixel_range(leaves[i]) is None]


def _vectors_of_floats(leaves: Sequence[ArraySpec]) -> Shapes:
    """What is standardised before a user's encoder, if that is asked for."""
    shapes = {
        i: x.shape
        for i, x in enumerate(leaves)
        if len(x.shape) <= 1 and array_spec.is_continuous(x)
    }
    if not shapes:
        raise ValueError("normalize_observations finds no vector of floats beside this encoder.")
    return shapes


def _follows_specs(encoder: Encoder) -> bool:
    """True for the default encoder and for `Cnn`, unless a subclass has made that its own."""
    return type(encoder).__call__ is Convolutions.__call__


def _standardized(spec: ArraySpec) -> ArraySpec:
    """Its bounds are those that scaling leaves alone; the values may lie beyond them."""
    standardized = BoundedArraySpec(spec.shape, np.float32, -1, 1, spec.name)
    standardized.stacked = spec.stacked
    return standardized


@contextlib.contextmanager
def seeded_layers(seed: int) -> Iterator[None]:
    """Fixes the initial weights of the Keras layers that are made within this block."""
    generator = random.getstate()  # Keras draws from this the seeds that layers are not given.
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(generator)


def _has_pixels(spec: ArraySpec) -> bool:
    """Integers other than uint8 are left out, as they may be ids."""
    return spec.dtype in (np.uint8, np.bool_) or array_spec.is_continuous(spec)


def _as_model(spec: Nest, encoder: Encoder) -> keras.Model:
    inputs = []
    for leaf in nest.flatten(spec):
        dtype = "float32" if leaf.dtype in (np.uint8, np.bool_) else input_dtype(leaf).name
        inputs.append(keras.Input(leaf.shape, dtype=dtype))
        inputs[-1].spec = leaf
    features = encoder(fitted(nest.pack_as(spec, inputs), encoder))
    if not isinstance(features, keras.KerasTensor):
        raise TypeError(f"encoder must give one tensor of features, got {type(features).__name__}.")
    return keras.Model(
        inputs if len(inputs) > 1 else inputs[0], _Features(dtype="float32")([features, *inputs])
    )


class _Features(keras.layers.Layer):  # type: ignore[misc]
    """Flattens its first input. It takes the others so that an encoder may ignore some."""

    def compute_mask(self, inputs: Nest, mask: Nest = None) -> None:
        """Drops any Keras mask, as features have none."""

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.reshape(tf.cast(inputs[0], tf.float32), [-1, math.prod(inputs[0].shape[1:])])


class ModelEncoding(Encoding):
    """Runs an `Encoder`'s model, after standardising some of the leaves.

    Args:
        vectors: Standardises the leaves that `shapes` lists.
        shapes: The shape in which the model takes each of those, by its place among the leaves.
        pixels: What images go through first, by their place.
    """

    def __init__(
        self,
        observation_spec: Nest,
        model: keras.Layer,
        vectors: ObservationEncoder,
        shapes: Shapes,
        pixels: Mapping[int, PixelNormalization],
    ) -> None:
        super().__init__(observation_spec)
        self.vectors, self.model = vectors, model
        self._shapes, self.pixels = dict(shapes), dict(pixels)
        self.built = True

    def own_copy(self) -> Encoding:
        spec = self._structure.unflatten(self.specs)
        return ModelEncoding(spec, OwnCopy(self.model), self.vectors, self._shapes, self.pixels)

    def normalizers(self) -> dict[str, keras.Layer]:
        images = {f"images_{index}": layer for index, layer in self.pixels.items()}
        return self.vectors.normalizers() | images

    def update_statistics(self, leaves: Sequence[tf.Tensor], mask: tf.Tensor) -> None:
        self.vectors.update_statistics([leaves[i] for i in self._shapes], mask)
        for index, normalization in self.pixels.items():
            normalization.update(leaves[index], mask)

    def call(self, leaves: Sequence[tf.Tensor], training: bool = False) -> tf.Tensor:
        leaves = [self.pixels[i](x) if i in self.pixels else x for i, x in enumerate(leaves)]
        leaves = [tf.cast(x, tf.float32) if x.dtype in (tf.uint8, tf.bool) else x for x in leaves]
        if self._shapes:
            standard = self.vectors([leaves[i] for i in self._shapes])
            parts = tf.split(standard, [*map(math.prod, self._shapes.values())], axis=1)
            for (index, shape), part in zip(self._shapes.items(), parts, strict=True):
                leaves[index] = tf.reshape(part, [-1, *shape])
        return self.model(leaves if len(leaves) > 1 else leaves[0], training=training)
