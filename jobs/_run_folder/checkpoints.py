"""A run's checkpoints: one file each, named by its step count."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path

from ...specs import Nest
from ..errors import JobError, blamed_on, one_line
from . import nest_file

FOLDER = "checkpoints"
KEPT = 3

_STEM = "step-" + "[0-9]" * 15  # Files of any other name are the user's.


def _newest_first(root_dir: Path) -> list[Path]:
    return sorted((root_dir / FOLDER).glob(f"{_STEM}.zip"), reverse=True)


def save(root_dir: Path, env_steps: int, state: Nest) -> None:
    """Adds a checkpoint, and only then drops the oldest."""
    path = root_dir / FOLDER / f"step-{env_steps:015d}.zip"
    try:
        path.parent.mkdir(exist_ok=True)
        for unfinished in path.parent.glob(f"{_STEM}.partial"):  # From a job killed while saving.
            unfinished.unlink()
        with blamed_on("Cannot save a checkpoint"):
            nest_file.save(path, state)
    except OSError as error:
        raise JobError(f"Cannot write {path}: {error.strerror}. Earlier ones are whole.") from error
    for old in [other for other in _newest_first(root_dir) if other <= path][KEPT:]:
        old.unlink()


def load_newest(root_dir: Path, *, replay: bool = True) -> Nest | None:
    """The newest whole checkpoint, with a warning for each damaged one; `None` if there is none."""
    paths = _newest_first(root_dir)
    for path in paths:
        try:
            return nest_file.load(path, () if replay else ("agent", "replay"))
        except nest_file.DamagedFileError as error:
            warnings.warn(f"{error}. Trying the one before.", stacklevel=2)
        except ValueError as error:
            raise JobError(str(error)) from error
    if paths:
        raise JobError(f"Every checkpoint in {root_dir / FOLDER} is damaged.")
    return None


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
