"""The base class of policies."""

import abc
from collections.abc import Callable
from typing import Any

from ..specs import Leaf, Nest, as_array_specs
from ..specs.array_spec import zeros_nest
from ..trajectories import PolicyStep, TimeStep, Trajectory
from ..trajectories.trajectory import from_transition

__all__ = ["PyPolicy", "Splitter"]

Splitter = Callable[[Nest], tuple[Nest, Leaf]]
"""Splits an observation into what a network sees and a mask of the allowed actions."""


class DerivedSpecs:
    """What follows from the four specs of a policy, in Python or in a graph."""

    @property
    def policy_step_spec(self: Any) -> PolicyStep:
        return PolicyStep(self.action_spec, self.policy_state_spec, self.info_spec)

    @property
    def trajectory_spec(self: Any) -> Trajectory:
        return from_transition(self.time_step_spec, self.policy_step_spec, self.time_step_spec)


class PyPolicy(DerivedSpecs, abc.ABC):
    """Maps time steps, single or batched, to actions. Subclasses implement `_action`.

    A driver also calls the policy on LAST steps, and the environment ignores that action.

    Args:
        time_step_spec: The specs of one time step, or `None` if the policy does not look at it.
        action_spec: The specs of one action.
        policy_state_spec: The specs of what the policy remembers within an episode.
        info_spec: The specs of the side information that comes with each action.
        observation_and_action_constraint_splitter: See `Splitter`.
    """

    # Defaults stand on the class, since subclasses need not call `__init__`.
    _policy_state_spec: Nest = ()
    _info_spec: Nest = ()
    _observation_and_action_constraint_splitter: Splitter | None = None

    def __init__(
        self,
        time_step_spec: TimeStep | None,
        action_spec: Nest,
        policy_state_spec: Nest = (),
        info_spec: Nest = (),
        observation_and_action_constraint_splitter: Splitter | None = None,
    ) -> None:
        self._time_step_spec = TimeStep(*as_array_specs(tuple(time_step_spec or [()] * 4)))
        self._action_spec = as_array_specs(action_spec)
        self._policy_state_spec = as_array_specs(policy_state_spec)
        self._info_spec = as_array_specs(info_spec)
        self._observation_and_action_constraint_splitter = (
            observation_and_action_constraint_splitter
        )

    def action(
        self, time_step: TimeStep, policy_state: Nest = (), seed: int | None = None
    ) -> PolicyStep:
        """Chooses an action. A `seed` fixes this one draw, in policies that take one."""
        if seed is None:
            return self._action(time_step, policy_state)
        return self._action(time_step, policy_state, seed=seed)

    @abc.abstractmethod
    def _action(
        self, time_step: TimeStep, policy_state: Nest, seed: int | None = None
    ) -> PolicyStep:
        """Chooses an action. A subclass may leave out `seed`."""

    def get_initial_state(self, batch_size: int | None = None) -> Nest:
        """The state at the start of an episode, with a batch axis if `batch_size` is given."""
        return self._get_initial_state(batch_size)

    def _get_initial_state(self, batch_size: int | None) -> Nest:
        return zeros_nest(self._policy_state_spec, () if batch_size is None else (batch_size,))

    def refresh(self) -> None:
        """Takes up changed weights. Drivers call it on entering `run` or `unroll`."""

    def get_state(self) -> Nest:
        """What lasts across episodes, such as a random stream, as a nest of arrays."""
        return ()

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""

    @property
    def time_step_spec(self) -> TimeStep:
        return self._time_step_spec

    @property
    def action_spec(self) -> Nest:
        return self._action_spec

    @property
    def policy_state_spec(self) -> Nest:
        return self._policy_state_spec

    @property
    def info_spec(self) -> Nest:
        return self._info_spec

    @property
    def collect_data_spec(self) -> Trajectory:
        return self.trajectory_spec

    @property
    def observation_and_action_constraint_splitter(self) -> Splitter | None:
        return self._observation_and_action_constraint_splitter
