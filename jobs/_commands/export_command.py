"""Writes a run's policy as a SavedModel, .tflite or .onnx file, which run without Drivetrain.

Usage: drivetrain export RUN_DIR [FLAG]...
"""

from pathlib import Path
from typing import Any

import numpy as np
from absl.flags import DEFINE_enum, DEFINE_list, DEFINE_string, FlagValues

from ..._runtime.output import printable
from ...specs import Array
from .._run_folder.saved_run import SavedRun
from ..errors import JobError, blamed_on
from . import console


def define_flags(flags: FlagValues) -> None:
    """Adds this command's flags."""
    summary = "Where to write; by default RUN_DIR/export, or export_best and so on."
    DEFINE_string("output_dir", None, summary, flags)
    summary = "Any of saved_model, tflite and onnx, with commas between; by default the first two."
    DEFINE_list("format", ["saved_model", "tflite"], summary, flags)
    summary = "Whether the export normalises observations as the run's wrapper did."
    DEFINE_enum("statistics", None, ["include", "omit"], summary, flags)
    console.define_run_flags(flags)
    DEFINE_string("env", None, "Gives the specs, if the run is too old to hold them.", flags)


def run(arguments: list[str], flags: FlagValues) -> None:
    """Exports the greedy policy of a checkpoint."""
    if len(arguments) != 1:
        raise JobError(f"export takes one run's folder; got {arguments or 'none'}.")
    console.announce(f"Exporting {console.policy_of(arguments[0], flags)}", flags)
    with console.opened_run(arguments[0], flags) as saved:
        normalization = _normalization(saved, flags.statistics)
        policy: Any = saved.policy(saved.specs)

    # Not earlier: the run's config may have to load TensorFlow.
    from ...policies._keras.formats import FORMATS
    from ...policies.export import export_policy

    if not flags.format or set(flags.format) - FORMATS.keys():
        raise JobError(
            f"--format takes some of {','.join(FORMATS)}; got {','.join(flags.format)!r}."
        )
    folder = "export" if flags.checkpoint == "latest" else f"export_{flags.checkpoint}"
    directory = Path(flags.output_dir or Path(arguments[0], folder))
    paths = [directory / FORMATS[name].file for name in FORMATS if name in flags.format]
    # A folder keeps to one export, or its files could be of different weights.
    if taken := [x for x in (directory / y.file for y in FORMATS.values()) if x.exists()]:
        raise JobError(
            f"{taken[0]} exists already. Choose another --output_dir, or remove it and list "
            "every --format in one command."
        )
    with blamed_on("Cannot export"):
        export_policy(
            policy,
            directory,
            normalization=normalization,
            formats=flags.format,
            separate_mask=saved.adds_mask,
        )
    print(printable(f"Wrote {' and '.join(map(str, paths))}"))


def _normalization(saved: SavedRun, choice: str | None) -> tuple[Array, Array] | None:
    """The mean and standard deviation that normalise observations, pooled over all rows."""
    if choice == "omit" or not saved.learners:
        return None
    names = " and ".join(saved.learners)
    if choice is None:
        raise JobError(
            f"The policy was trained inside {names}, and acts well only on observations as that "
            "leaves them. Pass --statistics include for an export that normalises them itself, or "
            "--statistics omit if you will apply the wrapper."
        )
    if not (moments := saved.moments()):
        raise JobError(f"This checkpoint holds no statistics of {names}. Pass --statistics omit.")
    counts, means, variances = (
        np.array([x[y] for x in moments]) for y in ("count", "mean", "variance")
    )
    mean = np.average(means, axis=0, weights=counts)
    return mean, np.sqrt(np.average(variances + (means - mean) ** 2, axis=0, weights=counts))
