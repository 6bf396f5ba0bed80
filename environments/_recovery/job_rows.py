"""Makes a job's environments resumable, and hands what their wrappers learn to evaluation."""

import warnings
from typing import Any, NamedTuple, Self

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from ...specs import Nest
from .._games.agent_rows import agent_rows_in
from .._gymnasium.vector_rows import SyncRows
from ..batched_py_environment import BatchedPyEnvironment
from ..parallel_py_environment import ParallelPyEnvironment
from ..py_environment import PyEnvironment
from . import layers
from .attributes import Attributes
from .resumable import ResumableEnvironment


def make_resumable(env: PyEnvironment, seed: int) -> PyEnvironment:
    """One environment in a `ResumableEnvironment`, or a batch with the rows that it shows so."""
    if not env.batched:
        return ResumableEnvironment(env, seed)
    if (agents := agent_rows_in(env)) and not agents.games.batched:
        agents.games = ResumableEnvironment(agents.games, seed)
    rows = _rows_of(env)
    rows[:] = [ResumableEnvironment(row, seed + number) for number, row in enumerate(rows)]
    if rows:
        layers.layers_of(env)[-1]._find_step_functions()
    return env


def _rows_of(env: PyEnvironment) -> list[Any]:
    core = layers.layers_of(env)[-1]
    return core.envs if type(core) in (BatchedPyEnvironment, SyncRows) else []


def hides_rows(env: PyEnvironment) -> bool:
    """Whether it is a batch whose rows may have wrappers that learn, out of a job's reach."""
    core = layers.layers_of(env)[-1]
    core = getattr(core, "gym", core)
    if isinstance(core, SyncVectorEnv):
        wrappers = [x for row in core.envs for x in layers.layers_of(row)[:-1]]
        return not _rows_of(env) and any(map(layers.may_learn, wrappers))
    return isinstance(core, AsyncVectorEnv | ParallelPyEnvironment)


class Trained(NamedTuple):
    """The saved attributes of a job's training environments, where they hold statistics.

    Attributes:
        batch: Of the wrappers around the batch; or `None`.
        rows: Of each row; or none at all.
        is_unknown: Whether they are from checkpoint format 1, which holds no attributes.
        is_quiet: Whether another process warns of what cannot be handed over.
        is_for_training: Whether a new run starts from them, and not an evaluation.
    """

    batch: Nest = None
    rows: tuple[Nest, ...] = ()
    is_unknown: bool = False
    is_quiet: bool = False
    is_for_training: bool = False

    @classmethod
    def found_in(cls, state: Nest) -> Self:
        """From the state of a source of experience, whatever its layout."""
        batches, rows, waiting, is_unknown = [], [], [state], False
        while waiting:
            match waiting.pop():
                case {"attributes": {"statistics": _} as attributes, "episode": _}:
                    rows.append(attributes)
                case {"attributes": {"statistics": _} as attributes, "env": inner}:
                    batches.append(attributes)
                    waiting.append(inner)
                case {"env": _, "lost": _}:
                    is_unknown = True
                case dict() as fields:
                    waiting += reversed(fields.values())
                case list() | tuple() as items:
                    waiting += reversed(items)
        batch = next((x for x in batches if x["statistics"]), None)
        return cls(batch, tuple(x for x in rows if x["statistics"]), is_unknown)

    @property
    def learners(self) -> list[str]:
        """The names of the wrappers that have statistics."""
        return sorted({name for x in (self.batch, *self.rows) if x for name in x["statistics"]})

    def for_row(self, row: int) -> Self:
        """No more than that row needs."""
        return self._replace(rows=(self._row(row),) if self.rows else ())

    def _row(self, row: int) -> Nest:
        return self.rows[row % len(self.rows)] if self.rows else None

    def give_to(self, env: PyEnvironment, first_row: int) -> None:
        """Hands the statistics to a result of `make_resumable`. Row i gets training row i's."""
        refused = Attributes.of_wrappers(env).take_statistics(self.batch) if self.batch else []
        rows: list[Any] = _rows_of(env) if env.batched else [env]
        for number, row in enumerate(rows, first_row):
            take = row.start_from if self.is_for_training else row.serve_evaluation
            refused += take(self._row(number))
        remedy = "it starts from other values there. Build it alike in both, from a fixed seed."
        if self.is_unknown:
            refused = [type(x).__name__ for x in layers.layers_of(env)[:-1] if layers.may_learn(x)]
            remedy = "the checkpoint is too old to hold that. Train the run further, or afresh."
        for name in () if self.is_quiet else dict.fromkeys(refused):
            taker = "The new run" if self.is_for_training else "Evaluation"
            message = f"{taker} does not get what {name} learned in training, as {remedy}"
            warnings.warn(message, stacklevel=1)
