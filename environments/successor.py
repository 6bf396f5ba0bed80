"""A fresh batch that takes over from one that was lost in mid-episode."""

import numpy as np

from ..specs import array_ops, nest
from ..specs.conform import conforming
from ..specs.nest import Nest
from ..trajectories.time_step import StepType, TimeStep
from .py_environment import PyEnvironment


class Successor(PyEnvironment):
    """Passes steps on to a batch, after ending any episodes that `take_over` left it.

    Such an episode ends on its next step, as cut short: it repeats its observation with reward 0.
    The batch's own row waits at FIRST until then.
    """

    def __init__(self, env: PyEnvironment) -> None:
        super().__init__(handle_auto_reset=False)
        self._env = env
        self._lost = np.zeros(env.batch_size or 1, bool)

    @property
    def batched(self) -> bool:
        return True

    @property
    def batch_size(self) -> int:
        return len(self._lost)

    def observation_spec(self) -> Nest:
        return self._env.observation_spec()

    def action_spec(self) -> Nest:
        return self._env.action_spec()

    def reward_spec(self) -> Nest:
        return self._env.time_step_spec().reward

    def take_over(self, time_step: TimeStep) -> None:
        """Goes on from the last time step `[B]` of the lost batch."""
        self._env.reset()
        self._lost = np.ones_like(self._lost)
        self._current_time_step = time_step

    @conforming
    def _reset(self) -> TimeStep:
        self._lost = np.zeros_like(self._lost)
        return self._env.reset()

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        if not self._lost.any():
            return self._env.step(action)
        if not self._lost.all():
            if not self._env.can_step_rows:
                raise ValueError(
                    "The lost episodes end at different steps, and a batch that cannot step "
                    "chosen rows cannot take over from them."
                )
            self._env.step_rows(action, ~self._lost)
        previous = self.current_time_step()
        self._lost = self._lost & ~previous.is_last()
        cut_short = previous._replace(
            step_type=np.full_like(previous.step_type, StepType.LAST),
            reward=nest.map_structure(np.zeros_like, previous.reward),
            discount=np.ones_like(previous.discount),
        )
        time_step: TimeStep = array_ops.select(self._lost, cut_short, self._env.current_time_step())
        return time_step

    def get_state(self) -> Nest:
        return {"env": self._env.snapshot(), "lost": self._lost}

    def set_state(self, state: Nest) -> None:
        self._env.restore(state["env"])
        self._lost = state["lost"]

    def close(self) -> None:
        self._env.close()
