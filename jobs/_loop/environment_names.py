"""Builds the environment that a job names with one string.

CartPole-v1, my_module:Mine-v0    a Gymnasium id, after importing the module
ALE/Pong-v5                       an Atari game, as a batch with ALE's preprocessing
bsuite:cartpole/0                 a bsuite id; the prefix is optional
dm_control:cartpole/swingup       a dm_control domain and task
connect_four                      a built-in environment
my_module:make_env                a callable that returns any environment that `adapt` takes
"""

import contextlib
import functools
import importlib
import inspect
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gin
import gymnasium

from ...environments import suite_dm_env, suite_gymnasium
from ...environments._adapt import adapt
from ...environments._core.seeding import try_seed
from ...environments._recovery.resumable import ResumableEnvironment
from ...environments.batched_py_environment import BatchedPyEnvironment
from ...environments.built_in import BUILT_IN
from ...environments.parallel_py_environment import ParallelPyEnvironment
from ...environments.py_environment import PyEnvironment
from ..errors import JobError, blamed_on, one_line, suggestion
from . import sizes

Wrapper = Callable[[PyEnvironment], PyEnvironment]


def build(name: str, seed: int, rows: int = 1) -> Any:
    """One environment, or Atari's `rows`; seeded if it takes a seed, and not yet adapted."""
    with _explained(name):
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
            return make(seed=seed) if "seed" in inspect.signature(make).parameters else make()
        return suite_gymnasium.load(name, batch_size=None, seed=seed)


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


def load_batch(
    name: str, wrappers: Sequence[Wrapper], num_workers: int, scope: str, rows: int, seed: int
) -> PyEnvironment:
    """A batch of the named environment, in which row i is seeded `seed + i`.

    A callable that returns a batch of its own settles the rows itself. Gin bindings that start with
    `scope/` apply while the environments are built.
    """
    sizes.check_rows(rows)
    constructors = [
        functools.partial(_load_row, name, wrappers, scope, seed + row) for row in range(rows)
    ]
    first = constructors[0](rows)  # Here even with workers, so that a mistake is reported plainly.
    if first.batched:
        return first
    if not num_workers:
        return BatchedPyEnvironment([first, *(construct() for construct in constructors[1:])])
    first.close()
    with blamed_on("Cannot start the workers"):
        return ParallelPyEnvironment(constructors, num_workers=min(num_workers, rows))


def _load_row(
    name: str, wrappers: Sequence[Wrapper], scope: str, seed: int, rows: int = 1
) -> PyEnvironment:
    with gin.config_scope(scope), _explained(name):
        env = adapt(build(name, seed, rows))
        try_seed(env, seed)
        for wrapper in wrappers:
            env = wrapper(env)
        return env if env.batched else ResumableEnvironment(env, seed)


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
