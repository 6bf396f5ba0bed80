"""Lets a job go on from a checkpoint, whatever its environment can save."""

import contextlib
import time
from collections.abc import Callable, Iterator

import numpy as np

from ..._runtime import exactness, spawn_seeds
from ..._runtime.exactness import ChangeWarning, InexactWarning, LostStateWarning, Warned
from ..._runtime.randomness import OwnGlobalGenerators
from ...specs import Nest, conforming, nest
from ...trajectories import TimeStep
from .._core.seeding import seed_from, try_seed
from .._gymnasium.stepper import GymnasiumStepper
from ..py_environment import PyEnvironment
from . import layers
from .action_log import MAX_REPLAY_STEPS, ActionLog, play_again
from .attributes import Attributes
from .built_objects import shown
from .lost_episodes import end_lost_episodes
from .rows_together import Rows, rows_together
from .scores import ScoreKeeper
from .single_row import SingleRow
from .statistics import PolicyWrappers

_STEPS_TO_WATCH_FOR_GLOBAL_DRAWS = 100
_ANCHOR_INTERVAL_FACTOR = 200  # The time between anchors, over the time it takes to save one.
_MAX_STEPS_PER_ANCHOR = 10_000
_TRUNCATED = "An episode is truncated, as it cannot be restored."
_TOO_LONG = (
    f"{_TRUNCATED} It is over {MAX_REPLAY_STEPS:,} steps long, too long to play again. To save it, "
    "give the environment a get_state and a set_state."
)
_DOES_NOT_REPEAT = (
    "The run goes on, but perhaps not exactly: the environment has randomness that cannot be "
    "saved, such as that of a clock or of another library."
)


class ResumableEnvironment(SingleRow):
    """Gives one unbatched environment a `get_state` and a `set_state` that do not fail.

    A *position* is the environment's own state, if it has one, plus the attributes which that state
    leaves out. If a position may be incomplete, the wrapper also keeps an *anchor*: the position
    before a recent reset. `set_state` then replays the actions since the anchor, and checks the
    result. Anything not restored gives an `InexactWarning`. If the episode itself is lost, the next
    step truncates it.

    An environment without a state of its own gets a seed for each episode. An anchored environment
    that draws from the global generators in its first steps gets private copies of them.

    Args:
        env: The environment, already seeded, and not yet reset.
        seed: Later episodes' seeds are derived from this one.
    """

    def __init__(self, env: PyEnvironment, seed: int) -> None:
        super().__init__(env)
        self._seed, self._episode = seed, -1
        self._has_state = _has_state(env)
        stack = layers.layers_of(self._env)
        followed = layers.left_out_of_state(stack) if self._has_state else stack
        self._stepper = next((x for x in stack if isinstance(x, GymnasiumStepper)), None)
        if self._stepper:
            self._stepper.is_backed = any(x is stack[-1] for x in followed)
            self._stepper.plays_again = not layers.has_own_state(stack[-1])
        # A user's wrapper may save only itself, so what it wraps is saved too.
        wrapped = [vars(x).get("_env") for x in stack[:-1] if layers.has_own_state(x)]
        self._wrapped = [x for x in wrapped if isinstance(x, PyEnvironment) and _has_state(x)]
        self._scores = ScoreKeeper.of(stack, 1)
        self._attributes = Attributes(stack, followed)
        self._policy_wrappers = PolicyWrappers(stack)
        self._is_anchored = bool(followed)  # Until a reset shows that there is no need.
        self._anchor: Nest = None
        self._anchor_due = 0.0
        self._log = ActionLog()
        is_bundled = all(map(layers.is_bundled, followed))
        self._streams = None if is_bundled else OwnGlobalGenerators(seed)
        self._steps_to_watch = _STEPS_TO_WATCH_FOR_GLOBAL_DRAWS
        self._lost: TimeStep | None = None  # The time step of an episode that is gone, if any.

    @property
    def _current_time_step(self) -> TimeStep | None:
        return self._lost or self._env._current_time_step

    @_current_time_step.setter
    def _current_time_step(self, time_step: TimeStep | None) -> None:
        """Does nothing: the inner environment holds the time step."""

    @conforming
    def _reset(self) -> TimeStep:
        return self._scored(self._anchor_and_reset())

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        return self._scored(self._advance(action))

    def _scored(self, time_step: TimeStep) -> TimeStep:
        return time_step if self._scores is None else self._scores.observe(time_step)

    def _anchor_and_reset(self) -> TimeStep:
        self._lost = None
        if not self._is_anchored:
            return self._env.reset()
        is_first = self._anchor is None
        self._save_anchor()
        time_step = self._start_episode()
        if is_first and self._has_state and self._is_all_plain_data(self._attributes.get_state()):
            self._is_anchored, self._anchor, self._streams = False, None, None
        return time_step

    def _save_anchor(self) -> None:
        start = time.perf_counter()
        self._anchor, self._anchored_objects = self._position(None), self._attributes.made
        self._anchor_due = start + _ANCHOR_INTERVAL_FACTOR * (time.perf_counter() - start)
        self._log.clear()

    def _start_episode(self) -> TimeStep:
        self._episode += 1
        with self._streams or contextlib.nullcontext():
            if not self._has_state:
                self._reseed(self._episode)
            return self._env.reset()

    def _advance(self, action: Nest) -> TimeStep:
        current = self.current_time_step()
        if self._lost:
            actual = self._anchor_and_reset() if current.is_last() else current
            time_step, is_lost = end_lost_episodes(np.True_, current, actual)
            self._lost = time_step if is_lost else None
            return time_step
        if not self._is_anchored:
            return self._env.step(action)
        is_long = self._log.dropped or len(self._log.actions) > _MAX_STEPS_PER_ANCHOR
        if current.is_last() and (is_long or time.perf_counter() >= self._anchor_due):
            return self._anchor_and_reset()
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
        has_work = self._is_anchored or self._lost or self._scores
        return self.step if has_work else self._env.step_function()

    def seed(self, seed: int) -> None:
        self._seed, self._episode, self._anchor_due = seed, -1, 0.0
        try_seed(self._env, seed)

    def _reseed(self, number: int) -> None:
        try_seed(self._env, spawn_seeds([self._seed, number], 1)[0] if number else self._seed)

    def _is_all_plain_data(self, attributes: Nest) -> bool:
        return not (self._attributes.built.is_opaque or attributes["unsaved"])

    def _position(self, rows: Rows | None) -> dict[str, Nest]:
        has_started = self._env._current_time_step is not None
        position: dict[str, Nest] = {"seed": self._seed, "episode": self._episode}
        position["attributes"] = self._attributes.get_state(rows, has_started=has_started)
        position["statistics"] = self._policy_wrappers.get_state(has_started=has_started)
        if self._streams:
            position["streams"] = self._streams.get_state(), self._steps_to_watch
        if self._has_state:
            with contextlib.suppress(NotImplementedError if has_started else Exception):
                position["snapshot"] = self._env.snapshot()
                if self._wrapped:
                    position["wrapped"] = [env.snapshot() for env in self._wrapped]
        return position

    @conforming
    def get_state(self) -> Nest:
        current = self._current_time_step
        with rows_together() as rows:
            state: dict[str, Nest] = self._position(rows) | {"time_step": tuple(current or ())}
        state |= {"is_lost": bool(self._lost), "is_anchored": self._is_anchored}
        if self._scores:
            state["scores"] = self._scores.get_state()
        if self._anchor is not None and not self._lost:
            state["anchor"] = self._anchor
            with contextlib.suppress(NotImplementedError):
                state["played"] = self._log.saved(current)
        doubts = list(map(shown, state["attributes"]["unsaved"]))
        if not (self._lost or self._needs_no_replay(state) or "played" in state):
            doubts.append("the episode")
        return state | {"doubts": tuple(doubts)}

    def _needs_no_replay(self, state: Nest) -> bool:
        """Whether the position alone restores the episode, with no replay from an anchor."""
        has_snapshot = "snapshot" in state or not state["time_step"]
        is_whole = self._has_state and self._is_all_plain_data(state["attributes"])
        return has_snapshot and (is_whole or "anchor" not in state)

    def restore(self, snapshot: Nest) -> None:
        """Restores a snapshot of this wrapper, or one of the environment that it wraps."""
        if isinstance(state := snapshot["state"], dict) and {"seed", "episode"} <= state.keys():
            self.set_state(state)
        else:
            self._env.restore(snapshot)

    def set_state(self, state: Nest) -> None:
        with rows_together() as rows:
            self._attributes.introduce(state["attributes"], rows)
            rows.restorers.append(self._restore(state, rows))

    def _restore(self, state: Nest, rows: Rows) -> Iterator[None]:
        """Restores this row in three phases, and waits for the other rows at each `yield`.

        A replay changes objects that rows share, so all rows replay before any sets its attributes.
        """
        self._lost, self._is_anchored = None, state.get("is_anchored", self._is_anchored)
        needs_no_replay, has_replayed, lost = self._needs_no_replay(state), False, Warned()
        if state["is_lost"]:
            lost = [(InexactWarning, f"{_TRUNCATED} It was lost already.")]
        elif not (needs_no_replay or "played" in state):
            lost = [(LostStateWarning, _TOO_LONG)]
        with self._recording_failure(state, Warned() if needs_no_replay else lost):
            self._anchor = state.get("anchor")
            self._log.give_up()
            if "played" in state:
                self._play_from_anchor(state["played"], rows)
                has_replayed = not needs_no_replay
        found = Warned()
        if needs_no_replay and not lost:
            with self._recording_failure(state, lost):
                found += [(InexactWarning, _DOES_NOT_REPEAT)] * self._restore_episode(state, rows)
        yield
        self._restore_seeding(state)
        if self._scores:
            self._scores.set_state(state.get("scores"))
        failures = self._set_attributes(state, rows, reuses=has_replayed)
        found += [(LostStateWarning, failure) for failure in failures]
        yield
        found += self._attributes.differences(state["attributes"], rows, has_replayed=not lost)
        if lost:
            self._lost = TimeStep(*state["time_step"])
            self._reseed(seed_from(self._lost))  # Avoid repeating the run's first episodes.
        exactness.repeat(found + lost)

    @contextlib.contextmanager
    def _recording_failure(self, state: Nest, lost: Warned) -> Iterator[None]:
        """Adds any error to `lost`: a replay runs the user's code, which may raise anything."""
        try:
            yield
        except Exception as error:
            if not state["time_step"]:
                raise
            self._log.give_up()
            lost.append((ChangeWarning, f"{_TRUNCATED} {error}"))

    def _restore_seeding(self, position: Nest) -> None:
        self._seed, self._episode = int(position["seed"]), int(position["episode"])
        self._streams = None
        if "streams" in position:
            state, self._steps_to_watch = position["streams"]
            self._streams = OwnGlobalGenerators(*state)

    def _set_attributes(self, position: Nest, rows: Rows, *, reuses: bool = False) -> list[str]:
        failures = self._attributes.set_state(position["attributes"], rows, reuses=reuses)
        self._policy_wrappers.restore_declared(position["statistics"])
        return failures

    def _restore_snapshots(self, position: Nest) -> None:
        if "wrapped" in position:
            for env, snapshot in zip(self._wrapped[::-1], position["wrapped"][::-1], strict=True):
                env.restore(snapshot)
        if "snapshot" in position:
            self._env.restore(position["snapshot"])

    def _play_from_anchor(self, played: Nest, rows: Rows) -> None:
        anchor = self._anchor
        self._restore_seeding(anchor)
        self._restore_snapshots(anchor)
        self._set_attributes(anchor, rows)
        self._save_anchor()  # The same anchor, but with its objects' ids in this process.
        self._anchor_due = 0.0
        play_again(played, self._start_episode, self._logged_step)

    def _restore_episode(self, state: Nest, rows: Rows) -> bool:
        """Restores the snapshots. Returns whether the episode plays differently each time."""
        self._restore_snapshots(state)
        if self._stepper is None or self._stepper.strayed_to is None or self._anchor is not None:
            return False
        # Skip the test if an earlier row shares state: only that row could reset it between plays.
        if state["attributes"]["shared"]:
            return False
        results = []
        for _ in range(2):
            self._set_attributes(state, rows)
            with OwnGlobalGenerators(self._seed):
                self._restore_snapshots(state)
            results.append(self._stepper.strayed_to)
        return not nest.equal(*results)


def _has_state(env: PyEnvironment) -> bool:
    try:
        env.get_state()
    except NotImplementedError:
        return False
    except (AttributeError, ValueError):  # It has a state, but not before its first reset.
        pass
    return True
