"""Settings that change as a job goes on."""

from collections.abc import Callable

from .._runtime import checked_number, configurable
from .._runtime.registration import RemembersArguments

__all__ = ["LinearSchedule", "Schedule"]

Schedule = float | Callable[[float], float]
"""A number, or a function of the progress, which runs from 0 to 1."""


@configurable
class LinearSchedule(RemembersArguments):
    """Goes from `start` to `end` over the first `fraction` of a job, and stays there."""

    def __init__(self, start: float, end: float = 0.0, fraction: float = 1.0) -> None:
        self._start, self._end = checked_number("start", start), checked_number("end", end)
        self._fraction = checked_number("fraction", fraction, 0, 1)

    def __call__(self, progress: float) -> float:
        if progress >= self._fraction:
            return self._end
        return self._start + (self._end - self._start) * progress / self._fraction
