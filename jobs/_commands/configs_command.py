"""Lists the bundled configs, or prints one.

Usage: drivetrain configs [NAME]
"""

from absl import flags as absl_flags

from ... import configs
from .._gin.config_files import find_config
from .._gin.reader import decode
from ..errors import JobError


def define_flags(flags: absl_flags.FlagValues) -> None:
    """This command has no flags of its own."""


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    """Prints each config's name and first comment, or the whole text of the one named."""
    if len(arguments) > 1:
        raise JobError(f"configs takes at most one name, got {arguments}.")
    if arguments:
        print(decode(find_config(arguments[0]).read_bytes()), end="")
        return
    bundled = configs.bundled()
    for name, path in bundled.items():
        summary = path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        print(f"{name:<{max(map(len, bundled))}}  {summary}")
