"""The storage: for each row, a ring of frames that holds every observation once.

A frame is an observation and, if an action was taken on it, that step. A step's next observation
is in the row's next frame. So every unbroken run of steps closes with a frame that is no step:

    observation   10   11   12   50   51   70   71
    step type      F    M    L    F    M    F    M
    is a step      x    x    .    x    .    x    .
                             end       reset     head

Whatever walks along a row only while it finds steps crosses neither an episode's end, nor a reset,
nor the write position. Boundaries need no frame, so each row has its own head.

The n-th frame that a row ever wrote has the *key* `n * rows + row`, and lies at the *index*
`key % size`. The next frame is `rows` further on, and the frames in use are a prefix of the arrays.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ...specs import Array, ArraySpec, Leaf, Nest, nest
from ...trajectories import PolicyStep, StepType, TimeStep, Transition
from .intake import Steps
from .lending import for_state
from .stacks import Stacking, StackStore, candidates, find_stacking

_FIRST, _MID, _LAST = int(StepType.FIRST), int(StepType.MID), int(StepType.LAST)


class _Frames(NamedTuple):
    is_step: Leaf
    step_type: Leaf
    observation: Nest
    action: Nest
    policy_info: Nest
    reward: Nest
    discount: Leaf


Revise = Callable[[Array, Array, Nest, Array], tuple[Nest, Array]]
"""Gives steps other rewards and discounts. It takes which samples they belong to, their indices,
and copies of their own rewards and discounts."""

Stackings = Mapping[int, Stacking]
"""For the leaves of the observation that are stacks of images, by their position."""


def _possible_stacks(spec: Steps, steps: Steps) -> Iterator[tuple[int, ArraySpec, Array, Array]]:
    """Each such leaf's position and spec, and its `[N, ...]` values before and after real steps."""
    real = np.asarray((steps.step_type != _LAST) & (steps.next_step_type != _FIRST))
    leaves = map(nest.flatten, (spec.observation, steps.observation, steps.next_observation))
    for position, (leaf, before, after) in enumerate(zip(*leaves, strict=True)):
        if candidates(leaf):
            yield position, leaf, before[real], after[real]


def stackings_in(spec: Steps, steps: Steps) -> Stackings:
    """Those that some steps, of any outer axes, show."""
    found = {leaf[0]: find_stacking(*leaf[1:]) for leaf in _possible_stacks(spec, steps)}
    return {position: stacking for position, stacking in found.items() if stacking}


def stands_still(spec: Steps, steps: Steps) -> bool:
    """Whether an image does not change in these steps, which then say little of its stacking."""
    return any(np.array_equal(before, after) for *_, before, after in _possible_stacks(spec, steps))


def deepest_stackings(spec: Steps) -> Stackings:
    """Those that would save the most memory."""
    options = enumerate(map(candidates, nest.flatten(spec.observation)))
    return {position: max(some) for position, some in options if some}


def _allocate(spec: Steps, size: int, stackings: Stackings) -> _Frames:
    leaves = enumerate(nest.flatten(spec.observation))
    plain = [ArraySpec((0,), x.dtype, None) if i in stackings else x for i, x in leaves]
    stored = (
        nest.pack_as(spec.observation, plain),
        spec.action,
        spec.policy_info,
        spec.reward,
        spec.discount,
    )
    arrays = nest.map_structure(lambda s: np.zeros((size, *s.shape), s.dtype), stored)
    return _Frames(np.zeros(size, bool), np.zeros(size, np.int8), *arrays)


def frame_bytes(spec: Steps, stackings: Stackings | None = None) -> int:
    """The memory that one frame takes."""
    stackings, leaves = stackings or {}, nest.flatten(spec.observation)
    arrays = nest.flatten(_allocate(spec, 0, stackings))
    images = [
        leaves[i].dtype.itemsize * math.prod(leaves[i].shape) // x.depth
        for i, x in stackings.items()
    ]
    return sum(x.itemsize * math.prod(x.shape[1:]) for x in arrays) + sum(images)


class Ring:
    """Keeps each row's head and the `capacity // rows` frames before it. There may be 0 rows.

    Attributes:
        size: The length of the arrays.
        filled: The length of their prefix in use.
        steps: How many frames are steps.
    """

    def __init__(
        self, spec: Steps, capacity: int, rows: int, stackings: Stackings | None = None
    ) -> None:
        if capacity < rows:
            raise ValueError(f"A capacity of {capacity} cannot hold a step of each of {rows} rows.")
        self.rows = rows
        self.size = (capacity // rows + 1) * rows if rows else 0
        self.filled = self.steps = 0
        self._frames = _allocate(spec, self.size, stackings or {})
        leaves = nest.flatten(spec.observation)
        self._stacks = {
            i: StackStore(leaves[i], x, self.size, rows) for i, x in (stackings or {}).items()
        }
        self._heads = np.arange(-rows, 0, dtype=np.int64)  # The key of each row's newest frame.

    def write(self, block: Steps) -> tuple[Array, Array]:
        """Appends `[B, T]` steps. Returns the indices of the new frames, and of the new steps."""
        frames = self._frames
        real = (block.step_type != _LAST) & (block.next_step_type != _FIRST)
        opens = real & ~self._continues(block, real)
        advance = np.cumsum(np.add(real, opens, dtype=np.int64), axis=1)
        next_keys = self._heads[:, None] + self.rows * advance
        keys = next_keys - self.rows

        if self._stacks:
            block = self._write_stacks(block, real, opens, next_keys)
        # A long block laps the ring. Only what survives is written, so no index comes up twice.
        lapped = next_keys[:, -1:] - self.size
        kept, next_kept = real & (keys > lapped), real & (next_keys > lapped)
        opens &= kept
        at, open_at, next_at = keys[kept], keys[opens], next_keys[next_kept]
        at, open_at, next_at = at % self.size, open_at % self.size, next_at % self.size
        new = np.concatenate([open_at, next_at])

        self.steps += len(at) - int(np.count_nonzero(frames.is_step[new]))
        frames.is_step[new] = False
        frames.is_step[at] = True
        seen = frames.step_type, frames.observation
        _put(seen, open_at, (block.step_type, block.observation), opens)
        _put(seen, next_at, (block.next_step_type, block.next_observation), next_kept)
        done = frames.action, frames.policy_info, frames.reward, frames.discount
        _put(done, at, (block.action, block.policy_info, block.reward, block.discount), kept)
        self._move_heads(next_keys[:, -1].copy())
        return new, at

    def _write_stacks(self, block: Steps, real: Array, opens: Array, next_keys: Array) -> Steps:
        """Hands the stacked leaves to their stores, and returns the block without them."""
        heads = np.broadcast_to(next_keys[:, -1:], real.shape)
        seen, led_to = nest.flatten(block.observation), nest.flatten(block.next_observation)
        for i, store in self._stacks.items():
            store.write(next_keys[opens] - self.rows, heads[opens], seen[i][opens], None)
            store.write(next_keys[real], heads[real], led_to[i][real], seen[i][real])
            seen[i] = led_to[i] = np.empty((*real.shape, 0), seen[i].dtype)
        pack = functools.partial(nest.pack_as, block.observation)
        return block._replace(observation=pack(seen), next_observation=pack(led_to))

    def _observations(self, indices: Array) -> Nest:
        observations = _take(self._frames.observation, indices)
        if not self._stacks:
            return observations
        leaves, keys = nest.flatten(observations), self.keys(indices)
        for position, store in self._stacks.items():
            leaves[position] = store.read(keys)
        return nest.pack_as(observations, leaves)

    def _continues(self, block: Steps, real: Array) -> Array:
        """`[B, T]`: whether a step starts from the very time step that the one before led to."""
        heads = self._heads % self.size
        continues: Array = block.step_type == _MID
        continues[:, 0] &= self._frames.step_type[heads] == _MID
        continues[:, 1:] &= real[:, :-1] & (block.next_step_type[:, :-1] == _MID)

        def compare(stored: Array, observed: Array, led_to: Array) -> None:
            continues[:, :1] &= _same(observed[:, :1], stored[:, None])
            if observed.shape[1] > 1:
                continues[:, 1:] &= _same(observed[:, 1:], led_to[:, :-1])

        observations = self._observations(heads), block.observation, block.next_observation
        nest.map_structure(compare, *observations)
        return continues

    def _move_heads(self, heads: Array) -> None:
        self._heads = heads
        self.filled = min(self.size, int(heads.max(initial=-1)) + 1)

    def starts(self, indices: Array, length: int) -> Array:
        """Those of `indices` at which `length` steps in a row begin."""
        is_step = self._frames.is_step
        for ahead in range(length):
            if not len(indices):
                break
            indices = indices[is_step.take(indices + ahead * self.rows, mode="wrap")]
        return indices

    def in_order(self) -> Array:
        """The indices of all steps, row by row, oldest first."""
        indices = self.starts(np.arange(self.filled), 1)
        order = np.lexsort((self.keys(indices), indices % max(self.rows, 1)))
        return indices[order]

    def keys(self, indices: Array) -> Array:
        """The keys of the frames now at `indices`."""
        heads = self._heads if self.rows == 1 else self._heads.take(indices % max(self.rows, 1))
        keys: Array = heads - (heads - indices) % max(self.size, 1)
        return keys

    def holds(self, keys: Array) -> Array:
        """Whether each key is that of a step that has not been overwritten."""
        indices = keys % self.size
        held: Array = (self.keys(indices) == keys) & self._frames.is_step[indices]
        return held

    def steps_left(self, indices: Array) -> Array:
        """How many steps in a row begin at each of these steps."""
        rows, length = self.rows, self.size // self.rows
        used = min(length, -(-self.filled // rows))
        # Row by row, the frames that end a run of steps. Every row has one: its head.
        ends = np.flatnonzero(~self._frames.is_step[: used * rows].reshape(used, rows).T)
        times, row_starts = indices // rows, indices % rows * used
        following = ends.take(np.searchsorted(ends, row_starts + times), mode="clip") - row_starts
        first = ends[np.searchsorted(ends, row_starts)] - row_starts
        goes_round = (following < times) | (following >= used)
        left: Array = np.where(goes_round, first + length, following) - times
        return left

    def observed(self, indices: Array, key: str) -> Array:
        """One entry of the observations at `indices`, which are dicts."""
        if self._stacks:
            return np.asarray(self._observations(indices)[key])
        return np.asarray(_take(self._frames.observation[key], indices))

    def read(
        self, indices: Array, n_steps: int = 1, gamma: float = 1.0, revise: Revise | None = None
    ) -> Transition:
        """From each step at `indices`, up to `n_steps`, folded as by `to_n_step_transition`."""
        frames = self._frames
        action, info, reward, discount = _take(frames[3:], indices)
        if revise:
            reward, discount = revise(np.arange(len(indices)), indices, reward, discount)
        ahead = indices + self.rows
        if n_steps > 1:  # A discounted sum of integers is no integer.
            reward = nest.map_structure(lambda x: x.astype(np.float32, copy=False), reward)
        for _ in range(1, n_steps):
            going = np.flatnonzero(frames.is_step.take(ahead, mode="wrap"))
            if not len(going):
                break
            next_reward, next_discount = _take((frames.reward, frames.discount), ahead[going])
            if revise:
                next_reward, next_discount = revise(going, ahead[going], next_reward, next_discount)
            weight = np.float32(gamma) * discount[going]
            for total, more in zip(nest.flatten(reward), nest.flatten(next_reward), strict=True):
                total[going] += (weight * more.T).T
            discount[going] = weight * next_discount
            ahead[going] += self.rows

        step_type = _take(frames.step_type, indices).astype(np.int32)
        next_step_type = _take(frames.step_type, ahead).astype(np.int32)
        unknown = nest.map_structure(lambda x: np.zeros(x.shape, x.dtype), (reward, discount))
        return Transition(
            TimeStep(step_type, unknown[0], unknown[1], self._observations(indices)),
            PolicyStep(action, (), info),
            TimeStep(next_step_type, reward, discount, self._observations(ahead)),
        )

    def get_state(self) -> Nest:
        """Each row's head, and a copy of the frames in use."""
        frames = nest.map_structure(lambda x: for_state(x[: self.filled]), self._frames._asdict())
        stacks = {position: store.get_state() for position, store in self._stacks.items()}
        return {"heads": self._heads.copy(), "frames": frames} | (
            {"stacks": stacks} if stacks else {}
        )

    def set_state(self, state: Nest) -> None:
        """Fills a new ring of the same specs and size from a result of `get_state`."""
        self._move_heads(np.array(state["heads"], np.int64))
        for name, field in self._frames._asdict().items():
            try:
                saved = nest.structure(field).flatten_up_to(state["frames"][name])
            except ValueError as error:
                raise ValueError(f"The saved {name} has another structure: {error}") from None
            leaves = nest.named_leaves(field, name)
            for (path, array), value in zip(leaves, map(np.asarray, saved), strict=True):
                used = array[: self.filled]
                if (value.shape, value.dtype) != (used.shape, used.dtype):
                    raise ValueError(
                        f"The saved {path} is {value.dtype}{list(value.shape)}, "
                        f"but this buffer needs {used.dtype}{list(used.shape)}."
                    )
                used[...] = value
        for position, store in self._stacks.items():
            store.set_state(state["stacks"][position])
        self.steps = int(np.count_nonzero(self._frames.is_step))


def _take(arrays: Nest, indices: Array) -> Nest:
    return nest.map_structure(lambda x: x.take(indices, axis=0, mode="wrap"), arrays)


def _put(arrays: Nest, indices: Array, block: Nest, chosen: Array) -> None:
    def put(array: Array, values: Array) -> None:
        array[indices] = values[chosen]

    if len(indices):
        nest.map_structure(put, arrays, block)


def _same(these: Array, those: Array) -> Array:
    """Compares `[B, T, ...]` arrays to `[B, T]`; NaN equals NaN."""
    same = these == those
    if these.dtype.kind == "f" and not same.all():
        same |= np.isnan(these) & np.isnan(those)
    equal: Array = same.all(axis=tuple(range(2, same.ndim)))
    return equal
