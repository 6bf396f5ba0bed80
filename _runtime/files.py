"""Files that are whole or absent, and folders with one writer."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def atomic_write(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A `.partial` file that replaces `path` once all of it is on the disk.

    Args:
        private: Whether only its owner may read it.
    """
    partial, mode = path.with_suffix(".partial"), 0o600 if private else 0o666
    try:
        partial.unlink(missing_ok=True)
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        sync_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def sync_folder(path: Path) -> None:
    """Makes the names in a folder safe from a loss of power. Windows has no way to."""
    if sys.platform != "win32":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def lock_folder(path: Path, stack: contextlib.ExitStack) -> None:
    """Makes the folder, and holds it until `stack` closes or the process ends, however it does.

    If another holds it, it raises `BlockingIOError`. Windows has no such lock.
    """
    path.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":
        return
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
