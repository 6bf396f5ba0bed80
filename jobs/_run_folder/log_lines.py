"""What a line of a run's log says about an evaluation: its score and its figures."""

import math
from collections.abc import Mapping
from typing import Any

from ..._runtime.output import printable


def score_of(line: Mapping[str, Any]) -> float:
    """What ranks the agents of a run; NaN for a line without an evaluation.

    Without an environment it is minus the held-out "loss". If there is none, all rank alike.
    """
    if "eval_mean_return" in line:
        return math.nan if (score := line["eval_mean_return"]) is None else float(score)
    if "mean_return" in line or not figures_in(line):
        return math.nan
    return math.nan if (loss := line.get("eval_loss", 0)) is None else -float(loss)


def figures_in(line: Mapping[str, Any], prefix: str = "eval_") -> dict[str, Any]:
    """An evaluation's metrics from the environment's infos; or without one, its held-out losses."""
    if f"{prefix}mean_return" not in line:
        return {name: value for name, value in line.items() if name.startswith(prefix)}
    names = (x for x in line if x.startswith(f"{prefix}info_") or x == f"{prefix}success_rate")
    return {name: line[name] for name in names}


def figure_title(name: str) -> str:
    """What people call a figure: its key."""
    return printable(name.removeprefix("eval_").removeprefix("info_"))


def figure_text(value: float | None) -> str:
    """A figure for people; a dash if no episode had it."""
    return "-" if value is None or math.isnan(value) else f"{value:,.5g}"


def describe_figures(figures: Mapping[str, float | None]) -> str:
    """Such as "profit 1,200, success_rate 0.9"."""
    return ", ".join(f"{figure_title(name)} {figure_text(x)}" for name, x in figures.items())
