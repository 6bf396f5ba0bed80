"""Cuts a stream of steps, single or batched, into whole episodes."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..specs import Array, Leaf, Nest, nest
from ._episodes.step_pile import StepPile
from ._tensors import shapes
from .time_step import StepType
from .trajectory import Trajectory

__all__ = ["Episode", "EpisodeCutter"]

_FIRST, _MID, _LAST = int(StepType.FIRST), int(StepType.MID), int(StepType.LAST)


class Episode(NamedTuple):
    """One episode, or a piece of one. It shares no memory with the stream.

    Attributes:
        row: The row that played it; 0 in an unbatched stream.
        steps: What was added with each of its L steps, `[L, ...]`.
        last_observation: The observation that its last step led to.
    """

    row: int
    steps: Nest
    last_observation: Nest


class EpisodeCutter:
    """Follows each row from FIRST to LAST, and hands over each episode as it ends.

    It holds the steps of unfinished episodes and nothing else. It drops boundaries.

    Args:
        max_length: An episode that has reached this many steps is handed over as if it had ended,
            and the steps that follow make up another.
        keep_partial: Whether to also hand over an episode whose start it did not see, and one that
            gave way to another FIRST before its end. Otherwise it drops them.
    """

    def __init__(self, *, max_length: float = math.inf, keep_partial: bool = False) -> None:
        self._max_length, self._keep_partial = max_length, keep_partial
        self._rows = 0
        self._structure = self._observation_structure = nest.structure(())
        self._unfinished: dict[int, StepPile] = {}
        # With `keep_partial`, the leaves of each unfinished row's latest observation, `[1, ...]`.
        self._reached: dict[int, list[Array]] = {}

    def add(
        self, step_type: Leaf, next_step_type: Leaf, steps: Nest, next_observation: Nest
    ) -> list[Episode]:
        """Takes the stream's next steps, and returns the episodes they end, by row and then time.

        Args:
            step_type: One step, `[]` or `[B]`, or a window of them, `[B, T]`. Every other leaf
                starts with the same axes.
            next_step_type: The step type that each action led to.
            steps: Whatever is to be kept of each step.
            next_observation: The observation that each action led to.
        """
        outer = np.shape(step_type)
        if len(outer) > 2:
            raise ValueError(f"step_type must be [], [B] or [B, T], but has shape {list(outer)}.")
        rows, width = (*outer, 1, 1)[:2]
        types = np.ravel(step_type)
        [next_types] = _flat_leaves(np.asarray(next_step_type), "next_step_type", outer)
        leaves = _flat_leaves(steps, "steps", outer)
        observed = _flat_leaves(next_observation, "next_observation", outer)
        if not types.size:
            return []
        ended = self._expect(rows, nest.structure(steps), types[::width])
        self._observation_structure = nest.structure(next_observation)

        for start, stop, opens_with, closes_with in _pieces(types, next_types, width):
            row = start // width
            if opens_with != _MID:
                ended += self._abandon(row)
            stop -= closes_with == _FIRST  # A step that leads to FIRST is a boundary.
            is_followed = opens_with == _FIRST or row in self._unfinished or self._keep_partial
            if is_followed and opens_with != _LAST and start < stop:
                so_far = self._unfinished.get(row) or self._unfinished.setdefault(row, StepPile())
                so_far.add([leaf[start:stop].copy() for leaf in leaves], stop - start)
                if closes_with == _LAST or (
                    so_far.length >= self._max_length and closes_with != _FIRST
                ):
                    ended.append(self._episode(row, [x[stop - 1 : stop] for x in observed]))
                    self._forget(row)
                    if closes_with != _LAST:
                        self._unfinished[row] = StepPile.of([leaf[:0].copy() for leaf in leaves])
                elif self._keep_partial:
                    self._reached[row] = [x[stop - 1 : stop].copy() for x in observed]
            if closes_with == _FIRST:
                ended += self._abandon(row)
        return ended

    def in_progress(self) -> Iterator[Episode]:
        """With `keep_partial`, the unfinished episodes as far as they go, by row. It keeps them."""
        return (self._episode(row, self._reached[row]) for row in sorted(self._reached))

    def lengths_in_progress(self) -> list[int]:
        """The steps of each episode that `in_progress` would give."""
        return [self._unfinished[row].length for row in sorted(self._reached)]

    def _episode(self, row: int, reached: list[Array]) -> Episode:
        final = nest.copy(self._observation_structure.unflatten([leaf[0] for leaf in reached]))
        return Episode(row, self._join(self._unfinished[row]), final)

    def _abandon(self, row: int) -> list[Episode]:
        """Stops following a row, and gives its unfinished episode if such episodes are kept."""
        kept = [self._episode(row, self._reached[row])] if row in self._reached else []
        self._forget(row)
        return kept

    def _forget(self, row: int) -> None:
        self._unfinished.pop(row, None)
        self._reached.pop(row, None)

    def _expect(self, rows: int, structure: nest.Structure, step_type: Array) -> list[Episode]:
        """Prepares for steps of this form, and gives the episodes that a new form abandons."""
        if rows == self._rows and structure == self._structure:
            return []
        if self._unfinished and np.any(step_type != _FIRST):
            change = (
                f"batch size changed from {self._rows} to {rows}"
                if rows != self._rows
                else f"steps' structure changed from {self._structure} to {structure}"
            )
            raise ValueError(
                f"The {change} in mid-episode. Give each environment its own observer."
            )
        abandoned = list(self.in_progress())
        self._rows, self._structure, self._unfinished, self._reached = rows, structure, {}, {}
        return abandoned

    def _join(self, steps: StepPile) -> Nest:
        return self._structure.unflatten(steps.joined())

    def get_state(self) -> Nest:
        """The batch size, the `rows` that are in mid-episode, and their `steps` so far.

        With `keep_partial`, `reached` has the latest observation, `[1, ...]`, by row.
        """
        state = {
            "batch_size": np.int64(self._rows),
            "rows": np.array(list(self._unfinished), np.int64),
            "steps": [self._join(steps) for steps in self._unfinished.values()],
        }
        if self._keep_partial:
            pack = self._observation_structure.unflatten
            state["reached"] = {str(row): nest.copy(pack(x)) for row, x in self._reached.items()}
        return state

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""
        steps = nest.map_structure(np.array, state["steps"])
        pairs = zip(state["rows"], steps, strict=True)
        self._unfinished = {int(row): StepPile.of(nest.flatten(so_far)) for row, so_far in pairs}
        self._rows = int(state["batch_size"])
        self._structure = nest.structure(steps[0] if steps else ())
        reached = nest.map_structure(
            np.array, state.get("reached", {}) if self._keep_partial else {}
        )
        self._reached = {int(row): nest.flatten(seen) for row, seen in reached.items()}
        self._observation_structure = nest.structure(next(iter(reached.values()), ()))


def _flat_leaves(values: Nest, name: str, outer: tuple[int, ...]) -> list[Array]:
    """The leaves of `values`, with their `outer` axes merged into one."""
    leaves = [np.asarray(leaf) for leaf in nest.flatten(values)]
    if not outer:
        return [leaf[None] for leaf in leaves]
    if any(leaf.shape[: len(outer)] != outer for leaf in leaves):
        shapes.check_leading(nest.pack_as(values, leaves), name, outer, "step_type")
    return [leaf.reshape(math.prod(outer), *leaf.shape[len(outer) :]) for leaf in leaves]


def _pieces(types: Array, next_types: Array, width: int) -> Iterator[tuple[int, int, int, int]]:
    """Divides `[B * width]` steps into runs that stay within one row and one episode.

    Gives each run's start and stop, its first step type, and its last next step type.
    """
    if width == 1:  # Each step is a run; this spares observers the array work below.
        return zip(itertools.count(), itertools.count(1), types.tolist(), next_types.tolist())
    opens = types != _MID
    opens[1:] |= next_types[:-1] != _MID
    opens[::width] = True
    starts = opens.nonzero()[0].tolist()
    stops = [*starts[1:], len(types)]
    closing = next_types[np.subtract(stops, 1)]
    return zip(starts, stops, types[opens].tolist(), closing.tolist(), strict=True)


def find_episodes(stream: Trajectory, *, needs_boundary: bool) -> tuple[Array, Array, Array]:
    """Locates the whole episodes of a `[T]` or `[B, T]` stream, by row and then time.

    With `needs_boundary`, final observations are to come from the boundaries, so an episode that
    ends on its row's last step is left out. With the rows laid end to end, it returns the position
    of each step `[S]`, that of each episode's last `[N]`, and the lengths `[N]`.
    """
    types, next_types = np.atleast_2d(stream.step_type, stream.next_step_type)
    positions = np.arange(types.size).reshape(types.shape)
    if needs_boundary:
        _check_boundaries(types, next_types)
        types, next_types, positions = types[:, :-1], next_types[:, :-1], positions[:, :-1]
    found = [episode.steps for episode in EpisodeCutter().add(types, next_types, positions, ())]
    steps = np.concatenate([np.zeros(0, np.intp), *found])
    lengths = np.array([len(episode) for episode in found], np.int64)
    return steps, steps[np.cumsum(lengths) - 1], lengths


def _check_boundaries(types: Array, next_types: Array) -> None:
    missing = (next_types[:, :-1] == StepType.LAST) & (types[:, 1:] != StepType.LAST)
    if missing.any():
        row, time = np.argwhere(missing)[0]
        raise ValueError(
            f"An episode ends at step {time} of row {row}, but no boundary follows with its final "
            "observation. Pass next_time_step or an Unroll, or gather with an EpisodeCollector."
        )
