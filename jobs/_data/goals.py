"""Finds an environment's own functions of goals, for `Hindsight`."""

import contextlib
from collections.abc import Callable
from typing import Any

import gymnasium

from ..._runtime.randomness import OwnGlobalGenerators
from ...environments._recovery import layers
from ...environments._recovery.job_rows import Statistics, stacks_of
from ...environments._recovery.statistics import OBSERVATION_WRAPPERS
from ...environments.wrappers import ActionRepeat, HistoryWrapper
from .._loop.job_batches import JobLoader, load_one
from ..errors import JobError

_CHANGE_GOALS_OR_REWARDS = (
    *OBSERVATION_WRAPPERS,
    ActionRepeat,
    HistoryWrapper,
    gymnasium.RewardWrapper,
    gymnasium.wrappers.FrameStackObservation,
    gymnasium.wrappers.NormalizeReward,
)
_ADVICE = "Give Hindsight a compute_reward for the observations and rewards that the agent gets."


def goal_functions_of(
    load: JobLoader, stack: contextlib.ExitStack, *, is_needed: bool
) -> tuple[Callable[..., Any] | None, Callable[..., Any] | None]:
    """`compute_reward` and any `compute_terminated`, of a spare environment that `stack` closes.

    Args:
        is_needed: Whether to raise if there is no `compute_reward` that fits the agent's steps.
    """
    with OwnGlobalGenerators(0):
        env = stack.enter_context(load_one(load.name, load.wrappers, 0, Statistics()))
        observation = env.reset().observation
    for layer in (layer for some in stacks_of(env) for layer in some):
        reward, terminated = (
            layers.own_attribute(layer, x) for x in ("compute_reward", "compute_terminated")
        )
        if reward is not None:
            goals = [observation[key] for key in ("achieved_goal", "desired_goal")]
            return reward, _if_defined(terminated, [x[0] if env.batched else x for x in goals])
        if isinstance(layer, _CHANGE_GOALS_OR_REWARDS):
            cause = f"{type(layer).__name__} may change the goals or rewards of compute_reward."
            break
    else:
        cause = "The environment has no compute_reward(achieved_goal, desired_goal, info)."
    if is_needed:
        raise JobError(f"{cause} {_ADVICE}", "hindsight")
    return None, None


def _if_defined(function: Any, goals: list[Any]) -> Any:
    """`None` for the placeholder that Gymnasium-Robotics' base class has."""
    try:
        with contextlib.suppress(KeyError):  # `Hindsight` explains that.
            function and function(*goals, {})
    except NotImplementedError:
        return None
    return function
