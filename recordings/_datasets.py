"""Hands rows of a recording to `tf.data`, which takes lists as tuples and strings as bytes."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..specs import Array, ArraySpec, Nest, nest
from ._format import features


def row_dataset(blocks: Callable[[], Iterable[Nest]], spec: Nest, length: int) -> Any:
    """A `tf.data.Dataset` of single rows `[T]`, from blocks `[N, T]` whose steps have `spec`."""
    import tensorflow as tf

    def tensor_spec(leaf: ArraySpec) -> Any:
        dtype = tf.string if features.is_string(leaf) else leaf.dtype
        return tf.TensorSpec((None, length, *leaf.shape), dtype)

    signature = _without_lists(nest.map_structure(tensor_spec, spec))
    dataset = tf.data.Dataset.from_generator(
        lambda: map(_without_lists, blocks()), output_signature=signature
    )
    if all(0 not in leaf.shape for leaf in nest.flatten(spec)):
        return dataset.unbatch()  # It is faster, but before TensorFlow 2.22 empty arrays crash it.
    return dataset.flat_map(lambda block: tf.data.Dataset.from_tensor_slices(block))


def for_tensorflow(leaf: Array) -> Array:
    """The array, with any text as bytes."""
    if not features.is_string(leaf):
        return leaf
    return np.array(features.string_bytes(leaf), object).reshape(leaf.shape)


def _without_lists(values: Nest) -> Nest:
    return nest.rebuild(values, lambda old, new: nest.like(() if type(old) is list else old, new))
