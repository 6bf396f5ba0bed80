"""Metrics for `TFDriver`: observers that keep their numbers in variables."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from .._runtime import checked_count, configurable
from ..specs import Nest, SpecError
from ..specs._array_ops import TensorOps
from ..trajectories import StepType, Trajectory
from ..trajectories._episodes.totals import running_total
from ._tf_deque import TFDeque

__all__ = ["TFAverageEpisodeLengthMetric", "TFAverageReturnMetric", "TFEpisodeTotals"]


class TFEpisodeTotals(tf.Module):  # type: ignore[misc]
    """Sums a value over the real steps of each row's episode, across any number of runs.

    The value of one row has the given `shape`: by default, it is a number.
    """

    def __init__(self, batch_size: int, *, shape: Sequence[int] = ()) -> None:
        super().__init__()
        zeros = np.zeros((checked_count("batch_size", batch_size), *shape))
        with tf.init_scope():
            self.totals = tf.Variable(zeros, trainable=False)

    def add(self, trajectory: Trajectory, value: tf.Tensor) -> tf.Tensor:
        """Adds one step's `[B, ...]` value, and returns each episode's float64 total so far."""
        shape = getattr(value, "shape", type(value).__name__)
        if self.totals.shape != shape:
            rows, *each = self.totals.shape
            what = f"shape {tuple(each)}" if each else "one number"
            raise SpecError("value", f"{what} for each of batch_size={rows} rows", str(shape))
        keeps, adds = trajectory.step_type == StepType.MID, trajectory.step_type != StepType.LAST
        keeps, adds, value = map(tf.convert_to_tensor, (keeps, adds, tf.cast(value, tf.float64)))
        totals = running_total(self.totals, value, keeps, adds, TensorOps())
        self.totals.assign(totals)
        return totals


class _EpisodeAverage:
    """The mean, over the latest finished episodes, of a sum over each episode's steps."""

    def __init__(self, name: str, buffer_size: int, batch_size: int) -> None:
        self.name = name
        self._running = TFEpisodeTotals(batch_size)
        self._finished = TFDeque(checked_count("buffer_size", buffer_size), tf.float64)

    def _add(self, trajectory: Trajectory, value: tf.Tensor) -> None:
        ended = trajectory.next_step_type == StepType.LAST
        self._finished.extend(self._running.add(trajectory, value), ended)

    def result(self) -> tf.Tensor:
        """The mean in float32, or NaN if no episode has ended."""
        return tf.cast(self._finished.mean(empty=np.nan), tf.float32)

    def reset(self) -> None:
        """Forgets finished episodes. Those in progress still count in full when they end."""
        self._finished.clear()

    def _variables(self) -> tuple[tf.Variable, ...]:
        return self._running.totals, self._finished.slots, self._finished.count

    def get_state(self) -> Nest:
        return [np.array(x) for x in self._variables()]

    def set_state(self, state: Nest) -> None:
        for variable, value in zip(self._variables(), state, strict=True):
            variable.assign(value)


@configurable
class TFAverageReturnMetric(_EpisodeAverage):
    """The mean undiscounted return of the latest `buffer_size` episodes. Rewards are scalars."""

    def __init__(
        self, name: str = "AverageReturn", *, buffer_size: int = 10, batch_size: int = 1
    ) -> None:
        super().__init__(name, buffer_size, batch_size)

    def __call__(self, trajectory: Trajectory) -> None:
        self._add(trajectory, trajectory.reward)


@configurable
class TFAverageEpisodeLengthMetric(_EpisodeAverage):
    """The mean number of actions in the latest `buffer_size` episodes."""

    def __init__(
        self, name: str = "AverageEpisodeLength", *, buffer_size: int = 10, batch_size: int = 1
    ) -> None:
        super().__init__(name, buffer_size, batch_size)

    def __call__(self, trajectory: Trajectory) -> None:
        self._add(trajectory, tf.ones_like(trajectory.discount))
