"""TF-Agents' driver for a number of steps."""

from collections.abc import Sequence
from typing import Any

from .._runtime import configurable
from .._runtime.tf_agents_imports import allow_tf_agents_imports
from ..observers._plugins import Observer
from ..specs import Leaf, Nest
from ..trajectories import TimeStep
from ._dynamic import DynamicDriver, checked_budget

__all__ = ["DynamicStepDriver"]

allow_tf_agents_imports()


@configurable
class DynamicStepDriver(DynamicDriver):
    """Takes `num_steps` steps in each run, eagerly or inside the caller's `tf.function`.

    Args:
        env: A TF environment, ours or TF-Agents'.
        policy: Any policy, ours or TF-Agents'. A row's state is reset at each boundary.
        observers: Called with a `Trajectory` of `[B]` tensors.
        transition_observers: Called after them, with each `Transition`.
        num_steps: Summed over rows; boundaries do not count. A batch steps as a whole, so it may
            take up to B - 1 more.
    """

    def __init__(
        self,
        env: Any,
        policy: Any,
        observers: Sequence[Observer] | None = None,
        transition_observers: Sequence[Observer] | None = None,
        num_steps: Leaf = 1,
    ) -> None:
        super().__init__(env, policy, observers, transition_observers)
        self._num_steps = checked_budget("num_steps", num_steps)

    def run(
        self,
        time_step: TimeStep | None = None,
        policy_state: Nest = None,
        maximum_iterations: Leaf = None,
    ) -> tuple[TimeStep, Nest]:
        """Returns the time step and policy state with which to continue.

        Args:
            time_step: By default, the environment's current one.
            policy_state: By default, the policy's initial one.
            maximum_iterations: The most times to step the batch, boundaries included.
        """
        if time_step is None:
            time_step = self._current_time_step()
        return self._run(time_step, policy_state, maximum_iterations, steps=self._num_steps)
