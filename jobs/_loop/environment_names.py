"""Builds a job's environment, from a callable or from one string.

CartPole-v1, my_module:Mine-v0    a Gymnasium id, after importing the module
ALE/Pong-v5                       an Atari game, as a batch with ALE's preprocessing
bsuite:cartpole/0                 a bsuite id; the prefix is optional
dm_control:cartpole/swingup       a dm_control domain and task
connect_four                      a built-in environment
my_module:make_env                a callable that returns any environment that `adapt` takes
"""

import contextlib
import dataclasses
import functools
import importlib
import inspect
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gin
import gymnasium

from ..._runtime.randomness import seed_global_generators
from ...environments import suite_dm_env, suite_gymnasium
from ...environments._adapt import adapt
from ...environments._core.seeding import try_seed
from ...environments._recovery.job_rows import Trained, hides_rows, make_resumable
from ...environments._recovery.resumable import SameEnvironmentError
from ...environments.batched_py_environment import BatchedPyEnvironment
from ...environments.built_in import BUILT_IN
from ...environments.parallel_py_environment import ParallelPyEnvironment
from ...environments.py_environment import PyEnvironment
from .._gin.python_settings import name_of
from ..errors import JobError, blamed_on, one_line, suggestion
from . import sizes

Wrapper = Callable[[PyEnvironment], PyEnvironment]
Maker = str | Callable[..., Any]

_HIDDEN_ROWS = (
    "{name} gives a batch whose rows are out of the job's reach. What their wrappers learn, such "
    "as normalisation, reaches neither evaluation nor checkpoints. Have it give one environment, "
    "and bind drivetrain.train.num_envs and num_workers."
)


def build(name: Maker, seed: int, rows: int = 1) -> Any:
    """One environment, or Atari's `rows`; seeded if it takes a seed, and not yet adapted."""
    with _explained(title_of(name)):
        if not isinstance(name, str):
            return _call(name, seed)
        if name in BUILT_IN:
            return BUILT_IN[name](seed=seed)
        if name.startswith("ALE/") and not _is_set_up_for_load(name):
            return suite_gymnasium.load_atari(name, batch_size=rows, seed=seed)
        if found := re.fullmatch(r"bsuite:(.*)|(\w+/\d+)", name):
            return suite_dm_env.load_bsuite(found[1] or found[2], seed=seed)
        prefix, _, rest = name.rpartition(":")
        if prefix == "dm_control":
            domain, _, task = rest.partition("/")
            return suite_dm_env.load_dm_control(domain, task, seed=seed)
        if prefix and (make := getattr(importlib.import_module(prefix), rest, None)):
            return _call(make, seed)
        return suite_gymnasium.load(name, batch_size=None, seed=seed)


def title_of(name: Maker) -> str:
    """What messages and results call an environment."""
    if isinstance(name, str):
        return name
    if not callable(name):
        raise JobError(
            "env must be a name, or a class or function that builds a new environment each time, "
            f"such as lambda: gymnasium.make(...). Got an instance of {type(name).__name__}.",
            "env",
        )
    return name_of(name).removeprefix("__main__:")


def _call(make: Callable[..., Any], seed: int) -> Any:
    """Passes the seed, and the render mode that a video asks for, if it has those parameters."""
    bound = gin.get_bindings(suite_gymnasium.load, resolve_references=False)
    offered = {"seed": seed, "render_mode": bound.get("render_mode")}
    taken = offered.keys() & inspect.signature(make).parameters
    return make(**{name: offered[name] for name in taken if offered[name] is not None})


def _is_set_up_for_load(name: str) -> bool:
    """Whether gin's settings are for `load`, as are those of every run stored with raw frames."""
    bound = gin.get_bindings(suite_gymnasium.load, resolve_references=False)
    changes_task = "gym_kwargs" in bound or "max_episode_steps" in bound
    if not changes_task or gin.get_bindings(suite_gymnasium.load_atari):
        return False
    warnings.warn(
        f"{name} is loaded without ALE's preprocessing, as drivetrain.load has bindings. For the "
        "preprocessed batch, bind drivetrain.load_atari.ale_kwargs instead.",
        stacklevel=1,
    )
    return True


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
    first = load_row(name, wrappers, scope, seed, trained, 0, rows)
    if first.batched:
        if trained is None and hides_rows(first):
            warnings.warn(_HIDDEN_ROWS.format(name=title_of(name)), stacklevel=1)
        return first
    if num_workers:
        first.close()
        trained = trained and trained._replace(is_quiet=True)
        return load_in_workers(name, wrappers, num_workers, scope, rows, seed, trained)
    with contextlib.ExitStack() as stack:
        envs = [stack.enter_context(first)]
        for row in range(1, rows):
            with _explained_as_second():
                envs.append(
                    stack.enter_context(load_row(name, wrappers, scope, seed, trained, row))
                )
        batch = BatchedPyEnvironment(envs)
        stack.pop_all()
    return batch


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
    return load_row(name, wrappers, scope, seed, trained, row)


def load_row(
    name: Maker,
    wrappers: Sequence[Wrapper],
    scope: str,
    seed: int,
    trained: Trained | None,
    row: int,
    rows: int = 1,
) -> PyEnvironment:
    """That row of `load_batch`; or all `rows`, if the name gives a batch."""
    seed += row
    with gin.config_scope(scope), _explained(title_of(name)):
        env = adapt(build(name, seed, rows))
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


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        with blamed_on(f"Cannot load the environment {name!r}"):
            yield
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
        module, _, wanted = name.rpartition(":")
        own = dir(importlib.import_module(module)) if module else BUILT_IN
        hint = suggestion(wanted, [*gymnasium.registry, *own])
        raise JobError(f"There is no environment {name!r}.{hint}", "env") from error
    except (gymnasium.error.Error, ImportError, OSError) as error:
        raise JobError(f"Cannot load the environment {name!r}: {one_line(error)}") from error
