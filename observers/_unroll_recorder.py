"""Gathers transitions into an `Unroll`."""

import operator
from collections.abc import Sequence

import numpy as np

from .._runtime.read_only import read_only
from ..specs import Array, Leaf, Nest, nest
from ..trajectories import TimeStep, Trajectory, Transition, Unroll

# Data that outgrows the processor's cache is transposed a few steps at a time.
_CACHE_BYTES = 2**17
_TILE = 32
_PADDING = 16  # Rows. Without them, 1,024 floats a step would all compete for the same cache lines.
_FIELDS = 9


@read_only
class UnrollRecorder:
    """A transition observer that stacks what it saw to `[B, T]`; unbatched steps give B = 1."""

    observes = "transitions"

    def __init__(self) -> None:
        # Flat, since thousands of living tuples would set off Python's garbage collector.
        self._fields: list[Nest] = []

    def __call__(self, transition: Transition) -> None:
        time_step, policy_step, next_time_step = transition
        self.add(time_step, *policy_step, next_time_step)

    def add(
        self, time_step: TimeStep, action: Nest, state: Nest, info: Nest, next_time_step: TimeStep
    ) -> None:
        """Takes a transition in parts. `state` is the policy's before the action."""
        self._fields += time_step[0], time_step[3], action, state, info
        self._fields += next_time_step

    def result(self) -> Unroll:
        """The transitions so far."""
        if not self._fields:
            raise ValueError("No transition has been recorded.")
        step_types, observations, *later = (self._fields[i::_FIELDS] for i in range(_FIELDS))
        batched = np.ndim(step_types[0]) > 0
        action, state, info, *fields = (_stack(steps, batched) for steps in later)
        led_to = TimeStep(*fields)

        def stack_before(steps: list[Nest], next_steps: list[Nest], stacked: Nest) -> Nest:
            if not all(map(operator.is_, steps[1:], next_steps)):
                return _stack(steps, batched)
            return nest.map_structure(_shift, _stack(steps[:1], batched), stacked)

        step_type = stack_before(step_types, later[3], led_to.step_type)
        observation = stack_before(observations, later[6], led_to.observation)
        return Unroll(Trajectory(step_type, observation, action, info, *led_to[:3]), led_to, state)


def _shift(first: Array, later: Array) -> Array:
    """From `[B, 1, ...]` and `[B, T, ...]`, the values one step earlier than `later`."""
    return np.concatenate([first, later[:, :-1]], axis=1)


def _stack(steps: Sequence[Nest], batched: bool) -> Nest:
    """Turns T nests of `[B, ...]` or `[...]` into one of `[B, T, ...]`."""
    if not isinstance(steps[0], np.ndarray | np.generic):
        return nest.map_structure(lambda *leaves: _stack_leaves(leaves, batched), *steps)
    return _stack_leaves(steps, batched)


def _stack_leaves(steps: Sequence[Leaf], batched: bool) -> Array:
    if not batched:
        return np.array(steps)[None]
    arrays = [*map(np.asarray, steps)]
    first = arrays[0]
    if (
        len(first) == 1
        or first.nbytes * len(steps) < _CACHE_BYTES
        or first.dtype.kind not in "biuf"
        or any(x.dtype != first.dtype or x.shape != first.shape for x in arrays)
    ):
        return np.ascontiguousarray(np.array(arrays).swapaxes(0, 1))
    stacked = np.empty((len(first), len(steps), *first.shape[1:]), first.dtype)
    padded = np.empty(
        (min(_TILE, len(steps)), len(first) + _PADDING, *first.shape[1:]), first.dtype
    )
    tile, target = padded[:, : len(first)], _as_blocks(stacked)
    source = _as_blocks(padded)[:, : len(first)].T
    for start in range(0, len(steps), _TILE):
        part = arrays[start : start + _TILE]
        for time, step in enumerate(part):
            tile[time] = step
        target[:, start : start + _TILE] = source[:, : len(part)]
    return stacked


def _as_blocks(array: Array) -> Array:
    """Views `[M, N, ...]` as `[M, N]` blocks of bytes, which move faster than a short axis."""
    flat = array.reshape(*array.shape[:2], -1)
    blocks: Array = flat.view((np.void, flat[0, 0].nbytes))[..., 0]
    return blocks
