"""The `drivetrain` command.

Each command is a module whose docstring is its help, with `define_flags(flags)` and
`run(arguments, flags)`. Commands import TensorFlow only when needed, so that help is quick.
"""

import gc
import inspect
import os
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from absl import flags as absl_flags

from ... import __version__
from ..._runtime.machine import let_gpu_memory_grow, prefer_onednn
from ..._runtime.output import forgiving_output
from ...environments.parallel_py_environment import WorkerError
from ...recordings.errors import RecordingError
from ...specs import SpecError
from .._loop.stop_signals import Stopped
from ..errors import JobError, explanation, one_line, suggestion
from . import (
    check_command,
    collect_command,
    compare_command,
    configs_command,
    convert_command,
    evaluate_command,
    export_command,
    inspect_command,
    train_command,
)

COMMANDS: dict[str, ModuleType] = {
    "train": train_command,
    "compare": compare_command,
    "collect": collect_command,
    "inspect": inspect_command,
    "convert": convert_command,
    "evaluate": evaluate_command,
    "export": export_command,
    "check": check_command,
    "configs": configs_command,
}

_PLAIN_ERRORS = (
    JobError,
    SpecError,
    FloatingPointError,
    RecordingError,
    WorkerError,
    OSError,
    MemoryError,
    ModuleNotFoundError,
)
_COLOURS = re.compile(r"\x1b\[[\d;]*m")  # Gymnasium puts them into its warnings.
_HELP_WORDS = "-h", "--help", "help"


def main() -> NoReturn:
    """Runs the command line of this process, and exits."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    prefer_onednn()
    let_gpu_memory_grow()
    gc.set_threshold(20_000)  # Importing and tracing make many objects, and little garbage.
    sys.path.append(str(Path.cwd()))  # So that `module:Id` and gin's `import` find local files.
    sys.exit(run(sys.argv[1:]))


def run(argv: Sequence[str]) -> int:
    """Runs a command line, given without the program's name, and returns the exit status."""
    with forgiving_output():
        try:
            with warnings.catch_warnings():
                if "--traceback" not in argv:
                    warnings.showwarning = _show_warning
                _dispatch(list(argv))
        except Exception as error:
            line = explanation(error, isinstance(error, (*_PLAIN_ERRORS, Stopped)))
            if line is None or "--traceback" in argv:
                raise
            print(f"drivetrain: {line}", file=sys.stderr)
            return error.exit_status if isinstance(error, Stopped) else 1
        except KeyboardInterrupt:
            print("drivetrain: interrupted.", file=sys.stderr)
            return 130
    return 0


def _show_warning(message: Warning | str, *details: object, **more: object) -> None:
    print(f"drivetrain: warning: {_COLOURS.sub('', str(message))}", file=sys.stderr)


def _dispatch(argv: list[str]) -> None:
    if not argv or argv[0] in _HELP_WORDS:
        print(_overview())
        return
    name = argv[0]
    if name == "--version":
        print(f"drivetrain {__version__}")
        return
    if name not in COMMANDS:
        hint = suggestion(name, COMMANDS) or f" The commands are {', '.join(COMMANDS)}."
        raise JobError(f"There is no command {name!r}.{hint}")
    command, flags = COMMANDS[name], absl_flags.FlagValues()  # type: ignore[no-untyped-call]
    command.define_flags(flags)
    absl_flags.DEFINE_bool("traceback", False, "Show where an error arose.", flag_values=flags)
    if "-h" in argv or "--help" in argv:
        print(_command_help(command, flags))
        return
    try:
        _, *arguments = flags(argv)
    except absl_flags.UnrecognizedFlagError as error:
        hint = suggestion(f"--{error.flagname}", [f"--{flag}" for flag in flags])
        if "gin_param" in flags:
            hint += " Settings without a flag go into --gin_param."
        raise JobError(f"{name} has no flag --{error.flagname}.{hint}") from error
    except absl_flags.Error as error:
        raise JobError(one_line(error)) from error
    command.run(arguments, flags)


def _overview() -> str:
    summaries = {name: str(module.__doc__).partition("\n")[0] for name, module in COMMANDS.items()}
    lines = [f"  {name:<10}{summary}" for name, summary in summaries.items()]
    return "\n".join(["Usage: drivetrain COMMAND [--help], or drivetrain --version", "", *lines])


def _command_help(command: ModuleType, flags: absl_flags.FlagValues) -> str:
    summaries = {name: flags[name].help.partition(";\n")[0] for name in flags}
    lines = [f"  --{name:<13} {summary}" for name, summary in summaries.items()]
    return "\n".join([str(inspect.getdoc(command)), "", *lines])
