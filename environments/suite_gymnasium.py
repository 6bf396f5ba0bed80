"""Gymnasium's environments as ours, and ours as Gymnasium's."""

from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from .._runtime import checked_count, configurable, import_optional
from .._runtime.arguments import MAX_PYTHON_ROWS
from .._runtime.machine import count_cores
from ._core.pass_through import as_py_environment
from ._gymnasium import families
from ._gymnasium.adapter import GymnasiumEnvironment
from ._gymnasium.atari import AtariEnvironment
from ._gymnasium.envpool import EnvPoolEnvironment, is_envpool
from ._gymnasium.export import ExportedEnv, ExportedVectorEnv
from ._gymnasium.old_gym import OldGymEnvironment, takes_seed
from ._gymnasium.teams import refuse_supersuit_vector
from ._gymnasium.vector import VectorEnvironment
from ._gymnasium.vector_rows import AsyncRows, SyncRows
from .batched_py_environment import BatchedPyEnvironment
from .py_environment import PyEnvironment

__all__ = ["load", "load_atari", "to_gymnasium", "wrap"]


@configurable
def load(
    name: str,
    *,
    batch_size: int | None = None,
    seed: int | None = None,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    gym_kwargs: Mapping[str, Any] | None = None,
) -> PyEnvironment:
    """Builds a registered environment.

    Args:
        name: A Gymnasium id. `module:Id` imports the module first. Those of MinAtar and MiniGrid
            need no import, and MiniGrid's observations are flattened by its `FlatObsWrapper`.
        batch_size: If given, that many separate environments are stepped as a batch.
        seed: Seeds the first episode; row i of a batch gets `seed + i`.
        max_episode_steps: Replaces the registered time limit; 0 removes it.
        render_mode: The mode that `render` will be called with.
        gym_kwargs: Further arguments for the environment's constructor.
    """
    if batch_size is not None and batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, or None for no batch, got {batch_size}.")
    count = checked_count("batch_size", batch_size or 1, maximum=MAX_PYTHON_ROWS)
    if max_episode_steps is not None and max_episode_steps < 0:
        raise ValueError(f"max_episode_steps must not be negative, got {max_episode_steps}.")
    max_episode_steps = max_episode_steps and checked_count("max_episode_steps", max_episode_steps)
    arguments: dict[str, Any] = {
        "max_episode_steps": -1 if max_episode_steps == 0 else max_episode_steps,
        "disable_env_checker": True,  # The adapter checks every step.
        **({} if render_mode is None else {"render_mode": render_mode}),
        **(gym_kwargs or {}),
    }
    try:
        envs = [families.make(name, **arguments) for _ in range(count)]
    except TypeError as error:
        if not gym_kwargs:
            raise
        raise TypeError(f"gym_kwargs may not fit: {error}") from error
    rows = [GymnasiumEnvironment(x, None if seed is None else seed + i) for i, x in enumerate(envs)]
    return rows[0] if batch_size is None else BatchedPyEnvironment(rows)


@configurable
def load_atari(
    name: str,
    *,
    batch_size: int = 1,
    seed: int | None = None,
    frame_size: int = 84,
    ale_kwargs: Mapping[str, Any] | None = None,
) -> PyEnvironment:
    """A batch of Atari games with ALE's own preprocessing, stepped by its threads.

    An observation is the latest four grey frames. An episode is a whole game, and rewards are not
    clipped. As the v5 ids say, a step is four frames and actions stick with probability 0.25.

    Args:
        name: An id such as "ALE/Pong-v5".
        batch_size: The number of games.
        seed: Row i gets `seed + i`.
        frame_size: The height and width to which the screen of 210×160 is scaled.
        ale_kwargs: Further arguments for ALE's `AtariVectorEnv`.
    """
    import_optional("ale_py", "ale-py")
    rows = checked_count("batch_size", batch_size)
    side = checked_count("frame_size", frame_size, maximum=210)
    settings = {
        "img_height": side,
        "img_width": side,
        "reward_clipping": False,
        "num_threads": min(rows, count_cores()),
        **(ale_kwargs or {}),
    }
    env = AtariEnvironment(gymnasium.make_vec(name, rows, "vector_entry_point", **settings))
    if seed is not None:
        env.seed(seed)
    return env


@configurable
def wrap(env: Any, *, seed: int | None = None) -> PyEnvironment:
    """Adapts an environment that is already built. Closing the result closes it.

    Args:
        env: A Gymnasium environment, a vector environment in any auto-reset mode, an EnvPool with
            the Gymnasium API, or an object in the style of the old Gym.
        seed: Seeds the first episode; row i of a vector environment gets `seed + i`.
    """
    adapted = _adapt(env)
    if seed is not None:
        adapted.seed(seed)
    return adapted


def _adapt(env: Any) -> PyEnvironment:
    refuse_supersuit_vector(env)
    if not isinstance(env, VectorEnv):
        is_current = isinstance(env, gymnasium.Env) and takes_seed(env.reset)
        return GymnasiumEnvironment(env) if is_current else OldGymEnvironment(env)
    if is_envpool(env):
        return EnvPoolEnvironment(env)
    if SyncRows.accepts(env):
        return SyncRows(env)
    return AsyncRows(env) if AsyncRows.accepts(env) else VectorEnvironment(env)


def to_gymnasium(
    env: PyEnvironment, *, render_mode: str | None = None
) -> gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any]:
    """One of our environments as a `gymnasium.Env`, or a batch as a NEXT_STEP `VectorEnv`.

    Args:
        env: The environment. Closing the result closes it.
        render_mode: The mode in which `render()` draws it.
    """
    env = as_py_environment(env)
    return (ExportedVectorEnv if env.batched else ExportedEnv)(env, render_mode)
