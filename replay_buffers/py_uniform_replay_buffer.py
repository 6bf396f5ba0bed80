"""TF-Agents' replay buffer for arrays."""

import numpy as np
import tensorflow as tf

from .._runtime import checked_count, configurable
from ..specs import Nest, nest
from ..specs._checkpointable import RefusesForeignCheckpoints
from .tf_uniform_replay_buffer import TFUniformReplayBuffer

__all__ = ["PyUniformReplayBuffer"]


@configurable
class PyUniformReplayBuffer(RefusesForeignCheckpoints, tf.Module):  # type: ignore[misc]
    """A `TFUniformReplayBuffer` of one row that takes and gives arrays, with no `BufferInfo`.

    Args:
        data_spec: The specs of one item.
        capacity: How many items it keeps.
        seed: Fixes the samples. Without one, `np.random.seed` does.
    """

    def __init__(self, data_spec: Nest, capacity: int, *, seed: int | None = None) -> None:
        super().__init__()
        self.capacity = checked_count("capacity", capacity)
        seed = int(np.random.randint(2**31)) if seed is None else seed  # noqa: NPY002
        self._buffer = TFUniformReplayBuffer(
            data_spec,
            1,
            self.capacity,
            "PyUniformReplayBuffer",
            "cpu:*",
            None,
            False,
            None,
            False,
            seed=seed,
        )

    @property
    def data_spec(self) -> Nest:
        return self._buffer.data_spec

    @property
    def size(self) -> np.int64:
        """The items that it holds."""
        return np.int64(self._buffer.num_frames())

    def num_frames(self) -> np.int64:
        """The same as `size`."""
        return self.size

    def add_batch(self, items: Nest) -> None:
        """Adds a `[1, ...]` nest, cast to the specs' dtypes. This method is an observer."""
        table = self._buffer._table
        table.add(table.flatten(items, cast=True))

    def get_next(
        self,
        sample_batch_size: int | None = None,
        num_steps: int | None = None,
        time_stacked: bool = True,
    ) -> Nest:
        """Draws `[sample_batch_size, num_steps]` items; `None` leaves that axis out.

        Unless `time_stacked`, the result is a list with an entry for each step.
        """
        if self.size < (num_steps or 1):
            raise ValueError(
                f"A sample needs {num_steps or 1} items, but the buffer holds {self.size}."
            )
        items = nest.copy(self._buffer.get_next(sample_batch_size, num_steps, time_stacked)[0])
        return items if time_stacked or num_steps is None else list(items)

    def as_dataset(
        self,
        sample_batch_size: int | None = None,
        num_steps: int | None = None,
        num_parallel_calls: int | None = None,
        sequence_preprocess_fn: None = None,
        single_deterministic_pass: bool = False,
    ) -> tf.data.Dataset:
        """Endless samples as tensors; or each item once, oldest first."""
        if sequence_preprocess_fn is not None:
            raise NotImplementedError("sequence_preprocess_fn is not supported: map the dataset.")
        arguments = sample_batch_size, num_steps, num_parallel_calls, single_deterministic_pass
        return self._buffer.as_dataset(*arguments).map(lambda items, _: items)

    def gather_all(self) -> Nest:
        """Everything that it holds, as `[1, T, ...]`, oldest first."""
        return nest.copy(self._buffer.gather_all())

    def clear(self) -> None:
        """Forgets everything."""
        self._buffer.clear()

    def get_state(self) -> Nest:
        """The items and the random stream, as arrays."""
        return self._buffer.get_state()

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""
        self._buffer.set_state(state)
