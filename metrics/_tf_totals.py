"""The running total of each row's episode, in a variable."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from .._runtime import checked_count
from ..specs import SpecError
from ..specs._array_ops import TensorOps
from ..trajectories import StepType, Trajectory
from ..trajectories._episodes.totals import running_total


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
