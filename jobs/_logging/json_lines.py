"""The logger of `metrics.jsonl`, from which every other logger can catch up."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._run_folder.run_folder import METRICS, to_json


class JsonLinesLogger:
    """Appends each line to the file. It first drops whatever the file has beyond `size` bytes.

    Attributes:
        size: The bytes of the log so far.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._path: Path | None = None

    def start(self, settings: Mapping[str, Any]) -> None:
        self._path = Path(settings["root_dir"], METRICS)
        with self._path.open("ab") as file:
            file.truncate(self.size)

    def write(self, line: Mapping[str, float]) -> None:
        assert self._path is not None
        with self._path.open("ab") as file:
            self.size += file.write(f"{to_json(line)}\n".encode())

    def sync(self) -> None:
        """Makes the lines safe from a loss of power."""
        if self._path is not None:
            with self._path.open("ab") as file:
                os.fsync(file.fileno())

    def close(self) -> None:
        """Does nothing, as the file is open only while it is written."""
