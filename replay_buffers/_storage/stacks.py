"""Stores each image of a stacked observation once.

A ring's frame keeps only the newest image of its stack. If the rest is the previous frame's stack
moved up by one, the frame *follows*. If not, as at an episode's start, the rest is kept beside it:

    stack      a a a    a a b    a b c    b c d    x x x
    newest       a        b        c        d        x
    follows      .        x        x        x        .
    earlier     a a                                 x x

So whatever a wrapper pads with, and even if it stops stacking, what is read is what was written.
"""

import math
from typing import NamedTuple

import numpy as np

from ...specs import Array, ArraySpec, Nest
from .lending import for_state

_MIN_BYTES = 1024  # Of an observation. Smaller ones are not worth the slower reads.
_MAX_DEPTH = 16


class Stacking(NamedTuple):
    """An array holds `depth` images, oldest first, along its first or its last axis."""

    depth: int
    is_last: bool

    def split(self, stacks: Array) -> Array:
        """From `[N, ...]` to `[N, depth, ...]`, as a view if it can be."""
        if self.is_last:
            shape = (*stacks.shape[:-1], self.depth, stacks.shape[-1] // self.depth)
            return np.moveaxis(stacks.reshape(shape), -2, 1)
        return stacks.reshape(len(stacks), self.depth, math.prod(stacks.shape[1:]) // self.depth)

    def follows(self, before: Array, after: Array) -> Array:
        """Bool `[N]`: whether each stack is the one before it, moved up by an image."""
        old, new = self.split(before)[:, 1:], self.split(after)[:, :-1]
        return np.asarray((old == new).all(axis=tuple(range(1, old.ndim))))


def candidates(spec: ArraySpec) -> list[Stacking]:
    """How grey or colour images might be stacked in an array of this spec."""
    if spec.dtype.kind not in "biuf" or math.prod(spec.shape) * spec.dtype.itemsize < _MIN_BYTES:
        return []
    return [
        Stacking(size // channels, is_last)
        for channels in (1, 3)
        for size, is_last in ((spec.shape[0], False), (spec.shape[-1], True))
        if size % channels == 0 and 2 <= size // channels <= _MAX_DEPTH
    ]


def find_stacking(spec: ArraySpec, before: Array, after: Array) -> Stacking | None:
    """The one that holds for all of `[N, ...]` observations and their next ones, if any does."""
    fitting = (x for x in candidates(spec) if len(before) and x.follows(before, after).all())
    return next(fitting, None)


class StackStore:
    """One leaf of the observations of a ring of `size` frames in `rows`, by the frames' keys."""

    def __init__(self, spec: ArraySpec, stacking: Stacking, size: int, rows: int) -> None:
        self.stacking, self._spec, self._rows = stacking, spec, rows
        # The ring's oldest frames still need the images before them.
        self._size = size + (stacking.depth - 1) * rows
        image = stacking.split(np.zeros((0, *spec.shape))).shape[2:]
        self._newest = np.zeros((self._size, *image), spec.dtype)
        self._follows = np.ones(self._size, bool)
        self._earlier: dict[int, Array] = {}  # One image stands for several that are equal.
        self._filled = 0

    def write(self, keys: Array, heads: Array, stacks: Array, before: Array | None) -> None:
        """Stores `[N, ...]` stacks, given those that came just before them if they have any.

        `heads`, `[N]`, holds the key that each one's row will have reached once all is written.
        """
        follows = (
            np.zeros(len(keys), bool) if before is None else self.stacking.follows(before, stacks)
        )
        (kept,) = np.nonzero(keys > heads - self._size)  # A long block laps the store.
        slots, images = keys[kept] % self._size, self.stacking.split(stacks)
        for slot in slots[~self._follows[slots]].tolist():
            del self._earlier[slot]
        self._newest[slots], self._follows[slots] = images[kept, -1], follows[kept]
        self._filled = max(self._filled, int(slots.max(initial=-1)) + 1)
        for index in kept[~follows[kept]]:
            earlier = images[index, :-1]
            distinct = earlier[:1] if (earlier == earlier[0]).all() else earlier
            self._earlier[int(keys[index] % self._size)] = distinct.copy()

    def read(self, keys: Array) -> Array:
        """The stack of each frame, `keys.shape + spec.shape`."""
        stacks = np.empty((keys.size, *self._spec.shape), self._spec.dtype)
        images, depth = self.stacking.split(stacks), self.stacking.depth
        unfinished, slots = np.arange(keys.size), keys.ravel() % self._size
        for back in range(depth):
            images[unfinished, -1 - back] = self._newest[slots]
            follows = self._follows[slots]
            for index, slot in zip(unfinished[~follows], slots[~follows].tolist(), strict=True):
                earlier = self._earlier[slot]
                images[index, : -1 - back] = earlier[back:] if len(earlier) > 1 else earlier
            unfinished, slots = unfinished[follows], (slots[follows] - self._rows) % self._size
        return stacks.reshape(*keys.shape, *self._spec.shape)

    def get_state(self) -> Nest:
        """The images in use."""
        earlier = list(self._earlier.values())
        return {
            "stacking": tuple(self.stacking),
            "newest": for_state(self._newest[: self._filled]),
            "slots": np.array(list(self._earlier), np.int64),
            "counts": np.array([*map(len, earlier)], np.int64),
            "earlier": np.concatenate([self._newest[:0], *earlier]),
        }

    def set_state(self, state: Nest) -> None:
        """Fills a new store of the same arguments from a result of `get_state`."""
        saved, own = state["newest"], self._newest
        if (saved.shape[1:], saved.dtype) != (own.shape[1:], own.dtype):
            raise ValueError(f"The saved images are not those of {self._spec}.")
        self._filled = len(saved)
        own[: self._filled], self._follows[state["slots"]] = saved, False
        parts = np.split(state["earlier"], np.cumsum(state["counts"]))[:-1]
        self._earlier = dict(zip(state["slots"].tolist(), map(np.array, parts), strict=True))
