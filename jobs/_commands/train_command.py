"""Trains an agent from a gin file.

Usage: drivetrain train CONFIG [FLAG]...

CONFIG is a path, or a name that `drivetrain configs` lists. Later settings win: CONFIG, each
--gin_file, each --gin_param, then the other flags.
"""

import shlex
import signal
from pathlib import Path

import gin
from absl.flags import DEFINE_boolean, DEFINE_list, DEFINE_multi_string, DEFINE_string, FlagValues

from ..._runtime.output import printable
from .._comparison import groups, report
from .._gin import config_files
from .._loop.stop_signals import Stopped
from .._run_folder import run_folder
from ..errors import JobError
from ..train import train
from . import compare_command, console

_TRACKERS = {"mlflow": "@drivetrain.MLflowLogger", "wandb": "@drivetrain.WandbLogger"}


def define_flags(flags: FlagValues) -> None:
    """Adds this command's flags."""
    DEFINE_string("root_dir", None, "The run's folder; by default one in runs/.", flags)
    DEFINE_string("env", None, "The environment's name, or module:callable.", flags)
    DEFINE_string("eval_env", None, "Another one for evaluation, named likewise.", flags)
    DEFINE_string("data", None, "A recording to learn from.", flags)
    console.define_info_keys(flags, "Figures to log.")
    console.define_count(flags, "seed", None, "Fixes the whole run.")
    console.define_counts(flags, "seeds", "Several, as in 0,1,2: each runs in ROOT_DIR/seed_N.")
    console.define_count(flags, "steps", None, "How many environment steps to train for.")
    console.define_count(flags, "num_workers", None, "Processes that step environments.")
    DEFINE_string("init_from", None, "A run or a checkpoint whose weights to start from.", flags)
    DEFINE_boolean("overlap", None, "Collects the next unroll while the agent trains.", flags)
    summary = "Continue although the code, the behaviour or the state differs."
    DEFINE_boolean("allow_inexact_resume", None, summary, flags)
    DEFINE_multi_string("observer", [], "A plugin, or module:name. Repeatable.", flags)
    DEFINE_list("loggers", [], "Trackers to add: mlflow, wandb, or both with a comma.", flags)
    config_files.define_flags(flags)


def run(arguments: list[str], flags: FlagValues) -> None:
    """Reads the configuration and trains."""
    if len(arguments) != 1:
        raise JobError(f"train takes one config, such as ppo_cartpole; got {arguments or 'none'}.")
    if flags.seeds and flags["seed"].present:
        raise JobError("Give --seed or --seeds, not both.")
    config = config_files.find_config(arguments[0])
    console.announce(f"Preparing to train {arguments[0]}", flags)
    names = "env", "seed", "steps", "num_workers", "init_from", "overlap", "allow_inexact_resume"
    more = "eval_env", "info_keys", "data"
    given = {name: flags[name].value for name in (*names, *more) if flags[name].present}
    overrides = [f"drivetrain.train.{name} = {value!r}" for name, value in given.items()]
    config_files.parse_flags(flags, [config], overrides)
    bound = gin.get_bindings(train, resolve_references=False)
    for wrong in sorted(set(flags.loggers) - _TRACKERS.keys()):
        raise JobError(f"--loggers takes {' and '.join(_TRACKERS)}; got {wrong!r}.")
    trackers = [gin.config.parse_value(_TRACKERS[name]) for name in flags.loggers]
    for flag, name, added in (
        ("observer", "observers", flags.observer),
        ("loggers", "loggers", trackers),
    ):
        if added:
            if not isinstance(listed := bound.get(name, ()), list | tuple):
                raise JobError(f"--{flag} adds to a list, but train.{name} is {listed!r}.")
            gin.bind_parameter(f"drivetrain.train.{name}", [*listed, *added])
    root_dir = flags.root_dir or bound.get("root_dir") or run_folder.fresh_path(config.stem)
    if not isinstance(root_dir, str | Path):
        raise JobError(f"drivetrain.train.root_dir must be text in quotes, got {root_dir!r}.")
    with config_files.pointing_at_bindings():
        if flags.seeds:
            _train_each(flags.seeds, Path(root_dir))
        else:
            train(root_dir)


def _train_each(seeds: list[int], parent: Path) -> None:
    """Trains each seed in turn. `train` skips a finished seed and continues a stopped one."""
    if groups.is_run(parent):
        raise JobError(f"{parent} holds a single run. Choose another --root_dir for --seeds.")
    advice = f"To continue, run the same command with --root_dir {shlex.quote(str(parent))}"
    for number, seed in enumerate(seeds, 1):
        folder = parent / f"seed_{seed}"
        print(f"Seed {seed}, {number} of {len(seeds)}, in {printable(str(folder))}", flush=True)
        gin.bind_parameter("drivetrain.train.seed", seed)  # So that its stored config has it.
        try:
            train(folder)
        except Stopped as stop:
            cause = signal.Signals(stop.exit_status - 128)
            raise Stopped(f"Saved seed {seed} on {cause.name}. {advice}", cause) from stop
        except KeyboardInterrupt:
            raise Stopped(f"Interrupted in seed {seed}. {advice}", signal.SIGINT) from None
    found, _ = compare_command.read([parent])
    print(f"\n{report.as_table(found)}")
