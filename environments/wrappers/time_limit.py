"""Ending episodes before the inner environment does."""

from typing import Any

import numpy as np

from ..._runtime import checked_count, configurable
from ...specs import Leaf, Nest, conforming
from ...trajectories import StepType, TimeStep
from .._core.rows import choose, some
from .row_wrapper import RowWrapper


class EndingWrapper(RowWrapper):
    """A wrapper that may report LAST by itself, and then resets that row on its next step."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._require_of_batch(self._env.can_reset_rows, "reset one row")

    @conforming
    def _move(self, action: Nest, rows: Leaf) -> TimeStep:
        if not self._outer:  # After LAST, `step` has called `reset` instead.
            return self._env.step(action)
        ended = rows & self.current_time_step().is_last() & ~self._env.current_time_step().is_last()
        if not some(ended):
            return super()._move(action, rows)
        if some(rows & ~ended):
            # A batch that cannot leave rows out gives the ended ones a step that nobody sees.
            super()._move(action, rows & ~ended if self._env.can_step_rows else rows)
        return self._env.reset_rows(ended)


@configurable
class TimeLimit(EndingWrapper):
    """Truncates an episode after `duration` steps.

    The last step keeps its discount, so an episode that terminates right then still terminates.
    `handle_auto_reset` makes no difference.
    """

    def __init__(self, env: Any, duration: int, handle_auto_reset: bool = True) -> None:
        self._duration = checked_count("duration", duration)
        super().__init__(env)
        self._memory = np.zeros(self._outer, np.int64)[()]  # The episode's steps so far.

    @property
    def duration(self) -> int:
        """The most steps that an episode can have."""
        return self._duration

    @conforming
    def _observe(self, time_step: TimeStep, rows: Leaf) -> TimeStep:
        self._memory = (self._memory + rows) * ~(rows & time_step.is_first())
        is_due = self._memory >= self._duration
        if not some(is_due):
            return time_step
        return time_step._replace(step_type=choose(is_due, StepType.LAST, time_step.step_type))
