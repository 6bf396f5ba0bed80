"""Items of any spec, kept in variables exactly as they were added.

`Ring` cannot hold them: it keeps transitions, leaves boundaries out and never lets a window cross
an episode's end, and a graph could reach its arrays only by calling back into Python.

The n-th batch ever added has the *id* n. Its item of row r lies at `r * length + n % length`.
"""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ..._runtime.xla import FlatFunction
from ...specs import Leaf, Nest, SpecError, nest
from .memory import check_fits

Tensors = list[tf.Tensor]


class Table(tf.Module):  # type: ignore[misc]
    """The latest `length` items of each of `rows` rows. Items are flat lists of tensors.

    `add`, `sample`, `read`, `read_all` and `clear` exclude each other, so a dataset's threads never
    see half of an item.

    Attributes:
        count: The id of the next batch.
    """

    def __init__(self, spec: Nest, rows: int, length: int, seed: int, empty_message: str) -> None:
        super().__init__(name="Table")
        self.rows, self.length, self._empty_message = rows, length, empty_message
        spec = nest.untracked(spec)
        self._structure = nest.structure(spec)
        self._leaves = tuple(_checked(*leaf) for leaf in nest.named_leaves(spec, "items"))
        self._paths = tuple(path for path, _ in nest.named_leaves(spec, "items"))
        check_fits(rows * length, sum(x.dtype.size * math.prod(x.shape) for x in self._leaves))
        with tf.init_scope():
            self._columns = [
                tf.Variable(tf.zeros([rows * length, *x.shape], x.dtype), False, name="Table")
                for x in self._leaves
            ]
            self.count = tf.Variable(np.int64(0), trainable=False, name="count")
            self._stream = tf.Variable(np.array([seed, 0], np.int64), False, name="stream")
            self._lock = tf.CriticalSection()
        self.add, self.sample = self._exclusive(self._add), self._exclusive(self._sample)
        self.read, self.clear = self._exclusive(self._read), self._exclusive(self._clear)
        self.read_all = self._exclusive(self._read_all)

    def _exclusive(self, method: Callable[..., Nest]) -> Callable[..., Nest]:
        def locked(*arguments: Leaf) -> Nest:
            return self._lock.execute(lambda: method(*arguments))

        return FlatFunction(locked, xla=False)

    def flatten(self, items: Nest, *, cast: bool = False) -> Tensors:
        """Checks a `[rows, ...]` nest. Records of another library, with the same fields, pass."""
        given = dict(nest.named_leaves(nest.untracked(items), "items"))
        if given.keys() != set(self._paths):
            raise SpecError("items", f"the leaves {list(self._paths)}", str(list(given)))
        tensors = []
        for path, spec in zip(self._paths, self._leaves, strict=True):
            value = np.asarray(given[path], spec.dtype.as_numpy_dtype) if cast else given[path]
            tensor, shape = (
                tf.convert_to_tensor(value, dtype_hint=spec.dtype),
                (self.rows, *spec.shape),
            )
            if tensor.dtype != spec.dtype:
                raise SpecError(path, f"dtype {spec.dtype.name}", tensor.dtype.name)
            if not tensor.shape.is_compatible_with(shape):
                raise SpecError(
                    path, f"a batch of {self.rows}, shape {shape}", f"shape {tensor.shape}"
                )
            tensors.append(tensor)
        return tensors

    def unflatten(self, leaves: list[Leaf]) -> Nest:
        """Gives leaves the structure of the spec."""
        return self._structure.unflatten(leaves)

    def held(self, window: Leaf = 1) -> tuple[tf.Tensor, tf.Tensor]:
        """The range of ids at which `window` items in a row begin; fails if there is none."""
        oldest, end = self._span()
        end -= tf.cast(window, tf.int64) - 1
        facts = ["Items needed in each row:", window, "held:", self.count - oldest]
        with tf.control_dependencies([tf.Assert(end > oldest, [self._empty_message, *facts], 5)]):
            return tf.identity(oldest), tf.identity(end)

    def _span(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The oldest id that is held, and the next."""
        count = self.count.read_value()
        return tf.maximum(count - self.length, 0), count

    def _add(self, tensors: Tensors) -> tf.Tensor:
        places = self._places(tf.range(self.rows, dtype=tf.int64), self.count)
        pairs = zip(self._columns, tensors, strict=True)
        writes = [column.scatter_update(tf.IndexedSlices(x, places)).op for column, x in pairs]
        with tf.control_dependencies(writes):  # The lock is held only until the result is there.
            return self.count.assign_add(1)

    def _sample(self, size: Leaf, window: Leaf) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
        """`[size, window]` items and ids, and `[size]` probabilities. `None` leaves an axis out."""
        oldest, end = self.held(1 if window is None else window)
        shape, choices = (
            [] if size is None else [tf.cast(size, tf.int32)],
            (end - oldest) * self.rows,
        )
        stream = self._stream.assign_add([0, 1])
        shape = tf.convert_to_tensor(shape, tf.int32)
        drawn = tf.random.stateless_uniform(shape, stream, 0, choices, tf.int64)
        rows, ids = drawn % self.rows, oldest + drawn // self.rows
        if window is not None:
            rows, ids = rows[..., None], ids[..., None] + tf.range(window, dtype=tf.int64)
        return self._read(rows, ids), ids, tf.fill(shape, 1 / tf.cast(choices, tf.float32))

    def _read(self, rows: tf.Tensor, ids: tf.Tensor) -> Tensors:
        places = self._places(rows, ids)
        return [column.sparse_read(places) for column in self._columns]

    def _read_all(self) -> Tensors:
        return self._read(tf.range(self.rows, dtype=tf.int64)[:, None], tf.range(*self._span()))

    def _clear(self, erase: bool) -> tf.Tensor:
        writes = [x.assign(tf.zeros(x.shape, x.dtype)).op for x in self._columns if erase]
        with tf.control_dependencies(writes):
            return self.count.assign(0)

    def _places(self, rows: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        return rows * self.length + ids % self.length


def _checked(path: str, spec: Leaf) -> tf.TensorSpec:
    if not (hasattr(spec, "shape") and hasattr(spec, "dtype")):
        raise TypeError(f"data_spec must be a nest of specs, got {spec!r} for {path}.")
    if not tf.TensorShape(spec.shape).is_fully_defined():
        raise ValueError(f"data_spec must give every size, got {spec.shape} for {path}.")
    is_text = isinstance(spec.dtype, np.dtype) and spec.dtype.kind in "SUO"
    return tf.TensorSpec(spec.shape, tf.string if is_text else spec.dtype)
