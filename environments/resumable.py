"""Lets a job go on from a checkpoint, whatever its environment can save."""

import warnings
import zlib
from collections.abc import Callable

import numpy as np

from ..specs import nest
from ..specs.array_spec import zeros_nest
from ..specs.conform import conforming
from ..specs.nest import Nest
from ..trajectories.time_step import StepType, TimeStep
from .adapt import try_seed
from .base_wrapper import PyEnvironmentBaseWrapper
from .gymnasium_player import MAX_REPLAY_STEPS
from .py_environment import PyEnvironment


class Resumable(PyEnvironmentBaseWrapper):
    """Gives one unbatched environment a `get_state` and a `set_state` that do not fail.

    An environment's own state is used if it has one. Otherwise each episode gets a seed of its own,
    and `set_state` plays the episode's actions again and compares the observation. Where either way
    fails, a warning says so and the next step ends the episode as cut short, repeating the saved
    observation with reward 0.

    Args:
        env: The environment, already seeded.
        seed: From which later episodes' seeds are derived.
    """

    def __init__(self, env: PyEnvironment, seed: int) -> None:
        super().__init__(env, False)
        self._seed, self._episode = seed, -1
        self._actions: list[Nest] = []
        self._replays = not _has_state(env)
        self._lost: list[TimeStep] = []  # The time step of an episode that is gone, if any.

    @property
    def _current_time_step(self) -> TimeStep | None:
        return self._lost[0] if self._lost else self._env._current_time_step

    @_current_time_step.setter
    def _current_time_step(self, time_step: TimeStep | None) -> None:
        """The inner environment keeps it."""

    @conforming
    def _reset(self) -> TimeStep:
        self._lost.clear()
        if self._replays:
            self._episode += 1
            self._actions = []
            self._reseed(self._episode)
        return self._env.reset()

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        current = self.current_time_step()
        if current.is_last():
            return self._reset()
        if self._lost:
            reward = zeros_nest(self.reward_spec())
            self._lost[0] = TimeStep(StepType.LAST, reward, np.float32(1), current.observation)
            return self._lost[0]
        if self._replays and len(self._actions) <= MAX_REPLAY_STEPS:
            self._actions.append(nest.copy(action))
        return self._env.step(action)

    def step_function(self) -> Callable[[Nest], TimeStep]:
        return self.step if self._replays or self._lost else self._env.step_function()

    def seed(self, seed: int) -> None:
        self._seed, self._episode = seed, -1
        try_seed(self._env, seed)

    def _reseed(self, number: int) -> None:
        derived = int(np.random.SeedSequence([self._seed, number]).generate_state(1)[0]) >> 1
        try_seed(self._env, derived if number else self._seed)

    def get_state(self) -> Nest:
        current = self._current_time_step
        state = {"seed": self._seed, "episode": self._episode, "time_step": tuple(current or ())}
        if self._lost or len(self._actions) > MAX_REPLAY_STEPS:
            return state
        if self._replays:
            return state | {"actions": nest.stack(self._actions) if self._actions else None}
        try:
            return state | {"snapshot": self._env.snapshot()}
        except NotImplementedError:
            return state

    def set_state(self, state: Nest) -> None:
        self._lost.clear()
        self._seed, self._episode = int(state["seed"]), int(state["episode"])
        saved = TimeStep(*state["time_step"]) if state["time_step"] else None
        try:
            if "snapshot" in state:
                self._env.restore(state["snapshot"])
            elif saved is not None:
                self._replay(state, saved)
        except Exception as error:  # Playing again runs the environment's own code.
            if saved is None:
                raise
            warnings.warn(
                f"An episode ends as cut short, as it cannot be restored: {error}", stacklevel=2
            )
            self._lost.append(saved)
            self._episode = int(state["episode"])
            # Do not play the run's first episodes over again.
            self._reseed(zlib.crc32(b"".join(x.tobytes() for x in nest.flatten(saved))))

    def _replay(self, state: Nest, saved: TimeStep) -> None:
        if "actions" not in state:
            raise ValueError("it was too long to save, or was lost already.")
        self._episode -= 1
        reached = self._reset()
        if (actions := state["actions"]) is not None:
            for leaves in zip(*nest.flatten(actions), strict=True):
                reached = self._step(nest.pack_as(actions, leaves))
        if not all(nest.flatten(nest.map_structure(np.array_equal, reached, saved))):
            raise ValueError(
                "playing its actions again led elsewhere. Define get_state and set_state, or draw "
                "all randomness from a generator that seed() replaces."
            )


def _has_state(env: PyEnvironment) -> bool:
    try:
        env.get_state()
    except NotImplementedError:
        return False
    except (AttributeError, ValueError):  # It has a state, but not before its first reset.
        pass
    return True
