"""Gives environments their seeds."""

import contextlib
import zlib

from ..._runtime import spawn_seeds
from ...specs import nest
from ...trajectories import TimeStep
from ..py_environment import PyEnvironment


def try_seed(env: PyEnvironment, seed: int) -> bool:
    """Seeds an environment if it offers that, and tells whether it did."""
    with contextlib.suppress(NotImplementedError):
        env.seed(seed)
        return True
    return False


def seed_from(time_step: TimeStep | None, *history: object) -> int:
    """A seed for a replacement. It repeats with the run, even one that was never given a seed."""
    checksum = zlib.crc32(repr(history).encode())
    for leaf in nest.flatten(time_step or ()):
        checksum = zlib.crc32(leaf.tobytes(), checksum)
    return spawn_seeds(checksum, 1)[0] // 2  # Leaves room to add the row.
