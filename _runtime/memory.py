"""How much memory there is, and the refusal of a size that cannot fit in it."""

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


def require_memory(what: str, needed: int) -> None:
    """Raises `ValueError` if `what`, which names the arguments at fault, needs too many bytes."""
    if needed > (limit := memory_limit()):
        raise ValueError(
            f"{what} needs at least {needed // 10**9:,} GB, "
            f"but there is {limit / 1e9:,.1f} GB of memory."
        )
