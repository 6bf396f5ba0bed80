"""Writes a run's policy as a SavedModel and a .tflite file, which run without Drivetrain.

Usage: drivetrain export RUN_DIR [--output_dir D]
"""

import warnings
from pathlib import Path
from typing import Any

from absl.flags import DEFINE_string, FlagValues

from .._run_folder.saved_run import SavedRun
from ..errors import JobError, blamed_on


def define_flags(flags: FlagValues) -> None:
    """Adds this command's flags."""
    summary = "Where to write; by default RUN_DIR/export."
    DEFINE_string("output_dir", None, summary, flags)


def run(arguments: list[str], flags: FlagValues) -> None:
    """Exports the greedy policy of the newest checkpoint."""
    if len(arguments) != 1:
        raise JobError(f"export takes one run's folder; got {arguments or 'none'}.")
    saved = SavedRun(Path(arguments[0]))
    with saved.environment(None, 1, 0) as env:
        policy: Any = saved.agent(env).policy

    from ...policies import export  # Only now: the run's config may have to load TensorFlow first.

    directory = Path(flags.output_dir or Path(arguments[0], "export"))
    paths = directory / export.SAVED_MODEL, directory / export.LITERT
    if taken := [path for path in paths if path.exists()]:
        raise JobError(f"{taken[0]} exists already. Choose another --output_dir.")
    with blamed_on("Cannot export"):
        export.export_policy(policy, directory)
    for name in saved.trained.learners:
        message = f"The export does not hold what the wrapper {name} learned in training."
        warnings.warn(f"{message} Give it observations as that wrapper leaves them.", stacklevel=1)
    print(f"Wrote {paths[0]} and {paths[1]}")
