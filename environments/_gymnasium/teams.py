"""Recognises several agents behind one of Gymnasium's interfaces."""

import copy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ..._runtime.randomness import OwnGlobalGenerators
from ...specs import SpecError


def may_be_team(env: Any) -> bool:
    """True if it has an action and an observation for each of some agents, and no reward space."""
    if not isinstance(env, gymnasium.Env):
        return False
    actions, seen = getattr(env, "action_space", None), getattr(env, "observation_space", None)
    return (
        isinstance(actions, spaces.Tuple)
        and isinstance(seen, spaces.Tuple)
        and len(actions) == len(seen)
        and not env.has_wrapper_attr("reward_space")
    )


def pays_each_agent(spare: gymnasium.Env[Any, Any]) -> bool:
    """Plays one step of an environment that `may_be_team`, since no space describes its reward.

    An error gives False, and is left for the adapter to meet and report.
    """
    actions: Any = copy.deepcopy(spare.action_space)
    actions.seed(0)
    try:
        with OwnGlobalGenerators(0):
            spare.reset(seed=0)
            reward: Any = spare.step(actions.sample())[1]
        # A wrong number of rewards counts too: the game's adapter then says how many it needs.
        return np.ndim(reward) > 0 and (len(reward) > 1 or len(actions) == 1)
    except Exception:
        return False


def blame_team(error: Exception, env: Any) -> None:
    """Raises a clearer error, if this one is about a team's rewards or flags."""
    fields = "reward", "terminated", "truncated"
    if not isinstance(error, SpecError) or "finite" in error.expected:
        return
    if error.path in fields and may_be_team(env):
        got = f"{error.got}. If each agent has its own, use suite_pettingzoo.wrap"
        raise SpecError(error.path, error.expected, got) from error


def refuse_supersuit_vector(env: Any) -> None:
    """Its rows are agents, which it restarts on their last step and pads after they have left."""
    for layer in env, getattr(env, "unwrapped", env):
        if any(kind.__module__.startswith("supersuit.vector.") for kind in type(layer).__mro__):
            raise TypeError(
                f"{type(layer).__name__} is SuperSuit's vector environment, which hides where each "
                "agent's episode ends. Pass the game itself, without pettingzoo_env_to_vec_env_v1."
            )
