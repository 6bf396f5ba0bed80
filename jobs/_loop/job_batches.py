"""Builds a job's batch: each row with its wrappers and able to resume, here or in workers."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence

import gin

from ..._runtime.randomness import seed_global_generators
from ...environments._adapt import adapt
from ...environments._core.seeding import try_seed
from ...environments._games.agent_rows import AgentRows
from ...environments._games.game import Game
from ...environments._recovery.job_rows import Trained, hides_rows, make_resumable
from ...environments._recovery.layers import layers_of
from ...environments._recovery.resumable import SameEnvironmentError
from ...environments.batched_py_environment import BatchedPyEnvironment
from ...environments.parallel_py_environment import ParallelPyEnvironment
from ...environments.py_environment import PyEnvironment
from ..errors import blamed_on
from . import sizes
from .environment_names import Maker, build, explained, title_of

Wrapper = Callable[[PyEnvironment], PyEnvironment]

_HIDDEN_ROWS = (
    "{name} gives a batch whose rows are out of the job's reach. What their wrappers learn, such "
    "as normalisation, reaches neither evaluation nor checkpoints. Have it give one environment, "
    "and bind drivetrain.train.num_envs and num_workers."
)


@dataclasses.dataclass(frozen=True)
class JobLoader:
    """The `Loader` that a job hands its source."""

    name: Maker
    wrappers: Sequence[Wrapper]
    num_workers: int
    trained: Trained | None

    def __call__(self, rows: int, seed: int) -> PyEnvironment:
        name, wrappers = self.name, self.wrappers
        return load_batch(name, wrappers, self.num_workers, "collect", rows, seed, self.trained)


def load_batch(
    name: Maker,
    wrappers: Sequence[Wrapper],
    num_workers: int,
    scope: str,
    rows: int,
    seed: int,
    trained: Trained | None = None,
) -> PyEnvironment:
    """A batch of the named environment, in which row i is seeded `seed + i`.

    A callable that returns a batch of its own settles the rows itself. Gin bindings that start with
    `scope/` apply while the environments are built. One for evaluation is given what is `trained`.
    """
    sizes.check_rows(rows)
    # Here even with workers, so that a mistake is reported plainly.
    first = _load_row(name, wrappers, scope, seed, trained, 0, rows)
    if first.batched:
        if trained is None and hides_rows(first):
            warnings.warn(_HIDDEN_ROWS.format(name=title_of(name)), stacklevel=1)
        return first
    if num_workers:
        first.close()
        quiet = trained and trained._replace(is_quiet=True)
        batch = load_in_workers(name, wrappers, num_workers, scope, rows, seed, quiet)
        return _with_agents_as_rows(batch, first, wrappers, scope, trained)
    with contextlib.ExitStack() as stack:
        envs = [stack.enter_context(first)]
        for row in range(1, rows):
            with _explained_as_second():
                envs.append(
                    stack.enter_context(_load_row(name, wrappers, scope, seed, trained, row))
                )
        batch = BatchedPyEnvironment(envs)
        stack.pop_all()
    return _with_agents_as_rows(batch, first, wrappers, scope, trained)


def load_one(
    name: Maker, wrappers: Sequence[Wrapper], seed: int, trained: Trained
) -> PyEnvironment:
    """One environment as for evaluation, which is a batch only if the name gives nothing else."""
    env = _load_row(name, wrappers, "eval", seed, trained, 0)
    return _with_agents_as_rows(env, env, wrappers, "eval", trained)


def _with_agents_as_rows(
    env: PyEnvironment,
    first: PyEnvironment,
    wrappers: Sequence[Wrapper],
    scope: str,
    trained: Trained | None,
) -> PyEnvironment:
    """If its `first` row is a game, the agents' batch in the wrappers; otherwise `env` itself."""
    if (game := next((x for x in layers_of(first) if isinstance(x, Game)), None)) is None:
        return env
    env = AgentRows(env, game.spaces)
    with gin.config_scope(scope), blamed_on("Cannot wrap the agents of a game"):
        for wrapper in wrappers:
            env = wrapper(env)
    if trained is not None:
        trained.give_to(env, 0)
    return env


def load_in_workers(
    name: Maker,
    wrappers: Sequence[Wrapper],
    num_workers: int,
    scope: str,
    rows: int,
    seed: int,
    trained: Trained | None,
) -> PyEnvironment:
    """As `load_batch`, but it builds nothing in this process."""
    load = functools.partial(_load_in_worker, name, wrappers, scope, seed)
    constructors = [functools.partial(load, trained and trained.for_row(x), x) for x in range(rows)]
    with blamed_on("Cannot start the workers"):
        return ParallelPyEnvironment(constructors, num_workers=min(num_workers, rows))


def _load_in_worker(
    name: Maker,
    wrappers: Sequence[Wrapper],
    scope: str,
    seed: int,
    trained: Trained | None,
    row: int,
) -> PyEnvironment:
    seed_global_generators(seed + row)
    return _load_row(name, wrappers, scope, seed, trained, row)


def _load_row(
    name: Maker,
    wrappers: Sequence[Wrapper],
    scope: str,
    seed: int,
    trained: Trained | None,
    row: int,
    rows: int = 1,
) -> PyEnvironment:
    """That row of `load_batch`; or all `rows`, if the name gives a batch; or one whole game."""
    seed += row
    with gin.config_scope(scope), explained(title_of(name)):
        env = adapt(build(name, seed, rows))
        if isinstance(env, AgentRows) and not env.games.batched:
            env, wrappers = env.games, ()
        try_seed(env, seed)
        for wrapper in wrappers:
            env = wrapper(env)
        env = make_resumable(env, seed)
    if trained is not None:
        trained.give_to(env, row)
    return env


@contextlib.contextmanager
def _explained_as_second() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error.__cause__, SameEnvironmentError):
            error.add_note(
                "The first row was built. If a process can hold only one, bind "
                "drivetrain.train.num_workers to the same number as num_envs."
            )
        raise
