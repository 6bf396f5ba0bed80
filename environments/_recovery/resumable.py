"""Lets a job go on from a checkpoint, whatever its environment can save."""

import warnings
from collections.abc import Callable

import numpy as np

from ..._runtime import spawn_seeds
from ...specs import Nest, conforming, nest
from ...trajectories import TimeStep
from .._core.seeding import seed_from, try_seed
from ..py_environment import PyEnvironment
from ..wrappers.base import PyEnvironmentBaseWrapper
from . import unsaved_state
from .action_log import ActionLog, play_again
from .lost_episodes import end_lost_episodes


class ResumableEnvironment(PyEnvironmentBaseWrapper):
    """Gives one unbatched environment a `get_state` and a `set_state` that do not fail.

    An environment's own state is used if it has one. Otherwise each episode gets a seed of its own,
    and `set_state` plays the episode's actions again and compares the observation. Where either way
    fails, a warning says so and the next step truncates the episode. A warning also names what a
    wrapper has failed to save.

    Args:
        env: The environment, already seeded.
        seed: From which later episodes' seeds are derived.
    """

    def __init__(self, env: PyEnvironment, seed: int) -> None:
        super().__init__(env, False)
        self._seed, self._episode = seed, -1
        self._log = ActionLog()
        self._replays = not _has_state(env)
        self._lost: TimeStep | None = None  # The time step of an episode that is gone, if any.

    @property
    def _current_time_step(self) -> TimeStep | None:
        return self._lost or self._env._current_time_step

    @_current_time_step.setter
    def _current_time_step(self, time_step: TimeStep | None) -> None:
        """The inner environment keeps it."""

    @conforming
    def _reset(self) -> TimeStep:
        self._lost = None
        if self._replays:
            self._episode += 1
            self._log.clear()
            self._reseed(self._episode)
        return self._env.reset()

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        current = self.current_time_step()
        if self._lost:
            actual = self._reset() if current.is_last() else current
            time_step, is_lost = end_lost_episodes(np.True_, current, actual)
            self._lost = time_step if is_lost else None
            return time_step
        if current.is_last():
            return self._reset()
        if self._replays:
            self._log.add(nest.copy(action))
        return self._env.step(action)

    def step_function(self) -> Callable[[Nest], TimeStep]:
        return self.step if self._replays or self._lost else self._env.step_function()

    def seed(self, seed: int) -> None:
        self._seed, self._episode = seed, -1
        try_seed(self._env, seed)

    def _reseed(self, number: int) -> None:
        try_seed(self._env, spawn_seeds([self._seed, number], 1)[0] if number else self._seed)

    def get_state(self) -> Nest:
        current = self._current_time_step
        state = {"seed": self._seed, "episode": self._episode, "time_step": tuple(current or ())}
        if self._lost:
            return state
        if unsaved := unsaved_state.checksums(self._env):
            state["unsaved"] = unsaved
        try:
            if self._replays:
                return state | {"played": self._log.saved(current)}
            return state | {"snapshot": self._env.snapshot()}
        except NotImplementedError:
            return state

    def set_state(self, state: Nest) -> None:
        self._lost = None
        self._seed, self._episode = int(state["seed"]), int(state["episode"])
        saved = TimeStep(*state["time_step"]) if state["time_step"] else None
        try:
            if "snapshot" in state:
                self._env.restore(state["snapshot"])
            elif saved is not None:
                self._play_again(state)
        except Exception as error:  # Playing again runs the environment's own code.
            if saved is None:
                raise
            warnings.warn(
                f"An episode is truncated, as it cannot be restored. {error}", stacklevel=2
            )
            self._lost = saved
            self._episode = int(state["episode"])
            # Do not play the run's first episodes over again.
            self._reseed(seed_from(saved))
        else:
            unsaved_state.warn_of_differences(self._env, state.get("unsaved", {}))

    def _play_again(self, state: Nest) -> None:
        if "played" not in state:
            raise ValueError("It was too long to save, or was lost already.")
        self._episode -= 1
        play_again(state["played"], self._reset, self._step)


def _has_state(env: PyEnvironment) -> bool:
    try:
        env.get_state()
    except NotImplementedError:
        return False
    except (AttributeError, ValueError):  # It has a state, but not before its first reset.
        pass
    return True
