"""A batch that can take over from one that was lost in mid-episode."""

import warnings

import numpy as np

from ...specs import _array_ops, nest
from ...specs.conform import conforming
from ...specs.nest import Nest
from ...trajectories.time_step import StepType, TimeStep
from .._adapt import try_seed
from ..py_environment import PyEnvironment
from ..wrappers.base import PyEnvironmentBaseWrapper
from .action_log import nest_equal
from .lost_rows import seed_from, truncated


class RestartableBatch(PyEnvironmentBaseWrapper):
    """Passes steps on to a batch, after ending any episodes that `take_over` left it.

    Such an episode ends on its next step, as cut short: it repeats its observation with reward 0.
    The batch's own row waits at FIRST until then. If the batch cannot step chosen rows, and others
    have begun meanwhile, that row's next episode begins at its second observation.

    `get_state` works even if the batch cannot save. If it could not, or cannot be restored,
    `set_state` warns and takes over.

    Args:
        env: The batch, already seeded.
        seed: From which the batch gets a new seed in that case.
    """

    def __init__(self, env: PyEnvironment, seed: int) -> None:
        super().__init__(env, False)
        self._seed = seed
        self._lost = np.zeros(env.batch_size or 1, bool)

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
        env, lost = self._env, self._lost
        if not lost.any():
            return env.step(action)
        if not lost.all() and env.can_step_rows:
            env.step_rows(action, ~lost)
        elif not lost.all() or env.current_time_step().is_last().any():
            env.step(action)
        previous, inner = self.current_time_step(), env.current_time_step()
        starting = lost & previous.is_last()
        self._lost = lost & (~starting | inner.is_last())
        first = truncated(inner)._replace(step_type=np.full_like(inner.step_type, StepType.FIRST))
        stand_in = _array_ops.select(starting, first, truncated(previous))
        time_step: TimeStep = _array_ops.select(lost, stand_in, inner)
        return time_step

    def get_state(self) -> Nest:
        try:
            env = self._env.snapshot()
        except NotImplementedError:
            env = None
        time_step = tuple(self.current_time_step())
        return {"env": env, "lost": self._lost, "seed": self._seed, "time_step": time_step}

    def set_state(self, state: Nest) -> None:
        saved, current = TimeStep(*nest.copy(state["time_step"])), self._current_time_step
        if len(saved.step_type) != self.batch_size:
            raise ValueError(f"The state has {len(saved.step_type)} rows, not {self.batch_size}.")
        self._seed = int(state["seed"])
        cause = "this batch cannot save its state."
        if state["env"] is not None:
            try:
                self._env.restore(state["env"])
                self._lost, self._current_time_step = state["lost"], saved
                return
            except ValueError as error:  # Such as an episode that plays differently again.
                cause = str(error)
        elif current and saved.is_first().all() and nest_equal(current, saved):
            return
        warnings.warn(f"The episodes in progress are cut short: {cause}", stacklevel=2)
        self._seed = seed_from(saved, self._seed)  # Not the run's first episodes over again.
        try_seed(self._env, self._seed)
        self.take_over(saved)
