"""Refuses storage that cannot fit.

Systems hand out pages only as they are written, so a ring that is too large would be allocated
without complaint, and its process killed hours later.
"""

from ..._runtime.memory import memory_limit


def check_fits(capacity: int, frame_bytes: int) -> None:
    """Raises `MemoryError` if this many frames of this size exceed `memory_limit()`."""
    needed, limit = capacity * frame_bytes, memory_limit()
    if needed > limit:
        raise MemoryError(
            f"A capacity of {capacity:,} frames of {frame_bytes:,} bytes needs "
            f"{needed / 1e9:,.1f} GB, but there is {limit / 1e9:,.1f} GB of memory. Lower the "
            "capacity, or use smaller observations, such as uint8 images."
        )
