"""A run's checkpoints and its best agents: one file each, named by its step count."""

import contextlib
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..._runtime import checked_count
from ..._runtime.files import sync_folder
from ...environments._recovery.job_rows import Statistics
from ...specs import Nest
from ..errors import JobError, blamed_on, one_line
from . import migrations, nest_file
from .log_lines import score_of
from .run_folder import read_log

FOLDER = "checkpoints"
BEST = "best"
KEPT = 3

_STEM = "step-" + "[0-9]" * 15  # Files of any other name are the user's.
_IN_BEST = (
    *("agent", "env_steps", "env_name", "settings", "plan"),
    *("identity", "specs", "policy_config", "module_folders", "kept_defaults", "adds_mask"),
    "seen_keys",
)

Log = Sequence[Mapping[str, Any]]


def _files(root_dir: Path, folder: str) -> dict[int, Path]:
    """By their step counts, the newest first."""
    paths = sorted((root_dir / folder).glob(f"{_STEM}.zip"), reverse=True)
    return {int(path.stem.partition("-")[2]): path for path in paths}


def _all_files(root_dir: Path) -> dict[int, Path]:
    return _files(root_dir, FOLDER) | _files(root_dir, BEST)


def exist(root_dir: Path) -> bool:
    """Whether the folder holds a run to continue."""
    return bool(_files(root_dir, FOLDER))


def _write(root_dir: Path, folder: str, env_steps: int, state: Nest, *, private: bool) -> None:
    path = root_dir / folder / f"step-{env_steps:015d}.zip"
    try:
        if not path.parent.exists():
            path.parent.mkdir()
            sync_folder(root_dir)
        for unfinished in path.parent.glob(f"{_STEM}.partial"):  # From a killed job.
            unfinished.unlink()
        with blamed_on("Cannot save a checkpoint"):
            nest_file.save(path, state, private=private)
    except OSError as error:
        raise JobError(f"Cannot write {path}: {error.strerror}. Earlier ones are whole.") from error


def save(root_dir: Path, env_steps: int, state: Nest) -> None:
    """Adds a checkpoint, and only then drops the oldest."""
    _write(root_dir, FOLDER, env_steps, state, private=True)
    for old in [x for steps, x in _files(root_dir, FOLDER).items() if steps <= env_steps][KEPT:]:
        old.unlink()
    _drop_beaten(root_dir)


def save_best(root_dir: Path, state: Nest, statistics: Statistics) -> None:
    """Keeps the best agent so far. It holds no state of an environment, so others may read it."""
    best = {name: state[name] for name in _IN_BEST} | {"statistics": tuple(statistics)}
    _write(root_dir, BEST, state["env_steps"], best, private=statistics.has_attributes)
    _drop_beaten(root_dir)


def _drop_beaten(root_dir: Path) -> None:
    """Deletes old best agents, except each that was the best at a checkpoint that is kept."""
    bests = _files(root_dir, BEST)
    ends = [*_files(root_dir, FOLDER), math.inf]
    needed = {next((steps for steps in bests if steps <= end), None) for end in ends}
    for steps in bests.keys() - needed:
        bests[steps].unlink()


def best_line(root_dir: Path, log: Log) -> Mapping[str, Any] | None:
    """The log's line of the best evaluated agent that is kept; of equals, the latest."""
    kept = _all_files(root_dir)
    lines = [line for line in log if math.isfinite(score_of(line)) and line["env_steps"] in kept]
    return max(reversed(lines), key=score_of, default=None)


def resume_best(root_dir: Path, env_steps: int, log: Log) -> float:
    """Drops the best agents from beyond this step, and returns the mean return to beat."""
    for steps, path in _files(root_dir, BEST).items():
        if steps > env_steps:
            path.unlink()
    if (line := best_line(root_dir, log)) is None:
        return -math.inf
    if line["env_steps"] not in _files(root_dir, BEST):  # Only a checkpoint holds it.
        with contextlib.suppress(JobError):
            saved = load(root_dir, line["env_steps"])
            save_best(root_dir, saved, statistics_in(saved))
    return score_of(line)


def load_newest(root_dir: Path, *, replay: bool = True) -> Nest | None:
    """The newest whole checkpoint, with a warning for each damaged one; `None` if there is none."""
    paths = _files(root_dir, FOLDER).values()
    for path in paths:
        try:
            return load_file(path, replay=replay)
        except JobError as error:
            if not isinstance(error.__cause__, nest_file.DamagedFileError):
                raise
            warnings.warn(f"{error}. Trying the one before.", stacklevel=2)
    if paths:
        raise JobError(f"Every checkpoint in {root_dir / FOLDER} is damaged.")
    return None


def peek(root_dir: Path) -> Nest | None:
    """The newest whole checkpoint without its replay, and with no warning of damaged ones."""
    with warnings.catch_warnings(action="ignore"):
        return load_newest(root_dir, replay=False)


def load_file(path: Path, *, replay: bool = True) -> Nest:
    """One checkpoint, or one best agent."""
    try:
        return nest_file.load(path, () if replay else ("agent", "replay"), migrations.migrated)
    except PermissionError as error:
        raise JobError(
            f"Only its owner can read {path}, as it holds the environments' state. Others can "
            "open the run's best agent, with checkpoint='best' or --checkpoint best."
        ) from error
    except (nest_file.DamagedFileError, ValueError) as error:
        raise JobError(str(error)) from error


def load(root_dir: Path, choice: str | int, *, replay: bool = True) -> Nest:
    """The checkpoint that a user chose: "latest", "best" or a step count."""
    if not (exist(root_dir) if choice == "latest" else _all_files(root_dir)):
        runs = sorted(path.parent.name for path in root_dir.glob(f"*/{FOLDER}"))
        hint = f" It holds the runs {', '.join(runs)}." if runs else ""
        raise JobError(f"{root_dir} is not a run with a checkpoint.{hint}")
    if choice == "latest":
        return load_newest(root_dir, replay=replay)
    kept = _all_files(root_dir)
    with contextlib.suppress(KeyError, TypeError, ValueError):
        steps = _best_steps(root_dir) if choice == "best" else float(choice)
        return load_file(kept[checked_count("checkpoint", steps, 0)], replay=replay)
    counts = ", ".join(map(str, sorted(kept)))
    raise JobError(f"checkpoint must be 'latest', 'best' or one of {counts}; got {choice!r}.")


def _best_steps(root_dir: Path) -> int:
    log = read_log(root_dir)
    if (best := best_line(root_dir, log)) is None:
        raise JobError(f"{root_dir} has kept no evaluated agent yet, so it has no best one.")
    if better := [x for x in log if score_of(x) > score_of(best)]:
        warnings.warn(
            f"The agent of step {better[-1]['env_steps']:,} scored more, but was not kept. "
            f"This is that of step {best['env_steps']:,}.",
            stacklevel=1,
        )
    return int(best["env_steps"])


def statistics_in(checkpoint: Nest) -> Statistics:
    """What the wrappers that are part of the policy had learned."""
    if "collector" in checkpoint:
        return Statistics.found_in(checkpoint["collector"])
    return Statistics(*checkpoint["statistics"])


@contextlib.contextmanager
def restoring(root_dir: Path) -> Iterator[None]:
    """Explains the errors that arise when a checkpoint is handed to the parts of a job."""
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        cause = f"it lacks {error}." if isinstance(error, KeyError) else one_line(error)
        raise JobError(
            f"The checkpoint in {root_dir} does not fit this job, whose code may have changed "
            f"since it was saved: {cause}"
        ) from error
