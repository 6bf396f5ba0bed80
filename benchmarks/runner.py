"""Times a case: one worker per environment and thread setting, taking turns."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from .case import Case, Contender, Sample
from .peers import Peer

THREAD_VARIABLES = (
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "TF_NUM_INTRAOP_THREADS",
)


def last_line_of(python: str | Path, *arguments: object, one_thread: bool) -> str:
    """Runs `python -m ARGUMENTS` in the checkout, and returns the last line that it printed."""
    process = subprocess.run(
        [python, "-m", *map(str, arguments)],
        cwd=Path(__file__).parent.parent,
        env=os.environ | (dict.fromkeys(THREAD_VARIABLES, "1") if one_thread else {}),
        capture_output=True,
        text=True,
    )
    if process.returncode:
        raise RuntimeError(f"{arguments} failed: {process.stderr[-2000:]}")
    return process.stdout.splitlines()[-1]


class WorkerError(Exception):
    """A worker ended early. The message holds the end of its log."""


@dataclass
class Series:
    """One contender's samples at one thread setting."""

    contender: Contender
    threads: int
    first_call: Sample | None = None
    samples: list[Sample] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return statistics.median(sample.rate for sample in self.samples)

    @property
    def seconds(self) -> float:
        return statistics.median(sample.seconds for sample in self.samples)


@dataclass
class Worker:
    """Our end of a `benchmarks.worker` process."""

    process: subprocess.Popen[str]
    log: IO[str]

    def sample(self, contender: Contender, min_seconds: float) -> Sample:
        request = json.dumps([contender.name, min_seconds])
        print(request, file=self.process.stdin, flush=True)
        return Sample(**self.reply())

    def reply(self) -> Any:
        assert self.process.stdout is not None
        if line := self.process.stdout.readline():
            return json.loads(line)
        status = self.process.wait()
        self.log.seek(0)
        tail = "".join(self.log.readlines()[-30:])
        raise WorkerError(f"a worker ended with status {status}:\n{tail}")


@contextmanager
def start_worker(
    case: Case, peer: Peer | None, python: Path, threads: int, scale: float
) -> Iterator[Worker]:
    sizes = {
        name: max(1, round(case.size * scale)) * contender.scale
        for name, contender in case.contenders.items()
        if contender.peer == peer
    }
    variables = {
        **os.environ,
        **dict.fromkeys(THREAD_VARIABLES, str(threads)),
        **dict(peer.variables if peer else ()),
        "CUDA_VISIBLE_DEVICES": "-1",
    }
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [python, "-m", "benchmarks.worker", case.name, json.dumps(sizes)],
            cwd=Path(__file__).parent.parent,
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):
        yield Worker(process, log)


def run_case(
    case: Case, *, repeats: int, threads: Sequence[int], scale: float, cache: Path
) -> list[Series]:
    """Returns a series for each contender and thread setting.

    Workers set up side by side. After that only one runs at a time, and every
    round visits them all, so that a slow spell of the machine falls on each.
    """
    peers = {contender.peer for contender in case.contenders.values()}
    pythons = {p: p.install(cache) if p else Path(sys.executable) for p in peers}
    with ExitStack() as stack:
        workers = {
            (peer, n): stack.enter_context(start_worker(case, peer, python, n, scale))
            for peer, python in pythons.items()
            for n in threads
        }
        for worker in workers.values():
            worker.reply()

        turns = [
            (Series(contender, n), workers[contender.peer, n])
            for n in threads
            for contender in case.contenders.values()
        ]
        if case.warm_up:
            for series, worker in turns:
                series.first_call = worker.sample(series.contender, 0)
        for repeat in range(repeats):
            print(f"{case.name}: round {repeat + 1} of {repeats}", file=sys.stderr)
            for series, worker in turns:
                sample = worker.sample(series.contender, case.sample_seconds)
                series.samples.append(sample)
    return [series for series, _ in turns]
