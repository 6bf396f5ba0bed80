"""A folder that is written aside, and gets its name only once it is whole."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..._runtime.files import lock_folder, sync_folder

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


@contextlib.contextmanager
def new_folder(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a place to write, which one rename turns into `folder` if the block succeeds.

    `folder` must be absent or empty, and a failure leaves it so. A killed process leaves only a
    hidden folder beside it, which the next attempt clears away.
    """
    path = Path(folder).resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise FileExistsError(f"{path} exists, and is not an empty folder. Choose another.")
    if os.path.ismount(path) or path == Path.cwd():
        raise FileExistsError(
            f"{path} is a mount point or the working folder, which the result cannot replace. "
            "Name a new folder inside it."
        )
    aside = path.with_name(f".{path.name}.partial")
    partial = aside / "new"
    try:
        with contextlib.ExitStack() as stack:
            for parent in reversed(path.parents):
                if not parent.exists():
                    stack.callback(_remove_if_empty, parent)
            try:
                lock_folder(aside, stack)
            except BlockingIOError:
                raise FileExistsError(f"Something else is writing to {path}.") from None
            stack.callback(shutil.rmtree, aside, ignore_errors=True)
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            if path.exists():
                shutil.copymode(path, partial)
            yield partial
            _sync(partial)
            with contextlib.suppress(FileNotFoundError):
                path.rmdir()  # Windows cannot rename onto an empty folder.
            partial.rename(path)
            sync_folder(path.parent)
    except Exception as error:  # Those of TensorFlow and HDF5 have only the system's text.
        causes = [text for text in map(os.strerror, _NO_ROOM) if text in str(error)]
        if not causes:
            raise
        raise OSError(
            f"Cannot write {path}: {causes[0]}. Nothing of it is kept, so make room and try again."
        ) from error


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _sync(folder: Path) -> None:
    """Puts all that is in a folder on the disk."""
    for path in folder.iterdir():
        if path.is_dir():
            _sync(path)
        else:
            with path.open("r+b") as file:
                os.fsync(file.fileno())
    sync_folder(folder)
