"""Finds the rows of a job's environments, and passes on their wrappers' statistics."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from ...specs import Array, Nest
from .._games.agent_rows import agent_rows_in
from .._gymnasium.vector_rows import SyncRows
from ..batched_py_environment import BatchedPyEnvironment
from ..parallel_py_environment import ParallelPyEnvironment
from ..py_environment import PyEnvironment
from . import layers
from .restartable_batch import SavedWrappers
from .scores import KEPT_EPISODES
from .statistics import give_statistics


def wrap_rows(env: PyEnvironment, wrap: Callable[[PyEnvironment, int], Any]) -> PyEnvironment:
    """Returns `wrap(env, 0)`; or for a batch, replaces each reachable row with `wrap(row, i)`."""
    if not env.batched:
        wrapped: PyEnvironment = wrap(env, 0)
        return wrapped
    if (agents := agent_rows_in(env)) and not agents.games.batched:
        agents.games = wrap(agents.games, 0)
    rows = rows_of(env)
    rows[:] = [wrap(row, number) for number, row in enumerate(rows)]
    if rows:
        layers.layers_of(env)[-1]._find_step_functions()
    return env


def rows_of(env: PyEnvironment) -> list[Any]:
    """The rows of a batch, if they are separate environments in this process."""
    core = layers.layers_of(env)[-1]
    return core.envs if type(core) in (BatchedPyEnvironment, SyncRows) else []


def stacks_of(env: PyEnvironment) -> list[list[Any]]:
    """The layers of `env`, and then those of a batch's first row or game, if that is reachable."""
    stack = layers.layers_of(env)
    inner = [agents.games] if (agents := agent_rows_in(env)) else rows_of(env)[:1]
    return [stack, *(x for row in inner for x in stacks_of(row))]


def hidden_row_maker(env: PyEnvironment) -> Callable[[], Any] | None:
    """A function that builds one row, if the batch's rows are out of reach, as in workers."""
    core = layers.layers_of(env)[-1]
    core = getattr(core, "gym", core)
    if isinstance(core, SyncVectorEnv | AsyncVectorEnv) and not rows_of(env):
        return core.env_fns[0]
    return core._pool._constructors[0] if isinstance(core, ParallelPyEnvironment) else None


def saved_parts(state: Nest) -> Iterator[tuple[bool, Nest]]:
    """Finds the state of every row and batch inside an experience source's state.

    Yields `(is_row, state)`. `is_row` is true for the state of a `ResumableEnvironment`, and false
    for that of a `RestartableBatch`.
    """
    match state:
        case {"seed": _, "episode": _, "time_step": _}:
            yield True, state
        case {"seed": _, "lost": _, "env": inner}:
            yield False, state
            yield from saved_parts(inner)
        case dict():
            for part in state.values():
                yield from saved_parts(part)
        case list() | tuple():
            for part in state:
                yield from saved_parts(part)


def latest_returns(state: Nest) -> Array | None:
    """The latest returns kept by the `ScoreKeeper`s in a source's state; `None` without any."""
    found = [(is_row, x["scores"]["latest"]) for is_row, x in saved_parts(state) if "scores" in x]
    if not found:
        return None
    innermost = max(is_row for is_row, _ in found)
    times, returns = np.concatenate([x for is_row, x in found if is_row == innermost]).T
    latest: Array = returns[np.argsort(times, kind="stable")][-KEPT_EPISODES:]
    return latest


class Statistics(NamedTuple):
    """What the wrappers that are part of a job's policy have learned, by their names.

    Attributes:
        batch: The statistics of the wrappers around the batch.
        rows: The statistics of each row's wrappers; empty if no row has any.
    """

    batch: Nest = None
    rows: tuple[Nest, ...] = ()

    @classmethod
    def found_in(cls, state: Nest) -> Self:
        """Extracts the statistics from an experience source's state."""
        found = [(is_row, x["statistics"]) for is_row, x in saved_parts(state) if x["statistics"]]
        batch = next((statistics for is_row, statistics in found if not is_row), None)
        return cls(batch, tuple(statistics for is_row, statistics in found if is_row))

    @property
    def wrappers(self) -> list[str]:
        """The names of the wrappers that have statistics."""
        return sorted({name for x in (self.batch, *self.rows) for name in x or ()})

    @property
    def has_attributes(self) -> bool:
        """Whether some wrapper was saved by its changed attributes, which could hold anything."""
        saved = (x for row in (self.batch, *self.rows) for x in (row or {}).values())
        return any(not x.keys() & {"statistics", "moments"} for x in saved)

    def for_row(self, row: int) -> Self:
        """The batch's statistics, with those of this row only."""
        return self._replace(rows=(self.rows[row % len(self.rows)],) if self.rows else ())

    def give_to(self, env: PyEnvironment, first_row: int, *, freeze: bool) -> None:
        """Loads the statistics into a new environment or batch. Row i gets training row i's."""
        if self.batch and env.batched:
            SavedWrappers.of(env)  # So that checkpoints hold these statistics as changes.
            give_statistics(layers.layers_of(env), self.batch, freeze=freeze)
        for number, row in enumerate(rows_of(env) if env.batched else [env], first_row):
            for own in self.for_row(number).rows:
                give_statistics(layers.layers_of(row), own, freeze=freeze)
