"""The few operations that let one function serve both arrays and tensors.

TensorFlow is never imported here: whoever holds a tensor has loaded it already.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import nest
from .nest import Leaf, Nest


class ArrayOps:
    """Operations on NumPy arrays. `TensorOps` has the same methods."""

    shape: Any = staticmethod(np.shape)
    where: Any = staticmethod(np.where)
    zeros_like: Any = staticmethod(np.zeros_like)

    def convert(self, value: Leaf, dtype: Any = None) -> Leaf:
        return np.asarray(value, dtype)[()]

    def broadcast(self, value: Leaf, shape: Sequence[Any]) -> Leaf:
        return np.full(shape, value)[()]

    def arange(self, stop: Leaf) -> Leaf:
        return np.arange(stop, dtype=np.int32)

    def sum(self, value: Leaf, axis: int) -> Leaf:
        return np.sum(value, axis, dtype=value.dtype)

    def product_before(self, value: Leaf) -> Leaf:
        """For `[B, T]`, the product of each entry's predecessors in time."""
        return np.concatenate([np.ones_like(value[:, :1]), np.cumprod(value[:, :-1], 1)], 1)

    def at_time(self, value: Leaf, time: Leaf) -> Leaf:
        """From `[B, T, ...]`, the entry of each row at its `time` `[B]`."""
        return value[np.arange(len(time)), time]


class TensorOps(ArrayOps):
    """Operations on tensors, whose sizes may be unknown until the graph runs."""

    def __init__(self) -> None:
        self._tf = tf = sys.modules["tensorflow"]
        self.where, self.zeros_like = tf.where, tf.zeros_like

    def convert(self, value: Leaf, dtype: Any = None) -> Leaf:
        if dtype is None and isinstance(value, self._tf.SparseTensor | self._tf.RaggedTensor):
            return value
        tensor = self._tf.convert_to_tensor(value, dtype_hint=dtype)
        return tensor if dtype is None else self._tf.cast(tensor, dtype)

    def shape(self, value: Leaf) -> tuple[Any, ...]:
        value = self.convert(value)
        sizes = enumerate(value.shape)
        return tuple(self._tf.shape(value)[axis] if size is None else size for axis, size in sizes)

    def broadcast(self, value: Leaf, shape: Sequence[Any]) -> Leaf:
        return self._tf.broadcast_to(value, self.convert(shape, np.int32))

    def arange(self, stop: Leaf) -> Leaf:
        return self._tf.range(stop)

    def sum(self, value: Leaf, axis: int) -> Leaf:
        return self._tf.reduce_sum(value, axis)

    def product_before(self, value: Leaf) -> Leaf:
        return self._tf.math.cumprod(value, axis=1, exclusive=True)

    def at_time(self, value: Leaf, time: Leaf) -> Leaf:
        return self._tf.gather(value, time, axis=1, batch_dims=1)


NUMPY = ArrayOps()


def ops_for(*nests: Nest) -> ArrayOps:
    """`TensorOps` if any leaf is a tensor, and `NUMPY` otherwise."""
    tf = sys.modules.get("tensorflow")
    if tf is not None:
        for leaf in nest.flatten(nests):
            if not isinstance(leaf, np.ndarray | np.generic | int | float) and tf.is_tensor(leaf):
                return TensorOps()
    return NUMPY


def align(leading: Leaf, value: Leaf) -> Leaf:
    """Appends axes of size 1 to `leading`, so that it broadcasts over the rest of `value`."""
    return leading[(..., *[None] * (len(value.shape) - len(leading.shape)))]


def select(condition: Leaf, then: Nest, otherwise: Nest) -> Nest:
    """`where` over nests whose leaves start with the axes of `condition`."""
    ops = ops_for(condition, then, otherwise)
    return nest.map_structure(lambda b, a: ops.where(align(condition, b), a, b), otherwise, then)
