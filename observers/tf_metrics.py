"""Metrics for `TFDriver`: those of `metrics.tf_metrics`, kept in float64 and known to gin."""

import numpy as np
import tensorflow as tf

from .._runtime import configurable
from ..metrics._tf_totals import TFEpisodeTotals
from ..metrics.tf_metric import TFStepMetric
from ..metrics.tf_metrics import AverageEpisodeLengthMetric, AverageReturnMetric
from ..specs import Nest
from ..specs._tf_rows import assign_all
from ..trajectories import Trajectory

__all__ = ["TFAverageEpisodeLengthMetric", "TFAverageReturnMetric", "TFEpisodeTotals"]


class _DriverMetricMixin(TFStepMetric):
    """Goes before an average of `metrics.tf_metrics` among a class's bases."""

    def __call__(self, trajectory: Trajectory) -> None:
        self.call(trajectory)  # The driver's graph takes the ops, without a nested `tf.function`.

    def result(self) -> tf.Tensor:
        """The mean in float32, or NaN if no episode has ended."""
        return tf.cast(super().result(), tf.float32)

    def _saved_variables(self) -> tuple[tf.Variable, ...]:
        """In the order that jobs' checkpoints hold, which is not that of `variables`."""
        return self._buffer.running_totals, self._buffer.slots, self._buffer.count

    def get_state(self) -> Nest:
        return [np.array(x.numpy()) for x in self._saved_variables()]

    def set_state(self, state: Nest) -> None:
        assign_all(self._saved_variables(), [np.asarray(x) for x in state])


@configurable
class TFAverageReturnMetric(_DriverMetricMixin, AverageReturnMetric):
    """The mean undiscounted return of the latest `buffer_size` episodes. Rewards are scalars."""

    def __init__(
        self, name: str = "AverageReturn", *, buffer_size: int = 10, batch_size: int = 1
    ) -> None:
        super().__init__(name, dtype=tf.float64, batch_size=batch_size, buffer_size=buffer_size)

    def _value(self, trajectory: Trajectory) -> tf.Tensor:
        return trajectory.reward  # The totals refuse a vector, which the base class would sum.


@configurable
class TFAverageEpisodeLengthMetric(_DriverMetricMixin, AverageEpisodeLengthMetric):
    """The mean number of actions in the latest `buffer_size` episodes."""

    def __init__(
        self, name: str = "AverageEpisodeLength", *, buffer_size: int = 10, batch_size: int = 1
    ) -> None:
        super().__init__(name, dtype=tf.float64, batch_size=batch_size, buffer_size=buffer_size)
