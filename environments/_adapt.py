"""Turns an environment of any supported convention into a `PyEnvironment`."""

from typing import Any

from . import suite_dm_env, suite_gymnasium, suite_pettingzoo
from ._core.pass_through import as_py_environment
from .py_environment import PyEnvironment


def adapt(env: Any) -> PyEnvironment:
    """Takes ours, TF-Agents', dm_env's, PettingZoo's, and whatever `suite_gymnasium.wrap` takes."""
    if isinstance(env, PyEnvironment) or hasattr(env, "time_step_spec"):
        return as_py_environment(env)
    if callable(getattr(env, "observation_space", None)):  # It takes the agent.
        return suite_pettingzoo.wrap(env, seed=None)
    if hasattr(env, "observation_space"):
        return suite_gymnasium.wrap(env, seed=None)
    if hasattr(env, "observation_spec"):
        return suite_dm_env.wrap(env)
    raise TypeError(
        f"Expected a PyEnvironment or a Gymnasium or dm_env environment, got {type(env).__name__}."
    )
