"""Metrics for `TFDriver`: observers that keep their numbers in variables."""

import numpy as np
import tensorflow as tf

from .._runtime import checked_count, configurable
from ..specs import Nest, SpecError
from ..specs._array_ops import TensorOps
from ..trajectories import StepType, Trajectory
from ..trajectories._episodes.totals import running_total

__all__ = ["TFAverageEpisodeLengthMetric", "TFAverageReturnMetric", "TFEpisodeTotals"]


class TFEpisodeTotals:
    """Sums a number over the real steps of each row's episode, across any number of runs."""

    def __init__(self, batch_size: int) -> None:
        self.totals = _variable(checked_count("batch_size", batch_size), tf.float64)

    def add(self, trajectory: Trajectory, value: tf.Tensor) -> tf.Tensor:
        """Adds one step's `[B]` value, and returns each episode's float64 total so far."""
        shape = getattr(value, "shape", type(value).__name__)
        if self.totals.shape != shape:
            expected = f"one number for each of batch_size={self.totals.shape[0]} rows"
            raise SpecError("value", expected, str(shape))
        keeps, adds = trajectory.step_type == StepType.MID, trajectory.step_type != StepType.LAST
        keeps, adds, value = map(tf.convert_to_tensor, (keeps, adds, tf.cast(value, tf.float64)))
        totals = running_total(self.totals, value, keeps, adds, TensorOps())
        self.totals.assign(totals)
        return totals


class _EpisodeAverage:
    """The mean, over the latest finished episodes, of a sum over each episode's steps."""

    def __init__(self, name: str, buffer_size: int, batch_size: int) -> None:
        self.name = name
        self._size = checked_count("buffer_size", buffer_size)
        self._running = TFEpisodeTotals(batch_size)
        self._finished = _variable(self._size + 1, tf.float64)  # A ring, then a place to discard.
        self._count = _variable((), tf.int64)

    def _add(self, trajectory: Trajectory, value: tf.Tensor) -> None:
        totals = self._running.add(trajectory, value)
        ended = trajectory.next_step_type == StepType.LAST
        counts = self._count + tf.cumsum(tf.cast(ended, tf.int64))
        kept = ended & (counts > counts[-1] - self._size)
        places = tf.where(kept, (counts - 1) % self._size, self._size)
        discarded_as_zero = tf.where(kept, totals, tf.zeros_like(totals))
        self._finished.scatter_nd_update(places[:, None], discarded_as_zero)
        self._count.assign(counts[-1])

    def result(self) -> tf.Tensor:
        """The mean in float32, or NaN if no episode has ended."""
        count = tf.cast(tf.minimum(self._count, self._size), tf.float64)
        return tf.cast(tf.reduce_sum(self._finished) / count, tf.float32)

    def reset(self) -> None:
        """Forgets finished episodes. Those in progress still count in full when they end."""
        self._finished.assign(tf.zeros_like(self._finished))
        self._count.assign(0)

    def get_state(self) -> Nest:
        return [np.array(x) for x in (self._running.totals, self._finished, self._count)]

    def set_state(self, state: Nest) -> None:
        variables = self._running.totals, self._finished, self._count
        for variable, value in zip(variables, state, strict=True):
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


def _variable(shape: int | tuple[()], dtype: tf.DType) -> tf.Variable:
    return tf.Variable(np.zeros(shape, dtype.as_numpy_dtype), trainable=False)
