"""Keeps track of the rows whose worker was replaced."""

import numpy as np

from ...specs import Array, Nest, nest
from ...trajectories import StepType, TimeStep
from .._core.infos import stack_infos
from .._recovery.lost_episodes import end_lost_episodes
from .shared_batch import KEEP, RESET, STEP

RESTART_FLAG = "worker_restarted"
"""The info key that marks a row's first time step after its worker was replaced."""


class LostRows:
    """Gives the orders and infos of such rows until `end_lost_episodes` has started them anew.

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
        self._lost &= orders != RESET
        if previous is not None:
            time_step, self._lost = end_lost_episodes(
                self._lost, previous, time_step, orders == STEP
            )
        self._flagged = np.where(orders == KEEP, self._flagged, self._to_flag)
        self._to_flag &= orders == KEEP
        self.active = bool((self._lost | self._flagged).any())
        return time_step

    def stack_infos(self, infos: list[Nest]) -> Nest:
        """The rows' infos with the flag, less those about episodes that the caller has not seen."""
        info = stack_infos([{} if self._lost[row] else info for row, info in enumerate(infos)])
        if self._flagged.any():
            info |= {key: self._flagged.copy() for key in (RESTART_FLAG, f"_{RESTART_FLAG}")}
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
