"""Loads and wraps Gymnasium environments."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from ..specs.configurable import configurable
from .batched_py_environment import BatchedPyEnvironment
from .gymnasium_adapter import GymnasiumEnvironment
from .py_environment import PyEnvironment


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
        name: A Gymnasium id. `module:Id` imports the module first.
        batch_size: If given, that many separate environments are stepped as a batch.
        seed: Seeds the first episode; row i of a batch gets `seed + i`.
        max_episode_steps: Replaces the registered time limit; 0 removes it.
        render_mode: The mode that `render` will be called with.
        gym_kwargs: Further arguments for the environment's constructor.
    """
    if batch_size is not None and batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, or None for no batch, got {batch_size}.")
    if max_episode_steps is not None and max_episode_steps < 0:
        raise ValueError(f"max_episode_steps must not be negative, got {max_episode_steps}.")
    arguments: dict[str, Any] = {
        "max_episode_steps": -1 if max_episode_steps == 0 else max_episode_steps,
        "disable_env_checker": True,  # The adapter checks every step.
        **({} if render_mode is None else {"render_mode": render_mode}),
        **(gym_kwargs or {}),
    }
    rows = [
        GymnasiumEnvironment(gymnasium.make(name, **arguments), None if seed is None else seed + i)
        for i in range(batch_size or 1)
    ]
    return rows[0] if batch_size is None else BatchedPyEnvironment(rows)


@configurable
def wrap(env: gymnasium.Env[Any, Any], *, seed: int | None = None) -> PyEnvironment:
    """Adapts an environment that is already built. `seed` seeds its first episode."""
    if not isinstance(env, gymnasium.Env):
        raise TypeError(f"Expected a gymnasium.Env, got {type(env).__name__}.")
    return GymnasiumEnvironment(env, seed)
