"""How a job's time divides between collecting, learning and waiting."""

import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_WORDS = {"collect": "collecting", "learn": "learning", "wait": "one waiting for the other"}


class Stopwatch:
    """Adds up the seconds of each activity. No two threads time the same one."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(_WORDS, 0.0)

    def timed(self, activity: str, function: Callable[P, T]) -> Callable[P, T]:
        """`function`, with its time counted towards the activity."""

        def call(*arguments: P.args, **keywords: P.kwargs) -> T:
            start = time.perf_counter()
            result = function(*arguments, **keywords)
            self.seconds[activity] += time.perf_counter() - start
            return result

        return call

    def metrics(self) -> dict[str, float]:
        """The seconds of each activity, under their names in the log."""
        return {f"{activity}_seconds": seconds for activity, seconds in self.seconds.items()}

    def summary(self) -> str:
        """A sentence about the times; empty if nothing was timed."""
        parts = [f"{x:,.1f} s {_WORDS[activity]}" for activity, x in self.seconds.items() if x]
        return f"Time: {', '.join(parts)}." if parts else ""
