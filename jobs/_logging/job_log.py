"""All the loggers of a job."""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from ..errors import JobError, blamed_on, require_members
from ..loggers import Logger
from .event_file import TensorBoardLogger
from .feed import Feed, lines_after
from .json_lines import JsonLinesLogger


def checked_loggers(loggers: Sequence[Any]) -> list[Logger]:
    """`train`'s argument, with each class built."""
    if not isinstance(loggers, list | tuple):
        raise JobError(f"loggers come in a list, such as [MLflowLogger()]; got {loggers!r}.")
    with blamed_on("Cannot build a logger"):
        built: list[Any] = [logger() if inspect.isclass(logger) else logger for logger in loggers]
    for logger in built:
        require_members(logger, "a logger", "start write close")
    apart = [type(logger).__name__ for logger in built if _runs_apart(logger)]
    if len(set(apart)) < len(apart):
        raise JobError("A run can have one tracker of each class.", "loggers")
    return built


def _runs_apart(logger: Logger) -> bool:
    return getattr(logger, "runs_apart", False) is True


class JobLog:
    """Hands each line to the run's two files, whose errors stop the job, and to users' loggers.

    Args:
        settings: For each logger's `start`, without the folder.
        env_steps: Where the job begins.
        size: The bytes that `metrics.jsonl` had by then.
    """

    def __init__(
        self,
        root_dir: Path,
        loggers: Sequence[Logger],
        settings: Mapping[str, Any],
        env_steps: int,
        size: int,
    ) -> None:
        self._root_dir, self._loggers, self._env_steps = root_dir, loggers, env_steps
        self._settings = {"root_dir": str(root_dir.absolute()), **settings}
        self._lines = JsonLinesLogger(size)
        self._files: list[Logger] = [self._lines, TensorBoardLogger()]
        self._feeds: list[Any] = []
        self._closing = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    def start_files(self) -> None:
        """Cuts the files back to where the job begins."""
        for logger in self._files:
            held = logger.start(self._settings)
            self._closing.callback(logger.close)
            for line in [] if held is None else lines_after(self._root_dir, held):
                logger.write(line)

    def start_loggers(self) -> None:
        """Starts the users' loggers, and gives each the lines that it lacks."""
        from .relay import Relay  # Not earlier: Windows has no `fcntl`.

        for logger in self._loggers:
            arguments = logger, self._settings, self._env_steps
            with blamed_on(f"Cannot start {type(logger).__name__}"):
                feed = Relay(*arguments) if _runs_apart(logger) else Feed(*arguments, _warn)
            self._closing.callback(feed.close)
            self._feeds.append(feed)
            feed.update()

    def write(self, line: Mapping[str, float]) -> None:
        """Logs a line, which must have `env_steps`."""
        for logger in self._files:
            logger.write(line)
        for feed in self._feeds:
            feed.update(line)

    def sync(self) -> int:
        """Makes `metrics.jsonl` safe from a loss of power, and returns its size in bytes."""
        self._lines.sync()
        return self._lines.size


_warn = functools.partial(warnings.warn, stacklevel=1)
