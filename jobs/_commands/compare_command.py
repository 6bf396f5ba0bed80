"""Compares runs, grouped by their settings.

Usage: drivetrain compare DIR... [FLAG]...

Each DIR is a run, or a folder with runs at any depth. Runs that differ only in their seed form a
group, whose score is the interquartile mean of their final evaluations.
"""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path

from absl.flags import DEFINE_bool, DEFINE_string, FlagValues

from ..._runtime.output import printable
from .._comparison import groups, plot, report
from ..errors import JobError
from . import console


def define_flags(flags: FlagValues) -> None:
    """Adds this command's flags."""
    DEFINE_bool("json", False, "Print the comparison as JSON.", flags)
    DEFINE_string("plot", None, "Also draw the curves, to a .png, .svg or .pdf file.", flags)


def run(arguments: list[str], flags: FlagValues) -> None:
    """Prints a line for each group."""
    if not arguments:
        raise JobError("compare takes runs, or folders of runs; got none.")
    if flags.plot:
        plot.check_destination(Path(flags.plot))
    console.announce("Comparing runs", flags)
    found, left_out = read([Path(argument) for argument in arguments])
    if flags.json:
        print(json.dumps(report.as_dict(found, left_out), allow_nan=False, ensure_ascii=False))
    else:
        print(report.as_table(found))
    if flags.plot:
        plot.draw(found, Path(flags.plot))


def read(folders: Sequence[Path]) -> tuple[list[groups.Group], dict[Path, str]]:
    """The groups of finished runs, and why each other run is left out. Warns of each one."""
    runs, left_out = groups.read_runs(folders)
    for path, cause in left_out.items():
        warnings.warn(printable(f"Leaving out {path}: {cause}"), stacklevel=2)
    if not runs:
        raise JobError(f"There is no finished run in {', '.join(map(str, folders))}.")
    return groups.grouped(runs), left_out
