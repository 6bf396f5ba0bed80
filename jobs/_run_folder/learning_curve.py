"""Plots a run's learning curve."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..._runtime.files import atomic_write


def draw_learning_curve(log: Sequence[Mapping[str, float | None]], title: str, path: Path) -> None:
    """Saves a PNG of the returns in a run's log, or failing those its losses, against its steps."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    is_offline = bool(log) and "mean_return" not in log[0]
    has_returns = not is_offline or any("eval_mean_return" in line for line in log)
    curves = [("mean_return", "training (latest episodes)", "-")] * (not is_offline)
    curves.append(("eval_mean_return", "evaluation", "o-"))
    if not has_returns:
        names = sorted({x.removeprefix("eval_") for y in log for x in y if x.startswith("eval_")})
        curves = [(x, x, "-") for x in names] + [(f"eval_{x}", f"held-out {x}", "o") for x in names]
    for name, label, style in curves:
        points = [(line["env_steps"], line[name]) for line in log if line.get(name) is not None]
        axes.plot(*np.array(points, float).reshape(-1, 2).T, style, label=label, markersize=4)
    axes.set_title(title, parse_math=False)
    axes.set(
        xlabel=f"{'gradient' if is_offline else 'environment'} steps",
        ylabel="mean return" if has_returns else "loss",
        xlim=(0, None),
    )
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    if curves:
        axes.legend(frameon=False)
    with atomic_write(path) as file:
        figure.savefig(file, format="png")
