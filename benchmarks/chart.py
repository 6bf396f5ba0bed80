"""Draws the table as one picture."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .report import Row, by_case, rounded

COLOURS = {"Drivetrain": "#1f6fb2", "Peer": "#e08a2e", "Bare environment or baseline": "#9aa0a6"}


def draw(rows: Sequence[Row], path: Path) -> None:
    """Saves a panel for each case: a bar for each median, and a line over its samples' range."""
    cases = by_case(rows)
    heights = [len(case) + 1 for case in cases.values()]
    figure = Figure((9, 0.8 + 0.27 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(cases), squeeze=False, height_ratios=heights)[:, 0]
    for panel, (name, case) in zip(panels, cases.items(), strict=True):
        names = [row.contender for row in case]
        panel.barh(names, [row.rate for row in case], color=[_colour(row) for row in case])
        for place, row in enumerate(case):
            rates = [sample.rate for sample in row.samples[row.threads]]
            panel.hlines(place, min(rates), max(rates), color="black", linewidth=1)
            panel.text(max(rates), place, f"  {rounded(row.rate)}", va="center", size=9)
        panel.set_title(f"{name}, {case[0].unit} per second", loc="left", size=10, weight="bold")
        panel.set_xticks([])
        panel.margins(x=0.12)
        panel.invert_yaxis()
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    legend = [Patch(color=colour, label=label) for label, colour in COLOURS.items()]
    figure.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def _colour(row: Row) -> str:
    ours, peer, other = COLOURS.values()
    if row.is_peer:
        return peer
    return ours if row.ratio is None or row.contender.startswith("Drivetrain") else other
