"""Refuses an unroll that cannot fit in memory, before it has filled that."""

from typing import Any

from .._runtime import checked_count
from .._runtime.memory import require_memory
from ..specs.array_spec import num_bytes

_FEW_STEPS = 2**14  # For fewer, the check would take a noticeable share of the unroll's time.


def checked_length(name: str, length: int, env: Any) -> int:
    """`length`, if it is a count and that many steps of every row of `env` fit."""
    length, rows = checked_count(name, length), env.batch_size or 1
    if rows * length > _FEW_STEPS:
        # An unroll holds the time step before each action and the one after.
        step_bytes = 2 * num_bytes(env.time_step_spec()) + num_bytes(env.action_spec())
        require_memory(f"{name} {length:,}, in {rows:,} rows,", rows * length * step_bytes)
    return length
