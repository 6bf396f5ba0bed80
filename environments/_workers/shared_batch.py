"""The arrays through which a batch and its workers exchange actions and time steps."""

import contextlib
import itertools
import math
import mmap
import os
import tempfile
from typing import IO, NamedTuple

import numpy as np

from ...specs import Array, ArraySpec, Nest, nest
from ...trajectories import TimeStep

KEEP, STEP, RESET = range(3)
"""The orders that a row can be given."""

_CACHE_LINE = 64


class Specs(NamedTuple):
    """What all rows of a batch have in common."""

    action_spec: Nest
    time_step_spec: TimeStep


def nameless_file() -> IO[bytes]:
    """An empty file that the system frees when its last holder ends, however that happens."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("drivetrain"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


class SharedArrays:
    """A nest of `[B, ...]` arrays that other processes see too."""

    def __init__(self, spec: Nest, leaves: list[Array]) -> None:
        self._structure = nest.structure(spec)
        self._leaves = leaves

    def write(self, value: Nest) -> None:
        """Stores a value that matches the specs."""
        for shared, leaf in zip(self._leaves, self._structure.flatten_up_to(value), strict=True):
            shared[...] = leaf

    def read(self) -> Nest:
        """A private copy."""
        return self._structure.unflatten([leaf.copy() for leaf in self._leaves])

    def view(self) -> Nest:
        """The arrays themselves."""
        return self._structure.unflatten(self._leaves)

    def release(self) -> None:
        """Lets go of the memory."""
        self._leaves.clear()


class SharedBatch:
    """Lays a batch out in a file and maps it. Equal arguments give the same layout everywhere.

    Args:
        descriptor: The open file, which grows to fit.
        specs: Those of one row.
        batch_size: The number of rows in the file.
        rows: The rows that this process sees.

    Attributes:
        orders: int8 `[B]`: `KEEP`, `STEP` or `RESET`.
        action: The action of the rows that are to step.
        time_step: Each row's latest.
    """

    def __init__(self, descriptor: int, specs: Specs, batch_size: int, rows: slice) -> None:
        parts = {
            "orders": ArraySpec((), np.int8),
            "action": specs.action_spec,
            "time_step": specs.time_step_spec,
        }
        sizes = [
            _padded_size(path, spec, batch_size)
            for name, part in parts.items()
            for path, spec in nest.named_leaves(part, name)
        ]
        if os.fstat(descriptor).st_size < sum(sizes):
            os.ftruncate(descriptor, sum(sizes))
        self._memory = mmap.mmap(descriptor, sum(sizes))
        offsets = itertools.accumulate(sizes, initial=0)

        def place(spec: ArraySpec) -> Array:
            shape = (batch_size, *spec.shape)
            flat = np.frombuffer(self._memory, spec.dtype, math.prod(shape), next(offsets))
            return flat.reshape(shape)[rows]

        self.orders, self.action, self.time_step = (
            SharedArrays(part, [place(spec) for spec in nest.flatten(part)])
            for part in parts.values()
        )

    def close(self) -> None:
        """Unmaps the file."""
        for arrays in (self.orders, self.action, self.time_step):
            arrays.release()
        with contextlib.suppress(BufferError):  # A traceback holds a view: it goes when that does.
            self._memory.close()


def _padded_size(path: str, spec: ArraySpec, batch_size: int) -> int:
    if spec.dtype.hasobject or not spec.dtype.itemsize:
        raise TypeError(
            f"{path} has the dtype {spec.dtype}, which has no fixed size and so cannot go through "
            "shared memory. Encode it as numbers, or use BatchedPyEnvironment."
        )
    size = batch_size * math.prod(spec.shape) * spec.dtype.itemsize
    return (size // _CACHE_LINE + 1) * _CACHE_LINE
