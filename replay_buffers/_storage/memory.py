"""Refuses storage that cannot fit.

Systems hand out pages only as they are written, so a ring that is too large would be allocated
without complaint, and its process killed hours later.
"""

import contextlib
import math
import os
from pathlib import Path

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


def check_fits(capacity: int, frame_bytes: int) -> None:
    """Raises `MemoryError` if this many frames of this size exceed `memory_limit()`."""
    needed, limit = capacity * frame_bytes, memory_limit()
    if needed > limit:
        raise MemoryError(
            f"A capacity of {capacity:,} frames of {frame_bytes:,} bytes needs "
            f"{needed / 1e9:,.1f} GB, but there is {limit / 1e9:,.1f} GB of memory. Lower the "
            "capacity, or use smaller observations, such as uint8 images."
        )
