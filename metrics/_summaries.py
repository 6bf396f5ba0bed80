"""Writes a metric's results to TensorBoard, under the tags that TF-Agents uses."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from ..specs import Leaf


def tag(*parts: str) -> str:
    """The parts that are not empty, as a path."""
    return "/".join(filter(None, parts))


def write_summaries(
    metric: Any,
    results: Mapping[str, Leaf],
    train_step: Leaf,
    step_metrics: Sequence[Any],
    write: Callable[..., tf.Tensor] = tf.summary.scalar,
) -> list[tf.Tensor]:
    """Writes each result against `train_step`, if any, and against each other step metric.

    `results` has the key "" for a metric with one result.
    """
    axes = [] if train_step is None else [(metric.prefix, train_step)]
    start = f"{metric.prefix}_vs_" if metric.prefix else "vs_"
    axes += [(start + x.name, x.result()) for x in step_metrics if x.name != metric.name]
    return [
        write(tag(group, metric.name, part), result, step=tf.cast(step, tf.int64))
        for group, step in axes
        for part, result in results.items()
    ]
