"""Lets a job go on from a checkpoint, whatever its environment can save."""

import contextlib
import time
import warnings
import weakref
from collections.abc import Callable

import numpy as np

from ..._runtime import spawn_seeds
from ..._runtime.randomness import OwnGlobalGenerators
from ...specs import Nest, conforming, nest
from ...trajectories import TimeStep
from .._core.seeding import seed_from, try_seed
from .._gymnasium.stepper import GymnasiumStepper
from ..py_environment import PyEnvironment
from ..wrappers.base import PyEnvironmentBaseWrapper
from . import layers
from .action_log import MAX_REPLAY_STEPS, ActionLog, play_again
from .attributes import INEXACT, Attributes, doubts
from .lost_episodes import end_lost_episodes

_WATCHED_STEPS = 100
_TIME_PER_ANCHOR = 200  # Times what the last one took to make.
_MOST_STEPS_PER_ANCHOR = 10_000
_TOO_LONG = "It was too long to save, or was lost already."
_UNRULY = (
    f"{INEXACT}: the environment has randomness that cannot be saved, such as that of a clock or "
    "of another library."
)
_OPEN: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()  # By their cores.


class SameEnvironmentError(ValueError):
    """One environment was about to stand in two rows."""


class ResumableEnvironment(PyEnvironmentBaseWrapper):
    """Gives one unbatched environment a `get_state` and a `set_state` that do not fail.

    Its *position* is its own state, if it has one, and the attributes that this leaves out. Where
    that may not be all, it keeps an *anchor*: its position before a recent reset. `set_state` then
    plays the actions since again, and compares where they lead. If the position falls short and
    that fails too, a warning says so and the next step truncates the episode.

    An environment without a state of its own gets a seed for each episode. One with an anchor that
    draws from the global generators in its first steps keeps streams of its own.

    Args:
        env: The environment, already seeded, and not yet reset.
        seed: From which later episodes' seeds are derived.
    """

    def __init__(self, env: PyEnvironment, seed: int) -> None:
        super().__init__(env, False)
        self._seed, self._episode = seed, -1
        self._has_state = _has_state(env)
        stack = layers.layers_of(self._env)
        self._core_id = id(stack[-1])
        if _OPEN.setdefault(self._core_id, self) is not self:
            raise SameEnvironmentError(
                f"It gives the same {type(stack[-1]).__name__} each time, which all rows and the "
                "evaluations would step. Build a new one in each call."
            )
        self._is_guest = False
        followed = layers.left_out_of_state(stack) if self._has_state else stack
        self._stepper = next((x for x in stack if isinstance(x, GymnasiumStepper)), None)
        if self._stepper:
            self._stepper.is_backed = any(x is stack[-1] for x in followed)
        self._attributes = Attributes(stack, followed)
        self._has_users_layers = not all(map(layers.is_bundled, followed))
        self._is_anchored = bool(followed)  # Until a reset shows that there is no need.
        self._anchor: Nest = None
        self._anchor_due = 0.0
        self._log = ActionLog()
        self._streams = OwnGlobalGenerators(seed) if self._has_users_layers else None
        self._steps_to_watch = _WATCHED_STEPS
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
        if not self._is_anchored:
            return self._env.reset()
        is_first, start = self._anchor is None, time.perf_counter()
        self._anchor = self._position()
        self._anchor_due = start + _TIME_PER_ANCHOR * (time.perf_counter() - start)
        self._log.clear()
        time_step = self._start_episode()
        if is_first and self._has_state and self._is_whole(self._attributes.get_state()):
            self._is_anchored, self._anchor, self._streams = False, None, None
        return time_step

    def _start_episode(self) -> TimeStep:
        self._episode += 1
        with self._streams or contextlib.nullcontext():
            if not self._has_state:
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
        if not self._is_anchored:
            return self._env.step(action)
        is_long = self._log.dropped or len(self._log.actions) > _MOST_STEPS_PER_ANCHOR
        if current.is_last() and (is_long or time.perf_counter() >= self._anchor_due):
            return self._reset()
        return self._logged_step(action)

    def _logged_step(self, action: Nest) -> TimeStep:
        self._log.add(action if isinstance(action, np.generic) else nest.copy(action))
        if self.current_time_step().is_last():
            return self._start_episode()
        if self._streams is None:
            return self._env.step(action)
        with self._streams:
            time_step = self._env.step(action)
        self._steps_to_watch -= 1
        if self._steps_to_watch == 0 and not self._streams.have_moved():
            self._streams = None
        return time_step

    def step_function(self) -> Callable[[Nest], TimeStep]:
        return self.step if self._is_anchored or self._lost else self._env.step_function()

    def seed(self, seed: int) -> None:
        self._seed, self._episode, self._anchor_due = seed, -1, 0.0
        try_seed(self._env, seed)

    def _reseed(self, number: int) -> None:
        try_seed(self._env, spawn_seeds([self._seed, number], 1)[0] if number else self._seed)

    def _is_whole(self, attributes: Nest) -> bool:
        return not (self._attributes.is_opaque or attributes["unsaved"])

    def _position(self) -> dict[str, Nest]:
        position: dict[str, Nest] = {"seed": self._seed, "episode": self._episode}
        position["attributes"] = self._attributes.get_state()
        if self._streams:
            position["streams"] = self._streams.get_state(), self._steps_to_watch
        if self._has_state:
            with contextlib.suppress(NotImplementedError, AttributeError, ValueError):
                position["snapshot"] = self._env.snapshot()
        return position

    def _go_to(self, position: Nest) -> list[str]:
        """Returns the layers that were built with other numbers."""
        self._seed, self._episode = int(position["seed"]), int(position["episode"])
        self._streams = None
        if "streams" in position:
            state, self._steps_to_watch = position["streams"]
            self._streams = OwnGlobalGenerators(*state)
        try:
            if "snapshot" in position:
                self._env.restore(position["snapshot"])
        finally:
            differing = self._attributes.set_state(position["attributes"])
        return differing

    @conforming
    def get_state(self) -> Nest:
        current = self._current_time_step
        state = self._position() | {"time_step": tuple(current or ())}
        state |= {"is_lost": bool(self._lost), "is_anchored": self._is_anchored}
        if self._anchor is not None and not self._lost:
            state["anchor"] = self._anchor
            with contextlib.suppress(NotImplementedError):
                state["played"] = self._log.saved(current)
        return state

    def restore(self, snapshot: Nest) -> None:
        if isinstance(state := snapshot["state"], dict) and {"seed", "episode"} <= state.keys():
            self.set_state(state)
        else:  # In checkpoint format 1, the rows of a user's own batch are bare.
            self._env.restore(snapshot)

    def set_state(self, state: Nest) -> None:
        self._lost = None
        saved = TimeStep(*state["time_step"]) if state["time_step"] else None
        try:
            messages = self._restore(state) if "attributes" in state else self._restore_old(state)
        except Exception as error:  # Playing again runs the environment's own code.
            if saved is None:
                raise
            warnings.warn(
                f"An episode is truncated, as it cannot be restored. {error}", stacklevel=2
            )
            self._lost, self._episode = saved, int(state["episode"])
            self._reseed(seed_from(saved))  # Not the run's first episodes over again.
        else:
            for message in messages:
                warnings.warn(message, stacklevel=2)

    def _restore(self, state: Nest) -> list[str]:
        """Returns the reasons to doubt that it is exact."""
        has_snapshot = "snapshot" in state or not (self._has_state and state["time_step"])
        is_whole = self._has_state and has_snapshot and self._is_whole(state["attributes"])
        self._is_anchored, self._anchor = state["is_anchored"], state.get("anchor")
        if self._anchor is not None:
            try:
                differing = self._play_from_anchor(state.get("played"))
            except Exception:
                self._log.dropped = MAX_REPLAY_STEPS + 1
                if not is_whole:
                    self._attributes.set_state(state["attributes"])  # Statistics, at least.
                    raise
        if is_whole or self._anchor is None:
            differing = self._go_to(state)
        else:
            self._attributes.set_shared(state["attributes"])
        if state["is_lost"] or not (has_snapshot or self._anchor):
            raise ValueError(_TOO_LONG)
        if self._anchor is not None:  # Playing again has brought back what could not be saved.
            return doubts({"unsaved": {}}, differing)
        return doubts(state["attributes"], differing) + [_UNRULY] * self._is_unruly(state)

    def _is_unruly(self, position: Nest) -> bool:
        """Whether playing the episode again from the same position gives different results."""
        if self._stepper is None or self._stepper.strayed_to is None:
            return False
        results = []
        for _ in range(2):
            with OwnGlobalGenerators(self._seed):
                self._go_to(position)
            results.append(self._stepper.strayed_to)
        return not nest.equal(*results)

    def _play_from_anchor(self, played: Nest) -> list[str]:
        if played is None:
            raise ValueError(_TOO_LONG)
        differing, self._anchor_due = self._go_to(self._anchor), 0.0
        self._log.clear()
        play_again(played, self._start_episode, self._logged_step)
        return differing

    def _restore_old(self, state: Nest) -> list[str]:
        """From checkpoint format 1, which holds no attributes."""
        self._seed, self._episode = int(state["seed"]), int(state["episode"])
        if "snapshot" in state:
            self._env.restore(state["snapshot"])
            self._log.dropped = MAX_REPLAY_STEPS + 1
        elif "played" in state:
            self._episode -= 1
            play_again(state["played"], self._reset, self._step)
        elif state["time_step"]:
            raise ValueError(_TOO_LONG)
        too_old = f"{INEXACT}: its checkpoint is too old to hold the environment's attributes."
        return [too_old] if self._has_users_layers else []

    def start_from(self, trained: Nest) -> list[str]:
        """As `serve_evaluation`, but the wrappers go on learning."""
        return self._attributes.take_statistics(trained, freeze=False)

    def serve_evaluation(self, trained: Nest) -> list[str]:
        """Takes statistics from the "attributes" of a `trained` row's state, if there are any.

        On closing, it takes back its draws from generators that it shares with training.

        Returns:
            The wrappers that could not take theirs.
        """
        self._is_guest = True
        return self._attributes.take_statistics(trained) if trained else []

    def close(self) -> None:
        if _OPEN.pop(self._core_id, None) is not None and self._is_guest:
            self._attributes.rewind_generators()
        self._env.close()


def _has_state(env: PyEnvironment) -> bool:
    try:
        env.get_state()
    except NotImplementedError:
        return False
    except (AttributeError, ValueError):  # It has a state, but not before its first reset.
        pass
    return True
