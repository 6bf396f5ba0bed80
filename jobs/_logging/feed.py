"""Keeps a logger up with a run's log, whatever goes wrong with the logger."""

import contextlib
import math
import numbers
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..._runtime import blame
from .._run_folder.run_folder import read_log, read_result
from ..loggers import Logger

_RETRY_SECONDS = 10


def lines_after(root_dir: Path, env_steps: int) -> list[dict[str, float]]:
    """The log's later lines, as the job wrote them."""
    later = (line for line in read_log(root_dir) if line["env_steps"] > env_steps)
    return [{name: math.nan if x is None else x for name, x in line.items()} for line in later]


class Feed:
    """After an error it leaves the logger alone for a while, starts it again, and catches it up.

    Args:
        settings: For the logger's `start`.
        env_steps: Where the job begins.
        warn: Takes a sentence about the logger's first error, and one about lines it never got.
    """

    def __init__(
        self,
        logger: Logger,
        settings: Mapping[str, Any],
        env_steps: int,
        warn: Callable[[str], None],
    ) -> None:
        self._logger, self._settings, self._warn = logger, settings, warn
        self._name, self._root_dir = type(logger).__name__, Path(settings["root_dir"])
        self._held, self._is_started = env_steps, False
        self._cause, self._retry_at = "", -math.inf

    def update(self, line: Mapping[str, float] | None = None) -> None:
        """Hands on the log's newest `line`, or without one, every line that the logger lacks."""
        if time.monotonic() < self._retry_at:
            return
        try:
            if not self._is_started:
                held = self._logger.start(dict(self._settings))
                self._is_started, line = True, None
                self._held = int(held) if isinstance(held, numbers.Real) else self._held
            for each in [line] if line else lines_after(self._root_dir, self._held):
                if each["env_steps"] > self._held:
                    self._logger.write(dict(each))
                    self._held = int(each["env_steps"])
        except Exception as error:
            cause = _described(error)
            if not self._cause:
                self._warn(f"{self._name} failed, and will be tried again: {cause}.")
            self._cause, self._retry_at = cause, time.monotonic() + _RETRY_SECONDS
            if self._is_started:
                self._is_started = False
                with contextlib.suppress(Exception):
                    self._logger.close()

    def close(self) -> None:
        """Tries once more, and closes the logger."""
        self._retry_at = -math.inf
        self.update()
        if not self._is_started:
            self._warn(f"{self._name} lacks some of the log, which is whole in {self._root_dir}.")
            return
        log = read_log(self._root_dir)
        if read_result(self._root_dir) and self._held > log[-1]["env_steps"]:
            self._warn(
                f"{self._name} has lines up to step {self._held:,} from an earlier job, and so "
                "did not get those with which the run has ended sooner."
            )
        try:
            self._logger.close()
        except Exception as error:
            self._warn(f"{self._name} failed to close: {_described(error)}.")


def _described(error: Exception) -> str:
    """One line, without any name and password in an address."""
    text = blame.on_one_line(f"{type(error).__name__}: {error}")
    return re.sub(r"(?<=://)[^/\s]*@", "", text).removesuffix(".")[:300]
