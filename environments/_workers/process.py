"""The parent's hold on one worker process: starting it, talking to it and ending it."""

import contextlib
import math
import multiprocessing
import os
import pickle
import select
import signal
import subprocess
import sys
import time
import weakref
from collections.abc import Iterator
from typing import Any

from . import main, scheduling
from .shared_batch import nameless_file

WORKER_VARIABLE = "DRIVETRAIN_WORKER"
"""An environment variable that holds a worker's number."""

# Stopping is up to the parent, so signals are taken care of before the slow imports. Unlike
# SIG_IGN, a handler is not passed on to subprocesses.
_PROGRAM = f"""
import signal, sys
for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
    signal.signal(number, lambda *_: None)
descriptors, sys.path[:] = sys.argv[1:4], sys.argv[4:]
from {main.__name__} import main
main(*map(int, descriptors))
"""
# The guard leads the worker's process group and reads a pipe that only the parent can write to.
# When the parent dies it kills the group. No thread in the worker could do that while a simulator
# holds the GIL. The pause lets a healthy worker close its environments.
_GUARD = ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; sleep 1; kill -s KILL 0"]
_PULSE_SECONDS = 0.2


class WorkerError(RuntimeError):
    """A worker raised, died or ran out of time.

    Attributes:
        worker: Its number.
        rows: Its rows in the batch.
        __cause__: The exception that it raised, if any.
    """

    worker: int
    rows: range


class WorkerProcess:
    """A fresh interpreter that runs the module `main`, in a process group of its own.

    Args:
        number: Its place among the workers.
        rows: Its rows in the batch.
        memory: The descriptor of the shared file.
        path: Its `sys.path`.
        folder: Its working folder.
    """

    def __init__(self, number: int, rows: range, memory: int, path: list[str], folder: str) -> None:
        self.number, self.rows = number, rows
        with contextlib.ExitStack() as stack:
            self._last_words = stack.enter_context(nameless_file())
            self._connection, theirs = multiprocessing.Pipe()
            stack.enter_context(self._connection)
            with theirs:
                self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
                stack.enter_context(self._guard)
                descriptors = theirs.fileno(), memory, self._last_words.fileno()
                self._process = subprocess.Popen(
                    [sys.executable, "-u", "-c", _PROGRAM, *map(str, descriptors), *path],
                    stdin=subprocess.DEVNULL,
                    cwd=folder,
                    env={**os.environ, WORKER_VARIABLE: str(number)},
                    pass_fds=descriptors,
                    process_group=self._guard.pid,
                )
            self._resources = stack.pop_all()
        self.process_id = self._process.pid
        self._replies = select.poll()
        self._replies.register(self._connection, select.POLLIN)
        _RUNNING.add(self)

    def __str__(self) -> str:
        first, last = self.rows[0], self.rows[-1]
        rows = f"row {first}" if first == last else f"rows {first} to {last}"
        return f"Worker {self.number} ({rows})"

    def send(self, request: bytes) -> None:
        """Starts a request. If the worker is dead, `receive` tells."""
        self._sent_at = time.monotonic()
        try:  # noqa: SIM105 (`suppress` is slow for a call on every step.)
            self._connection.send_bytes(request)
        except OSError:
            pass

    def receive(self, timeout: float | None) -> Any:
        """The result of the request, or a `WorkerError`, which is returned and not raised."""
        deadline = math.inf if timeout is None else self._sent_at + timeout
        while not self._replies.poll(
            1000 * max(0, min(deadline - time.monotonic(), _PULSE_SECONDS))
        ):
            if self._process.poll() is not None:  # A child of its own keeps the connection open.
                return self._died()
            if time.monotonic() >= deadline:
                self._process.send_signal(signal.SIGUSR2)  # It writes down its stack, and dies.
                self.stop(grace=1)
                return self._error(f"did not answer within {timeout:g} s (see step_timeout)")
        try:
            reply = self._connection.recv_bytes()
        except (EOFError, OSError):
            return self._died()
        result = pickle.loads(reply) if reply else None
        return self._raised(result) if isinstance(result, main.Raised) else result

    @property
    def running(self) -> bool:
        """Whether it has not been stopped."""
        return self in _RUNNING

    def hang_up(self) -> None:
        """Asks it to close its environments and exit."""
        self._connection.close()

    def stop(self, grace: float) -> None:
        """Gives it `grace` seconds to exit, then kills it and whatever it has started."""
        if not self.running:
            return
        _RUNNING.discard(self)
        with self._resources:
            try:
                self.hang_up()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(grace)
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._guard.pid, signal.SIGKILL)
                self._process.kill()  # In case it has left the group.
                self._process.wait()
            self._last_words.seek(0)
            self._stack = self._last_words.read().decode(errors="replace").strip()

    def _died(self) -> WorkerError:
        self.stop(grace=1)
        status = self._process.returncode
        if status >= 0:
            return self._error(f"exited with status {status}")
        names = {known.value: known.name for known in signal.Signals}
        return self._error(f"was killed by {names.get(-status, f'signal {-status}')}")

    def _raised(self, raised: main.Raised) -> WorkerError:
        error = self._error(f"raised {raised.summary.removesuffix('.')}", raised.traceback)
        with contextlib.suppress(TypeError):
            error.__cause__ = raised.error.open()
        return error

    def _error(self, event: str, traceback: str | None = None) -> WorkerError:
        error = WorkerError(f"{self} {event}.\n\n{traceback or self._stack}".strip())
        error.worker, error.rows = self.number, self.rows
        return error


_RUNNING: weakref.WeakSet[WorkerProcess] = weakref.WeakSet()


def _disown_workers() -> None:
    """A fork of the parent must neither keep the workers alive nor stop them."""
    for worker in _RUNNING:
        worker.hang_up()
        if worker._guard.stdin:
            worker._guard.stdin.close()
    _RUNNING.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_workers)


@contextlib.contextmanager
def workers_preempting() -> Iterator[None]:
    """Meanwhile, a worker's main thread takes a core from a busy thread as soon as it wakes."""
    for worker in list(_RUNNING):
        scheduling.set_preempts(worker.process_id, True)
    try:
        yield
    finally:
        for worker in list(_RUNNING):
            scheduling.set_preempts(worker.process_id, False)
