"""Gathers transitions into an `Unroll`."""

import functools
from collections.abc import Sequence

import numpy as np

from ..specs import nest
from ..specs.nest import Array, Leaf, Nest
from ..trajectories.time_step import TimeStep
from ..trajectories.trajectory import Trajectory, Transition
from ..trajectories.unroll import Unroll

# Data that outgrows the processor's cache is transposed a few steps at a time.
_CACHE_BYTES = 2**17
_TILE = 16


class UnrollRecorder:
    """A transition observer that stacks what it saw to `[B, T]`; unbatched steps give B = 1."""

    observes = "transitions"

    def __init__(self) -> None:
        self._transitions: list[Transition] = []

    def __call__(self, transition: Transition) -> None:
        self._transitions.append(transition)

    def result(self) -> Unroll:
        """The transitions so far."""
        if not self._transitions:
            raise ValueError("No transition has been recorded.")
        time_steps, policy_steps, next_time_steps = zip(*self._transitions, strict=True)
        stack = functools.partial(_stack, batched=np.ndim(time_steps[0].step_type) > 0)
        step_types, _, _, observations = zip(*time_steps, strict=True)
        action, state, info = map(stack, zip(*policy_steps, strict=True))
        led_to = TimeStep(*map(stack, zip(*next_time_steps, strict=True)))
        trajectory = Trajectory(stack(step_types), stack(observations), action, info, *led_to[:3])
        return Unroll(trajectory, led_to, state)


def _stack(steps: Sequence[Nest], batched: bool) -> Nest:
    """Turns T nests of `[B, ...]` or `[...]` into one of `[B, T, ...]`."""
    if not isinstance(steps[0], np.ndarray | np.generic):
        return nest.map_structure(lambda *leaves: _stack_leaves(leaves, batched), *steps)
    return _stack_leaves(steps, batched)


def _stack_leaves(steps: Sequence[Leaf], batched: bool) -> Array:
    if not batched:
        return np.array(steps)[None]
    first = np.asarray(steps[0])
    if first.nbytes * len(steps) < _CACHE_BYTES or first.dtype.kind not in "biuf":
        return np.ascontiguousarray(np.array(steps).swapaxes(0, 1))
    stacked = np.empty((len(first), len(steps), *first.shape[1:]), first.dtype)
    for start in range(0, len(steps), _TILE):
        tile = np.array(steps[start : start + _TILE], first.dtype, order="C")
        _as_blocks(stacked)[:, start : start + _TILE] = _as_blocks(tile).T
    return stacked


def _as_blocks(array: Array) -> Array:
    """Views `[M, N, ...]` as `[M, N]` blocks of bytes, which move faster than a short axis."""
    flat = array.reshape(*array.shape[:2], -1)
    blocks: Array = flat.view((np.void, flat[0, 0].nbytes))[..., 0]
    return blocks
