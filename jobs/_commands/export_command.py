"""Writes a run's policy as a SavedModel and a .tflite file, which run without Drivetrain.

Usage: drivetrain export RUN_DIR [FLAG]...
"""

import warnings
from pathlib import Path
from typing import Any

from absl.flags import DEFINE_string, FlagValues

from ..errors import JobError, blamed_on
from . import console


def define_flags(flags: FlagValues) -> None:
    """Adds this command's flags."""
    summary = "Where to write; by default RUN_DIR/export, or export_best and so on."
    DEFINE_string("output_dir", None, summary, flags)
    console.define_run_flags(flags)
    DEFINE_string("env", None, "Gives the specs, if the run is too old to hold them.", flags)


def run(arguments: list[str], flags: FlagValues) -> None:
    """Exports the greedy policy of a checkpoint."""
    if len(arguments) != 1:
        raise JobError(f"export takes one run's folder; got {arguments or 'none'}.")
    console.announce(f"Exporting {console.policy_of(arguments[0], flags)}", flags)
    with console.opened_run(arguments[0], flags) as saved:
        policy: Any = saved.policy(saved.specs)

    from ...policies import export  # Only now: the run's config may have to load TensorFlow first.

    folder = "export" if flags.checkpoint == "latest" else f"export_{flags.checkpoint}"
    directory = Path(flags.output_dir or Path(arguments[0], folder))
    paths = directory / export.SAVED_MODEL, directory / export.LITERT
    if taken := [path for path in paths if path.exists()]:
        raise JobError(f"{taken[0]} exists already. Choose another --output_dir.")
    with blamed_on("Cannot export"):
        export.export_policy(policy, directory)
    for name in saved.statistics.wrappers:
        message = f"The export does not hold what the wrapper {name} learned in training."
        warnings.warn(f"{message} Give it observations as that wrapper leaves them.", stacklevel=1)
    print(f"Wrote {paths[0]} and {paths[1]}")
