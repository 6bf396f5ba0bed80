"""Turns samples into rows, and rows into a Markdown table and JSON."""

import json
import math
import os
import platform
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from .case import Case, Contender, Sample
from .runner import Series

_INSTALLED_BESIDE_US = "Gymnasium", "TF-Agents"
_LEVEL = 1.1
"""A smaller lead is within the noise."""


@dataclass(frozen=True)
class Row:
    """A contender at its best thread setting.

    Attributes:
      rate: The median of the work done per second.
      spread: The range of the rates, as a share of the median.
      seconds: The median time of one run.
      compile_seconds: How much longer than that the first call took.
      ratio: The rate of the case's first contender divided by this one's.
      samples: Every sample by thread setting, the slower settings included.
    """

    case: str
    title: str
    contender: str
    unit: str
    threads: int
    rate: float
    spread: float
    seconds: float
    compile_seconds: float | None
    ratio: float | None
    target: str
    met: bool | None
    notes: dict[str, float]
    samples: dict[int, list[Sample]]
    pins: list[str]
    is_contest: bool = True

    @property
    def is_peer(self) -> bool:
        return bool(self.pins) or self.contender.startswith(_INSTALLED_BESIDE_US)

    @property
    def is_bare(self) -> bool:
        return self.contender.startswith("Bare")


def summarise(case: Case, results: Sequence[Series], *, judge: bool) -> list[Row]:
    """Gives a row per contender. Targets get a verdict only if `judge` is set."""
    rows: list[Row] = []
    for contender in case.contenders.values():
        settings = [series for series in results if series.contender is contender]
        best = max(settings, key=lambda series: series.rate)
        rates = [sample.rate for sample in best.samples]
        ratio = rows[0].rate / best.rate if rows else None
        target, met = _verdict(contender, ratio)
        first, peer = best.first_call, contender.peer
        rows.append(
            Row(
                case=case.name,
                title=case.title,
                contender=contender.name,
                unit=case.unit,
                threads=best.threads,
                rate=best.rate,
                spread=(max(rates) - min(rates)) / best.rate,
                seconds=best.seconds,
                compile_seconds=max(0, first.seconds - best.seconds) if first else None,
                ratio=ratio,
                target=target,
                met=met if judge else None,
                notes={
                    key: statistics.median(s.notes[key] for s in best.samples)
                    for key in best.samples[0].notes
                },
                samples={series.threads: series.samples for series in settings},
                pins=peer.requirements.read_text().split() if peer else [],
                is_contest=case.is_contest,
            )
        )
    return rows


def _verdict(contender: Contender, ratio: float | None) -> tuple[str, bool | None]:
    low, high = contender.at_least, contender.at_most
    bounds = [f"{sign} {x:g}" for sign, x in (("≥", low), ("≤", high)) if x]
    if ratio is None or not bounds:
        return "", None
    return ", ".join(bounds), (low or 0) <= ratio <= (high or math.inf)


def markdown_table(records: Sequence[dict[str, str]]) -> str:
    """Lays out records that share their keys, aligned to read well as plain text."""
    lines = [list(records[0]), *(list(record.values()) for record in records)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def by_case(rows: Iterable[Row]) -> dict[str, list[Row]]:
    cases: dict[str, list[Row]] = {}
    for row in rows:
        cases.setdefault(row.case, []).append(row)
    return cases


def to_markdown(rows: Iterable[Row], machine: dict[str, str]) -> str:
    cases = by_case(rows).values()
    winners = [_winner(case) for case in cases if case[0].is_contest]
    details = [_cells(row) for case in cases for row in case]
    tables = "\n\n".join(markdown_table(records) for records in (winners, details) if records)
    setting = ", ".join(f"{key} {value}" for key, value in machine.items())
    return (
        f"{tables}\n\nRate and time are medians at the best thread setting. Spread is "
        "the range over the median.\nCompile is the first call's extra time. Ratio is "
        f"the case's first rate over the row's.\nMeasured on: {setting}."
    )


def to_json(rows: Iterable[Row], machine: dict[str, str]) -> str:
    return json.dumps({"machine": machine, "rows": [asdict(row) for row in rows]}, indent=2)


def merge(paths: Sequence[Path]) -> tuple[list[Row], dict[str, str]]:
    """The rows and machine of `to_json` files. A case comes whole from the last that has it."""
    cases: dict[str, list[Row]] = {}
    machine: dict[str, str] = {}
    for path in paths:
        try:
            results = json.loads(path.read_text())
            cases |= by_case(map(_read_row, results["rows"]))
            measured_on = results["machine"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ValueError(f"cannot read results from {path}: {error!r}") from error
        if machine and measured_on != machine:
            raise ValueError(f"{path} was measured on {measured_on}, but {paths[0]} on {machine}")
        machine = measured_on
    return [row for case in cases.values() for row in case], machine


def _read_row(fields: dict[str, Any]) -> Row:
    samples = {int(n): [Sample(**s) for s in taken] for n, taken in fields.pop("samples").items()}
    return Row(**fields, samples=samples)


def _winner(case: Sequence[Row]) -> dict[str, str]:
    """The first contender against the fastest peer; without one, against the next that competes."""
    first, *others = case
    peers = sorted((row for row in others if row.is_peer), key=lambda row: -row.rate)
    rival = (peers or sorted(others, key=lambda row: row.is_bare))[0]
    winner, loser = (first, rival) if first.rate >= rival.rate else (rival, first)
    bare = next((row for row in others if row.is_bare), None)
    lead = winner.rate / loser.rate
    missed = [f"{x.contender} {_target(x)}" for x in others if x.met is False and x is not rival]
    return {
        "Case": first.case,
        "Work": first.title,
        "Winner": f"**{winner.contender}**" if lead >= _LEVEL else f"level: {winner.contender}",
        "By": f"**{lead:.2f}×**" if lead >= _LEVEL else f"{lead:.2f}×",
        "Over": loser.contender,
        "Of the bare rate": f"{first.rate / bare.rate:.0%}" if bare else "",
        "Target": "; ".join(filter(None, [_target(rival), *missed])),
    }


def _target(row: Row) -> str:
    return row.target + {True: ": met", False: ": MISSED", None: ""}[row.met]


def _cells(row: Row) -> dict[str, str]:
    compiling = row.compile_seconds
    return {
        "Case": row.case if row.ratio is None else "",
        "Contender": row.contender,
        "Threads": str(row.threads),
        "Rate": f"{rounded(row.rate)} {row.unit}/s",
        "Spread": f"{row.spread:.0%}",
        "Time": f"{rounded(row.seconds * 1000)} ms",
        "Compile": "" if compiling is None else f"{compiling:.2f} s",
        "Ratio": "" if row.ratio is None else f"{row.ratio:.2f}",
        "Target": _target(row),
        "Notes": ", ".join(f"{key} {value:.4g}" for key, value in row.notes.items()),
    }


def rounded(value: float) -> str:
    """Three significant digits, with millions as M."""
    if value >= 1e6:
        return f"{rounded(value / 1e6)} M"
    return f"{float(f'{value:.3g}'):,g}"


def this_machine() -> dict[str, str]:
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": str(os.cpu_count()),
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in ("tensorflow", "gymnasium")},
    }
