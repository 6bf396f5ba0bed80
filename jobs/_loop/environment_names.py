"""Builds a job's environment, from a callable or from one string.

CartPole-v1, my_module:Mine-v0    a Gymnasium id, after importing the module
ALE/Pong-v5                       an Atari game, as a batch with ALE's preprocessing
bsuite:cartpole/0                 a bsuite id; the prefix is optional
dm_control:cartpole/swingup       a dm_control domain and task
connect_four                      a built-in environment
my_module:make_env                a callable that returns any environment or game that `adapt` takes
"""

import contextlib
import importlib
import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import gin
import gymnasium

from ...environments import suite_dm_env, suite_gymnasium
from ...environments.built_in import BUILT_IN
from .._gin.python_settings import name_of
from ..errors import JobError, blamed_on, one_line, suggestion

Maker = str | Callable[..., Any]


def build(name: Maker, seed: int, rows: int = 1) -> Any:
    """One environment, or Atari's `rows`; seeded if it takes a seed, and not yet adapted."""
    with explained(title_of(name)):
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
    is_evaluation = gin.current_scope() == ["eval"]
    offered = {"seed": seed, "render_mode": bound.get("render_mode") if is_evaluation else None}
    parameters = inspect.signature(make).parameters
    taken = offered.keys() & parameters
    if any(x.kind is x.VAR_KEYWORD for x in parameters.values()):  # As PettingZoo's factories.
        taken.add("render_mode")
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


@contextlib.contextmanager
def explained(name: str) -> Iterator[None]:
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
