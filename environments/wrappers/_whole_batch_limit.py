"""A time limit for a batch that cannot reset single rows."""

import numpy as np

from ...specs import Nest, conforming
from ...trajectories import StepType, TimeStep
from ...trajectories.time_step import restart
from .._core.rows import choose, some
from ..py_environment import PyEnvironment
from .base import PyEnvironmentBaseWrapper


class WholeBatchLimit(PyEnvironmentBaseWrapper):
    """Truncates an episode after `duration` steps, and later resets all rows together.

    A truncated row waits at FIRST. So does each other row once its own episode has ended, so that
    the reset abandons none.
    """

    def __init__(self, env: PyEnvironment, duration: int) -> None:
        super().__init__(env, False)
        self._duration = duration

    @conforming
    def _reset(self) -> TimeStep:
        self._steps = np.zeros(self.batch_size or 1, np.int64)
        self._waiting = np.zeros(len(self._steps), bool)
        return self._env.reset()

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        if self._waiting.all():
            return self._reset()
        time_step, waiting = self._env.step(action), self._waiting
        self._steps = (self._steps + 1) * ~time_step.is_first()
        is_cut = (self._steps >= self._duration) & ~time_step.is_last()
        if not some(waiting | is_cut):
            return time_step
        self._waiting = waiting | is_cut | time_step.is_last()
        # A waiting row is still stepped, so the policy must see observations that it can act on.
        seen = choose(time_step.is_last(), self.current_time_step(), time_step).observation
        time_step = time_step._replace(step_type=choose(is_cut, StepType.LAST, time_step.step_type))
        shown: TimeStep = choose(
            waiting, restart(seen, len(waiting), self.reward_spec()), time_step
        )
        return shown
