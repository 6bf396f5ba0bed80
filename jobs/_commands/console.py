"""What the commands share: flag types, opening a run, and announcing what they will do."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from absl import flags as absl_flags
from absl.flags import FlagValues

from ..._runtime import tf_randomness
from ..._runtime.output import printable
from .._gin import config_files
from .._loop.config import checked_info_keys
from .._run_folder.saved_run import SavedRun


class _Count(absl_flags.IntegerParser):
    """An integer, which may also be written as 1_000_000 or 2.5e5."""

    def convert(self, argument: str | int) -> int:
        with contextlib.suppress(ValueError):
            return super().convert(argument)
        with contextlib.suppress(ValueError):
            if float(argument).is_integer():
                return int(float(argument))
        raise ValueError("write a whole number, such as 1000, 1_000_000 or 2.5e5.")


class _Counts(absl_flags.ArgumentParser[list[int]]):
    def parse(self, argument: str) -> list[int]:
        try:
            counts = [_Count(0).parse(part) for part in argument.split(",")]
        except ValueError:
            raise ValueError("write whole numbers with commas between, such as 0,1,2.") from None
        if len(set(counts)) < len(counts):
            raise ValueError("write each number once.")
        return counts


class _Checkpoint(absl_flags.ArgumentParser[str | int]):
    def parse(self, argument: str) -> str | int:
        try:
            return argument if argument in ("latest", "best") else _Count(0).parse(argument)
        except ValueError:
            raise ValueError("write latest, best, or a kept checkpoint's step count.") from None


class _InfoKeys(absl_flags.ArgumentParser[dict[str, str]]):
    def parse(self, argument: str) -> dict[str, str]:
        entries = (entry.partition("=") for entry in argument.split(",") if entry.strip())
        return checked_info_keys({key.strip(): mode.strip() or "last" for key, _, mode in entries})


def define_info_keys(flags: FlagValues, summary: str) -> None:
    """Adds the flag that stands for `train`'s `info_keys`."""
    summary += " As in profit=sum,stock=mean,level."
    absl_flags.DEFINE(_InfoKeys(), "info_keys", None, summary, flags)


def define_count(
    flags: FlagValues, name: str, default: int | None, summary: str, minimum: int | None = None
) -> None:
    """Adds a flag for a whole number."""
    absl_flags.DEFINE(_Count(minimum), name, default, summary, flags)


def define_counts(flags: FlagValues, name: str, summary: str) -> None:
    """Adds a flag for several different whole numbers, none negative, with commas between."""
    absl_flags.DEFINE(_Counts(), name, None, summary, flags)


def define_run_flags(flags: FlagValues) -> None:
    """Adds the flags of a command that opens a run. Each command defines `--env` itself."""
    summary = "Which policy: latest, best, or a kept checkpoint's step count."
    absl_flags.DEFINE(_Checkpoint(), "checkpoint", "latest", summary, flags)
    summary = "Import and call the code that the run names."
    absl_flags.DEFINE_bool("trust_code", False, summary, flags)
    config_files.define_flags(flags)


@contextlib.contextmanager
def opened_run(run_dir: str, flags: FlagValues) -> Iterator[SavedRun]:
    """The run with its gin config applied, and then any `--gin_file` and `--gin_param`."""
    saved = SavedRun(Path(run_dir), flags.checkpoint, trust_code=flags.trust_code, env=flags.env)
    saved.checks_task &= not (flags.gin_file or flags.gin_param)  # Bindings may alter the task.
    with saved:
        config_files.parse_flags(flags)
        tf_randomness.seed_libraries(0)  # Not earlier: the config may have to load TensorFlow.
        yield saved


def policy_of(run_dir: str, flags: FlagValues) -> str:
    """Names the policy that `--checkpoint` chooses."""
    if isinstance(flags.checkpoint, int):
        return f"the policy of {run_dir} at step {flags.checkpoint:,}"
    return f"the {flags.checkpoint} policy of {run_dir}"


def announce(activity: str, flags: FlagValues) -> None:
    """Says what a command is about to do. Call it before a gin file can load TensorFlow."""
    is_json = "json" in flags and flags.json
    print(printable(f"{activity}..."), file=sys.stderr if is_json else sys.stdout, flush=True)
