"""The loop that steps a Python policy in a Python environment."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._runtime import configurable
from .._runtime.graphs import is_tracing, without_autograph
from .._runtime.memory import keep_freed_memory
from ..environments._core.infos import copy_info
from ..environments._core.pass_through import ForeignPyEnvironment, as_py_environment
from ..environments._core.time_step_guard import TimeStepGuard
from ..environments.py_environment import PyEnvironment
from ..observers._isolation import own_copy, paired
from ..observers._plugins import Observer, blaming, checked_observers, name_of, observing
from ..observers._unroll_recorder import UnrollRecorder
from ..policies._driver_run import driver_run
from ..policies.py_policy import PyPolicy
from ..specs import Nest
from ..trajectories import PolicyStep, StepType, TimeStep, Trajectory, Transition, Unroll
from ._budget import Budget
from ._policy_guard import PolicyGuard, as_py_policy
from ._unroll_size import checked_length

__all__ = ["PyDriver"]

_FIRST, _LAST = StepType.FIRST, StepType.LAST
_record = tuple.__new__  # Builds a named tuple in a third of its constructor's time.


@configurable
class PyDriver:
    """Steps a policy in an environment, single or batched, and hands each step to observers.

    Observers also see each boundary, a pair that leads to FIRST. What one receives
    is its own: it may keep it, or change it, and no other observer nor the policy is affected.

    Inside a `tf.function`, `run` and `unroll` call back into Python each time that the graph runs,
    and return tensors of static shapes. They start from the environment's current time step.

    Args:
        env: The environment.
        policy: Any policy, a TensorFlow one too. A row's state is reset at each boundary.
        observers: Called with each `Trajectory`. One whose `observes` attribute is "transitions"
            or "infos" is treated as if it stood in that list.
        transition_observers: Called first, with each `Transition`. Its `action_step.state` is the
            policy's state before the action.
        info_observers: Called last, with a copy of `env.get_info()`.
        max_steps: `run` stops once it has taken this many steps, summed over rows. Boundaries do
            not count. A batch steps as a whole, so it may take up to B - 1 more.
        max_episodes: `run` stops once this many episodes have ended, summed over rows.
        end_episode_on_boundary: Whether an episode counts as ended after its boundary, so that
            `run` returns FIRST, or already on reaching LAST.
    """

    def __init__(
        self,
        env: PyEnvironment,
        policy: PyPolicy,
        observers: Sequence[Observer] | None,
        transition_observers: Sequence[Observer] | None = None,
        info_observers: Sequence[Observer] | None = None,
        max_steps: float | None = None,
        max_episodes: float | None = None,
        end_episode_on_boundary: bool = True,
    ) -> None:
        self.env = env
        self.policy = policy
        self.observers = checked_observers("observers", observers)
        self.transition_observers = checked_observers("transition_observers", transition_observers)
        self.info_observers = checked_observers("info_observers", info_observers)
        self._budget = Budget.of(max_steps, max_episodes)
        self._end_episode_on_boundary = end_episode_on_boundary
        self._env = as_py_environment(env)
        self._policy = PolicyGuard(as_py_policy(policy), self._env)
        self._batch_size = self._env.batch_size if self._env.batched else None
        self._time_steps = TimeStepGuard(self._env.time_step_spec(), self._batch_size)

    @without_autograph
    def run(self, time_step: TimeStep, policy_state: Nest = ()) -> tuple[TimeStep, Nest]:
        """Steps until a budget is used up.

        Args:
            time_step: The environment's current time step, from `reset` or the previous run.
            policy_state: Used as given; `()` means the policy's initial state.

        Returns:
            The time step and policy state with which to continue.
        """
        budget = self._budget.for_run()
        if is_tracing():
            return self._in_graph(self.run, policy_state, None)  # type: ignore[no-any-return]
        return self._loop(time_step, policy_state, None, *budget, -1)

    @without_autograph
    def unroll(
        self, time_step: TimeStep, policy_state: Nest, length: int
    ) -> tuple[Unroll, TimeStep, Nest]:
        """Steps every row exactly `length` times, boundaries included, whatever the budgets.

        Returns:
            The steps as `[B, length]`, with B = 1 for a single environment; then the time step and
            policy state with which to continue.
        """
        length = checked_length("length", length, self._env)
        if is_tracing():
            loop = functools.partial(self.unroll, length=length)
            return self._in_graph(loop, policy_state, length)  # type: ignore[no-any-return]
        keep_freed_memory()
        recorder = UnrollRecorder()
        time_step, policy_state = self._loop(
            time_step, policy_state, recorder.add, math.inf, math.inf, length
        )
        return recorder.result(), time_step, policy_state

    def _in_graph(self, loop: Callable[..., Nest], state: Nest, length: int | None) -> Any:
        from ._in_graph import drive  # Not earlier: it loads TensorFlow.

        return drive(loop, self._env, self.policy, self.env.current_time_step, state, length)

    @driver_run()
    def _loop(
        self,
        time_step: TimeStep,
        state: Nest,
        record: Callable[..., None] | None,
        steps_left: float,
        episodes_left: float,
        iterations_left: int,
    ) -> tuple[TimeStep, Nest]:
        env, policy = self._env, self._policy
        act, step = policy.act, env.step_function()
        on_transition = paired(
            [*self.transition_observers, *observing("transitions", self.observers)]
        )
        on_trajectory = paired(observing("trajectories", self.observers))
        on_info = [*self.info_observers, *observing("infos", self.observers)]
        rows = self._batch_size or 1
        count: Callable[[Any], int] = np.count_nonzero if env.batched else bool
        counts_episodes, end_on_boundary = episodes_left < math.inf, self._end_episode_on_boundary

        time_step = self._time_steps.conform(time_step)
        if isinstance(env, ForeignPyEnvironment):
            env.continue_from(time_step)
        state = policy.begin(state)
        at_last = count(time_step.step_type == _LAST)

        while steps_left > 0 and episodes_left > 0 and iterations_left != 0:
            action, next_state, info = act(time_step, state)
            next_time_step = step(action)
            next_type, reward, discount, _ = next_time_step

            if record:
                record(time_step, action, state, info, next_time_step)
            env_info = env.get_info() if on_info else None
            try:
                if on_transition:
                    action_step = _record(PolicyStep, (action, state, info))
                    transition = _record(Transition, (time_step, action_step, next_time_step))
                    for observer, copies in on_transition:
                        observer(own_copy(transition) if copies else transition)
                if on_trajectory:
                    step_type, _, _, observation = time_step
                    trajectory = _record(
                        Trajectory,
                        (step_type, observation, action, info, next_type, reward, discount),
                    )
                    for observer, copies in on_trajectory:
                        observer(own_copy(trajectory) if copies else trajectory)
                for observer in on_info:
                    observer(copy_info(env_info))
            except Exception:
                with blaming(name_of(observer)):
                    raise

            steps = count(next_type)  # FIRST is 0.
            state = policy.restart(next_state, next_type == _FIRST) if steps < rows else next_state
            time_step = next_time_step
            steps_left -= steps
            iterations_left -= 1
            if counts_episodes:
                ended = count(next_type == _LAST)
                episodes_left -= at_last if end_on_boundary else ended
                at_last = ended
        return time_step, state
