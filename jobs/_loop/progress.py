"""Shows how far a job is: a bar on a terminal, and plain lines elsewhere."""

import contextlib
import math
import sys
from collections.abc import Mapping
from typing import Self

from rich import progress as bars
from rich.console import Console

from ..._runtime.output import forgiving_output

_LABELS = {"mean_return": "return", "eval_mean_return": "evaluation"}
_PLAIN_LINES = 10


class Progress:
    """A display of `total` steps on standard output. Use it as a context manager."""

    def __init__(self, title: str, total: int, unit: str = "steps") -> None:
        self._title, self._total, self._unit = title, total, unit
        self._latest: dict[str, float] = {}
        self._lines = 0
        self._bar: bars.Progress | None = None
        self._closing = contextlib.ExitStack()
        if sys.stdout is not None and sys.stdout.isatty():
            self._bar = bars.Progress(
                bars.TextColumn("{task.description}", markup=False),
                bars.BarColumn(bar_width=None),
                bars.TaskProgressColumn(),
                bars.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
                bars.TextColumn("{task.fields[metrics]}", markup=False),
                console=Console(),
                refresh_per_second=4,
            )
            self._task = self._bar.add_task(title, total=total, metrics="")

    def __enter__(self) -> Self:
        self._closing.enter_context(forgiving_output())
        if self._bar is not None:
            self._closing.enter_context(self._bar)
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    def update(self, steps: int, metrics: Mapping[str, float]) -> None:
        """Moves to `steps`, and shows the latest returns among `metrics`."""
        for name, label in _LABELS.items():
            if math.isfinite(metrics.get(name, math.nan)):
                self._latest[label] = metrics[name]
        text = "".join(f"  {label} {value:,.4g}" for label, value in self._latest.items())
        if self._bar is not None:
            self._bar.update(self._task, completed=steps, metrics=text)
        elif (lines := steps * _PLAIN_LINES // self._total) > self._lines:
            self._lines = lines
            print(f"{self._title}  {steps:,}/{self._total:,} {self._unit}{text}", flush=True)
