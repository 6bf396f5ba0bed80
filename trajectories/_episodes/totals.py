"""Running sums over each row's current episode. All go by the rule in `running_total`."""

from typing import Any

import numpy as np

from ...specs import Array, Leaf, Nest, nest
from ...specs._array_ops import NUMPY, ArrayOps, align
from ..time_step import StepType
from ..trajectory import Trajectory

_FIRST, _MID, _LAST = StepType.FIRST, StepType.MID, StepType.LAST


def running_total(total: Leaf, value: Leaf, keeps: Leaf, adds: Leaf, ops: ArrayOps = NUMPY) -> Leaf:
    """`total` in the rows that the mask `keeps`, plus `value` in those that it `adds`.

    For a trajectory, MID keeps the total and any step but a boundary adds to it.
    """
    kept = ops.where(align(keeps, total), total, ops.zeros_like(total))
    return ops.where(align(adds, kept), kept + value, kept)


def unroll_totals(totals: Array, steps: Trajectory, values: Array) -> tuple[Array, Array]:
    """Adds `[B, T, K]` values to `[B, K]` totals, a whole run of an episode's steps at a time.

    Returns:
        The new totals, and those of the N episodes that ended, `[N, K]`, by time and then row.
    """
    opens = steps.step_type != _MID
    opens[:, 0] = True
    starts, types = np.flatnonzero(opens), steps.step_type[opens]
    rows, ends = np.divmod(np.append(starts[1:], opens.size) - 1, opens.shape[1])
    sums = np.add.reduceat(values.reshape(opens.size, -1), starts, dtype=np.float64)
    sums = running_total(totals[rows], sums, types == _MID, types != _LAST)
    (ended,) = np.nonzero(steps.next_step_type[rows, ends] == _LAST)
    return sums[ends == opens.shape[1] - 1], sums[ended[np.argsort(ends[ended], kind="stable")]]


class EpisodeTotals:
    """Sums a value over the real steps of each episode, in float64, across any number of runs.

    The value may be a number, an array or a nest. Its numbers are summed as one flat vector, and
    `unflatten` gives results their structure back.
    """

    def __init__(self) -> None:
        self._totals: Any = 0.0  # A float for one row of scalars; otherwise [B] or [B, K].
        self._template: Nest = np.float32(0)

    def add(self, trajectory: Trajectory, value: Nest) -> list[tuple[int, Any]]:
        """Adds one step's value, and returns the row and total of each episode that it ended."""
        step_type = trajectory.step_type
        if type(value) is np.float32 and type(self._totals) is float and not step_type.shape:
            if step_type == _LAST:  # For one float, arrays would take longer than a cheap step.
                return []
            total = float(value) if step_type == _FIRST else self._totals + float(value)
            if trajectory.next_step_type == _LAST:
                self._totals = 0.0
                return [(0, total)]
            self._totals = total
            return []
        return self._add_rows(np.asarray(step_type), np.asarray(trajectory.next_step_type), value)

    def _add_rows(self, step_type: Array, next_type: Array, value: Nest) -> list[tuple[int, Any]]:
        if step_type.ndim > 1:
            raise ValueError(
                f"Expected one step, single or batched, got step types of shape {step_type.shape}."
            )
        values = self._flatten(value, step_type.shape)
        step_type = step_type.reshape(-1)
        if np.shape(self._totals) != values.shape:
            self._resize(values.shape, bool(np.all(step_type == _FIRST)))
        totals = running_total(self._totals, values, step_type == _MID, step_type != _LAST)
        self._totals = totals
        (rows,) = (next_type == _LAST).reshape(-1).nonzero()
        if not rows.size:
            return []
        ended = list(zip(rows.tolist(), totals[rows], strict=True))
        totals[rows] = 0
        return ended

    def _flatten(self, value: Nest, outer: tuple[int, ...]) -> Array:
        if isinstance(value, np.ndarray | np.generic) and value.shape in (outer, ()):
            return np.full(outer or (1,), value) if not value.shape else np.asarray(value)
        value = nest.map_structure(np.asarray, value)
        self._template = nest.map_structure(lambda x: np.zeros(x.shape[len(outer) :]), value)
        leaves = [leaf.reshape(*(outer or (1,)), -1) for leaf in nest.flatten(value)]
        return np.concatenate(leaves, axis=1)

    def _resize(self, shape: tuple[int, ...], all_starting: bool) -> None:
        one_row = type(self._totals) is float and shape == (1,)
        if np.any(self._totals) and not (all_starting or one_row):
            raise ValueError(
                f"The batch size changed from {len(np.atleast_1d(self._totals))} to {shape[0]} in "
                "mid-episode. Give each environment its own metrics."
            )
        self._totals = np.full(shape, self._totals if one_row else 0.0)

    def unflatten(self, totals: Array, outer: tuple[int, ...] = ()) -> Nest:
        """Gives totals, `outer + [K]`, the structure of the values that were added, in float32."""
        flat = np.reshape(totals, (*outer, -1)).astype(np.float32)
        leaves = nest.flatten(self._template)
        parts = np.split(flat, np.cumsum([leaf.size for leaf in leaves])[:-1], axis=-1)
        shaped = [p.reshape(outer + x.shape)[()] for p, x in zip(parts, leaves, strict=True)]
        return nest.pack_as(self._template, shaped)

    def get_state(self) -> Nest:
        """The sums of the episodes in progress."""
        return {"totals": np.array(self._totals), "template": self._template}

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""
        totals = np.array(state["totals"], np.float64)
        self._totals = totals if totals.ndim else float(totals)
        self._template = state["template"]
