"""Shows how far a job is: a bar on a terminal or in a notebook, and plain lines elsewhere."""

import collections
import contextlib
import math
import sys
import time
from collections.abc import Mapping
from typing import Self

from rich import progress as bars
from rich.console import Console

from ..._runtime.output import forgiving_output, printable

_LABELS = {"mean_return": "return", "eval_mean_return": "evaluation"}
_PLAIN_LINES = 10
_REDRAWS_PER_SECOND = 4
_NOTEBOOK_CELLS = 20
_RATE_SECONDS, _RATE_SHARE = 60, 0.1
"""The rate looks back this long, and over this share of the steps, so no one pause decides it."""


class Progress:
    """A display of `total` steps on standard output. Use it as a context manager.

    The steps that were `done` before it started do not count towards the rate.
    """

    def __init__(self, title: str, total: int, unit: str = "steps", done: int = 0) -> None:
        title = printable(title)
        self._title, self._total, self._unit, self._done = title, total, unit, done
        self._latest: dict[str, float] = {}
        self._start = time.perf_counter()
        self._recent = collections.deque([(self._start, done)])
        self._lines = 0
        self._bar: bars.Progress | None = None
        self._closing = contextlib.ExitStack()
        console = Console()
        self._in_notebook = console.is_jupyter  # Rich's own bar would need ipywidgets there.
        self._line, self._drawn_at = "", -math.inf
        if not self._in_notebook and sys.stdout is not None and sys.stdout.isatty():
            self._bar = bars.Progress(
                bars.TextColumn("{task.description}", markup=False),
                bars.BarColumn(bar_width=None),
                bars.TaskProgressColumn(),
                bars.TextColumn("{task.fields[status]}", markup=False),
                console=console,
                refresh_per_second=_REDRAWS_PER_SECOND,
            )
            self._task = self._bar.add_task(title, total=total, completed=done, status="")

    def __enter__(self) -> Self:
        self._closing.enter_context(forgiving_output())
        if self._bar is not None:
            self._closing.enter_context(self._bar)
        elif self._in_notebook:
            self._set_line(self._done, "")
            self._closing.callback(lambda: print(f"\r{self._line}", flush=True))
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    def update(self, steps: int, metrics: Mapping[str, float]) -> None:
        """Moves to `steps`, and shows the pace and the latest returns among `metrics`."""
        for name, label in _LABELS.items():
            if math.isfinite(metrics.get(name, math.nan)):
                self._latest[label] = metrics[name]
        returns = [f"{label} {value:,.4g}" for label, value in self._latest.items()]
        status = "  ".join([*self._pace(steps), *returns])
        if self._bar is not None:
            self._bar.update(self._task, completed=steps, status=status)
        elif self._in_notebook:
            self._set_line(steps, status)
        elif (lines := steps * _PLAIN_LINES // self._total) > self._lines:
            self._lines = lines
            print(f"{self._title}  {steps:,}/{self._total:,} {self._unit}  {status}", flush=True)

    def _pace(self, steps: int) -> list[str]:
        """The recent rate and the time left or, at the end, the mean rate and the time taken."""
        now, recent = time.perf_counter(), self._recent
        recent.append((now, steps))
        while len(recent) > 2:
            (_, oldest_steps), (next_time, next_steps) = recent[0], recent[1]
            includes_compiling = oldest_steps == self._done
            rest_is_enough = (
                now - next_time > _RATE_SECONDS and steps - next_steps >= _RATE_SHARE * self._total
            )
            if not (includes_compiling or rest_is_enough):
                break
            recent.popleft()
        then, before = recent[0] if steps < self._total else (self._start, self._done)
        if steps <= before or now <= then:
            return []
        rate, left = (steps - before) / (now - then), self._total - steps
        figure = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
        clock = f"{_clock(left / rate)} left" if left > 0 else f"took {_clock(now - self._start)}"
        return [f"{figure} {self._unit}/s", clock]

    def _set_line(self, steps: int, status: str) -> None:
        """Redraws a notebook's line. Only the text after the last carriage return shows there."""
        share = min(1, steps / self._total)
        cells = ("█" * int(share * _NOTEBOOK_CELLS)).ljust(_NOTEBOOK_CELLS, "░")
        self._line = f"{self._title}  {cells} {share:4.0%}  {status}".ljust(len(self._line))
        if (now := time.perf_counter()) - self._drawn_at >= 1 / _REDRAWS_PER_SECOND:
            self._drawn_at = now
            print(f"\r{self._line}", end="", flush=True)


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
