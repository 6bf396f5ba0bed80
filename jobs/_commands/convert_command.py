"""Converts between a recording and a local RLDS or Minari dataset.

Usage: drivetrain convert SOURCE TARGET [FLAG]...

One of the two is a recording's folder, and the other is rlds:FOLDER or minari:DATASET_ID.
No field or step is left out unless a flag says so. Nothing is downloaded or overwritten.
"""

import os
from typing import Any

from absl.flags import DEFINE_bool, DEFINE_float, DEFINE_list, DEFINE_string, FlagValues
from gymnasium.error import Error as GymnasiumError

from ...interop.minari_export import export_to_minari
from ...interop.minari_import import import_from_minari
from ...interop.rlds import export_to_rlds, import_from_rlds
from ...recordings.recording import Recording
from ..errors import JobError, blamed_on
from . import console

_IMPORT_FLAGS = "drop", "keep_last_action", "drop_last_action"
# The flags of each conversion, by the kinds of its source and target.
_FLAGS = {
    ("rlds", "recording"): ("split", "keep_text", "missing_reward", *_IMPORT_FLAGS),
    ("minari", "recording"): _IMPORT_FLAGS,
    ("recording", "rlds"): (),
    ("recording", "minari"): ("env",),
}


def define_flags(flags: FlagValues) -> None:
    """Adds this command's flags."""
    DEFINE_string("split", None, "From RLDS: such as train, train[:100] or train+test.", flags)
    DEFINE_bool("keep_text", False, "From RLDS: keep text in observations and actions.", flags)
    summary = "From RLDS: the reward of every step, if the dataset has none."
    DEFINE_float("missing_reward", None, summary, flag_values=flags)
    DEFINE_list("drop", [], "From either: fields to leave out, with commas between.", flags)
    summary = "From either: keep an action that no observation follows, by repeating the last."
    DEFINE_bool("keep_last_action", False, summary, flags)
    DEFINE_bool("drop_last_action", False, "From either: leave such an action out.", flags)
    DEFINE_string("env", None, "To Minari: the Gymnasium id, which gives the spaces.", flags)


def run(arguments: list[str], flags: FlagValues) -> None:
    """Imports or exports a dataset, and prints the numbers of episodes and steps."""
    if len(arguments) != 2:
        raise JobError(f"convert takes a source and a target; got {arguments or 'none'}.")
    (source_kind, source), (target_kind, target) = map(_kind_and_name, arguments)
    if (names := _FLAGS.get((source_kind, target_kind))) is None:
        raise JobError(
            "One of the source and the target must be a recording's folder, and the other "
            f"rlds:FOLDER or minari:DATASET_ID; got {arguments}."
        )
    for name in sorted(set[str]().union(*_FLAGS.values()) - set(names)):
        if flags[name].present:
            raise JobError(f"--{name} does not apply from {source_kind} to {target_kind}.")
    options: dict[str, Any] = {name: flags[name].value for name in names}
    console.announce(f"Converting {arguments[0]}", flags)
    with blamed_on("Cannot convert"):
        if source_kind == "rlds":
            recording = import_from_rlds(source, target, **options)
        elif source_kind == "minari":
            recording = import_from_minari(source, target, **options)
        elif target_kind == "rlds":
            export_to_rlds(recording := Recording(source, named_tuples=()), target)
        else:
            try:
                export_to_minari(recording := Recording(source, named_tuples=()), target, **options)
            except GymnasiumError as error:
                raise JobError(f"Cannot make --env {flags.env}: {error}") from None
    counts = f"episodes: {recording.num_episodes:,}, steps: {recording.num_steps:,}"
    print(f"Wrote {arguments[1]} ({counts})")


def _kind_and_name(argument: str) -> tuple[str, str]:
    kind, colon, name = argument.partition(":")
    if not colon or kind not in ("rlds", "minari"):
        return "recording", argument
    if not name:
        raise JobError(
            f"{argument} needs a {'folder' if kind == 'rlds' else 'dataset id'} after it."
        )
    # A shell leaves the ~ of rlds:~/data as it is. `Path.expanduser` raises on an unknown ~name.
    return kind, os.path.expanduser(name) if kind == "rlds" else name  # noqa: PTH111
