"""Reaches the rows of a job's environments, and hands their wrappers' statistics on."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from ...specs import Nest
from .._games.agent_rows import agent_rows_in
from .._gymnasium.vector_rows import SyncRows
from ..batched_py_environment import BatchedPyEnvironment
from ..parallel_py_environment import ParallelPyEnvironment
from ..py_environment import PyEnvironment
from . import layers
from .restartable_batch import SavedWrappers
from .statistics import give_statistics, is_part_of_policy


def wrap_rows(env: PyEnvironment, wrap: Callable[[PyEnvironment, int], Any]) -> PyEnvironment:
    """`wrap(env, 0)` for one environment; or a batch, with `wrap(row, i)` for the rows it shows."""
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
    """The layers of `env`, and for a batch those of its first row or game too, if it shows them."""
    stack = layers.layers_of(env)
    inner = [agents.games] if (agents := agent_rows_in(env)) else rows_of(env)[:1]
    return [stack, *(x for row in inner for x in stacks_of(row))]


def hides_rows(env: PyEnvironment) -> bool:
    """Whether it is a batch whose rows may have wrappers that learn, out of a job's reach."""
    core = layers.layers_of(env)[-1]
    core = getattr(core, "gym", core)
    if isinstance(core, SyncVectorEnv):
        wrappers = [x for row in core.envs for x in layers.layers_of(row)[:-1]]
        may_learn = (is_part_of_policy(x) or not layers.is_bundled(x) for x in wrappers)
        return not rows_of(env) and any(may_learn)
    return isinstance(core, AsyncVectorEnv | ParallelPyEnvironment)


def saved_parts(state: Nest) -> Iterator[tuple[bool, Nest]]:
    """The states of all rows and batches in that of a source of experience, whatever its layout.

    Each comes with whether it is a `ResumableEnvironment`'s, and not a `RestartableBatch`'s.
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


class Statistics(NamedTuple):
    """What the wrappers that are part of a job's policy have learned, by their names.

    Attributes:
        batch: That of the wrappers around the batch.
        rows: That of each row's wrappers; empty if none has any.
    """

    batch: Nest = None
    rows: tuple[Nest, ...] = ()

    @classmethod
    def found_in(cls, state: Nest) -> Self:
        """From the state of a source of experience."""
        found = [(is_row, x["statistics"]) for is_row, x in saved_parts(state) if x["statistics"]]
        batch = next((statistics for is_row, statistics in found if not is_row), None)
        return cls(batch, tuple(statistics for is_row, statistics in found if is_row))

    @property
    def wrappers(self) -> list[str]:
        """The names of those that have statistics."""
        return sorted({name for x in (self.batch, *self.rows) for name in x or ()})

    def for_row(self, row: int) -> Self:
        """No more than that row needs."""
        return self._replace(rows=(self.rows[row % len(self.rows)],) if self.rows else ())

    def give_to(self, env: PyEnvironment, first_row: int, *, freeze: bool) -> None:
        """Hands them to a new environment or batch. Row i gets those of training row i."""
        if self.batch and env.batched:
            SavedWrappers.of(env)  # So that checkpoints hold these statistics as changes.
            give_statistics(layers.layers_of(env), self.batch, freeze=freeze)
        for number, row in enumerate(rows_of(env) if env.batched else [env], first_row):
            for own in self.for_row(number).rows:
                give_statistics(layers.layers_of(row), own, freeze=freeze)
