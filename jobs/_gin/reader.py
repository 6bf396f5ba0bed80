"""Hands gin the text of its files, as people save them, and remembers where each binding stands."""

import contextlib
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

import gin

from ... import configs
from ..errors import JobError, suggestion

MAX_BYTES = 2**18
"""For a config with all that it includes."""
MAX_INCLUDE_DEPTH = 16

_BINDING = re.compile(r"\s*((?:\w+/)*)(?:\w+\.)*(\w+)\.(\w+)\s*=")
_INCLUDE = re.compile(r"""\s*include\s+(['"])(.*?)\1""")


class GinReader:
    """While `installed`, gin reads files through it.

    An include is looked for beside the including file, in the working folder, and then among the
    bundled configs.

    Attributes:
        places: For each `(scope, configurable, parameter)`, where it was last bound.
    """

    def __init__(self) -> None:
        self.places: dict[tuple[str, str, str], str] = {}
        self._open: list[_Text] = []
        self._bytes_left = MAX_BYTES

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Puts this reader before gin's own, for which gin has no public way."""
        entry = self._read, lambda name: True
        gin.config._FILE_READERS.insert(0, entry)
        try:
            yield
        finally:
            gin.config._FILE_READERS.remove(entry)

    def note(self, line: str, place: str) -> None:
        """Remembers the place of a line, if it is a binding."""
        if found := _BINDING.match(line):
            key = found[1].rstrip("/"), found[2], found[3]
            self.places.pop(key, None)
            self.places[key] = place

    def last_place(self, otherwise: str) -> str:
        """Where the latest binding starts."""
        return next(reversed(self.places.values()), otherwise)

    @contextlib.contextmanager
    def _read(self, name: str) -> Iterator[io.StringIO]:
        asker = self._open[-1].place_of_include(name) if self._open else name
        path = self._find(name, asker)
        chain = [text.path for text in self._open]
        if any(path.samefile(other) for other in chain):
            cycle = " -> ".join(other.name for other in [*chain, path])
            raise JobError(f"{asker}: the includes form a cycle: {cycle}.")
        if len(chain) > MAX_INCLUDE_DEPTH:
            raise JobError(f"{asker}: includes may be nested at most {MAX_INCLUDE_DEPTH} deep.")
        with path.open("rb") as file:
            data = file.read(self._bytes_left + 1)
        self._bytes_left -= max(len(data), 1024)  # So that many tiny files add up too.
        if self._bytes_left < 0:
            raise JobError(
                f"{asker}: a config may hold at most {MAX_BYTES:,} bytes, includes and all."
            )
        self._open.append(_Text(path, data, self))
        try:
            yield self._open[-1]
        finally:
            self._open.pop()
        if self._open:  # Gin had read one line past the include, and applies that line only now.
            self._open[-1].note_latest_line()

    def _find(self, name: str, asker: str) -> Path:
        folders = [*(text.path.parent for text in self._open[-1:]), Path(), configs.FOLDER]
        for path in (folder / name for folder in folders):
            if path.is_file():
                return path
        choices = [path.name for folder in folders for path in folder.glob("*.gin")]
        raise JobError(f"{asker}: there is no file {name!r}.{suggestion(name, choices)}")


def decode(data: bytes) -> str:
    """UTF-8, 16 or 32, with or without a byte-order mark. Other bytes become U+FFFD."""
    return data.decode(json.detect_encoding(data), "replace")


class _Text(io.StringIO):
    """A file's text, with any line ends. It shows its reader each line that gin takes."""

    def __init__(self, path: Path, data: bytes, reader: GinReader) -> None:
        super().__init__(decode(data) + "\n", newline=None)
        self.path, self.name = path, str(path)
        self._reader = reader
        self._lines: list[str] = []

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        line = super().readline(size)
        self._lines.append(line)
        if "\ufffd" in line.partition("#")[0] or "\0" in line:
            raise JobError(
                f"{self._place}: this is not UTF-8 or UTF-16 text. Save the file as UTF-8."
            )
        self.note_latest_line()
        return line

    @property
    def _place(self) -> str:
        return f"{self.name}, line {len(self._lines)}"

    def note_latest_line(self) -> None:
        self._reader.note(self._lines[-1], self._place)

    def place_of_include(self, name: str) -> str:
        found = [(n, _INCLUDE.match(line)) for n, line in enumerate(self._lines, 1)]
        numbers = [number for number, match in found if match and match[2] == name]
        return f"{self.name}, line {numbers[-1] if numbers else len(self._lines)}"
