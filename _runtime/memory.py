"""How much memory there is, whether a size fits in it, and keeping some at hand."""

import contextlib
import functools
import gc
import math
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

_CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def memory_limit() -> float:
    """The bytes that the machine has, or its container allows; infinite where neither says."""
    limits = [math.inf]
    with contextlib.suppress(AttributeError, ValueError):  # Windows has no `sysconf`.
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # No such file, or it says "max".
            limits.append(int(path.read_text()))
    return min(limits)


def require_memory(what: str, needed: int) -> None:
    """Raises `ValueError` if `what`, which names the arguments at fault, needs too many bytes."""
    if needed > (limit := memory_limit()):
        raise ValueError(
            f"{what} needs at least {needed // 10**9:,} GB, "
            f"but there is {limit / 1e9:,.1f} GB of memory."
        )


@functools.cache
def keep_freed_memory() -> None:
    """Lets glibc keep up to 32 MiB of one unroll's memory for the next, which spares page faults.

    It gives back whatever exceeds twice the largest block freed so far (M_MMAP_THRESHOLD in
    mallopt(3)), so this frees one large block, untouched. Other allocators take no notice.
    """
    np.empty(2**24, np.uint8)


@contextlib.contextmanager
def without_garbage_collection() -> Iterator[None]:
    """For work that makes very many lasting objects, whose time collections would triple."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
