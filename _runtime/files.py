"""Files that are whole or absent, and folders with one writer."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A `.partial` file that replaces `path` once all of it is on the disk."""
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def lock_folder(path: Path, stack: contextlib.ExitStack) -> int | None:
    """Makes the folder, and holds it until `stack` closes or the process ends, however it does.

    Returns its descriptor; `None` on Windows, which has no such lock. If another holds it, it
    raises `BlockingIOError`.
    """
    path.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":
        return None
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return descriptor
