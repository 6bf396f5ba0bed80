"""The Arcade Learning Environment's own vector environment as a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...specs import Array, Nest, conforming, nest
from ...trajectories import TimeStep
from ...trajectories.time_step import restart
from .._core.rows import check_row_mask, choose
from .._core.seeding import seed_from
from .._recovery.action_log import MAX_REPLAY_STEPS
from .vector import AnyVectorEnv, VectorEnvironment

_STEPS_PER_SEED = 10_000  # A seeded reset loads the game anew, which takes as long as 500 steps.


class AtariEnvironment(VectorEnvironment):
    """It honours `reset_mask`, so time limits work on it.

    ALE's batch has no snapshots, but a seeded reset wipes a row's past, sticky actions included. So
    now and then a new game gets a seed, and the state is all that was done since each row's last.
    """

    can_reset_rows = True

    def __init__(self, env: AnyVectorEnv) -> None:
        super().__init__(env)
        self._actions: list[Array] = []
        self._resets: list[tuple[int, Array, int | None]] = []  # When, which rows, with what seed.
        self._time = 0
        self._seeded_at = np.zeros(self._size, np.int64)
        self._next_seed = self._last_seed = int(np.random.default_rng().integers(2**30))

    @conforming
    def _reset(self) -> TimeStep:
        seed, self._next_seed = self._next_seed, None
        return self._restart(np.ones(self._size, bool), seed, None)

    def reset_rows(self, rows: Array) -> TimeStep:
        rows = check_row_mask(rows, self._size)
        if rows.all():
            return self.reset()
        time_step = self.current_time_step()
        if rows.any():
            time_step = self._restart(rows, self._due_seed(rows), time_step)
        self._current_time_step = time_step
        return time_step

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        starting, frames = self._over, self._info["episode_frame_number"]
        time_step = super()._step(action)
        self._actions.append(self._action(action))
        self._time += 1
        if starting.any():
            new_games = starting & (self._info["episode_frame_number"] < frames)  # Not new lives.
            if (seed := self._due_seed(new_games)) is not None:
                time_step = self._restart(new_games, seed, time_step)
        if len(self._actions) > 2 * MAX_REPLAY_STEPS:
            self._forget_before(self._time - MAX_REPLAY_STEPS)
        return time_step

    def seed_rows(self, seeds: Sequence[int | None]) -> None:
        if None in seeds:
            raise ValueError("ALE's batch cannot seed only some rows. Seed a reset of them all.")
        super().seed_rows(seeds)

    def _due_seed(self, rows: Array) -> int | None:
        is_due = (self._seeded_at[rows] <= self._time - _STEPS_PER_SEED).any()
        return seed_from(None, self._last_seed) if is_due else None

    def _restart(self, rows: Array, seed: int | None, others: TimeStep | None) -> TimeStep:
        options = None if rows.all() else {"reset_mask": rows}
        observation, self._info = self._env.reset(seed=seed, options=options)
        self._over = self._over & ~rows
        self._resets.append((self._time, rows.copy(), seed))
        if seed is not None:
            self._seeded_at[rows], self._last_seed = self._time, seed
            self._forget_before(self._seeded_at.min())
        first = restart(self._observation(observation), self._size)
        return first if others is None else choose(rows, first, others)

    def _forget_before(self, time: int) -> None:
        del self._actions[: max(0, len(self._actions) - (self._time - time))]
        self._resets = [reset for reset in self._resets if reset[0] >= time]

    def get_state(self) -> Nest:
        if self._time - self._seeded_at.min() > len(self._actions):
            raise NotImplementedError("A game has gone on for too long to play again.")
        return {
            "actions": np.array(self._actions),
            "resets": self._resets,
            "time": self._time,
            "seeds": (self._seeded_at, self._last_seed, self._next_seed),
            "reached": tuple(self._current_time_step or ()),
        }

    def set_state(self, state: Nest) -> None:
        """Plays all rows from the oldest seed on. What one does before its own does not matter."""
        actions, resets = list(state["actions"]), list(state["resets"])
        self._current_time_step = None
        if resets:
            reached = self._restart(np.ones(self._size, bool), None, None)
            for time, action in enumerate([*actions, None], state["time"] - len(actions)):
                while resets and resets[0][0] == time:
                    _, rows, seed = resets.pop(0)
                    reached = self._restart(rows, seed, reached)
                if action is not None:
                    reached = super()._step(action)
            self._current_time_step = reached
        self._actions, self._resets, self._time = actions, list(state["resets"]), state["time"]
        self._seeded_at, self._last_seed, self._next_seed = state["seeds"]
        if not nest.equal(tuple(self._current_time_step or ()), state["reached"]):
            raise ValueError("Playing the saved games again reached other frames.")

    def render(self, mode: str = "rgb_array") -> Any:
        """The newest frame of each row's observation, since the full screen is not to be had."""
        frames = self.current_time_step().observation[:, -1]
        return frames if frames.ndim == 4 else np.stack([frames] * 3, axis=-1)
