"""The driver that collects in Ray actors."""

import math
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._runtime import configurable
from ..environments._core.time_step_guard import TimeStepGuard
from ..environments._workers.pickling import Pickled
from ..observers._plugins import Observer, checked_observers
from ..observers.unroll_playback import play, require_no_infos
from ..policies.py_policy import PyPolicy
from ..specs import Nest, nest
from ..trajectories import StepType, TimeStep, Unroll
from ._budget import Budget
from ._ray.actor import PolicyVersion
from ._ray.batch import RayBatch
from ._ray.connection import import_ray
from ._unroll_size import checked_length

__all__ = ["RayBatch", "RayDriver"]

_LONGEST_UNROLL = 128  # Of those that `run` asks for, which bounds its memory.


@configurable
class RayDriver:
    """Runs a `PyDriver` in each actor of a `RayBatch`, with its budgets, and observers here.

    Args:
        env: The environments.
        policy: A `KerasPolicy`, whose weights go through the object store once for each unroll.
            Or what each actor calls, as `policy(time_step_spec, action_spec, seed=seed)`, to build
            a policy of its own: `RandomPyPolicy`, for instance.
        observers: Called with each `[B]` `Trajectory`, once the whole unroll has arrived.
        transition_observers: Called first, with each `Transition`.
    """

    def __init__(
        self,
        env: RayBatch,
        policy: PyPolicy | Callable[..., PyPolicy],
        observers: Sequence[Observer] | None,
        transition_observers: Sequence[Observer] | None = None,
        *,
        max_steps: float | None = None,
        max_episodes: float | None = None,
        end_episode_on_boundary: bool = True,
    ) -> None:
        if not isinstance(env, RayBatch):
            raise TypeError(f"env must be a RayBatch, got {type(env).__name__}.")
        if not (hasattr(policy, "replica") or callable(policy)):
            raise TypeError(
                "Ray actors take a KerasPolicy, or a function that builds a policy from the two "
                f"specs and a seed; got {type(policy).__name__}."
            )
        self.env = env
        self.policy: Any = policy
        self.observers = checked_observers("observers", observers)
        self.transition_observers = checked_observers("transition_observers", transition_observers)
        require_no_infos(self.observers)
        self._budget = Budget.of(max_steps, max_episodes)
        self._end_episode_on_boundary = end_episode_on_boundary
        self._time_steps = TimeStepGuard(env.time_step_spec(), env.batch_size)
        self._versions: dict[int, tuple[Any, Any]] = {}

    def run(self, time_step: TimeStep, policy_state: Nest = ()) -> tuple[TimeStep, Nest]:
        """Steps until a budget is used up, and stops on the same step as `PyDriver.run`."""
        steps, episodes = self._budget.for_run()
        while steps > 0 and episodes > 0:
            # A step of the batch takes at most B from either budget, so this cannot overshoot.
            length = math.ceil(min(min(steps, episodes) / self.env.batch_size, _LONGEST_UNROLL))
            unroll, time_step, policy_state = self.unroll(time_step, policy_state, length)
            ends = unroll.trajectory if self._end_episode_on_boundary else unroll.next_time_step
            ended = ends.step_type == StepType.LAST
            steps -= int(np.count_nonzero(~unroll.trajectory.is_boundary()))
            episodes -= int(np.count_nonzero(ended))
        return time_step, policy_state

    def unroll(
        self, time_step: TimeStep, policy_state: Nest, length: int
    ) -> tuple[Unroll, TimeStep, Nest]:
        """Steps every row exactly `length` times; see `PyDriver.unroll`."""
        length = checked_length("length", length, self.env)
        start = self._time_steps.conform(time_step)
        policy_state = () if policy_state is None else nest.copy(policy_state)
        for path, leaf in nest.named_leaves(policy_state, "policy_state"):
            if np.shape(leaf)[:1] != (self.env.batch_size,):
                raise ValueError(f"{path} needs {self.env.batch_size} rows, got {np.shape(leaf)}.")
        unroll, time_step, policy_state = self.env._unroll(
            self._policies(length), start, policy_state, length
        )
        play(unroll, self.observers, self.transition_observers, start=start)
        return unroll, time_step, policy_state

    def _policies(self, length: int) -> list[tuple[Any, ...]]:
        """For each actor, the version of the policy, its weights and its noise."""
        if callable(self.policy):
            return [(self._version(0, self.policy), (), None)] * len(self.env.blocks)
        self.policy.refresh()
        weights, noise = self.policy.weights_and_noise(self.env.batch_size, length)
        shared = import_ray().put(weights)
        policies = []
        for block in self.env.blocks:
            rows = block.stop - block.start
            version = self._version(rows, self.policy.replica(rows))
            policies.append((version, shared, None if noise is None else noise[:, block]))
        return policies

    def _version(self, rows: int, policy: Any) -> Any:
        """A reference to `policy` in the object store, where it is put only once."""
        if rows not in self._versions or self._versions[rows][0] is not policy:
            pickled = Pickled(policy, "The policy")
            pickled.check()
            version = PolicyVersion(uuid.uuid4().hex, pickled)
            self._versions[rows] = policy, import_ray().put(version)
        return self._versions[rows][1]
