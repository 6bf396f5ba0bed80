"""Runs a logger in a process of its own, which follows the log's file.

The job only starts that process and tells it when to end, so no tracker can hold training up, draw
from its generators or take over its signals. If the job is killed, the process sends what is left.
"""

import contextlib
import fcntl
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..._runtime.output import printable
from ...environments._workers.pickling import dumps
from ..loggers import Logger
from .feed import Feed

CLOSE_SECONDS = 60
"""How long a tracker may take to accept the last lines, once the job has ended."""

_POLL_SECONDS = 1
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import main; main()"


class Relay:
    """The job's side, with the methods of a `Feed`."""

    def __init__(self, logger: Logger, settings: Mapping[str, Any], env_steps: int) -> None:
        self._name, self._root_dir = type(logger).__name__, settings["root_dir"]
        order = dumps((logger, settings, env_steps, CLOSE_SECONDS))
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *sys.path],
            stdin=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the job.
        )
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(order)
            self._process.stdin.flush()

    def update(self, line: Mapping[str, float] | None = None) -> None:
        """Does nothing, as the process reads the file."""

    def close(self) -> None:
        """Waits for the process, which ends itself if it takes too long."""
        # A word as well as the end of the input: a fork of the job may hold the pipe open.
        self._process.communicate(b"end")
        if self._process.returncode:
            warnings.warn(
                f"{self._name} did not finish, and may lack some of the log, which is whole in "
                f"{self._root_dir}. The same command sends the rest.",
                stacklevel=1,
            )


def main() -> None:
    """The program of the process."""
    logger, settings, env_steps, seconds = pickle.load(sys.stdin.buffer)
    has_ended = threading.Event()

    def await_end() -> None:
        select.select([sys.stdin], [], [])
        signal.alarm(seconds)
        has_ended.set()

    threading.Thread(target=await_end, daemon=True).start()
    # The process of a job that was killed may still be sending.
    lock = os.open(Path(settings["root_dir"], f".{type(logger).__name__}.lock"), os.O_CREAT)
    fcntl.flock(lock, fcntl.LOCK_EX)
    feed = Feed(logger, settings, env_steps, _warn)
    pause = 0.0
    while not has_ended.wait(pause):
        start = time.process_time()
        feed.update()
        # A long log reads slowly, and so is read less often.
        pause = min(_POLL_SECONDS + 20 * (time.process_time() - start), 30)
    feed.close()


def _warn(text: str) -> None:
    print(printable(f"drivetrain: warning: {text}"), file=sys.stderr, flush=True)
