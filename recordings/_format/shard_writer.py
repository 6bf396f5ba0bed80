"""Appends records to a recording's shards, so that a crash at any moment loses none committed.

Records go to the end of the newest shard. A commit syncs that file, and only then replaces the
description. Cutting back works the other way round, so the description never lists too much.
"""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import google_crc32c

from ..._runtime.files import lock_folder
from ..errors import RecordingError
from . import tfrecord
from .description import FILE_NAME, Description, Shard, shard_name
from .layout import Layout

SHARD_BYTES = 64 * 2**20

_SHARDS = "episodes-*.tfrecord"


class ShardWriter:
    """The one writer of a folder, from `create` or `resume` until `release`.

    Attributes:
        committed: What is safely on the disk.
        is_open: Whether it holds the folder. Any failure releases it.
    """

    def __init__(self, directory: Path, layout: Layout, shard_bytes: int) -> None:
        self._directory, self._shard_bytes = directory, shard_bytes
        self.committed = Description(uuid.uuid4().hex, layout)
        self.is_open = False
        self._shards: list[Shard] = []  # With what has been appended since the last commit.
        self._lock = contextlib.ExitStack()

    def create(self, environment: dict[str, str] | None = None) -> None:
        """Starts a recording in a folder that holds none, or one without episodes."""
        with self._writing():
            self._claim()
            if self._is_occupied() and not self._is_empty_recording():
                raise RecordingError(
                    f"{self._directory} already holds a recording. Choose another folder, or "
                    "continue that recording with set_state."
                )
            self._publish(self.committed._replace(environment=environment))

    def resume(self, identity: str, shards: list[Shard]) -> None:
        """Cuts the folder's recording back to `shards`. Changes nothing unless it has them."""
        with self._writing():
            self._claim()
            wanted = Description(identity, self.committed.layout, tuple(shards))
            if shards or self._is_occupied():
                self._check_continues(wanted)
            self._publish(wanted)
            self._shards = shards
            self._trim()

    def _check_continues(self, wanted: Description) -> None:
        found = Description.read(self._directory)
        if found.id != wanted.id:
            raise RecordingError(f"{self._directory} holds another recording than the saved one.")
        if found.layout.spec != wanted.layout.spec:
            raise RecordingError(f"{self._directory} was recorded with another data_spec.")
        if found.num_episodes < wanted.num_episodes:
            raise RecordingError(
                f"{self._directory} holds {found.num_episodes:,} episodes, and the saved state "
                f"follows episode {wanted.num_episodes:,}."
            )
        for index, shard in enumerate(wanted.shards):
            if index < len(wanted.shards) - 1 and shard in found.shards[index : index + 1]:
                shard.check_size(self._directory)  # Reading them all could take hours.
            else:
                shard.check(self._directory)

    def append(self, record: bytes, steps: int) -> None:
        """Adds an episode of `steps` actions. It counts as written after the next `commit`."""
        data = tfrecord.frame(record)
        index = len(self._shards) - 1
        if not self._shards or self._shards[-1].bytes + len(data) > self._shard_bytes:
            self.commit()
            index += 1
        [shard] = self._shards[index:] or [Shard(shard_name(index))]
        with self._writing():
            try:
                with (self._directory / shard.file).open("r+b" if shard.bytes else "wb") as file:
                    file.seek(shard.bytes)  # An interrupted append may have left more.
                    file.write(data)
            except OSError:
                with contextlib.suppress(OSError):  # Saves the whole episodes, if there is room.
                    self._trim()
                    self._commit()
                raise
            crc = google_crc32c.extend(shard.crc32c, data)
            counts = shard.episodes + 1, shard.steps + steps, shard.bytes + len(data)
            self._shards[index:] = [Shard(shard.file, *counts, crc)]

    def commit(self) -> None:
        """Makes all that was appended safe."""
        with self._writing():
            self._commit()

    def _commit(self) -> None:
        if tuple(self._shards) != self.committed.shards:
            with (self._directory / self._shards[-1].file).open("r+b") as file:
                os.fsync(file.fileno())
            self._publish(self.committed._replace(shards=tuple(self._shards)))

    def _publish(self, description: Description) -> None:
        description.write(self._directory)
        self.committed = description

    def _trim(self) -> None:
        """Removes whatever follows the last whole record."""
        kept = {shard.file for shard in self._shards}
        for path in self._directory.glob(_SHARDS):
            if path.name not in kept:
                path.unlink()
        if self._shards:
            os.truncate(self._directory / self._shards[-1].file, self._shards[-1].bytes)

    def _is_occupied(self) -> bool:
        return (self._directory / FILE_NAME).exists() or any(self._directory.glob(_SHARDS))

    def _is_empty_recording(self) -> bool:
        """As a job leaves it that is killed before its first checkpoint is whole."""
        has_shards = any(self._directory.glob(_SHARDS))
        return not has_shards and not Description.read(self._directory).shards

    def _claim(self) -> None:
        try:
            if not self.is_open:
                lock_folder(self._directory, self._lock)
        except BlockingIOError:
            raise RecordingError(f"Another recorder is writing to {self._directory}.") from None
        self.is_open = True

    def release(self) -> None:
        """Lets go of the folder, without a commit."""
        self.is_open = False
        self._lock.close()

    __del__ = release

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.release()
            safe = self.committed.num_episodes
            raise RecordingError(
                f"Cannot write to {self._directory}: {error.strerror}."
                + (f" The {safe:,} episodes written so far are intact." if safe else "")
            ) from error
        except RecordingError:
            self.release()
            raise


@contextlib.contextmanager
def writing_whole(
    directory: Path, layout: Layout, environment: dict[str, str] | None = None
) -> Iterator[ShardWriter]:
    """The writer of a new recording, which is committed once, if the block ends well."""
    writer = ShardWriter(directory, layout, SHARD_BYTES)
    try:
        writer.create(environment)
        yield writer
        writer.commit()
    finally:
        writer.release()
