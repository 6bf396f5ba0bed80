"""TF-Agents' replay buffer for graphs."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .._runtime import checked_count, configurable, spawn_seeds
from .._runtime.tf_agents_imports import allow_tf_agents_imports
from ..specs import Leaf, Nest, nest
from ..specs._checkpointable import RefusesForeignCheckpoints
from ..specs._tf_rows import assign_all
from ._storage.table import Table
from ._storage.table_datasets import in_order, without_lists

__all__ = ["BufferInfo", "TFUniformReplayBuffer"]

allow_tf_agents_imports()


class BufferInfo(NamedTuple):
    """For a sample: how many batches were added before each item, and each draw's probability."""

    ids: Leaf
    probabilities: Leaf


@configurable
class TFUniformReplayBuffer(RefusesForeignCheckpoints, tf.Module):  # type: ignore[misc]
    """Keeps the latest items of each row, and samples them uniformly, eagerly or in a graph.

    Items are any nests. A window of trajectories may hold boundaries, as TF-Agents' agents expect,
    but never spans the newest item and the oldest. A `tf.train.Checkpoint` saves the buffer.

    Args:
        data_spec: The tensor or array specs of one item. Results have its record classes.
        batch_size: B, the rows of each `add_batch`.
        max_length: How many items each row keeps.
        scope: A name.
        device: Where the items are kept.
        table_fn: Must be left out.
        dataset_drop_remainder: Whether a single pass drops short windows and batches.
        dataset_window_shift: In a single pass, how far windows lie apart; by default, `num_steps`.
        stateful_dataset: Has no effect.
        seed: Fixes the samples. Without one, `tf.random.set_seed` does.
    """

    def __init__(
        self,
        data_spec: Nest,
        batch_size: int,
        max_length: int = 1000,
        scope: str = "TFUniformReplayBuffer",
        device: str = "cpu:*",
        table_fn: None = None,
        dataset_drop_remainder: bool = False,
        dataset_window_shift: int | None = None,
        stateful_dataset: bool = False,
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        if table_fn is not None:
            raise ValueError(
                "table_fn is not supported: keep TF-Agents' buffer for your own table."
            )
        rows = checked_count("batch_size", _plain(batch_size))
        length = checked_count("max_length", _plain(max_length))
        self.scope, self.device, self.stateful_dataset = scope, device, stateful_dataset
        self._shift = _size("dataset_window_shift", dataset_window_shift)
        self._drop_remainder = dataset_drop_remainder
        self.__dict__["data_spec"] = nest.untracked(data_spec)  # Plain assignment would wrap it.
        with tf.init_scope():
            self._capacity = tf.constant(rows * length, tf.int64)
            if seed is None:
                seed = int(tf.random.uniform([], 0, 2**62, tf.int64))
        empty = (
            f"{type(self).__name__} is empty. Make sure to add items before sampling the buffer."
        )
        with tf.device(device):
            self._table = Table(data_spec, rows, length, spawn_seeds(seed, 1)[0], empty)

    @property
    def capacity(self) -> tf.Tensor:
        """The most items that it holds, over all rows."""
        return self._capacity

    def variables(self) -> list[tf.Variable]:
        """All that it keeps."""
        return list(self._table.variables)

    def num_frames(self) -> tf.Tensor:
        """The items that it holds, over all rows."""
        return tf.minimum((self._get_last_id() + 1) * self._table.rows, self._capacity)

    def add_batch(self, items: Nest) -> None:
        """Adds one item to each row, from a `[B, ...]` nest. This method is an observer."""
        self._table.add(self._table.flatten(items))

    def get_next(
        self, sample_batch_size: Leaf = None, num_steps: Leaf = None, time_stacked: bool = True
    ) -> tuple[Nest, BufferInfo]:
        """Draws `[sample_batch_size, num_steps]` items; `None` leaves that axis out.

        Unless `time_stacked`, items and ids are tuples with an entry for each step.
        """
        return self._get_next(sample_batch_size, num_steps, time_stacked)

    def as_dataset(
        self,
        sample_batch_size: Leaf = None,
        num_steps: Leaf = None,
        num_parallel_calls: int | None = None,
        single_deterministic_pass: bool = False,
    ) -> tf.data.Dataset:
        """Endless results of `get_next`; or each item in order, by row and then oldest first."""
        size, window = _size("sample_batch_size", sample_batch_size), _size("num_steps", num_steps)
        table = self._table

        def draw(_: Leaf) -> Nest:
            return without_lists(self._get_next(size, window, True))

        def read(rows: tf.Tensor, ids: tf.Tensor) -> Nest:
            items = without_lists(table.unflatten(table.read(rows, ids)))
            return items, BufferInfo(rows * table.length + ids, ())

        if single_deterministic_pass:
            places = in_order(table, size, window, self._shift, self._drop_remainder)
            return places.map(read, num_parallel_calls)
        options = tf.data.Options()  # Unasked, it would draw ahead and so miss the latest items.
        options.experimental_optimization.inject_prefetch = False
        return tf.data.Dataset.counter().map(draw, num_parallel_calls).with_options(options)

    def gather_all(self) -> Nest:
        """Everything, as `[B, T, ...]`, oldest first."""
        return self._table.unflatten(self._table.read_all())

    def clear(self) -> None:
        """Forgets everything."""
        self._clear()

    def get_state(self) -> Nest:
        """The items and the random stream, as arrays."""
        return [np.array(x.numpy()) for x in self.variables()]

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`. If it does not fit, nothing changes."""
        assign_all(self.variables(), state)

    # Subclasses written for TF-Agents' buffer use these three.

    def _get_next(
        self, sample_batch_size: Leaf = None, num_steps: Leaf = None, time_stacked: bool = True
    ) -> tuple[Nest, BufferInfo]:
        size, window = _size("sample_batch_size", sample_batch_size), _size("num_steps", num_steps)
        leaves, ids, probabilities = self._table.sample(size, window)
        if window is None or time_stacked:
            return self._table.unflatten(leaves), BufferInfo(ids, probabilities)
        ids, *leaves = (tf.unstack(x, window, axis=int(size is not None)) for x in (ids, *leaves))
        items = tuple(self._table.unflatten([x[step] for x in leaves]) for step in range(window))
        return items, BufferInfo(tuple(ids), probabilities)

    def _get_last_id(self) -> tf.Tensor:
        return self._table.count - 1

    def _clear(self, clear_all_variables: bool = False) -> None:
        self._table.clear(clear_all_variables)


def _plain(value: Any) -> Any:
    """A Python number, if the value is known now."""
    known = tf.get_static_value(value) if tf.is_tensor(value) else value
    return value if known is None else np.asarray(known).tolist()


def _size(name: str, value: Leaf) -> Leaf:
    value = _plain(value)
    return value if value is None or tf.is_tensor(value) else checked_count(name, value)
