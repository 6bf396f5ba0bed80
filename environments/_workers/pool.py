"""The workers of one batch and the memory that they share."""

import itertools
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .._core.fixed_specs import check_same_specs
from . import scheduling
from .pickling import Pickled, dumps
from .process import WORKER_VARIABLE, WorkerError, WorkerProcess
from .process_setup import ProcessSetup
from .shared_batch import SharedBatch, Specs, nameless_file


def request(name: str, *arguments: Any) -> bytes:
    """A call of a method of `main.Rows`."""
    return dumps((name, arguments))


ADVANCE = b""


class WorkerPool:
    """Shares rows out among workers, in runs whose lengths differ by at most one.

    What a worker needs is recorded here once, so a replacement is built like the original.

    Attributes:
        workers: In the order of their rows.
        specs: Those of every row, after `start`.
        shared: The whole batch's arrays, after `start`.
    """

    specs: Specs
    shared: SharedBatch

    def __init__(self, constructors: Sequence[Callable[[], Any]], num_workers: int) -> None:
        if os.name != "posix":
            raise NotImplementedError("Workers need Linux or macOS: use BatchedPyEnvironment.")
        if WORKER_VARIABLE in os.environ:
            raise RuntimeError(
                "A worker cannot start workers. If it imported a module that builds a "
                "ParallelPyEnvironment at its top level, move that code into a function."
            )
        self._constructors = [
            Pickled(constructor, f"The constructor of row {row}")
            for row, constructor in enumerate(constructors)
        ]
        for pickled in self._constructors:
            pickled.check()
        edges = [-(-len(constructors) * i // num_workers) for i in range(num_workers + 1)]
        self._rows = list(itertools.starmap(range, itertools.pairwise(edges)))
        self._setup = ProcessSetup()
        self._path, self._folder = list(map(str, sys.path)), str(Path.cwd())
        self._memory = nameless_file()
        self.workers: list[WorkerProcess] = []

    def start(self, serially: bool = False) -> None:
        """Starts all workers, and has them build their environments at once or in turn."""
        began = time.monotonic()
        for number in range(len(self._rows)):
            self.workers.append(self._spawn(number))
        specs: list[Specs] = []
        for group in [[worker] for worker in self.workers] if serially else [self.workers]:
            for worker in group:
                self._build(worker)
            specs += [row for worker in group for row in _result(worker, None)]
        self.specs = specs[0]
        check_same_specs(specs, self.specs)
        self.shared = SharedBatch(self._memory.fileno(), self.specs, len(specs), slice(None))
        for worker in self.workers:
            self._attach(worker)
        self._start_seconds = time.monotonic() - began

    def replace(self, number: int, seed: int, timeout: float | None) -> None:
        """Puts a new worker in the place of a failed one, and resets its rows from `seed`."""
        self.workers[number].stop(grace=1)
        worker = self.workers[number] = self._spawn(number)
        self._build(worker)
        patience = None if timeout is None else max(60, timeout, 10 * self._start_seconds)
        check_same_specs(_result(worker, patience), self.specs, worker.rows.start)
        self._attach(worker)
        worker.send(request("start_afresh", seed))
        _result(worker, timeout)

    def close(self, grace: float) -> None:
        """Ends the workers, by force after `grace` seconds, and frees the memory."""
        deadline = time.monotonic() + grace
        try:
            for worker in self.workers:
                worker.hang_up()
            for worker in self.workers:
                worker.stop(max(0, deadline - time.monotonic()))
        finally:  # A second Ctrl-C cuts the wait short, but not the rest.
            for worker in self.workers:
                worker.stop(grace=0)
            if hasattr(self, "shared"):
                self.shared.close()
            self._memory.close()

    def _spawn(self, number: int) -> WorkerProcess:
        memory = self._memory.fileno()
        worker = WorkerProcess(number, self._rows[number], memory, self._path, self._folder)
        scheduling.give_cores(worker.process_id, number, len(self._rows))
        scheduling.set_preempts(worker.process_id, False)
        return worker

    def _build(self, worker: WorkerProcess) -> None:
        constructors = [self._constructors[row] for row in worker.rows]
        worker.send(request("build", self._setup, constructors, worker.rows.start))

    def _attach(self, worker: WorkerProcess) -> None:
        worker.send(request("attach", self.specs, len(self._constructors)))
        _result(worker, None)


def _result(worker: WorkerProcess, timeout: float | None) -> Any:
    result = worker.receive(timeout)
    if isinstance(result, WorkerError):
        raise result
    return result
