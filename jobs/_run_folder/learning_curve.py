"""Plots a run's learning curve."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..._runtime.files import atomic_write


def draw_learning_curve(log: Sequence[Mapping[str, float | None]], title: str, path: Path) -> None:
    """Saves a PNG of the returns in a run's log against its environment steps."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    for name, label, style in [
        ("mean_return", "training (latest episodes)", "-"),
        ("eval_mean_return", "evaluation", "o-"),
    ]:
        points = [(line["env_steps"], line[name]) for line in log if line.get(name) is not None]
        axes.plot(*np.array(points, float).reshape(-1, 2).T, style, label=label, markersize=4)
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="environment steps", ylabel="mean return", xlim=(0, None))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    with atomic_write(path) as file:
        figure.savefig(file, format="png")
