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
    """A `tf.data.Dataset` of single windows, `[T]`. Lists become tuples, as `tf.data` needs."""
    import tensorflow as tf

    def blocks() -> Iterator[Nest]:
        for steps in episodes():
            values = nest.map_structure(_for_tensorflow, steps.to_trajectory())
            for times in _window_times(steps.length, length, stride):
                yield _without_lists(_take(values, times, times < steps.length))

    def tensor_spec(spec: ArraySpec) -> Any:
        dtype = tf.string if features.is_string(spec) else spec.dtype
        return tf.TensorSpec((None, length, *spec.shape), dtype)

    spec = Window(data_spec, data_spec.observation, ArraySpec((), bool))
    signature = _without_lists(nest.map_structure(tensor_spec, spec))
    dataset = tf.data.Dataset.from_generator(blocks, output_signature=signature)
    if all(0 not in leaf.shape for leaf in nest.flatten(spec)):
        return dataset.unbatch()  # It is faster, but before TensorFlow 2.22 empty arrays crash it.
    return dataset.flat_map(lambda block: tf.data.Dataset.from_tensor_slices(block))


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


def _for_tensorflow(leaf: Array) -> Array:
    if not features.is_string(leaf):
        return leaf
    return np.array(features.string_bytes(leaf), object).reshape(leaf.shape)


def _without_lists(values: Nest) -> Nest:
    return nest.rebuild(values, lambda old, new: nest.like(() if type(old) is list else old, new))
