"""Keeps to the step protocol for rows whose environment was lost, as with a worker."""

import zlib

import numpy as np

from ..._runtime.randomness import spawn_seeds
from ...specs import _array_ops, nest
from ...specs.nest import Array, Nest
from ...trajectories.time_step import StepType, TimeStep
from .._core.infos import stack_infos
from .._workers.shared_batch import KEEP, RESET, STEP

RESTART_FLAG = "worker_restarted"
"""The info key that marks a row's first time step after its worker was replaced."""


def truncated(time_step: TimeStep) -> TimeStep:
    """LAST with the same observation, reward 0 and discount 1."""
    return time_step._replace(
        step_type=np.full_like(time_step.step_type, StepType.LAST)[()],
        reward=nest.map_structure(lambda leaf: np.zeros_like(leaf)[()], time_step.reward),
        discount=np.ones_like(time_step.discount)[()],
    )


def seed_from(time_step: TimeStep | None, *history: object) -> int:
    """A seed for a replacement. It repeats with the run, even one that was never given a seed."""
    checksum = zlib.crc32(repr(history).encode())
    for leaf in nest.flatten(time_step or ()):
        checksum = zlib.crc32(leaf.tobytes(), checksum)
    return spawn_seeds(checksum, 1)[0] // 2  # Leaves room to add the row.


class LostRows:
    """Stands in for each such row until it begins a new episode.

    A row at FIRST or MID ends on its next step, as cut short: it repeats its observation with
    reward 0, and the new worker does nothing. A row at LAST is reset by the new worker.

    Attributes:
        active: Whether any row is lost or flagged. If not, the rest can be skipped.
    """

    def __init__(self, batch_size: int) -> None:
        self.active = False
        self._lost = np.zeros(batch_size, bool)
        self._to_flag = np.zeros(batch_size, bool)
        self._flagged = np.zeros(batch_size, bool)

    def add(self, rows: range) -> None:
        """Takes note that these rows' episodes are gone."""
        self._lost[rows] = self._to_flag[rows] = self.active = True

    def orders_for_workers(self, orders: Array, previous: TimeStep | None) -> Array:
        """What the workers must do when the caller gives `orders` `[B]`."""
        if previous is None:  # Then all rows are being reset.
            return orders
        instead = np.where(previous.is_last(), RESET, KEEP)
        return np.where(self._lost & (orders == STEP), instead, orders)

    def patch(self, orders: Array, previous: TimeStep | None, time_step: TimeStep) -> TimeStep:
        """What the caller must see when the workers answer those orders with `time_step`."""
        self._lost &= self.orders_for_workers(orders, previous) != RESET
        self._flagged = np.where(orders == KEEP, self._flagged, self._to_flag)
        self._to_flag &= orders == KEEP
        self.active = bool((self._lost | self._flagged).any())
        if previous is None:
            return time_step
        stand_in = _array_ops.select(orders == STEP, truncated(previous), previous)
        patched: TimeStep = _array_ops.select(self._lost, stand_in, time_step)
        return patched

    def stack_infos(self, infos: list[Nest]) -> Nest:
        """The rows' infos with the flag, less those about episodes that the caller has not seen."""
        info = stack_infos([{} if self._lost[row] else info for row, info in enumerate(infos)])
        if self._flagged.any():
            info[RESTART_FLAG], info[f"_{RESTART_FLAG}"] = (
                self._flagged.copy(),
                self._flagged.copy(),
            )
        return info

    def save(self, snapshots: list[Nest], current: TimeStep) -> None:
        """Adds to each lost row's snapshot the time step that the caller saw last."""
        for row in np.flatnonzero(self._lost):
            snapshots[row]["lost_at"] = [leaf[row].copy() for leaf in nest.flatten(current)]

    def load(self, snapshots: list[Nest], time_step: TimeStep) -> None:
        """The inverse of `save`, which writes into `time_step`."""
        for row, snapshot in enumerate(snapshots):
            if "lost_at" in snapshot:
                self.add(range(row, row + 1))
                for leaf, value in zip(nest.flatten(time_step), snapshot["lost_at"], strict=True):
                    leaf[row] = value
                self._to_flag[row] = time_step.step_type[row] != StepType.LAST
