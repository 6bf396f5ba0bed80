"""TF-Agents' metrics for graphs.

`reset` forgets finished episodes; those in progress still count in full when they end.
"""

import numpy as np
import tensorflow as tf

from .._runtime import checked_count
from ..specs import Leaf, Nest, nest
from ..trajectories import StepType, Trajectory
from ._tf_deque import TFDeque
from ._tf_totals import TFEpisodeTotals
from .tf_metric import TFHistogramStepMetric, TFMultiMetricStepMetric, TFStepMetric

__all__ = [
    "AverageEpisodeLengthMetric",
    "AverageReturnMetric",
    "AverageReturnMultiMetric",
    "ChosenActionHistogram",
    "EnvironmentSteps",
    "MaxReturnMetric",
    "MinReturnMetric",
    "NumberOfEpisodes",
    "TFDeque",
]


class _Counter(TFStepMetric):
    def __init__(self, name: str, prefix: str, dtype: tf.DType) -> None:
        super().__init__(name, prefix)
        self.dtype = dtype
        with tf.init_scope():
            self._count = tf.Variable(tf.zeros([], dtype), trainable=False)

    def _add(self, flags: Leaf) -> None:
        self._count.assign_add(tf.reduce_sum(tf.cast(flags, self.dtype)))

    def result(self) -> tf.Tensor:
        return tf.identity(self._count)

    def reset(self) -> None:
        self._count.assign(0)


class EnvironmentSteps(_Counter):
    """The number of steps, summed over rows. Boundaries are not steps."""

    def __init__(
        self, name: str = "EnvironmentSteps", prefix: str = "Metrics", dtype: tf.DType = tf.int64
    ) -> None:
        super().__init__(name, prefix, dtype)
        self.environment_steps = self._count

    def call(self, trajectory: Trajectory) -> Trajectory:
        self._add(trajectory.next_step_type != StepType.FIRST)
        return trajectory


class NumberOfEpisodes(_Counter):
    """The number of episodes that have reached LAST."""

    def __init__(
        self, name: str = "NumberOfEpisodes", prefix: str = "Metrics", dtype: tf.DType = tf.int64
    ) -> None:
        super().__init__(name, prefix, dtype)
        self.number_episodes = self._count

    def call(self, trajectory: Trajectory) -> Trajectory:
        self._add(trajectory.is_last())
        return trajectory


class _Totals(TFDeque):
    """The sums of a value over each of the latest finished episodes."""

    def __init__(self, size: int, dtype: tf.DType, rows: int, shape: Leaf = ()) -> None:
        super().__init__(checked_count("buffer_size", size), dtype, shape)
        self._running = TFEpisodeTotals(rows, shape=shape)

    @property
    def running_totals(self) -> tf.Variable:
        """The sums of the episodes in progress, one for each row."""
        return self._running.totals

    def observe(self, trajectory: Trajectory, value: tf.Tensor) -> None:
        self.extend(self._running.add(trajectory, value), trajectory.is_last())

    def average(self) -> tf.Tensor:
        return self.mean(empty=np.nan if self.slots.dtype.is_floating else 0)


class _EpisodeMetric(TFStepMetric):
    """A statistic of the latest finished episodes: by default, their mean return."""

    _default_name: str

    def __init__(
        self,
        name: str | None = None,
        prefix: str = "Metrics",
        dtype: tf.DType = tf.float32,
        batch_size: int = 1,
        buffer_size: int = 10,
    ) -> None:
        super().__init__(name or self._default_name, prefix)
        self._buffer = _Totals(buffer_size, dtype, batch_size)

    def call(self, trajectory: Trajectory) -> Trajectory:
        self._buffer.observe(trajectory, self._value(trajectory))
        return trajectory

    def _value(self, trajectory: Trajectory) -> tf.Tensor:
        if tf.nest.is_nested(trajectory.reward):
            raise TypeError("The reward is a nest: use AverageReturnMultiMetric.")
        reward = tf.convert_to_tensor(trajectory.reward)
        return tf.reduce_sum(reward, list(range(1, reward.shape.rank)))

    def result(self) -> tf.Tensor:
        return self._buffer.average()

    def reset(self) -> None:
        self._buffer.clear()


class AverageReturnMetric(_EpisodeMetric):
    """The mean return of the latest `buffer_size` episodes, or NaN. A vector reward is summed."""

    _reports_returns = True

    _default_name = "AverageReturn"


class MaxReturnMetric(_EpisodeMetric):
    """The greatest return of the latest `buffer_size` episodes, or the dtype's least value."""

    _reports_returns = True

    _default_name = "MaxReturn"

    def result(self) -> tf.Tensor:
        return self._buffer.max()


class MinReturnMetric(_EpisodeMetric):
    """The least return of the latest `buffer_size` episodes, or the dtype's greatest value."""

    _reports_returns = True

    _default_name = "MinReturn"

    def result(self) -> tf.Tensor:
        return self._buffer.min()


class AverageEpisodeLengthMetric(_EpisodeMetric):
    """The mean number of actions in the latest `buffer_size` episodes, or NaN."""

    _default_name = "AverageEpisodeLength"

    def _value(self, trajectory: Trajectory) -> tf.Tensor:
        return tf.ones_like(trajectory.step_type)


class AverageReturnMultiMetric(TFMultiMetricStepMetric):
    """The mean return of the latest `buffer_size` episodes, or NaN, shaped like `reward_spec`.

    Each part has its spec's dtype, whatever `dtype` is.
    """

    _reports_returns = True

    def __init__(
        self,
        reward_spec: Nest,
        name: str = "AverageReturnMultiMetric",
        prefix: str = "Metrics",
        dtype: tf.DType = tf.float32,
        batch_size: int = 1,
        buffer_size: int = 10,
    ) -> None:
        reward_spec = nest.untracked(reward_spec)
        specs = nest.flatten(reward_spec)
        super().__init__(name, prefix, [spec.name for spec in tf.nest.flatten(reward_spec)])
        self._structure = nest.structure(reward_spec)
        self._buffers = [_Totals(buffer_size, x.dtype, batch_size, x.shape) for x in specs]

    def call(self, trajectory: Trajectory) -> Trajectory:
        rewards = self._structure.flatten_up_to(nest.untracked(trajectory.reward))
        for buffer, reward in zip(self._buffers, rewards, strict=True):
            buffer.observe(trajectory, reward)
        return trajectory

    def result(self) -> Nest:
        return self._structure.unflatten([buffer.average() for buffer in self._buffers])

    def reset(self) -> None:
        for buffer in self._buffers:
            buffer.clear()


class ChosenActionHistogram(TFHistogramStepMetric):
    """The latest `buffer_size` scalar actions, those at boundaries included."""

    def __init__(
        self,
        name: str = "ChosenActionHistogram",
        dtype: tf.DType = tf.int32,
        buffer_size: int = 100,
    ) -> None:
        super().__init__(name)
        self._buffer = TFDeque(checked_count("buffer_size", buffer_size), dtype)

    def call(self, trajectory: Trajectory) -> Trajectory:
        self._buffer.extend(trajectory.action)
        return trajectory

    def result(self) -> tf.Tensor:
        return self._buffer.data

    def reset(self) -> None:
        self._buffer.clear()
