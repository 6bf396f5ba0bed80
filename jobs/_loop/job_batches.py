"""Builds a job's batch of wrapped, resumable rows, in this process or in workers."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gin

from ..._runtime.randomness import seed_global_generators
from ...environments._adapt import adapt
from ...environments._core.seeding import try_seed
from ...environments._games.agent_rows import AgentRows
from ...environments._games.game import Game
from ...environments._gymnasium.envpool import is_envpool
from ...environments._recovery.job_rows import Statistics, wrap_rows
from ...environments._recovery.layers import layers_of
from ...environments._recovery.objects import GENERATORS
from ...environments._recovery.resumable import ResumableEnvironment
from ...environments._recovery.scores import bypass_training_wrappers
from ...environments._recovery.single_row import GuestRow, SameEnvironmentError
from ...environments._workers.apart import call_apart
from ...environments.batched_py_environment import BatchedPyEnvironment
from ...environments.parallel_py_environment import ParallelPyEnvironment
from ...environments.py_environment import PyEnvironment
from ...environments.wrappers.action_mask import OfferedMaskWrapper
from ...specs import Nest
from .._identity import trial
from ..errors import JobError, blamed_on
from . import sizes
from .environment_names import Maker, build, explained, title_of

Wrapper = Callable[[PyEnvironment], PyEnvironment]


@dataclasses.dataclass(frozen=True)
class JobLoader:
    """The `Loader` that a job hands its source. A warm start gives it `statistics`."""

    name: Maker
    wrappers: Sequence[Wrapper]
    num_workers: int
    statistics: Statistics | None

    def __call__(self, rows: int, seed: int) -> PyEnvironment:
        env = load_batch(
            self.name,
            self.wrappers,
            num_workers=self.num_workers,
            scope="collect",
            rows=rows,
            seed=seed,
            statistics=self.statistics,
        )
        return require_seeded(env, seed)

    def row(self, seed: int, row: int) -> PyEnvironment:
        """Builds only row `row` of the batch whose first row has this seed."""
        return _load_in_worker(self.name, self.wrappers, "collect", seed, statistics=None, row=row)

    def examine(self) -> dict[str, Nest]:
        """The result of `trial.examine`. It plays in a worker if the job's rows do."""
        examine = functools.partial(trial.examine, self._load_for_trial)
        return (self.apart(examine) or {}) if self.num_workers else examine()

    def _load_for_trial(self) -> PyEnvironment:
        """One row for the trial. Closing it undoes its changes to objects that rows share."""
        with gin.config_scope("collect"):
            env = _build_wrapped(self.name, self.wrappers, trial.SEED, rows=1)
        env = wrap_rows(env, lambda row, _: GuestRow(row, undone=(object,)))
        return _with_agents_as_rows(env, env, self.wrappers, scope="collect", statistics=None)

    @staticmethod
    def apart(function: Callable[[], Any]) -> Any:
        """Calls `function` in a worker process. Returns its result, or `None` if it fails."""
        with contextlib.suppress(Exception):
            return call_apart(function)
        return None


def with_mask(wrappers: Sequence[Wrapper]) -> list[Wrapper]:
    """The wrappers of a job whose environment offers an action mask outside its observation."""
    return [*wrappers, OfferedMaskWrapper]


def require_seeded(env: PyEnvironment, seed: int) -> PyEnvironment:
    """Refuses an EnvPool that was not made with this seed, as it cannot be given one later."""
    if is_envpool(pool := layers_of(env)[-1]) and pool.config["seed"] != seed:
        env.close()
        raise JobError(
            "This EnvPool does not get the job's seed, so every evaluation and every seed would "
            "replay the same episodes. Write env as lambda seed: envpool.make_gymnasium(..., "
            "seed=seed).",
            "env",
        )
    return env


def load_batch(
    name: Maker,
    wrappers: Sequence[Wrapper],
    num_workers: int,
    scope: str,
    rows: int,
    seed: int,
    statistics: Statistics | None = None,
) -> PyEnvironment:
    """A batch of the named environment, in which row i is seeded `seed + i`.

    A callable that returns a batch decides the number of rows itself. Gin bindings that start with
    `scope/` apply while the environments are built. The scope is "collect" or "eval".
    """
    sizes.check_rows(rows)
    # Build the first row in this process even with workers, so that a mistake is reported plainly.
    first = _load_row(name, wrappers, scope, seed, statistics, row=0, rows=rows)
    if first.batched:
        return first
    if num_workers:
        first.close()
        batch = load_in_workers(name, wrappers, num_workers, scope, rows, seed, statistics)
        return _with_agents_as_rows(batch, first, wrappers, scope, statistics)
    with contextlib.ExitStack() as stack:
        envs = [stack.enter_context(first)]
        for row in range(1, rows):
            with _with_one_per_process_hint():
                env = _load_row(name, wrappers, scope, seed, statistics, row)
            envs.append(stack.enter_context(env))
        batch = BatchedPyEnvironment(envs)
        stack.pop_all()
    return _with_agents_as_rows(batch, first, wrappers, scope, statistics)


def load_one(
    name: Maker, wrappers: Sequence[Wrapper], seed: int, statistics: Statistics
) -> PyEnvironment:
    """One environment as for evaluation, which is a batch only if the name gives nothing else."""
    env = _load_row(name, wrappers, "eval", seed, statistics, row=0)
    return _with_agents_as_rows(env, env, wrappers, "eval", statistics)


def _with_agents_as_rows(
    env: PyEnvironment,
    first: PyEnvironment,
    wrappers: Sequence[Wrapper],
    scope: str,
    statistics: Statistics | None,
) -> PyEnvironment:
    """If the `first` row is a game, a wrapped batch with a row for each agent; otherwise `env`."""
    if (game := next((x for x in layers_of(first) if isinstance(x, Game)), None)) is None:
        return env
    env = AgentRows(env, game.spaces)
    with gin.config_scope(scope), blamed_on("Cannot wrap the agents of a game"):
        for wrapper in wrappers:
            env = wrapper(env)
        _finish(env, scope, statistics, row=0)
    return env


def load_in_workers(
    name: Maker,
    wrappers: Sequence[Wrapper],
    num_workers: int,
    scope: str,
    rows: int,
    seed: int,
    statistics: Statistics | None,
) -> PyEnvironment:
    """As `load_batch`, but it builds nothing in this process."""
    load = functools.partial(_load_in_worker, name, wrappers, scope, seed)
    makers = [functools.partial(load, statistics and statistics.for_row(x), x) for x in range(rows)]
    with blamed_on("Cannot start the workers (num_workers = 0 needs none)"):
        return ParallelPyEnvironment(makers, num_workers=min(num_workers, rows))


def _load_in_worker(
    name: Maker,
    wrappers: Sequence[Wrapper],
    scope: str,
    seed: int,
    statistics: Statistics | None,
    row: int,
) -> PyEnvironment:
    seed_global_generators(seed + row)
    return _load_row(name, wrappers, scope, seed, statistics, row)


def _load_row(
    name: Maker,
    wrappers: Sequence[Wrapper],
    scope: str,
    seed: int,
    statistics: Statistics | None,
    row: int,
    rows: int = 1,
) -> PyEnvironment:
    """Builds row `row` of `load_batch`; or all `rows`, if the name gives a batch; or one game."""

    def as_row(env: PyEnvironment, number: int) -> PyEnvironment:
        if scope == "collect":
            return ResumableEnvironment(env, seed + row + number)
        bypass_training_wrappers(layers_of(env))
        # Evaluation undoes its draws from generators that it shares with training. Only the first
        # row has to: all rows reach the same generators, and the first is closed last.
        return GuestRow(env, GENERATORS if row + number == 0 else ())

    with gin.config_scope(scope), explained(title_of(name)):
        env = wrap_rows(_build_wrapped(name, wrappers, seed + row, rows), as_row)
        _finish(env, scope, statistics, row)
    return env


def _finish(env: PyEnvironment, scope: str, statistics: Statistics | None, row: int) -> None:
    """Loads the statistics. For evaluation, also bypasses a batch's training-only wrappers."""
    if scope == "eval" and env.batched:
        bypass_training_wrappers(layers_of(env))
    if statistics is not None:
        statistics.give_to(env, row, freeze=scope == "eval")


def _build_wrapped(name: Maker, wrappers: Sequence[Wrapper], seed: int, rows: int) -> PyEnvironment:
    """The seeded environment in its wrappers. A game's wrappers go around its agents later."""
    env = adapt(build(name, seed, rows))
    if isinstance(env, AgentRows) and not env.games.batched:
        env, wrappers = env.games, ()
    try_seed(env, seed)
    for wrapper in wrappers:
        env = wrapper(env)
    return env


@contextlib.contextmanager
def _with_one_per_process_hint() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error.__cause__, SameEnvironmentError):
            error.add_note(
                "The first row was built. If a process can hold only one, bind "
                "drivetrain.train.num_workers to the same number as num_envs."
            )
        raise
