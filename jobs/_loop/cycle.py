"""Joins a source to an agent: collect an unroll, then train on it."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from ...agents.agent import Agent, GraphAgent
from ...trajectories import Unroll
from ..experience_source import ObserverLists
from .stopwatch import Stopwatch

Cycle = Callable[[float], tuple[Unroll, Mapping[str, float]]]
"""Given the progress, collects an unroll and trains on it. Returns it and the agent's metrics."""

_log = logging.getLogger(__name__)


def join(
    source: Any, agent: Agent, observers: ObserverLists, length: int, stopwatch: Stopwatch
) -> Cycle:
    """The cycle of an `ExperienceSource` and an agent."""
    source.prepare(agent.collect_policy, observers, length)
    fusable = _can_fuse(source, "fused", "collect") and _can_fuse(agent, "update", "train")
    if not (fusable and isinstance(agent, GraphAgent)):
        _log.info("Collecting and %s.train take turns.", type(agent).__name__)
        collect = stopwatch.timed("collect", source.collect)
        train = stopwatch.timed("learn", agent.train)
        return lambda progress: (unroll := collect(), train(unroll, progress))

    _log.info("Collecting and %s.update are one compiled call.", type(agent).__name__)
    collect_and_update = source.fused(agent.update)

    def cycle(progress: float) -> tuple[Unroll, Mapping[str, float]]:
        plan = agent.plan_update(source.env.batch_size, length, progress)
        unroll, result = collect_and_update(plan)
        return unroll, agent.finish_update(result)

    return cycle


def _can_fuse(owner: object, fused: str, method: str) -> bool:
    """True if the fused method exists and no subclass overrides `method`."""
    classes = [cls for cls in type(owner).__mro__ if cls is not GraphAgent]
    layers = [getattr(owner, "__dict__", {}), *map(vars, classes)]
    having = [depth for depth, layer in enumerate(layers) if fused in layer]
    return bool(having) and not any(method in layer for layer in layers[: having[-1]])
