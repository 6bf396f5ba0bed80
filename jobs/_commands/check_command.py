"""Looks for mistakes in an environment, and says how to fix each.

Usage: drivetrain check ENV [FLAG]...

ENV is any name that `drivetrain train --env` takes. The exit status is 1 if there are problems.
"""

import contextlib

from absl.flags import FlagValues

from ...environments.checker import check_environment
from .._gin import config_files
from .._loop import environment_names
from ..errors import JobError, blamed_on
from . import console


def define_flags(flags: FlagValues) -> None:
    """Adds this command's flags."""
    console.define_count(flags, "steps", 1000, "How many steps to play, twice.", 1)
    console.define_count(flags, "seed", 0, "For the environment and the actions.", 0)
    config_files.define_flags(flags)


def run(arguments: list[str], flags: FlagValues) -> None:
    """Prints each problem."""
    if len(arguments) != 1:
        raise JobError(f"check takes one environment's name; got {arguments or 'none'}.")
    (name,) = arguments
    console.announce(f"Checking {name}", flags)
    config_files.parse_flags(flags)
    env = environment_names.build(name, flags.seed)
    with blamed_on(f"Cannot check {name!r}"):
        problems = check_environment(env, num_steps=flags.steps, seed=flags.seed)
    with contextlib.suppress(AttributeError):  # Old Gym-style objects may lack it.
        env.close()
    for problem in problems:
        print(problem)
    if problems:
        raise JobError(f"{name} has {len(problems)} problem{'s' * (len(problems) > 1)}.")
    print(f"{name}: no problems in {flags.steps:,} steps.")
