"""From the leaves of an observation to features `[B, F]`."""

import contextlib
import inspect
import math
import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import keras
import numpy as np
import tensorflow as tf

from ...policies._keras.actor import fitted, input_dtype
from ...specs import ArraySpec, BoundedArraySpec, Leaf, Nest, array_spec, nest
from ..normalization import PixelNormalization, RunningNormalization
from .own_copy import OwnCopy

MAX_ONE_HOT = 1024
"""A scalar integer observation with more values than this is taken as a quantity."""


class Encoder(Protocol):
    """Turns an observation, a nest of symbolic Keras tensors `[B, ...]`, into features.

    A function that makes layers is one, and so is a Keras layer or model. Values keep their scale.
    Floats, uint8 and bool arrive as float32, and other integers as they are. Each tensor's
    attribute `spec` is its `ArraySpec`.
    """

    def __call__(self, observation: Nest, /) -> Leaf: ...


class Encoding(keras.layers.Layer):  # type: ignore[misc]
    """A layer from the list of an observation's leaves to float32 features `[B, F]`.

    Attributes:
        leaves_of: Turns an observation into that list.
        specs: Those of the leaves.
    """

    def __init__(self, observation_spec: Nest) -> None:
        super().__init__(dtype="float32")
        self._structure = nest.structure(observation_spec)
        self.leaves_of = self._structure.flatten_up_to
        self.specs = tuple(nest.flatten(observation_spec))

    def symbolic_leaves(self) -> list[Leaf]:
        """A new `keras.Input` for each leaf, floats as float32."""
        return [keras.Input(spec.shape, dtype=input_dtype(spec).name) for spec in self.specs]

    def own_copy(self) -> "Encoding":
        """The same encoding with weights of its own, if it has any. Normalisers stay shared."""
        return self

    def normalizers(self) -> dict[str, keras.Layer]:
        """The layers of running statistics within it, by the names to register them under."""
        raise NotImplementedError

    def update_statistics(self, leaves: Sequence[tf.Tensor], mask: tf.Tensor) -> None:
        """Gives the normalisers the rows of `[B]` observations where the mask is 1."""
        raise NotImplementedError


def encoding_for(
    spec: Nest,
    encoder: Encoder | None,
    seed: int,
    *,
    normalize: bool = False,
    normalize_images: bool = False,
) -> Encoding:
    """The `Encoding` of observations of this spec: the user's encoder, or `ObservationEncoder`.

    Args:
        seed: Fixes the initial weights of the layers that the encoder makes.
        normalize: Whether to standardise the observation; with an encoder, its vectors of floats.
        normalize_images: Whether to standardise each pixel, before the encoder.
    """
    images = [normalize_images and _is_image(leaf) for leaf in nest.flatten(spec)]
    if normalize_images and (encoder is None or not any(images)):
        raise ValueError(
            "normalize_images needs an image of uint8, bool or floats, and an encoder."
        )
    if not nest.flatten(spec):
        raise ValueError("The observation holds nothing for a network to see but any mask.")
    if encoder is None:
        _warn_of_images(spec)
        return ObservationEncoder(spec, normalize)
    if inspect.isclass(encoder) or not callable(encoder):
        raise TypeError(f"encoder must be a function, a layer or Cnn(), got {encoder!r}.")
    leaves = nest.flatten(spec)
    pixels = {i: PixelNormalization(x) for i, x in enumerate(leaves) if images[i]}
    seen = [
        ArraySpec(x.shape, np.float32, x.name) if images[i] else x for i, x in enumerate(leaves)
    ]
    with seeded_layers(seed):
        model = _as_model(nest.pack_as(spec, seen), encoder)
    vectors = [x for x in leaves if _is_vector(x)]
    if normalize and not vectors:
        raise ValueError("normalize_observations finds no vector of floats beside this encoder.")
    return UsersEncoder(spec, model, ObservationEncoder(vectors, normalize), pixels)


@contextlib.contextmanager
def seeded_layers(seed: int) -> Iterator[None]:
    """Fixes the initial weights of the Keras layers that are made within this block."""
    generator = random.getstate()  # Keras draws from this the seeds that layers are not given.
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(generator)


def _warn_of_images(spec: Nest) -> None:
    for path, leaf in nest.named_leaves(spec, "observation"):
        second_longest = sorted([0, 0, *leaf.shape])[-2]
        if second_longest >= (8 if len(leaf.shape) > 2 else 28):  # Not a board, or a short history.
            warnings.warn(
                f"{path}, of shape {leaf.shape}, looks like an image and is flattened. For "
                "convolutions, give the agent encoder=Cnn(); in gin, @drivetrain.Cnn().",
                stacklevel=4,
            )
            return


def _is_vector(spec: ArraySpec) -> bool:
    return len(spec.shape) <= 1 and array_spec.is_continuous(spec)


def _is_image(spec: ArraySpec) -> bool:
    """Integers other than uint8 are left out, as they may be ids."""
    has_pixels = spec.dtype in (np.uint8, np.bool_) or array_spec.is_continuous(spec)
    return len(spec.shape) > 1 and has_pixels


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


class UsersEncoder(Encoding):
    """Runs an `Encoder`'s model.

    Args:
        vectors: If it normalises, vectors of floats go through it first.
        pixels: What images go through first, by their place among the leaves.
    """

    def __init__(
        self,
        observation_spec: Nest,
        model: keras.Layer,
        vectors: "ObservationEncoder",
        pixels: Mapping[int, PixelNormalization],
    ) -> None:
        super().__init__(observation_spec)
        self.vectors, self.model = vectors, model
        self.normalization, self.pixels = vectors.normalization, dict(pixels)
        self.built = True

    def own_copy(self) -> Encoding:
        spec = self._structure.unflatten(self.specs)
        return UsersEncoder(spec, OwnCopy(self.model), self.vectors, self.pixels)

    def normalizers(self) -> dict[str, keras.Layer]:
        images = {f"images_{index}": layer for index, layer in self.pixels.items()}
        return self.vectors.normalizers() | images

    def update_statistics(self, leaves: Sequence[tf.Tensor], mask: tf.Tensor) -> None:
        self.vectors.update_statistics(self._vectors_among(leaves), mask)
        for index, normalization in self.pixels.items():
            normalization.update(leaves[index], mask)

    def _vectors_among(self, leaves: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        return [leaf for spec, leaf in zip(self.specs, leaves, strict=True) if _is_vector(spec)]

    def call(self, leaves: Sequence[tf.Tensor], training: bool = False) -> tf.Tensor:
        leaves = [self.pixels[i](x) if i in self.pixels else x for i, x in enumerate(leaves)]
        leaves = [tf.cast(x, tf.float32) if x.dtype in (tf.uint8, tf.bool) else x for x in leaves]
        if self.normalization is not None:
            vectors = {i: spec.shape for i, spec in enumerate(self.specs) if _is_vector(spec)}
            standard = self.vectors(self._vectors_among(leaves))
            parts = tf.split(standard, [*map(math.prod, vectors.values())], axis=1)
            for (index, shape), part in zip(vectors.items(), parts, strict=True):
                leaves[index] = tf.reshape(part, [-1, *shape])
        return self.model(leaves if len(leaves) > 1 else leaves[0], training=training)


class ObservationEncoder(Encoding):
    """The default `Encoding`, which has nothing to train.

    Scalar integers become one-hot, uint8 arrays are divided by 255, and the rest is flattened.
    With `normalize`, the features are then standardised by their running statistics.
    """

    def __init__(self, observation_spec: Nest, normalize: bool = False) -> None:
        super().__init__(observation_spec)
        self._specs = tuple(BoundedArraySpec.from_spec(spec) for spec in self.specs)
        self.normalization = RunningNormalization(dtype="float32") if normalize else None
        if self.normalization is not None:
            self.normalization.build((sum(map(_width, self._specs)),))
        self.built = True

    def normalizers(self) -> dict[str, keras.Layer]:
        return {} if self.normalization is None else {"observations": self.normalization}

    def update_statistics(self, leaves: Sequence[tf.Tensor], mask: tf.Tensor) -> None:
        if self.normalization is not None:
            self.normalization.update(self.raw_features(leaves), mask)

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
