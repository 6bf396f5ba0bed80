"""Whole episodes packed into rows of one length, for sequence models.

lengths 5, 3, 4, 2, 2 in rows of 8    segment ids 1 1 1 1 1 2 2 2    positions 0 1 2 3 4 0 1 2
                                                  1 1 1 1 2 2 3 3              0 1 2 3 0 1 0 1
"""

import bisect
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .._runtime import checked_count
from ..specs import Array, Leaf, Nest, nest
from .episode_batch import EpisodeBatch
from .time_step import StepType, TimeStep
from .trajectory import Trajectory

__all__ = ["PackedEpisodes", "pack_episodes"]


class PackedEpisodes(NamedTuple):
    """Episodes side by side in each row; every leaf is `[B, T, ...]`.

    Attributes:
        trajectory: The steps. Padding fills the end of a row, and has the step types of a
            boundary, so masks and returns leave it out. All else is 0 there.
        next_observation: What each action led to.
        segment_ids: int32. They count a row's episodes from 1, and 0 marks padding.
        positions: int32. They count a segment's steps from 0.
    """

    trajectory: Trajectory
    next_observation: Nest
    segment_ids: Leaf
    positions: Leaf

    @property
    def next_time_step(self) -> TimeStep:
        """What each action led to, as `make_timestep_mask` takes it."""
        steps = self.trajectory
        return TimeStep(steps.next_step_type, steps.reward, steps.discount, self.next_observation)


def pack_episodes(episode_batch: EpisodeBatch, length: int) -> PackedEpisodes:
    """Packs every step once into rows of `length`, as NumPy arrays, by best-fit decreasing.

    An episode longer than a row is cut into pieces, each a segment: whole rows, and the rest. Only
    the first starts on FIRST, and only the last ends on LAST. Rows come longest segment first, so
    shuffle them before you batch them. `agent_infos` become the trajectory's `policy_info`.
    """
    if not isinstance(episode_batch, EpisodeBatch):
        kind = type(episode_batch).__name__
        raise TypeError(f"episode_batch must be an EpisodeBatch, got a {kind}.")
    batch, length = episode_batch, checked_count("length", length)
    times = _count_within(batch.lengths)  # All that follows is [S], but for the pieces' sizes.
    positions = times % length
    sizes = np.diff(np.flatnonzero(positions == 0), append=len(times))
    rows, offsets, segment_ids = (np.repeat(x, sizes) for x in _best_fit(sizes, length))
    count, places = rows.max(initial=-1) + 1, rows * length + offsets + positions

    def pack(values: Array, padding: Leaf = None) -> Array:
        packed = np.zeros((count * length, *values.shape[1:]), values.dtype)
        if padding is not None or values.dtype.hasobject:
            packed[...] = _empty_like(values) if padding is None else padding
        packed[places] = values
        return packed.reshape(count, length, *values.shape[1:])

    is_final = times == batch.repeat(batch.lengths) - 1
    step_type = np.where(times == 0, StepType.FIRST, StepType.MID).astype(np.int32)
    next_type = np.where(is_final, StepType.LAST, StepType.MID).astype(np.int32)
    trajectory = Trajectory(
        step_type=pack(step_type, StepType.LAST),
        observation=nest.map_structure(pack, batch.observations),
        action=nest.map_structure(pack, batch.actions),
        policy_info=nest.map_structure(pack, batch.agent_infos),
        next_step_type=pack(next_type, StepType.FIRST),
        reward=nest.map_structure(pack, batch.rewards),
        discount=pack(batch.discounts),
    )
    numbers = (pack(values.astype(np.int32)) for values in (segment_ids, positions))
    return PackedEpisodes(trajectory, nest.map_structure(pack, batch.next_observations), *numbers)


def _count_within(lengths: Array) -> Array:
    """0 to n - 1 for each length n, end to end."""
    starts: Array = np.repeat(np.cumsum(lengths) - lengths, lengths)
    return np.arange(len(starts)) - starts


def _empty_like(objects: Array) -> object:
    first = objects.flat[0] if objects.size else None
    return type(first)() if isinstance(first, str | bytes) else 0


def _best_fit(sizes: Array, length: int) -> Array:
    """Puts each piece, the longest first, into the fullest row that has room for it.

    Returns:
        `[3, pieces]`: each one's row, its offset there, and its number in that row from 1.
    """
    order = np.argsort(-sizes, kind="stable")
    rooms: list[int] = []  # The keys of `rows_with` that have rows, in order. At most `length`.
    rows_with: dict[int, list[int]] = defaultdict(list)
    counts: list[int] = []
    placed = []
    for size in sizes[order].tolist():
        if (index := bisect.bisect_left(rooms, size)) == len(rooms):
            row, room = len(counts), length
            counts.append(0)
        else:
            row = rows_with[room := rooms[index]].pop()
            if not rows_with[room]:
                del rooms[index]
        counts[row] += 1
        placed.append((row, length - room, counts[row]))
        if not rows_with[room - size]:
            bisect.insort(rooms, room - size)
        rows_with[room - size].append(row)
    places = np.empty((3, len(sizes)), np.int64)
    places[:, order] = np.reshape(placed, (-1, 3)).T
    return places
