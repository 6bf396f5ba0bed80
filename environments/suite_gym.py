"""TF-Agents' loader of Gym environments, on Gymnasium. New code should use `suite_gymnasium`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium

from .._runtime import checked_count
from .._runtime.registration import configurable_as
from .._runtime.tf_agents_imports import allow_tf_agents_imports
from ._gymnasium import families
from .gym_wrapper import GymWrapper
from .py_environment import PyEnvironment
from .wrappers import TimeLimit

__all__ = ["load", "load_gym", "wrap_env", "wrap_gym"]

allow_tf_agents_imports()

Wrappers = Sequence[Callable[[Any], Any]]


@configurable_as("load_gym")
def load(
    environment_name: str,
    discount: float = 1.0,
    max_episode_steps: int | None = None,
    gym_env_wrappers: Wrappers = (),
    env_wrappers: Wrappers = (),
    spec_dtype_map: Mapping[type, Any] | None = None,
    gym_kwargs: Mapping[str, Any] | None = None,
    render_kwargs: Mapping[str, Any] | None = None,
) -> PyEnvironment:
    """Builds a registered environment. See `wrap_env` for the other arguments.

    Args:
        environment_name: A Gymnasium id, as for `suite_gymnasium.load`.
        max_episode_steps: Replaces the registered time limit; 0 removes it.
        gym_kwargs: Arguments for the environment's constructor.
    """
    arguments = {"max_episode_steps": -1, "disable_env_checker": True, **(gym_kwargs or {})}
    gym_env = families.make(environment_name, **arguments)
    if max_episode_steps is None and (made := gym_env.unwrapped.spec):
        max_episode_steps = gymnasium.spec(made.id).max_episode_steps
    return wrap_env(
        gym_env,
        discount=discount,
        max_episode_steps=max_episode_steps,
        gym_env_wrappers=gym_env_wrappers,
        env_wrappers=env_wrappers,
        spec_dtype_map=spec_dtype_map,
        render_kwargs=render_kwargs,
    )


@configurable_as("wrap_gym")
def wrap_env(
    gym_env: Any,
    discount: float = 1.0,
    max_episode_steps: int | None = None,
    gym_env_wrappers: Wrappers = (),
    time_limit_wrapper: Callable[[PyEnvironment, int], PyEnvironment] = TimeLimit,
    env_wrappers: Wrappers = (),
    spec_dtype_map: Mapping[type, Any] | None = None,
    auto_reset: bool = True,
    render_kwargs: Mapping[str, Any] | None = None,
) -> PyEnvironment:
    """Adapts an environment that is already built. See `GymWrapper` for the other arguments.

    Args:
        gym_env: One of Gymnasium or the old Gym.
        max_episode_steps: The duration for `time_limit_wrapper`; `None` or 0 for no limit.
        gym_env_wrappers: Applied to `gym_env`, innermost first.
        env_wrappers: Applied last, around the time limit.
    """
    for wrapper in gym_env_wrappers:
        gym_env = wrapper(gym_env)
    env: PyEnvironment = GymWrapper(
        gym_env, discount, spec_dtype_map, auto_reset=auto_reset, render_kwargs=render_kwargs
    )
    if max_episode_steps is not None and max_episode_steps > 0:
        env = time_limit_wrapper(env, checked_count("max_episode_steps", max_episode_steps))
    for wrapper in env_wrappers:
        env = wrapper(env)
    return env


load_gym, wrap_gym = load, wrap_env  # Their names in gin files and in `drivetrain`.
