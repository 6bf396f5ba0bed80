"""Lets a job finish its step and save when it is asked to stop."""

import signal
import threading
from typing import Any, Self


class Stopped(Exception):
    """A job saved its work and stopped on a signal."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


class StopSignals:
    """A context manager that records the first SIGINT, SIGTERM or SIGHUP.

    After the first signal, SIGINT acts as usual. SIGTERM and SIGHUP stay caught, since one request
    often arrives twice: sent to the process group, and passed on by a shell or a launcher.

    Attributes:
        received: The signal, if one has come.
    """

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self._previous: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            numbers = [signal.SIGINT, signal.SIGTERM]
            if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
                numbers.append(signal.SIGHUP)  # Under `nohup` it stays ignored.
            self._previous = {number: signal.signal(number, self._record) for number in numbers}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _record(self, number: int, frame: object) -> None:
        self.received = self.received or signal.Signals(number)
        signal.signal(signal.SIGINT, self._previous[signal.SIGINT])
