"""The Arcade Learning Environment's own vector environment as a batch."""

from typing import Any

import numpy as np

from ...specs import Array
from ...trajectories import TimeStep
from ...trajectories.time_step import restart
from .._core.rows import check_row_mask, choose
from .vector import VectorEnvironment


class AtariEnvironment(VectorEnvironment):
    """It honours `reset_mask`, so time limits work on it."""

    can_reset_rows = True

    def reset_rows(self, rows: Array) -> TimeStep:
        rows = check_row_mask(rows, self._size)
        if rows.all():
            return self.reset()
        time_step = self.current_time_step()
        if rows.any():
            observation, self._info = self._env.reset(options={"reset_mask": rows})
            time_step = choose(rows, restart(self._observation(observation), self._size), time_step)
        self._over, self._current_time_step = self._over & ~rows, time_step
        return time_step

    def render(self, mode: str = "rgb_array") -> Any:
        """The newest frame of each row's observation, since the full screen is not to be had."""
        frames = self.current_time_step().observation[:, -1]
        return frames if frames.ndim == 4 else np.stack([frames] * 3, axis=-1)
