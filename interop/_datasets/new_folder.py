"""A folder whose files appear only once all of them are written."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..._runtime.files import lock_folder

_PARTIAL = ".partial"


@contextlib.contextmanager
def new_folder(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a place to write, whose files move to `folder` if the block succeeds.

    `folder` must be absent or empty, and a failure leaves it so. What a killed process left in
    it opens as nothing, and the next attempt clears it away.
    """
    path = Path(folder).absolute()
    partial, existed = path / _PARTIAL, path.exists()
    if existed and (not path.is_dir() or set(path.iterdir()) - {partial}):
        raise FileExistsError(f"{path} exists, and is not an empty folder. Choose another.")
    with contextlib.ExitStack() as stack:
        try:
            lock_folder(path, stack)
        except BlockingIOError:
            raise FileExistsError(f"Something else is writing to {path}.") from None
        try:
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            yield partial
            # The descriptions go last, since they make the folder a dataset.
            for file in sorted(partial.iterdir(), key=lambda file: file.suffix == ".json"):
                file.rename(path / file.name)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            if not existed and not any(path.iterdir()):
                path.rmdir()
