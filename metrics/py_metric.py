"""The base classes of TF-Agents' Python metrics."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from absl import logging

from .._runtime.tf_agents_imports import allow_tf_agents_imports
from ..specs import Leaf, Nest
from ..specs._checkpointable import RefusesForeignCheckpoints
from ..trajectories import Trajectory
from ._summaries import tag, write_summaries

__all__ = ["PyMetric", "PyStepMetric"]

allow_tf_agents_imports()


class PyMetric(RefusesForeignCheckpoints, tf.Module, abc.ABC):  # type: ignore[misc]
    """A named result. Calling it calls `call`. A checkpoint saves its trackable attributes."""

    name = ""  # Any text, where a module's must be an identifier.
    prefix = "Metrics"

    def __init__(self, name: str, prefix: str = "Metrics") -> None:
        tf.Module.__init__(self)
        self.name, self.prefix = name, prefix

    def __call__(self, *arguments: Any) -> None:
        self.call(*arguments)

    @abc.abstractmethod
    def result(self) -> Nest:
        """The current value."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Forgets the result so far."""

    def log(self) -> None:
        logging.info("%s = %s", tag(self.prefix, self.name), self.result())

    def tf_summaries(
        self, train_step: Leaf = None, step_metrics: Sequence[Any] = ()
    ) -> list[tf.Tensor]:
        """Writes the result now, against `train_step` and the result of each step metric."""
        return write_summaries(self, {"": self.result()}, train_step, step_metrics)

    @staticmethod
    def aggregate(metrics: Sequence["PyMetric"]) -> Leaf:
        """The mean of their results."""
        return np.mean([metric.result() for metric in metrics])


class PyStepMetric(PyMetric):
    """A metric that is an observer."""

    @abc.abstractmethod
    def call(self, trajectory: Trajectory) -> None:
        """Takes in one step."""
