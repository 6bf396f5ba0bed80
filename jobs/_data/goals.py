"""Finds an environment's own functions of goals, for `Hindsight`."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from ..._runtime.randomness import OwnGlobalGenerators
from ...environments._core.random_play import RandomPlay
from ...environments._recovery import layers
from ...environments._recovery.job_rows import Statistics, stacks_of
from ...environments._recovery.scores import with_result_hook
from ...environments.py_environment import PyEnvironment
from ...environments.wrappers import ActionRepeat
from ...replay_buffers.hindsight import ACHIEVED, DESIRED
from ...specs import nest
from .._loop.job_batches import JobLoader, load_one
from ..errors import JobError

_CHANGE_REWARDS = ActionRepeat, gymnasium.RewardWrapper, gymnasium.wrappers.NormalizeReward
"""Random play may meet no reward but 0, and so not show what these do."""
_STEPS = 32


def goal_functions_of(
    load: JobLoader, stack: contextlib.ExitStack, *, is_needed: bool
) -> tuple[Callable[..., Any] | None, Callable[..., Any] | None]:
    """`compute_reward` and `compute_terminated`, of a spare environment that `stack` closes.

    Each is `None` if the environment has none, or if its wrappers would make it wrong.

    Args:
        is_needed: Whether to raise where the first would be `None`.
    """
    reward = terminated = None
    cause = "The environment has no compute_reward(achieved_goal, desired_goal, info)."
    with OwnGlobalGenerators(0):
        env = stack.enter_context(load_one(load.name, load.wrappers, 0, Statistics()))
        found = [layer for some in stacks_of(env) for layer in some]
        owners = [x for x in found if layers.own_attribute(x, "compute_reward") is not None]
        if owners:
            outside = itertools.takewhile(lambda layer: layer is not owners[0], found)
            names = [type(x).__name__ for x in outside if isinstance(x, _CHANGE_REWARDS)]
            goals, changed = _changes_outside(owners[0], env)
            cause = f"{names[0] if names else 'A wrapper'} may change the {changed or 'rewards'}."
            reward = None if names or changed else owners[0].compute_reward
            if changed != "goals":
                terminated = _if_defined(
                    layers.own_attribute(owners[0], "compute_terminated"), goals
                )
    if is_needed and reward is None:
        advice = "Give Hindsight the functions for the goals and rewards that the agent gets."
        raise JobError(f"{cause} {advice}", "hindsight")
    return reward, terminated


def _changes_outside(owner: Any, env: PyEnvironment) -> tuple[list[Any], str]:
    """Plays a little. Returns two goals; and "goals", "rewards" or "" for what wrappers change."""
    results: list[Any] = []
    vars(owner)["step"] = with_result_hook(owner.step, lambda x: results.append(nest.copy(x[:4])))
    policy, time_step, changed = RandomPlay(env, 0), env.reset(), ""
    for _ in range(_STEPS):
        results.clear()
        time_step = env.step(policy.action(time_step).action)
        own = nest.map_structure(lambda x: x[0], time_step) if env.batched else time_step
        goals = [own.observation[key] for key in (ACHIEVED, DESIRED)]
        for result in results[-1:]:
            # A time step ends with its observation, and Gymnasium's tuple begins with that.
            inner = result[3] if layers.is_py_environment(owner) else result[0]
            if not all(map(_agree, goals, (inner[ACHIEVED], inner[DESIRED]))):
                return goals, "goals"
            changed = changed if _agree(own.reward, result[1]) else "rewards"
    return goals, changed


def _agree(one: Any, other: Any) -> bool:
    return np.shape(one) == np.shape(other) and np.allclose(one, other, rtol=1e-4, atol=1e-6)


def _if_defined(function: Any, goals: list[Any]) -> Any:
    """`None` for the placeholder that Gymnasium-Robotics' base class has."""
    try:
        with contextlib.suppress(KeyError):  # `Hindsight` explains that.
            function and function(*goals, {})
    except NotImplementedError:
        return None
    return function
