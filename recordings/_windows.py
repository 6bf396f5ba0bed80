"""Episodes as windows of one length. With length 3 and stride 3:

steps    1 2 3 4 5 6 7
windows  1 2 3
               4 5 6
                     7 0 0    mask 1 0 0
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..specs import Array, ArraySpec, Leaf, Nest, nest
from ..trajectories import Trajectory
from ._datasets import for_tensorflow, row_dataset
from ._format import features
from ._format.layout import Steps

_BLOCK_STEPS = 4096  # Overlapping windows repeat steps, so a long episode is cut a block at a time.


class Window(NamedTuple):
    """Consecutive steps of one episode in each row; every leaf is `[B, T, ...]`.

    Attributes:
        trajectory: The steps, without boundaries, and zeros after the episode's end.
        next_observation: What each action led to.
        mask: Bool: which steps are real.
    """

    trajectory: Trajectory
    next_observation: Nest
    mask: Leaf


def window_dataset(
    episodes: Callable[[], Iterable[Steps]], data_spec: Trajectory, length: int, stride: int
) -> Any:
    """A `tf.data.Dataset` of single windows, `[T]`."""

    def blocks() -> Iterator[Nest]:
        for steps in episodes():
            values = nest.map_structure(for_tensorflow, steps.to_trajectory())
            for times in _window_times(steps.length, length, stride):
                yield _take(values, times, times < steps.length)

    spec = Window(data_spec, data_spec.observation, ArraySpec((), bool))
    return row_dataset(blocks, spec, length)


def _window_times(steps: int, length: int, stride: int) -> Iterator[Array]:
    """Blocks `[N, length]` of time indices. The first window that reaches the end is the last."""
    starts = np.arange(0, min(steps, max(steps - length, 0) + stride), stride)
    count = max(1, _BLOCK_STEPS // length)
    for first in range(0, len(starts), count):
        yield starts[first : first + count, None] + np.arange(length)


def _take(values: Nest, times: Array, mask: Array) -> Window:
    def take(leaf: Array) -> Array:
        windows = leaf.take(times, axis=0, mode="clip")
        windows[~mask] = b"" if features.is_string(leaf) else 0
        return windows

    trajectory, next_observation = nest.map_structure(take, values)
    return Window(trajectory, next_observation, mask)
