"""The process in which a case's contenders from one environment are timed.

It sets them up, then answers each request on standard input with a line of JSON.
It runs under the peers' interpreters, so it needs only the standard library.
"""

import dataclasses
import json
import os
import sys
import time

from .case import Run, Sample
from .cases import find_cases


def take_sample(run: Run, min_seconds: float) -> Sample:
    """Calls `run` until `min_seconds` have passed, and averages over the calls."""
    work = calls = 0
    start = time.perf_counter()
    while True:
        done = run()
        seconds = time.perf_counter() - start
        if isinstance(done, Sample):
            return done
        work += done
        calls += 1
        if seconds >= min_seconds:
            return Sample(work / calls, seconds / calls)


def serve(case_name: str, sizes: dict[str, int]) -> None:
    # Replies keep the pipe to themselves; what libraries print goes to the log.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    contenders = find_cases()[case_name].contenders
    runs = {name: contenders[name].set_up(size) for name, size in sizes.items()}
    print(json.dumps("ready"), file=replies)
    for request in sys.stdin:
        name, min_seconds = json.loads(request)
        sample = take_sample(runs[name], min_seconds)
        print(json.dumps(dataclasses.asdict(sample)), file=replies)


if __name__ == "__main__":
    serve(sys.argv[1], json.loads(sys.argv[2]))
