"""Writes the HDF5 file of a Minari dataset, and survives a full disk.

Minari's own writer hands HDF5 a path. After a failed write HDF5 cannot close that file, and
crashes the process. Here it gets a file object, which keeps the failure from it.
"""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..._runtime import import_optional
from ...specs import Nest


def write_episodes(path: Path, episodes: Iterable[Mapping[str, Nest]]) -> None:
    """Replaces the file. Each episode has Minari's fields, as nests of dicts and tuples."""
    h5py = import_optional("h5py", "minari[hdf5]")
    with _ForgivingFile(path, "w+") as disk:
        with h5py.File(disk, "w", track_order=True) as file:
            for index, fields in enumerate(episodes):
                _add(file, f"episode_{index}", fields)
                file[f"episode_{index}"].attrs.update(id=index, total_steps=len(fields["rewards"]))
                if disk.failure:
                    break
        if disk.failure:
            raise disk.failure


def _add(parent: Any, name: str, values: Nest) -> None:
    if isinstance(values, tuple):
        values = {f"_index_{index}": sub for index, sub in enumerate(values)}
    if isinstance(values, Mapping):
        group = parent.create_group(name)
        for key, sub in values.items():
            _add(group, key, sub)
    else:  # Minari can add steps to an episode, so the first axis has no limit.
        parent.create_dataset(name, data=values, chunks=True, maxshape=(None, *values.shape[1:]))


class _ForgivingFile(io.FileIO):
    """Notes the first write that fails, and keeps that and all later ones in memory."""

    def __init__(self, path: Path, mode: str) -> None:
        super().__init__(path, mode)
        self.failure: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def write(self, data: Any, /) -> int:
        start, view = self.tell(), memoryview(data).cast("B")
        try:
            done = 0
            while done < len(view) and not self.failure:
                done += super().write(view[done:])
        except OSError as error:
            self.failure = error.with_traceback(None)
        if self.failure:
            self._unwritten.append((start, bytes(view)))
            self.seek(start + len(view))
        return len(view)

    def readinto(self, buffer: Any, /) -> int:
        start, view = self.tell(), memoryview(buffer).cast("B")
        count = super().readinto(view) or 0
        view[count:] = bytes(len(view) - count)
        for offset, data in self._unwritten:
            low, high = max(start, offset), min(start + len(view), offset + len(data))
            if low < high:
                view[low - start : high - start] = data[low - offset : high - offset]
        self.seek(start + len(view), os.SEEK_SET)
        return len(view)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0
