"""TF-Agents' driver for a number of episodes."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._runtime import configurable
from .._runtime.tf_agents_imports import allow_tf_agents_imports
from ..observers._plugins import Observer
from ..specs import Leaf, Nest
from ..trajectories import TimeStep
from ._dynamic import DynamicDriver, checked_budget

__all__ = ["DynamicEpisodeDriver"]

allow_tf_agents_imports()


@configurable
class DynamicEpisodeDriver(DynamicDriver):
    """Plays `num_episodes` episodes in each run, eagerly or inside the caller's `tf.function`.

    The other arguments are those of `DynamicStepDriver`.

    Args:
        num_episodes: Summed over rows. An episode counts once its boundary has been observed.
    """

    def __init__(
        self,
        env: Any,
        policy: Any,
        observers: Sequence[Observer] | None = None,
        transition_observers: Sequence[Observer] | None = None,
        num_episodes: Leaf = 1,
    ) -> None:
        super().__init__(env, policy, observers, transition_observers)
        self._num_episodes = checked_budget("num_episodes", num_episodes)

    def run(
        self,
        time_step: TimeStep | None = None,
        policy_state: Nest = None,
        num_episodes: Leaf = None,
        maximum_iterations: Leaf = None,
    ) -> tuple[TimeStep, Nest]:
        """Returns the time step and policy state with which to continue.

        Args:
            time_step: By default, the environment is reset.
            policy_state: By default, the policy's initial one.
            num_episodes: For this run; `None` and 0 mean the driver's own.
            maximum_iterations: The most times to step the batch, boundaries included.
        """
        if not tf.is_tensor(num_episodes):
            num_episodes = checked_budget("num_episodes", num_episodes or self._num_episodes)
        if time_step is None:
            time_step = self._env.reset()
        return self._run(time_step, policy_state, maximum_iterations, episodes=num_episodes)
