"""Plots the learning curves of a comparison."""

import itertools
import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._runtime.files import atomic_write
from ...specs import Array
from ..errors import JobError
from .groups import FinishedRun, Group
from .report import short_settings
from .statistics import interquartile_mean, interval

_PANELS = {"mean_return": "training (latest episodes)", "eval_mean_return": "evaluation"}
_MAX_POINTS = 300
_LEGEND_COLUMNS = 120


def check_destination(path: Path) -> None:
    """Refuses a path that `draw` could not write."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf") or path.is_dir():
        raise JobError(f"--plot takes a .png, .svg or .pdf file, got {path}.")
    if not path.parent.is_dir():
        raise JobError(f"There is no folder {path.parent}.")


def aligned(runs: Sequence[FinishedRun], metric: str) -> tuple[Array, Array]:
    """Common steps `[P]`, and each run's `metric` at those steps, `[N, P]`.

    The steps start once every run has logged the metric, and values between log lines are
    interpolated. A run that has ended keeps its last value, as in the table; dropping it would
    leave only the runs that never met their stopping rule.
    """
    logged = [
        [(line["env_steps"], line[metric]) for line in run.log if line.get(metric) is not None]
        for run in runs
    ]
    curves = [np.array(points, np.float64).T for points in logged if points]
    if not curves:
        return np.zeros(0), np.zeros((0, 0))
    steps = np.unique(np.concatenate([at for at, _ in curves]))
    steps = steps[steps >= max(at[0] for at, _ in curves)]
    if len(steps) > _MAX_POINTS:
        steps = np.linspace(steps[0], steps[-1], _MAX_POINTS)
    return steps, np.array([np.interp(steps, at, values) for at, values in curves])


def draw(groups: Sequence[Group], path: Path) -> None:
    """Saves each group's interquartile mean against environment steps, with its 95% band."""
    from matplotlib import colormaps, ticker
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    labels = list(map(_label, groups, short_settings(groups)))
    columns = max(1, _LEGEND_COLUMNS // (max(map(len, labels)) + 8))
    legend_lines = sum(label.count("\n") + 1 for label in labels) / columns
    figure = Figure(figsize=(10, 4.2 + 0.22 * legend_lines), dpi=120, layout="constrained")
    colours = [colormaps["tab10"](index) for index in range(10)]
    looks = itertools.cycle(itertools.product(["-", "--", ":", "-."], colours))
    styles: list[Any] = [
        dict(zip(("linestyle", "color"), next(looks), strict=True)) for _ in groups
    ]
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    has_returns = any(math.isfinite(run.score) for group in groups for run in group.runs)
    shown = _PANELS if has_returns else {"loss": "training", "eval_loss": "held-out episodes"}
    for axes, (metric, title) in zip(panels, shown.items(), strict=True):
        for group, style in zip(groups, styles, strict=True):
            _draw_curve(axes, *aligned(group.runs, metric), style)
        axes.set(title=title, xlabel="steps")
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    panels[0].set(
        xlim=(0, None),
        ylabel=f"{'return' if has_returns else 'loss'}: interquartile mean, 95% interval",
    )
    handles = [Line2D([], [], **style) for style in styles]
    legend = figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())


def _draw_curve(axes: Any, steps: Array, values: Array, style: dict[str, Any]) -> None:
    """Draws a curve and its band. A dot and a bar mark the end, which may be the only point."""
    if not len(steps):
        return
    low, high = interval(values, interquartile_mean)
    axes.plot(steps, interquartile_mean(values), marker="o", markersize=4, markevery=[-1], **style)
    axes.fill_between(steps, low, high, color=style["color"], alpha=0.2, linewidth=0)
    axes.vlines(steps[-1], low[-1], high[-1], color=style["color"], linewidth=1)


def _label(group: Group, settings: dict[str, str | None]) -> str:
    parts = [f"{name}={text}" for name, text in settings.items() if text]
    parts.append(f"{len(group.runs)} run{'s' * (len(group.runs) > 1)}")
    return textwrap.fill(", ".join(parts), _LEGEND_COLUMNS)
