"""`recording.json`: what a recording holds. Only what it lists counts as written."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c

from ..._runtime.files import atomic_write
from ..errors import RecordingError
from .layout import Layout

FILE_NAME = "recording.json"
FORMAT = "drivetrain-recording"
VERSION = 1

_BLOCK_BYTES = 2**20


class Shard(NamedTuple):
    """The start of a TFRecord file. A writer that was killed may have left more after it."""

    file: str
    episodes: int = 0
    steps: int = 0
    bytes: int = 0
    crc32c: int = 0

    def check_size(self, directory: Path) -> None:
        """Raises `RecordingError` if the file is missing or too short."""
        path = directory / self.file
        if not path.is_file():
            raise RecordingError(
                f"{path} is missing; {FILE_NAME} lists {self.episodes:,} episodes in it."
            )
        if (size := path.stat().st_size) < self.bytes:
            raise RecordingError(
                f"{path} is truncated: it has {size:,} bytes, and {FILE_NAME} lists {self.bytes:,}."
            )

    def check(self, directory: Path) -> None:
        """Raises `RecordingError` unless the file starts with exactly what was written."""
        self.check_size(directory)
        path, crc = directory / self.file, 0
        with path.open("rb") as file:
            for start in range(0, self.bytes, _BLOCK_BYTES):
                crc = google_crc32c.extend(crc, file.read(min(_BLOCK_BYTES, self.bytes - start)))
        if crc != self.crc32c:
            raise RecordingError(
                f"{path} is damaged: it does not match its size and checksum in {FILE_NAME}."
            )


def shard_name(index: int) -> str:
    """The file name of a recording's shard."""
    return f"episodes-{index:05d}.tfrecord"


class Description(NamedTuple):
    """The contents of `recording.json`.

    `id` tells one recording from any other. `environment` is what an imported dataset said of its
    environment: an optional entry, which readers that do not know it pass over.
    """

    id: str
    layout: Layout
    shards: tuple[Shard, ...] = ()
    version: int = VERSION
    environment: dict[str, str] | None = None

    @property
    def num_episodes(self) -> int:
        return sum(shard.episodes for shard in self.shards)

    @property
    def num_steps(self) -> int:
        return sum(shard.steps for shard in self.shards)

    def write(self, directory: Path) -> None:
        """Replaces the folder's description in one step, once the new one is on the disk."""
        contents = {"format": FORMAT, "version": self.version, "id": self.id}
        contents |= self.layout.description | {"shards": [s._asdict() for s in self.shards]}
        if self.environment:
            contents["environment"] = self.environment
        with atomic_write(directory / FILE_NAME) as file:
            file.write(f"{json.dumps(contents, indent=1)}\n".encode())

    @staticmethod
    def read(directory: Path, named_tuples: Iterable[Any] = ()) -> "Description":
        """The folder's description; see `Layout` for `named_tuples`."""
        path = directory / FILE_NAME
        if not path.is_file():
            cause = f"it has no {FILE_NAME}" if directory.is_dir() else "there is no such folder"
            raise RecordingError(f"{directory} is not a recording: {cause}.")
        try:
            contents = json.loads(path.read_bytes())
            _check_version(contents, path)
            shards = tuple(_parse_shard(entry) for entry in contents["shards"])
            if len({shard.file for shard in shards}) < len(shards):
                raise ValueError("it lists a shard twice")
            layout = Layout(contents, named_tuples)
            environment = contents.get("environment")
            if not isinstance(environment, dict | None):
                raise ValueError("the environment must be an object")
            return Description(contents["id"], layout, shards, contents["version"], environment)
        except OSError as error:
            raise RecordingError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            cause = f"no entry for {error}" if type(error) is KeyError else str(error)
            raise RecordingError(f"{path} is damaged: {cause}.") from error


def _check_version(contents: Any, path: Path) -> None:
    if not isinstance(contents, dict) or contents.get("format") != FORMAT:
        raise RecordingError(f"{path} does not describe a Drivetrain recording.")
    if contents["version"] > VERSION:
        raise RecordingError(
            f"{path} has format version {contents['version']}, and this Drivetrain reads up to "
            f"version {VERSION}. Upgrade Drivetrain to open it."
        )


def _parse_shard(entry: Any) -> Shard:
    shard = Shard(*(entry[field] for field in Shard._fields))
    if Path(shard.file).name != shard.file:
        raise ValueError(f"the shard {shard.file!r} is outside the folder")
    if not all(type(number) is int and number >= 0 for number in shard[1:]):
        raise ValueError(f"the counts of {shard.file} must be whole numbers, 0 or more")
    return shard
