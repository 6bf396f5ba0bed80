"""Builds a job's environment, from a callable or from one string.

CartPole-v1, my_module:Mine-v0    a Gymnasium id, after importing the module
ALE/Pong-v5                       an Atari game, as a batch with ALE's preprocessing
bsuite:cartpole/0                 a bsuite id; the prefix is optional
dm_control:cartpole/swingup       a dm_control domain and task
connect_four                      a built-in environment
my_module:make_env                a callable that returns any environment or game that `adapt` takes

A Gymnasium environment with tuple spaces and a reward for each agent is built as a game.
"""

import contextlib
import importlib
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import gin
import gymnasium

from ..._runtime import checked_count
from ...environments import suite_dm_env, suite_gymnasium, suite_pettingzoo
from ...environments._gymnasium import teams
from ...environments._gymnasium.adapter import GymnasiumEnvironment
from ...environments.built_in import BUILT_IN
from ...environments.wrappers import TimeLimit
from .._gin.python_settings import name_of
from ..errors import JobError, blamed_on, one_line, suggestion

Maker = str | Callable[..., Any]


def build(name: Maker, seed: int, rows: int = 1) -> Any:
    """One environment, or a batch of `rows` for Atari; seeded if possible, and not yet adapted."""
    with explained(title_of(name)):
        env = _make(name, seed, rows)
        if not teams.may_be_team(_gymnasium_in(env)):
            return env
        with contextlib.closing(env):  # The test takes a step, so it uses a throwaway instance.
            is_team = teams.pays_each_agent(_gymnasium_in(env))
        env = _make(name, seed, rows)
        if not is_team:
            return env
        team = _gymnasium_in(env)
        # A constructor may reset without a seed, and checkpoints hold what has changed since then.
        team.unwrapped.reset(seed=seed)
        return suite_pettingzoo.wrap(team, seed=seed)


def _gymnasium_in(env: Any) -> Any:
    return env.gym if type(env) is GymnasiumEnvironment else env


def _make(name: Maker, seed: int, rows: int) -> Any:
    if not isinstance(name, str):
        return _call(name, seed)
    if name in BUILT_IN:
        return BUILT_IN[name](seed=seed)
    if name.startswith("ALE/"):
        return _load_atari(name, seed, rows)
    if found := re.fullmatch(r"bsuite:(.*)|(\w+/\d+)", name):
        return suite_dm_env.load_bsuite(found[1] or found[2], seed=seed)
    prefix, _, rest = name.rpartition(":")
    if prefix == "dm_control":
        domain, _, task = rest.partition("/")
        return suite_dm_env.load_dm_control(domain, task, seed=seed)
    if prefix and (make := getattr(importlib.import_module(prefix), rest, None)):
        return _call(make, seed)
    return suite_gymnasium.load(name, batch_size=None, seed=seed)


def title_of(name: Maker, argument: str = "env") -> str:
    """What messages and results call an environment."""
    if isinstance(name, str):
        return name
    if not callable(name):
        raise JobError(
            f"{argument} must be a name, or a class or function that builds a new environment each "
            f"time, such as lambda: gymnasium.make(...). Got an instance of {type(name).__name__}.",
            argument,
        )
    return name_of(name).removeprefix("__main__:")


def _call(make: Callable[..., Any], seed: int) -> Any:
    """Calls `make`, with the seed and a video's render mode if it has those parameters."""
    bound = gin.get_bindings(suite_gymnasium.load, resolve_references=False)
    is_evaluation = gin.current_scope() == ["eval"]
    offered = {"seed": seed, "render_mode": bound.get("render_mode") if is_evaluation else None}
    parameters = inspect.signature(make).parameters
    taken = offered.keys() & parameters
    if any(x.kind is x.VAR_KEYWORD for x in parameters.values()):  # As PettingZoo's factories.
        taken.add("render_mode")
    return make(**{name: offered[name] for name in taken if offered[name] is not None})


def _load_atari(name: str, seed: int, rows: int) -> Any:
    """ALE's preprocessed batch, under the time limit that is bound for any Gymnasium id."""
    bound = gin.get_bindings(suite_gymnasium.load)
    if bound.get("gym_kwargs") and "ale_kwargs" not in gin.get_bindings(suite_gymnasium.load_atari):
        raise JobError(
            f"drivetrain.load.gym_kwargs does not reach {name}. Bind "
            f"drivetrain.load_atari.ale_kwargs instead, or name ale_py:{name} for raw frames."
        )
    limit = checked_count("max_episode_steps", bound.get("max_episode_steps") or 0, 0)
    env = suite_gymnasium.load_atari(name, batch_size=rows, seed=seed)
    return TimeLimit(env, limit) if limit else env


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
