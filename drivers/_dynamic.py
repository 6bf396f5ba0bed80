"""What the two dynamic drivers share: TF-Agents' conventions, over our loop."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._runtime import checked_number
from ..environments._core.pass_through import is_bandit
from ..observers._plugins import Observer, checked_observers, notify
from ..specs import Leaf, Nest, nest
from ..trajectories import StepType, TimeStep, Transition
from ..trajectories.trajectory import from_transition
from ._foreign_tf import as_tf_environment, as_tf_policy
from ._tf_loop import Carry, TFLoop, in_turn


class DynamicDriver:
    """Runs eagerly, with any Python observer, unless it is called inside a `tf.function`."""

    def __init__(
        self,
        env: Any,
        policy: Any,
        observers: Sequence[Observer] | None,
        transition_observers: Sequence[Observer] | None,
    ) -> None:
        self.env, self.policy = env, policy
        self.observers = checked_observers("observers", observers)
        self.transition_observers = checked_observers("transition_observers", transition_observers)
        self._env = as_tf_environment(env)
        self._policy = as_tf_policy(policy, self._env)
        self._loop_class = _Loop
        if is_bandit(env):
            self._loop_class = _RestartingLoop if self._env is env else _BanditLoop
        self._has_started = not self._env.is_pure  # The others start themselves.

    def initial_state(self) -> Nest:
        """The policy's state at the start of an episode, as `run` returns its states."""
        return self._policy.starting_state((), self._env.batch_size)

    def _current_time_step(self) -> TimeStep:
        """That of the environment, which is reset first if it never was."""
        if not self._has_started:
            self._has_started = True
            with tf.init_scope():
                step_type, *others = self._env.current_time_step()
                if np.all(step_type == StepType.LAST) and not any(
                    map(np.any, nest.flatten(others))
                ):
                    self._env.reset()
        return self._env.current_time_step()

    def _run(
        self,
        time_step: TimeStep,
        policy_state: Nest,
        iterations: Leaf,
        *,
        steps: Leaf = math.inf,
        episodes: Leaf = math.inf,
    ) -> tuple[TimeStep, Nest]:
        if iterations is not None:
            iterations = tf.cast(checked_budget("maximum_iterations", iterations), tf.int32)
        if self._loop_class is not _Loop and episodes is not math.inf:
            steps, episodes = episodes, math.inf  # A bandit's every step is an episode.
        loop = self._loop_class(self._env, self._policy, self.observers, self.transition_observers)
        state = self._policy.starting_state(nest.untracked(policy_state), self._env.batch_size)
        start = loop.begin(in_turn(self._env, self._env.conform(time_step)), state)
        time_step, state = loop.end(loop.spend(start, steps, episodes, iterations))
        return in_turn(self._env, time_step), state


def checked_budget(name: str, value: Leaf) -> Leaf:
    """A tensor or variable as it is, and otherwise a number that is not negative."""
    return (
        value if tf.is_tensor(value) else checked_number(name, np.asarray(value)[()], 0, math.inf)
    )


class _Loop(TFLoop):
    """Trajectories come first, and a transition holds the policy's state after the action."""

    def _notify(self, transition: Transition, next_state: Nest) -> None:
        notify(self._on_trajectory, from_transition(*transition))
        step = transition.action_step._replace(state=next_state)
        notify(self._on_transition, transition._replace(action_step=step))


class _BanditLoop(_Loop):
    """Each step is a whole episode, and its LAST holds the observation that starts the next."""

    def begin(self, time_step: TimeStep, state: Nest) -> Carry:
        return _as_first(super().begin(time_step, state))

    def _before_next(self, carry: Carry) -> Carry:
        return _as_first(carry)


class _RestartingLoop(_Loop):
    """For a bandit in our `TFPyEnvironment`, which would spend a step on restarting it."""

    def _before_next(self, carry: Carry) -> Carry:
        return carry._replace(time_step=self.env.reset())


def _as_first(carry: Carry) -> Carry:
    first = tf.fill(carry.time_step.step_type.shape, StepType.FIRST)
    return carry._replace(time_step=carry.time_step._replace(step_type=first))
