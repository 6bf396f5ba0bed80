"""Says how groups of runs scored: in a table for people, and in a dict for programs."""

import ast
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._runtime.output import printable
from .._run_folder.log_lines import figure_text, figure_title, figures_in
from .groups import Group
from .statistics import interquartile_mean, interval

_FEW_RUNS = 10
_MAX_TABLE_WIDTH = 120
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


def as_dict(groups: Sequence[Group], left_out: Mapping[Path, str]) -> dict[str, Any]:
    """Plain data, in which settings have their full gin names."""
    return {
        "groups": [_summary(group) for group in groups],
        "left_out": [{"path": str(path), "cause": cause} for path, cause in left_out.items()],
    }


def _summary(group: Group) -> dict[str, Any]:
    scores = np.array([run.score for run in group.runs], np.float64)
    ends = [math.nan] * 3  # Runs without an environment have no returns.
    if np.isfinite(scores).all():
        ends = [float(interquartile_mean(scores)), *interval(scores, interquartile_mean).tolist()]
    iqm, low, high = map(_or_none, ends)
    runs = [
        {
            "path": str(x.path),
            "seed": x.seed,
            "env_steps": x.env_steps,
            "eval_mean_return": _or_none(x.score),
        }
        for x in sorted(group.runs, key=lambda run: run.seed)
    ]
    estimate = {"iqm": iqm, "ci95_low": low, "ci95_high": high}
    figures = {"figures": found} if (found := _figures(group)) else {}
    return {"settings": group.settings, **estimate, **figures, "runs": runs}


def _or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _figures(group: Group) -> dict[str, float | None]:
    """The mean of each figure of the last evaluations, if all the group's runs have that one."""
    finals = [figures_in(run.log[-1]) for run in group.runs]
    columns = {name: [final.get(name) for final in finals] for final in finals for name in final}
    return {name: None if None in x else float(np.mean(x)) for name, x in columns.items()}  # type: ignore[arg-type]


def as_table(groups: Sequence[Group]) -> str:
    """A table with a line for each group. A wide table is transposed if that narrows it."""
    settings = short_settings(groups)
    summaries = [_summary(group) for group in groups]
    names = list(dict.fromkeys(name for x in summaries for name in x.get("figures", ())))
    titles = "runs", "mean steps", "return (IQM)", "95% interval", *map(figure_title, names)
    rows = [[*settings[0], *titles, "folder"]]
    for group, texts, summary in zip(groups, settings, summaries, strict=True):
        low, high = summary["ci95_low"], summary["ci95_high"]
        steps = np.mean([run.env_steps for run in group.runs])
        figures = [str(len(group.runs)), f"{steps:,.0f}", figure_text(summary["iqm"])]
        figures.append("-" if low is None else f"{low:,.5g} to {high:,.5g}")
        figures += [figure_text(summary.get("figures", {}).get(name)) for name in names]
        rows.append([*(text or "-" for text in texts.values()), *figures, _folder(group)])
    layouts = _lines(rows), _lines(list(zip(*rows, strict=True)))
    lines = min(layouts, key=lambda lines: max(_MAX_TABLE_WIDTH, *map(len, lines)))
    if any(1 < len(group.runs) < _FEW_RUNS for group in groups):
        lines.append(f"With fewer than about {_FEW_RUNS} runs, an interval tends to be too narrow.")
    return "\n".join(lines)


def _lines(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _folder(group: Group) -> str:
    """The innermost folder that holds all the group's runs, going by their paths as given."""
    paths = [run.path for run in group.runs]
    shared = (x for x in (paths[0], *paths[0].parents) if all(y.is_relative_to(x) for y in paths))
    return printable(str(next(shared, "-")))


def short_settings(groups: Sequence[Group]) -> list[dict[str, str | None]]:
    """Each group's settings, under the shortest unambiguous names and without gin's syntax."""
    endings = {name: _endings(name) for name in groups[0].settings}
    names = []
    for name, own in endings.items():
        # Keep the class name if a group lacks the setting: its agent may have its own `gamma`.
        is_lacking = any(group.settings[name] is None for group in groups)
        clear = [x for x in own[is_lacking:] if sum(x in some for some in endings.values()) == 1]
        names.append(clear[0] if clear else own[-1])
    return [dict(zip(names, map(_plain, x.settings.values()), strict=True)) for x in groups]


def _plain(text: str | None) -> str | None:
    """A setting's text without `@` and `drivetrain.`, or without its quotes if it is a string."""
    if not text or re.fullmatch(_QUOTED, text):
        return text and printable(ast.literal_eval(text))
    return re.sub(rf"({_QUOTED})|@|\bdrivetrain\.", lambda found: found[1] or "", text)


def _endings(name: str) -> list[str]:
    """`eval/c`, `eval/b.c` and `eval/a.b.c`, for `eval/a.b.c`."""
    scope, slash, path = name.rpartition("/")
    if path == "gin.macro.value":
        return [f"%{scope}"]
    parts = path.split(".")
    return [scope + slash + ".".join(parts[start:]) for start in reversed(range(len(parts)))]
