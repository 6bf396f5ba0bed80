"""The Python metrics, without TensorFlow. Users import them from `observers.py_metrics`."""

import abc
import collections
from typing import Any

import numpy as np

from .._runtime import checked_number, configurable
from .._runtime.read_only import read_only
from ..specs import Leaf, Nest, nest
from ..specs._checkpointable import Checkpointable
from ..trajectories import StepType, Trajectory
from ..trajectories._episodes.totals import EpisodeTotals

_ONE_STEP = np.float32(1)


class PyMetric(abc.ABC):
    """A named observer with a result."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, trajectory: Trajectory) -> None:
        self.call(trajectory)

    @abc.abstractmethod
    def call(self, trajectory: Trajectory) -> None:
        """Takes in one step."""

    @abc.abstractmethod
    def result(self) -> Nest:
        """The current value."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Forgets the result so far."""


class _EpisodeAverage(Checkpointable, PyMetric):
    """The mean, over the latest finished episodes, of a sum over each episode's steps."""

    def __init__(self, name: str, buffer_size: float) -> None:
        super().__init__(name)
        checked_number("buffer_size", float(buffer_size), 1, np.inf)
        self._totals = EpisodeTotals()
        self._finished: collections.deque[Any] = collections.deque(
            maxlen=None if np.isinf(buffer_size) else int(buffer_size)
        )

    def _add(self, trajectory: Trajectory, value: Nest) -> None:
        for _, total in self._totals.add(trajectory, value):
            self._finished.append(total)

    def result(self) -> Nest:
        """The mean in float32, or NaN if no episode has ended."""
        if not self._finished:
            return np.float32(np.nan)
        return self._totals.unflatten(np.mean(self._as_array(), axis=0))

    def _as_array(self) -> Leaf:
        return np.array([np.ravel(total) for total in self._finished], np.float64)

    def reset(self) -> None:
        """Forgets finished episodes. Those in progress still count in full when they end."""
        self._finished.clear()

    def get_state(self) -> Nest:
        return {"finished": self._as_array(), "running": self._totals.get_state()}

    def set_state(self, state: Nest) -> None:
        self._finished.clear()
        self._finished.extend(nest.copy(state["finished"]))
        self._totals.set_state(state["running"])


@read_only
@configurable
class AverageReturnMetric(_EpisodeAverage):
    """The mean undiscounted return of the latest `buffer_size` episodes, shaped like a reward.

    `batch_size` is accepted for TF-Agents' sake; the steps tell the real one.
    """

    _reports_returns = True

    def __init__(
        self, name: str = "AverageReturn", buffer_size: float = 10, batch_size: int | None = None
    ) -> None:
        super().__init__(name, buffer_size)

    def call(self, trajectory: Trajectory) -> None:
        self._add(trajectory, trajectory.reward)


@read_only
@configurable
class AverageEpisodeLengthMetric(_EpisodeAverage):
    """The mean number of actions in the latest `buffer_size` episodes."""

    def __init__(
        self,
        name: str = "AverageEpisodeLength",
        buffer_size: float = 10,
        batch_size: int | None = None,
    ) -> None:
        super().__init__(name, buffer_size)

    def call(self, trajectory: Trajectory) -> None:
        self._add(trajectory, _ONE_STEP)


class _Counter(Checkpointable, PyMetric):
    """A count of the steps for which something holds."""

    _count = 0

    def _add(self, flags: Leaf) -> None:
        self._count += bool(flags) if type(flags) is np.bool_ else int(np.count_nonzero(flags))

    def result(self) -> np.int64:
        return np.int64(self._count)

    def reset(self) -> None:
        self._count = 0

    def get_state(self) -> Nest:
        return self.result()

    def set_state(self, state: Nest) -> None:
        self._count = int(state)


@read_only
@configurable
class EnvironmentSteps(_Counter):
    """The number of steps, summed over rows. Boundaries are not steps."""

    def __init__(self, name: str = "EnvironmentSteps") -> None:
        super().__init__(name)

    def call(self, trajectory: Trajectory) -> None:
        self._add(
            (trajectory.step_type != StepType.LAST) & (trajectory.next_step_type != StepType.FIRST)
        )

    def reset(self, environment_steps: int = 0) -> None:
        self._count = int(environment_steps)


@read_only
@configurable
class NumberOfEpisodes(_Counter):
    """The number of episodes that have reached LAST."""

    def __init__(self, name: str = "NumberOfEpisodes") -> None:
        super().__init__(name)

    def call(self, trajectory: Trajectory) -> None:
        self._add(trajectory.next_step_type == StepType.LAST)
