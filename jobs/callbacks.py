"""Callbacks that end a job early.

A callback is called after each evaluation with that log line's dict, and a true result ends the job
as finished. A job calls any `reset` first, and keeps any `get_state` in checkpoints.
"""

import math
from collections.abc import Mapping

from .._runtime import checked_count, checked_number, configurable
from .._runtime.registration import RemembersArguments
from ._run_folder.log_lines import score_of
from .errors import JobError

__all__ = ["StopAtReturn", "StopWithoutImprovement"]


@configurable
class StopAtReturn(RemembersArguments):
    """Ends the job once an evaluation's mean return is at least `threshold`."""

    def __init__(self, threshold: float) -> None:
        self._threshold = checked_number("threshold", threshold)

    def __call__(self, metrics: Mapping[str, float]) -> bool:
        if "eval_mean_return" not in metrics:
            raise JobError("StopAtReturn needs an environment to evaluate in.", "callbacks")
        return metrics["eval_mean_return"] >= self._threshold


@configurable
class StopWithoutImprovement(RemembersArguments):
    """Ends the job once this many `evaluations` in a row have not beaten the best."""

    def __init__(self, evaluations: int) -> None:
        self._evaluations = checked_count("evaluations", evaluations)
        self.reset()

    def reset(self) -> None:
        """Forgets all evaluations."""
        self.set_state((-math.inf, 0))

    def __call__(self, metrics: Mapping[str, float]) -> bool:
        score = score_of(metrics)
        self.set_state((score, 0) if score > self._best else (self._best, self._since_best + 1))
        return self._since_best >= self._evaluations

    def get_state(self) -> tuple[float, int]:
        """The best mean return, and the number of evaluations since."""
        return self._best, self._since_best

    def set_state(self, state: tuple[float, int]) -> None:
        """Continues from a result of `get_state`."""
        self._best, self._since_best = state
