"""When a driver's `run` stops."""

import math
from typing import NamedTuple, Self


class Budget(NamedTuple):
    """Steps and episodes, summed over rows. Infinity stands for no limit."""

    steps: float
    episodes: float
    is_given: bool

    @classmethod
    def of(cls, max_steps: float | None, max_episodes: float | None) -> Self:
        """From a driver's arguments, in which `None` and 0 mean no limit."""
        for name, limit in ("max_steps", max_steps), ("max_episodes", max_episodes):
            if limit is not None and not limit >= 0:
                raise ValueError(f"{name} must not be negative, got {limit}.")
        return cls(max_steps or math.inf, max_episodes or math.inf, bool(max_steps or max_episodes))

    def for_run(self) -> tuple[float, float]:
        """The steps and the episodes, of which one must have been given."""
        if not self.is_given:
            raise ValueError("run() needs a budget: give the driver max_steps or max_episodes.")
        return self.steps, self.episodes
