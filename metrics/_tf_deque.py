"""The latest values of a metric, in variables."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from .._runtime import checked_count
from ..specs import Leaf
from ..specs._array_ops import select
from ..specs._checkpointable import RefusesForeignCheckpoints


class TFDeque(RefusesForeignCheckpoints, tf.Module):  # type: ignore[misc]
    """Keeps the latest `max_len` values of one shape. XLA can compile `extend` and `mean`.

    Attributes:
        slots: A ring, then a place to discard. Places that are not in use hold zeros.
        count: How many values were added since the last `clear`.
    """

    def __init__(
        self, max_len: int, dtype: tf.DType, shape: Sequence[int] = (), name: str = "TFDeque"
    ) -> None:
        super().__init__(name)
        self._size = checked_count("max_len", max_len)
        with tf.init_scope():
            self.slots = tf.Variable(tf.zeros([self._size + 1, *shape], dtype), trainable=False)
            self.count = tf.Variable(np.int64(0), trainable=False)

    @property
    def length(self) -> tf.Tensor:
        return tf.cast(tf.minimum(self.count, self._size), tf.int32)

    @property
    def data(self) -> tf.Tensor:
        """`[length, ...]`, in the order of the ring."""
        return self.slots[: self.length]

    def add(self, value: Leaf) -> None:
        self.extend([value])

    def extend(self, value: Leaf, where: Leaf = None) -> None:
        """Adds `[N, ...]` values: all, or those for which the bool `[N]` `where` is set."""
        values = tf.cast(tf.convert_to_tensor(value, dtype_hint=self.slots.dtype), self.slots.dtype)
        where = tf.ones(tf.shape(values)[:1], tf.bool) if where is None else where
        flags = tf.cast(where, tf.int64)
        counts, total = self.count + tf.cumsum(flags), self.count + tf.reduce_sum(flags)
        kept = (counts > total - self._size) & where
        places = tf.where(kept, (counts - 1) % self._size, self._size)
        self.slots.scatter_nd_update(places[:, None], select(kept, values, tf.zeros_like(values)))
        self.count.assign(total)

    def clear(self) -> None:
        self.slots.assign(tf.zeros_like(self.slots))
        self.count.assign(0)

    def mean(self, empty: float = 0) -> tf.Tensor:
        """The mean, or `empty` if there are no values."""
        total = tf.reduce_sum(tf.cast(self.slots, tf.float64), axis=0)
        mean = tf.where(self.count > 0, total / tf.cast(self.length, tf.float64), np.float64(empty))
        return tf.cast(mean, self.slots.dtype)

    def max(self) -> tf.Tensor:
        """The greatest value, or the dtype's least if there are none."""
        return tf.where(self.count > 0, tf.reduce_max(self.data, axis=0), self.slots.dtype.min)

    def min(self) -> tf.Tensor:
        """The least value, or the dtype's greatest if there are none."""
        return tf.where(self.count > 0, tf.reduce_min(self.data, axis=0), self.slots.dtype.max)
