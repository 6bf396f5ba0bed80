"""Trains an agent from a gin file.

Usage: drivetrain train CONFIG [FLAG]...

CONFIG is a path, or a name that `drivetrain configs` lists. Later settings win: CONFIG, each
--gin_file, each --gin_param, then the other flags.
"""

from pathlib import Path

import gin
from absl.flags import DEFINE_integer, DEFINE_multi_string, DEFINE_string, FlagValues

from .._gin import config_files
from .._run_folder import run_folder
from ..errors import JobError
from ..train import train


def define_flags(flags: FlagValues) -> None:
    """Adds this command's flags."""
    DEFINE_string("root_dir", None, "The run's folder; by default one in runs/.", flags)
    DEFINE_string("env", None, "The environment's name, or module:callable.", flags)
    DEFINE_integer("seed", None, "Fixes the whole run.", None, None, flags)
    DEFINE_integer("steps", None, "How many environment steps to train for.", None, None, flags)
    DEFINE_integer("num_workers", None, "Processes that step environments.", None, None, flags)
    DEFINE_multi_string("observer", [], "A plugin, or module:name. Repeatable.", flags)
    config_files.define_flags(flags)


def run(arguments: list[str], flags: FlagValues) -> None:
    """Reads the configuration and trains."""
    if len(arguments) != 1:
        raise JobError(f"train takes one config, such as ppo_cartpole; got {arguments or 'none'}.")
    config = config_files.find_config(arguments[0])
    names = "env", "seed", "steps", "num_workers"
    given = {name: flags[name].value for name in names if flags[name].present}
    overrides = [f"drivetrain.train.{name} = {value!r}" for name, value in given.items()]
    config_files.parse_flags(flags, [config], overrides)
    bound = gin.get_bindings(train, resolve_references=False)
    if flags.observer:
        observers = bound.get("observers", ())
        if not isinstance(observers, list | tuple):
            raise JobError(f"--observer adds to a list, but train.observers is {observers!r}.")
        gin.bind_parameter("drivetrain.train.observers", [*observers, *flags.observer])
    root_dir = flags.root_dir or bound.get("root_dir") or run_folder.fresh_path(config.stem)
    if not isinstance(root_dir, str | Path):
        raise JobError(f"drivetrain.train.root_dir must be text in quotes, got {root_dir!r}.")
    with config_files.pointing_at_bindings():
        train(root_dir)
