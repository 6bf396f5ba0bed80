"""The base classes of TF-Agents' metrics for graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._runtime.tf_agents_imports import allow_tf_agents_imports
from ..specs import Leaf, Nest
from ..specs._checkpointable import RefusesForeignCheckpoints
from ..specs._tf_rows import assign_all
from ._summaries import write_summaries

__all__ = ["TFHistogramStepMetric", "TFMultiMetricStepMetric", "TFStepMetric"]

allow_tf_agents_imports()


class TFStepMetric(RefusesForeignCheckpoints, tf.Module):  # type: ignore[misc]
    """An observer with a result, kept in variables. Subclasses write `call`, `result` and `reset`.

    Calling it runs `call` as a `tf.function`. A `tf.train.Checkpoint` saves it.
    """

    name = ""  # Any text, where a module's must be an identifier.

    def __init__(self, name: str, prefix: str = "Metrics") -> None:
        super().__init__()
        self.name, self.prefix = name, prefix

    @tf.function(autograph=False)  # type: ignore[untyped-decorator]
    def _call_as_graph(self, *arguments: Any, **keywords: Any) -> Any:
        return self.call(*arguments, **keywords)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._call_as_graph(*arguments, **keywords)

    def call(self, trajectory: Any) -> Any:
        """Takes in one step."""
        raise NotImplementedError(f"{type(self).__name__} must define call().")

    def result(self) -> Nest:
        """The current value."""
        raise NotImplementedError(f"{type(self).__name__} must define result().")

    def reset(self) -> None:
        """Forgets the result so far."""
        raise NotImplementedError(f"{type(self).__name__} must define reset().")

    def init_variables(self) -> None:
        """Does nothing: variables start with their values."""

    def tf_summaries(
        self, train_step: Leaf = None, step_metrics: Sequence[Any] = ()
    ) -> list[tf.Tensor]:
        """Writes the result, against `train_step` and the result of each step metric."""
        return write_summaries(self, {"": self.result()}, train_step, step_metrics)

    def get_state(self) -> Nest:
        """Its variables, as arrays."""
        return [np.array(x.numpy()) for x in self.variables]

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`. If it does not fit, nothing changes."""
        assign_all(self.variables, state)


class TFHistogramStepMetric(TFStepMetric):
    """A metric whose result is written as a histogram."""

    def tf_summaries(
        self, train_step: Leaf = None, step_metrics: Sequence[Any] = ()
    ) -> list[tf.Tensor]:
        results = {"": self.result()}
        return write_summaries(self, results, train_step, step_metrics, tf.summary.histogram)


class TFMultiMetricStepMetric(TFStepMetric):
    """A metric whose result is a vector or a nest of numbers, each written under its own name."""

    def __init__(
        self, name: str, prefix: str = "Metrics", metric_names: Sequence[str | None] = ()
    ) -> None:
        super().__init__(name, prefix)
        self.metric_names = metric_names

    def tf_summaries(
        self, train_step: Leaf = None, step_metrics: Sequence[Any] = ()
    ) -> list[tf.Tensor]:
        leaves = tf.nest.flatten(self.result())
        values = [x for leaf in leaves for x in tf.unstack(tf.reshape(leaf, [-1]))]
        names = list(self.metric_names)
        stem = (len(names) == 1 and names[0]) or "Metric"
        if len(names) != len(values):
            names = [None] * len(values)
        results = {names[i] or f"{stem}{i}": value for i, value in enumerate(values)}
        return write_summaries(self, results, train_step, step_metrics)
