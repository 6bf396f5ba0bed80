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
    cuts = -(-batch.lengths // length)  # The number of pieces of each episode.
    begins = length * _count_up(np.zeros_like(cuts), cuts)  # From here on, one for each piece.
    remaining = np.repeat(batch.lengths, cuts) - begins
    sizes = np.minimum(remaining, length)
    rows, offsets, numbers = _best_fit(sizes, length)
    count, firsts = rows.max(initial=-1) + 1, rows * length + offsets
    places = _count_up(firsts, sizes)  # Of each step, with the rows laid end to end.

    def pack(values: Array) -> Array:
        packed = np.zeros((count * length, *values.shape[1:]), values.dtype)
        if values.dtype.hasobject:
            packed[...] = _empty_like(values)
        packed[places] = values
        return packed.reshape(count, length, *values.shape[1:])

    segment_ids = pack(np.repeat(numbers.astype(np.int32), sizes))
    positions = pack(_count_up(np.zeros(len(sizes), np.int32), sizes))
    step_type = np.where(segment_ids, StepType.MID, StepType.LAST)
    step_type.flat[firsts[begins == 0]] = StepType.FIRST
    next_type = np.where(segment_ids, StepType.MID, StepType.FIRST)
    next_type.flat[(firsts + sizes - 1)[remaining == sizes]] = StepType.LAST
    steps = batch.observations, batch.actions, batch.agent_infos, batch.rewards, batch.discounts
    observation, action, info, reward, discount = nest.map_structure(pack, steps)
    trajectory = Trajectory(step_type, observation, action, info, next_type, reward, discount)
    next_observation = nest.map_structure(pack, batch.next_observations)
    return PackedEpisodes(trajectory, next_observation, segment_ids, positions)


def _count_up(firsts: Array, sizes: Array) -> Array:
    """From each of `firsts`, so many consecutive integers, end to end."""
    numbers = np.ones(sizes.sum(), firsts.dtype)
    numbers[np.cumsum(sizes) - sizes] = firsts - np.append(0, firsts + sizes - 1)[:-1]
    return np.cumsum(numbers, out=numbers)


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
