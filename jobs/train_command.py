"""Trains an agent from a gin file.

Usage: drivetrain train CONFIG [FLAG]...

CONFIG is a path, or a name that `drivetrain configs` lists. Later settings win: CONFIG, each
--gin_file, each --gin_param, then the other flags.
"""

from pathlib import Path
from typing import Any

from absl import flags as absl_flags

from . import config_files, run_folder
from .errors import JobError
from .train import train


def define_flags(flags: absl_flags.FlagValues) -> None:
    """Adds this command's flags."""
    own: dict[str, Any] = {"flag_values": flags}
    absl_flags.DEFINE_string("root_dir", None, "The run's folder; by default one in runs/.", **own)
    absl_flags.DEFINE_string("env", None, "A Gymnasium id; module:Id imports the module.", **own)
    absl_flags.DEFINE_integer("seed", None, "Fixes the whole run.", **own)
    absl_flags.DEFINE_integer("steps", None, "How many environment steps to train for.", **own)
    absl_flags.DEFINE_multi_string("gin_file", None, "A further gin file. Repeatable.", **own)
    absl_flags.DEFINE_multi_string("gin_param", None, "A binding, 'a.b = 1'. Repeatable.", **own)


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    """Reads the configuration and trains."""
    if len(arguments) != 1:
        raise JobError(f"train takes one config, such as ppo_cartpole; got {arguments or 'none'}.")
    files = [config_files.find_config(name) for name in [*arguments, *(flags.gin_file or ())]]
    root_dir = Path(flags.root_dir) if flags.root_dir else run_folder.fresh_path(files[0].stem)
    run_folder.require_unused(root_dir)
    given = {name: flags[name].value for name in ("env", "seed", "steps") if flags[name].present}
    overrides = [f"drivetrain.train.{name} = {value!r}" for name, value in given.items()]
    config_files.parse(files, [*(flags.gin_param or ()), *overrides])
    train(root_dir)
