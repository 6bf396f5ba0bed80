"""How Linux schedules the workers. Elsewhere, or where it refuses, these do nothing."""

import contextlib
import os
import sys


def give_cores(process_id: int, number: int, count: int) -> None:
    """Gives one of `count` workers its own cores, if there are enough.

    Linux tends to wake workers on one core, and a step is over before it spreads them.
    """
    if sys.platform == "linux" and len(cores := sorted(os.sched_getaffinity(0))) >= count:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(process_id, cores[number::count])


def set_preempts(process_id: int, preempts: bool) -> None:
    """Whether a worker takes a busy core as it wakes, or waits for milliseconds.

    It should not while the parent only waits, since it would keep that from waking the others.
    """
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        with contextlib.suppress(OSError):
            policy = os.SCHED_OTHER if preempts else os.SCHED_BATCH
            os.sched_setscheduler(process_id, policy, os.sched_param(0))
