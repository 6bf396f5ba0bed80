"""A batch that can take over from one that was lost in mid-episode."""

import warnings
from collections.abc import Mapping
from typing import Self

import numpy as np

from ..._runtime import exactness
from ..._runtime.exactness import ChangeWarning, InexactWarning, LostStateWarning
from ...specs import Nest, conforming, nest
from ...trajectories import TimeStep
from .._core.rows import some
from .._core.seeding import seed_from, try_seed
from ..py_environment import PyEnvironment
from ..wrappers.base import PyEnvironmentBaseWrapper
from . import layers
from .attributes import Attributes
from .built_objects import shown
from .figures import EpisodeFigures
from .lost_episodes import end_lost_episodes
from .rows_together import Rows
from .scores import ScoreKeeper
from .statistics import PolicyWrappers


class SavedWrappers:
    """Saves the wrappers around a batch, and not the batch within."""

    def __init__(self, batch: PyEnvironment) -> None:
        stack = layers.layers_of(batch)
        self.scores = ScoreKeeper.of(stack, batch.batch_size or 1)
        self._attributes = Attributes(stack, layers.left_out_of_state(stack[:-1]))
        self._policy_wrappers = PolicyWrappers(stack)

    @classmethod
    def of(cls, batch: PyEnvironment) -> Self:
        """The instance cached on `batch`. It saves the changes since the first call of `of`."""
        if "_saved_wrappers" not in vars(batch):
            vars(batch)["_saved_wrappers"] = cls(batch)
        saved: Self = vars(batch)["_saved_wrappers"]
        return saved

    def get_state(self) -> dict[str, Nest]:
        attributes, statistics = self._attributes.get_state(), self._policy_wrappers.get_state()
        doubts = tuple(map(shown, attributes["unsaved"]))
        scores = {"scores": self.scores.get_state()} if self.scores else {}
        return {"attributes": attributes, "statistics": statistics, "doubts": doubts, **scores}

    def set_state(self, state: Nest) -> None:
        failures = self._attributes.set_state(state["attributes"])
        self._policy_wrappers.restore_declared(state["statistics"])
        if self.scores:
            self.scores.set_state(state.get("scores"))
        exactness.repeat((LostStateWarning, failure) for failure in failures)
        exactness.repeat(self._attributes.differences(state["attributes"], Rows()))


class RestartableBatch(PyEnvironmentBaseWrapper):
    """Steps a batch, after first truncating the lost episodes that `take_over` was given.

    While a lost episode is being truncated, the inner batch's row waits at FIRST. If the batch
    cannot step single rows and others have begun, that row's next episode starts at its second
    observation.

    `get_state` works even if the batch cannot save. If the batch was not saved or cannot be
    restored, `set_state` gives an `InexactWarning` and calls `take_over`. The wrappers around the
    batch are saved too.

    Args:
        env: The batch, already seeded.
        seed: The batch's new seed is derived from this one when `set_state` has to take over.
    """

    def __init__(self, env: PyEnvironment, seed: int) -> None:
        super().__init__(env, False)
        self._seed, self._has_stepped = seed, False
        self._lost = np.zeros(env.batch_size or 1, bool)
        self._wrappers = SavedWrappers.of(self._env)
        self.watch_infos({})

    def watch_infos(self, keys: Mapping[str, str]) -> None:
        """Sets the keys of the `EpisodeFigures`. Call it before `reset`."""
        self._figures = EpisodeFigures(len(self._lost), keys)

    def episode_figures(self) -> list[Nest]:
        """The state of those."""
        return [self._figures.get_state()]

    def take_over(self, time_step: TimeStep) -> None:
        """Goes on from the last time step `[B]` of the lost batch."""
        self._env.reset()
        self._lost = np.ones_like(self._lost)
        self._current_time_step = time_step

    @conforming
    def _reset(self) -> TimeStep:
        self._lost = np.zeros_like(self._lost)
        return self._scored(self._env.reset())

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        env, lost, self._has_stepped = self._env, self._lost, True
        if not some(lost):
            return self._scored(env.step(action))
        if not lost.all() and env.can_step_rows:
            env.step_rows(action, ~lost)
        elif not lost.all() or env.current_time_step().is_last().any():
            env.step(action)
        previous, actual = self.current_time_step(), env.current_time_step()
        time_step, self._lost = end_lost_episodes(lost, previous, actual)
        return self._scored(time_step)

    def _scored(self, time_step: TimeStep) -> TimeStep:
        self._figures.observe(self._env, time_step.step_type)
        scores = self._wrappers.scores
        return time_step if scores is None else scores.observe(time_step)

    def get_state(self) -> Nest:
        try:
            env = self._env.snapshot()
        except NotImplementedError:
            env = None
        time_step = tuple(self.current_time_step())
        state = {"env": env, "lost": self._lost, "seed": self._seed, "time_step": time_step}
        state |= {"has_stepped": self._has_stepped, "figures": self._figures.get_state()}
        return state | self._wrappers.get_state()

    def set_state(self, state: Nest) -> None:
        self._wrappers.set_state(state)
        saved, current = TimeStep(*nest.copy(state["time_step"])), self._current_time_step
        if len(saved.step_type) != self.batch_size:
            raise ValueError(f"The state has {len(saved.step_type)} rows, not {self.batch_size}.")
        self._seed, self._has_stepped = int(state["seed"]), state["has_stepped"]
        self._figures.set_state(state.get("figures"))
        kind, cause = InexactWarning, "this batch cannot save its state."
        if state["env"] is not None:
            try:
                self._env.restore(state["env"])
                self._lost, self._current_time_step = state["lost"], saved
                return
            except ValueError as error:  # Such as an episode that plays differently again.
                kind, cause = ChangeWarning, str(error)
        elif current and not self._has_stepped and nest.equal(current, saved):
            return
        warnings.warn(f"The episodes in progress are truncated: {cause}", kind, stacklevel=2)
        self._seed = seed_from(saved, self._seed)  # Avoid repeating the run's first episodes.
        try_seed(self._env, self._seed)
        self.take_over(saved)
