"""A batch that can take over from one that was lost in mid-episode."""

import warnings

import numpy as np

from ...specs import Nest, conforming, nest
from ...trajectories import TimeStep
from .._core.rows import some
from .._core.seeding import seed_from, try_seed
from ..py_environment import PyEnvironment
from ..wrappers.base import PyEnvironmentBaseWrapper
from .attributes import Attributes, doubts
from .lost_episodes import end_lost_episodes


class RestartableBatch(PyEnvironmentBaseWrapper):
    """Passes steps on to a batch, after truncating any episodes that `take_over` left it.

    The batch's own row waits at FIRST meanwhile. If the batch cannot step chosen rows, and others
    have begun, that row's next episode begins at its second observation.

    `get_state` works even if the batch cannot save. If it could not, or cannot be restored,
    `set_state` warns and takes over. The attributes of wrappers around the batch are saved too.

    Args:
        env: The batch, already seeded.
        seed: From which the batch gets a new seed in that case.
    """

    def __init__(self, env: PyEnvironment, seed: int) -> None:
        super().__init__(env, False)
        self._seed = seed
        self._lost = np.zeros(env.batch_size or 1, bool)
        self._attributes = Attributes.of_wrappers(env)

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
        if not some(lost):
            return env.step(action)
        if not lost.all() and env.can_step_rows:
            env.step_rows(action, ~lost)
        elif not lost.all() or env.current_time_step().is_last().any():
            env.step(action)
        previous, actual = self.current_time_step(), env.current_time_step()
        time_step, self._lost = end_lost_episodes(lost, previous, actual)
        return time_step

    def get_state(self) -> Nest:
        try:
            env = self._env.snapshot()
        except NotImplementedError:
            env = None
        time_step = tuple(self.current_time_step())
        state = {"env": env, "lost": self._lost, "seed": self._seed, "time_step": time_step}
        return state | {"attributes": self._attributes.get_state()}

    def set_state(self, state: Nest) -> None:
        if "attributes" in state:  # Checkpoint format 1 lacks them.
            for doubt in doubts(
                state["attributes"], self._attributes.set_state(state["attributes"])
            ):
                warnings.warn(doubt, stacklevel=2)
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
        elif current and saved.is_first().all() and nest.equal(current, saved):
            return
        warnings.warn(f"The episodes in progress are truncated: {cause}", stacklevel=2)
        self._seed = seed_from(saved, self._seed)  # Not the run's first episodes over again.
        try_seed(self._env, self._seed)
        self.take_over(saved)
