"""A wrapper that counts what its environment does."""

from typing import Any

import numpy as np

from ..._runtime import configurable
from ...specs import Leaf, Nest, conforming
from ...trajectories import TimeStep
from .row_wrapper import RowWrapper


@configurable
class RunStats(RowWrapper):
    """Counts steps, episodes and resets. Around a batch, each count is an array `[B]`."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        names = "episodes", "episode_steps", "total_steps", "resets"
        self._memory = dict.fromkeys(names, np.zeros(self._outer, np.int64)[()])

    @conforming
    def _move(self, action: Nest, rows: Leaf) -> TimeStep:
        was_first = rows & self.current_time_step().is_first()
        time_step = super()._move(action, rows)
        waits = was_first & time_step.is_first()  # `_observe` will take it for another start.
        self._memory["resets"] = self._memory["resets"] - waits
        return time_step

    @conforming
    def _observe(self, time_step: TimeStep, rows: Leaf) -> TimeStep:
        counts, started = self._memory, rows & time_step.is_first()
        stepped = rows & ~started
        self._memory = {
            "episodes": counts["episodes"] + (rows & time_step.is_last()),
            "episode_steps": (counts["episode_steps"] + stepped) * ~started,
            "total_steps": counts["total_steps"] + stepped,
            "resets": counts["resets"] + started,
        }
        return time_step

    def _count(self, name: str) -> Leaf:
        return self._memory[name].copy() if self._outer else int(self._memory[name])

    @property
    def episodes(self) -> Leaf:
        """Those that have reached LAST."""
        return self._count("episodes")

    @property
    def episode_steps(self) -> Leaf:
        """The steps of the latest episode."""
        return self._count("episode_steps")

    @property
    def total_steps(self) -> Leaf:
        """The steps of all episodes."""
        return self._count("total_steps")

    @property
    def resets(self) -> Leaf:
        """The episodes that have started."""
        return self._count("resets")
