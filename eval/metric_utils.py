"""Plays episodes and reads metrics, with TF-Agents' arguments.

In a batch, each row plays a fixed share of the episodes, as in `drivers.evaluation`: the first to
finish would be the short ones. Metrics see only boundaries from a row that has played its share.
Where rows are the agents of games, the shares are of whole games.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from absl import logging

from .._runtime import checked_count
from .._runtime.xla import ordered_graph
from ..drivers.dynamic_episode_driver import DynamicEpisodeDriver
from ..drivers.evaluation import quotas_for
from ..drivers.py_driver import PyDriver
from ..environments._games.agent_rows import agent_rows_in
from ..environments.py_environment import PyEnvironment
from ..metrics._summaries import tag
from ..specs import Leaf, Nest, nest
from ..specs._array_ops import ops_for, select
from ..trajectories import StepType, Trajectory

__all__ = ["MetricsGroup", "compute", "compute_summaries", "eager_compute", "log_metrics"]

Results = OrderedDict[str, Nest]


class MetricsGroup(tf.Module):  # type: ignore[misc]
    """Metrics that go into a checkpoint together."""

    def __init__(self, metrics: Sequence[Any], name: str | None = None) -> None:
        super().__init__(name)
        self.metrics = metrics

    def results(self) -> Results:
        return _results(self.metrics)


def log_metrics(metrics: Sequence[Any], prefix: str = "") -> None:
    """Logs each name and result."""
    lines = [f"{metric.name} = {metric.result()}" for metric in metrics]
    logging.info("%s", "\n\t".join([prefix, *lines]))


def compute(
    metrics: Sequence[Any], environment: Any, policy: Any, num_episodes: int = 1
) -> Results:
    """Resets the metrics and a Python environment, plays, and gives the results by name."""
    shares = _Shares(metrics, environment, num_episodes, np.array)
    position = environment.reset(), ()
    while missing := shares.missing():
        driver = PyDriver(environment, policy, shares.observers, None, None, None, missing, True)
        position = driver.run(*position)
    return _results(metrics)


def compute_summaries(
    metrics: Sequence[Any],
    environment: Any,
    policy: Any,
    num_episodes: int = 1,
    global_step: Leaf = None,
    tf_summaries: bool = True,
    log: bool = False,
    callback: Callable[[Results, Leaf], object] | None = None,
) -> Results:
    """`compute`, then writes to the default summary writer, logs, and calls `callback`."""
    results = compute(metrics, environment, policy, num_episodes)
    step = tf.summary.experimental.get_step() if global_step is None else global_step
    for metric in metrics if tf_summaries else ():
        metric.tf_summaries(train_step=step)
    if log:
        log_metrics(metrics, f"Step = {global_step}")
    if callback is not None:
        callback(results, global_step)
    return results


def eager_compute(
    metrics: Sequence[Any],
    environment: Any,
    policy: Any,
    num_episodes: int = 1,
    train_step: Leaf = None,
    summary_writer: Any = None,
    summary_prefix: str = "",
    use_function: bool = True,
) -> Results:
    """`compute` for a TF environment, policy and metrics.

    With `train_step` and `summary_writer`, it also writes each result under `summary_prefix`.
    """
    shares = _Shares(metrics, environment, num_episodes, tf.Variable)
    driver = DynamicEpisodeDriver(environment, policy, shares.observers, None, 1)
    position, run = (environment.reset(), driver.initial_state()), driver.run
    if use_function:  # Called directly, a new function in each evaluation would warn of retracing.
        graph = ordered_graph(lambda *arguments: driver.run(*arguments))
        run = graph.get_concrete_function(*position, tf.constant(1))
    while missing := shares.missing():
        position = run(*position, tf.constant(missing))
    results = _results(metrics)
    if train_step is not None and summary_writer:
        with summary_writer.as_default():
            for name, result in results.items():
                tf.summary.scalar(tag(summary_prefix, name), result, step=train_step)
    return results


def _results(metrics: Sequence[Any]) -> Results:
    return OrderedDict((metric.name, metric.result()) for metric in metrics)


class _Shares:
    """Resets the metrics, and counts the episodes that each row still owes them.

    Attributes:
        observers: For the driver. It may stop early on a budget of `missing()`, but never late.
    """

    def __init__(
        self, metrics: Sequence[Any], env: Any, episodes: int, hold: Callable[..., Leaf]
    ) -> None:
        if tf.inside_function():
            raise RuntimeError(
                "metric_utils counts episodes in Python. Call it outside a tf.function."
            )
        episodes = checked_count("num_episodes", np.asarray(episodes).tolist())
        rows, python = env.batch_size or 1, getattr(env, "pyenv", env)
        agents = agent_rows_in(python) if isinstance(python, PyEnvironment) else None
        self._agents = len(agents.possible_agents) if agents else 1
        self._owed = hold(np.repeat(quotas_for(episodes, rows // self._agents), self._agents))
        for metric in metrics:
            metric.reset()
        self.observers = [
            *(map(self._shielded, metrics) if rows > 1 else metrics),
            self._count,
        ]

    def missing(self) -> int:
        return int(np.maximum(self._owed, 0).sum()) // self._agents

    def _count(self, trajectory: Trajectory) -> None:
        over = trajectory.step_type == StepType.LAST
        if self._agents > 1:  # A game is over when none of its agents acts.
            idle = tf.reshape(trajectory.is_boundary(), [-1, self._agents])
            over = tf.repeat(tf.reduce_all(idle, axis=1), self._agents)
        if isinstance(self._owed, tf.Variable):
            self._owed.assign_sub(tf.cast(over, self._owed.dtype))
        else:
            self._owed -= np.asarray(over)

    def _shielded(self, metric: Any) -> Callable[[Trajectory], object]:
        def observe(trajectory: Trajectory) -> object:
            zeros = ops_for(trajectory.step_type).zeros_like
            idle = trajectory._replace(
                step_type=zeros(trajectory.step_type) + StepType.LAST,
                next_step_type=zeros(trajectory.step_type) + StepType.FIRST,
                reward=nest.map_structure(zeros, trajectory.reward),
            )
            return metric(select(self._owed > 0, trajectory, idle))

        return observe
