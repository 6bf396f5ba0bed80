"""TF-Agents' Python metrics: those of `observers.py_metrics`, with summaries and checkpoints."""

import abc
import collections
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._runtime import checked_number
from .._runtime.read_only import read_only
from ..specs import Leaf, Nest, nest
from ..specs._checkpointable import Checkpointable
from ..trajectories import Trajectory
from . import _numpy_metrics
from .py_metric import PyMetric, PyStepMetric

__all__ = [
    "AverageEpisodeLengthMetric",
    "AverageReturnMetric",
    "CounterMetric",
    "EnvironmentSteps",
    "NumberOfEpisodes",
    "NumpyDeque",
    "StreamingMetric",
]


class NumpyDeque(Checkpointable):
    """The latest `maxlen` numbers; `np.inf` keeps all."""

    def __init__(self, maxlen: float, dtype: Any) -> None:
        checked_number("maxlen", float(maxlen), 1, np.inf)
        self._values = collections.deque[Any](maxlen=None if np.isinf(maxlen) else int(maxlen))
        self._dtype = np.dtype(dtype)

    def __len__(self) -> int:
        return len(self._values)

    def clear(self) -> None:
        self._values.clear()

    def add(self, value: Leaf) -> None:
        self._values.append(np.array(value, self._dtype)[()])

    def extend(self, values: Iterable[Leaf]) -> None:
        for value in values:
            self.add(value)

    @property
    def last(self) -> Leaf:
        if not self:
            raise RuntimeError("The NumpyDeque is empty.")
        return self._values[-1]

    def mean(self, dtype: Any = None) -> Leaf:
        """NaN if it is empty."""
        return np.dtype(dtype).type(np.mean(self.get_state()) if self else np.nan)

    def get_state(self) -> Nest:
        return np.array(self._values, self._dtype)

    def set_state(self, state: Nest) -> None:
        self.clear()
        self.extend(state)


class StreamingMetric(PyStepMetric):
    """The mean of the latest `buffer_size` values that a subclass gives to `add_to_buffer`.

    Args:
        batch_size: B; by default, that of the first step.
    """

    def __init__(
        self, name: str = "StreamingMetric", buffer_size: float = 10, batch_size: int | None = None
    ) -> None:
        super().__init__(name)
        self._buffer = NumpyDeque(buffer_size, np.float64)
        self._batch_size = batch_size
        self.reset()

    @abc.abstractmethod
    def _reset(self, batch_size: int) -> None:
        """Starts whatever the subclass keeps for each row afresh."""

    @abc.abstractmethod
    def _batched_call(self, trajectory: Trajectory) -> None:
        """Takes in one step as `[B]` arrays, with B = 1 for a single environment."""

    @property
    def data(self) -> NumpyDeque:
        return self._buffer

    def add_to_buffer(self, values: Iterable[Leaf]) -> None:
        self._buffer.extend(values)

    def call(self, trajectory: Trajectory) -> None:
        shape = np.shape(trajectory.step_type)
        if len(shape) > 1:
            raise ValueError(f"Expected one step, single or batched, got step types of {shape}.")
        trajectory = nest.map_structure(np.asarray if shape else _one_row, trajectory)
        if not self._batch_size:
            self._batch_size = len(trajectory.step_type)
            self._reset(self._batch_size)
        self._batched_call(trajectory)

    def result(self) -> Leaf:
        """The mean in float32, or NaN if there are no values."""
        return self._buffer.mean(np.float32)

    def reset(self) -> None:
        self._buffer.clear()
        if self._batch_size:
            self._reset(self._batch_size)


def _one_row(leaf: Leaf) -> Leaf:
    return np.asarray(leaf)[None]


class _Average(PyStepMetric):
    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "_batched_call" in vars(cls):
            raise TypeError(
                f"{cls.__name__}._batched_call would never be called: subclass StreamingMetric."
            )

    @property
    def data(self) -> NumpyDeque:
        """A copy of the totals of the latest episodes."""
        totals = NumpyDeque(np.inf, np.float64)
        totals.extend(map(np.squeeze, self.get_state()["finished"]))
        return totals


@read_only
class AverageReturnMetric(_numpy_metrics.AverageReturnMetric, _Average):
    """The mean undiscounted return of the latest `buffer_size` episodes, or NaN."""


@read_only
class AverageEpisodeLengthMetric(_numpy_metrics.AverageEpisodeLengthMetric, _Average):
    """The mean number of actions in the latest `buffer_size` episodes, or NaN."""


@read_only
class EnvironmentSteps(_numpy_metrics.EnvironmentSteps, PyStepMetric):
    """The number of steps, summed over rows. Boundaries are not steps."""


@read_only
class NumberOfEpisodes(_numpy_metrics.NumberOfEpisodes, PyStepMetric):
    """The number of episodes that have reached LAST."""


class CounterMetric(Checkpointable, PyMetric):
    """How often it was called, with no argument."""

    def __init__(self, name: str = "Counter") -> None:
        super().__init__(name)
        self.reset()

    def call(self) -> None:
        self._count += 1

    def result(self) -> np.int64:
        return np.int64(self._count)

    def reset(self) -> None:
        self.set_state(0)

    def get_state(self) -> Nest:
        return self.result()

    def set_state(self, state: Nest) -> None:
        self._count: int = int(state)
