"""Turns the categories and quantities of an observation into features `[B, F]`."""

import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from ..._runtime.memory import require_memory
from ...policies._keras.actor import input_dtype
from ...specs import Array, ArraySpec, BoundedArraySpec, Leaf, Nest, nest
from ..inputs import MAX_ONE_HOT, category_counts, network_rules
from ..normalization import RunningNormalization
from .own_copy import OwnCopy

_EMBEDDING_SIZE = 32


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
        return _CopiedEncoding(self) if self.trainable_weights else self

    def normalizers(self) -> dict[str, keras.Layer]:
        """The layers of running statistics within it, by the names to register them under."""
        raise NotImplementedError

    def update_statistics(self, leaves: Sequence[tf.Tensor], mask: tf.Tensor) -> None:
        """Gives the normalisers the rows of `[B]` observations where the mask is 1."""
        raise NotImplementedError


class _CopiedEncoding(Encoding):
    def __init__(self, original: Encoding) -> None:
        super().__init__(original._structure.unflatten(original.specs))
        self._copy = OwnCopy(original)
        self.built = True

    def call(self, leaves: Sequence[tf.Tensor], training: bool = False) -> tf.Tensor:
        return self._copy(leaves, training=training)


class ObservationEncoder(Encoding):
    """The default `Encoding` of observations without images.

    Categories become one-hot or, if they have many values, embedded. Quantities are flattened, and
    uint8 ones are divided by 255. With `normalize`, quantities are then standardised by their
    running statistics.
    """

    def __init__(self, observation_spec: Nest, normalize: bool = False) -> None:
        super().__init__(observation_spec)
        self._parts = [_part_for(spec) for spec in self.specs]
        is_first_version = network_rules() == 1  # It standardised one-hot columns too.
        self._scaled = [
            index
            for index, part in enumerate(self._parts)
            if is_first_version or isinstance(part, _Quantities)
        ]
        self.normalization = None
        if normalize and self._scaled:
            self.normalization = RunningNormalization(
                epsilon=1e-8 if is_first_version else 0.0, dtype="float32"
            )
            self.normalization.build((sum(self._parts[i].width for i in self._scaled),))
        self.built = True

    def normalizers(self) -> dict[str, keras.Layer]:
        return {} if self.normalization is None else {"observations": self.normalization}

    def update_statistics(self, leaves: Sequence[tf.Tensor], mask: tf.Tensor) -> None:
        if self.normalization is not None:
            self.normalization.update(self._unscaled(leaves), mask)

    def _unscaled(self, leaves: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.concat([self._parts[i](leaves[i]) for i in self._scaled], axis=1)

    def call(self, leaves: Sequence[tf.Tensor]) -> tf.Tensor:
        features = [x(leaves[i]) for i, x in enumerate(self._parts) if i not in self._scaled]
        if self._scaled:
            unscaled = self._unscaled(leaves)
            features.insert(0, self.normalization(unscaled) if self.normalization else unscaled)
        return tf.concat(features, axis=1)


def _part_for(spec: ArraySpec) -> "_Quantities | _OneHot | _Embedded":
    if (counts := category_counts(spec)) is None:
        return _Quantities(spec)
    is_narrow = counts.sum() <= MAX_ONE_HOT or counts.max() <= _EMBEDDING_SIZE
    return _OneHot(spec, counts) if is_narrow else _Embedded(spec, counts)


class _Quantities:
    def __init__(self, spec: ArraySpec) -> None:
        self.width = math.prod(spec.shape)
        maximum = np.max(BoundedArraySpec.from_spec(spec).maximum, initial=0)
        self._are_bytes = spec.dtype == np.uint8 and maximum == 255

    def __call__(self, leaf: tf.Tensor) -> tf.Tensor:
        features = tf.reshape(tf.cast(leaf, tf.float32), [-1, self.width])
        return features / 255 if self._are_bytes else features


def _minima(spec: ArraySpec) -> Array:
    return np.broadcast_to(BoundedArraySpec.from_spec(spec).minimum, spec.shape).ravel()


def _counted_from_zero(leaf: tf.Tensor, minima: Array) -> tf.Tensor:
    """The values as int32 `[B, K]`, each less its element's minimum."""
    return tf.reshape(tf.cast(leaf, tf.int32), [-1, len(minima)]) - minima.astype(np.int32)


class _OneHot:
    def __init__(self, spec: ArraySpec, counts: Array) -> None:
        counts = counts.astype(np.int32)
        self.width, self._minima = int(counts.sum()), _minima(spec)
        self._elements = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        self._values = np.concatenate([np.arange(count, dtype=np.int32) for count in counts])

    def __call__(self, leaf: tf.Tensor) -> tf.Tensor:
        values = _counted_from_zero(leaf, self._minima)
        if len(self._minima) > 1:
            values = tf.gather(values, self._elements, axis=1)
        return tf.cast(tf.equal(values, self._values), tf.float32)


class _Embedded(keras.layers.Layer):  # type: ignore[misc]
    """A learned vector for each value, and the value's place within its bounds, from -1 to 1.

    The place serves values that have an order, since each of so many is seldom seen.
    """

    def __init__(self, spec: ArraySpec, counts: Array) -> None:
        super().__init__(dtype="float32", autocast=False, name="embedded")
        total = int(counts.sum())
        require_memory(f"An observation with {total:,} categories", 16 * total * _EMBEDDING_SIZE)
        self.width, self._minima = len(counts) * (_EMBEDDING_SIZE + 1), _minima(spec)
        self._last = (counts - 1).astype(np.int32)
        self._starts = (np.cumsum(counts) - counts).astype(np.int32)
        initializer = keras.initializers.RandomNormal(stddev=_EMBEDDING_SIZE**-0.5)
        self.table = self.add_weight((total, _EMBEDDING_SIZE), initializer, name="embeddings")
        self.built = True

    def call(self, leaf: tf.Tensor) -> tf.Tensor:
        values = tf.clip_by_value(_counted_from_zero(leaf, self._minima), 0, self._last)
        vectors = tf.gather(tf.convert_to_tensor(self.table), values + self._starts)
        places = tf.cast(values, tf.float32) * np.float32(2 / np.maximum(self._last, 1)) - 1
        return tf.concat([tf.reshape(vectors, [-1, self.width - len(self._last)]), places], axis=1)
