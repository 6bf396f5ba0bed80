"""How this process uses the cores and the heap."""

import functools
import os

import numpy as np


def count_cores() -> int:
    """The cores that it may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_BLOCK_BYTES = 2**24


@functools.cache
def keep_freed_memory() -> None:
    """Lets glibc keep up to 32 MiB of freed memory in each of its heaps.

    It returns to the system whatever exceeds twice the largest block freed so far (see
    M_MMAP_THRESHOLD in mallopt(3)). An unroll is many smaller blocks, so each one would fault its
    pages in anew. Freeing one large block, untouched, moves that limit. Other allocators, and glibc
    with limits that the user has set, take no notice.
    """
    np.empty(_BLOCK_BYTES, np.uint8)
