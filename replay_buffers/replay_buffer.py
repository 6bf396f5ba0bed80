"""A replay buffer in this process's memory."""

import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import numpy.typing as npt

from .._runtime import checked_count, checked_number, configurable, randomness
from .._runtime.read_only import read_only
from ..specs import Array, Nest, nest
from ..specs._checkpointable import Checkpointable
from ..trajectories import Trajectory, Transition, Unroll
from ._storage import memory, sum_tree
from ._storage.intake import Intake, Steps, steps_spec
from ._storage.ring import (
    Revise,
    Ring,
    Stackings,
    deepest_stackings,
    frame_bytes,
    stackings_in,
    stands_still,
)
from ._storage.samplers import PrioritizedSampler, UniformSampler
from ._storage.stacks import Stacking
from .hindsight import Hindsight

__all__ = ["ReplayBuffer", "Sample"]

if TYPE_CHECKING:
    import tensorflow as tf

_MOST_WAITING_STEPS = 256
_MOST_WAITING_BYTES = 2**18
_MOST_STILL_BYTES = 2**27


class Sample(NamedTuple):
    """Independent draws from a buffer. It shares no memory with the buffer.

    Attributes:
        data: `[count, ...]`, or `[count, length, ...]` for sequences; never a boundary. The reward
            and discount of `time_step` are unknown, and 0.
        keys: int64 `[count]`, which name each draw's first step to `update_priorities`.
        weights: float32 `[count]`, importance weights. The least likely step in the buffer has 1.
    """

    data: Transition
    keys: Array
    weights: Array


@read_only
@configurable
class ReplayBuffer(Checkpointable):
    """A transition observer that keeps the latest steps, and samples them with replacement.

    No sample crosses a row, an episode's end, a reset or the write position. A call that is refused
    changes nothing. Threads may share a buffer. Of a stack of images, each is stored once.

    Args:
        data_spec: A `Trajectory` of specs. With `policy_info=()`, the policy's info is dropped.
        capacity: Frames, shared equally by the rows of the first data. An episode of T steps takes
            T + 1 frames.
        priority_exponent: A step's probability goes by its priority to this power; 0 is uniform.
        seed: Fixes the samples.

    Raises:
        MemoryError: If the full buffer would not fit. For images, that may show at the first step.
    """

    observes = "transitions"

    def __init__(
        self,
        data_spec: Trajectory,
        capacity: int,
        *,
        priority_exponent: float = 0.0,
        seed: int | None = None,
    ) -> None:
        self._capacity = checked_count("capacity", capacity)
        self._exponent = checked_number("priority_exponent", priority_exponent, 0)
        self._data_spec, self._spec = data_spec, steps_spec(data_spec)
        self._frame_bytes = frame_bytes(self._spec)
        try:  # Only the first steps will tell whether observations are stacks.
            self._check_fits(deepest_stackings(self._spec))
        except MemoryError:
            self._check_fits({})
        self._generator = np.random.default_rng(seed)
        self._intake = Intake(self._spec)
        self._ring, self._sampler = self._build(0, {})
        self._still: list[Steps] | None = None  # The first blocks, while their images stand still.
        self._lock = threading.Lock()

    def _check_fits(self, stackings: Stackings) -> None:
        tree_bytes = sum_tree.BYTES_PER_LEAF if self._exponent else 0
        memory.check_fits(self._capacity, frame_bytes(self._spec, stackings) + tree_bytes)

    def _build(self, rows: int, stackings: Stackings) -> tuple[Ring, UniformSampler]:
        if rows:
            self._check_fits(stackings)
        ring = Ring(self._spec, self._capacity, rows, stackings)
        if self._exponent:
            return ring, PrioritizedSampler(ring, self._exponent)
        return ring, UniformSampler(ring)

    @property
    def data_spec(self) -> Trajectory:
        return self._data_spec

    @property
    def capacity(self) -> int:
        return self._capacity

    def __len__(self) -> int:
        """How many steps can be sampled."""
        with self._lock:
            self._flush()
            return self._ring.steps

    def __call__(self, transition: Transition) -> None:
        """Adds one step of each row, `[]` or `[B]`."""
        step = self._intake.from_transition(transition)
        with self._lock:
            self._expect_rows(step.step_type.size, step)
            waiting = self._intake.waiting
            if waiting and (
                len(waiting) >= _MOST_WAITING_STEPS
                or len(waiting) * self._ring.rows * self._frame_bytes >= _MOST_WAITING_BYTES
                or waiting[0].step_type.ndim != step.step_type.ndim
            ):
                self._flush()
            self._intake.waiting.append(step)

    def add_unroll(self, unroll: Unroll) -> None:
        """Adds `[B, T]` steps, as T calls would."""
        block = self._intake.from_unroll(unroll)
        if block.step_type.size:
            with self._lock:
                self._expect_rows(len(block.step_type), block)
                self._flush()
                self._write(block)

    def _expect_rows(self, rows: int, steps: Steps) -> None:
        if rows and not self._ring.rows:
            self._ring, self._sampler = self._build(rows, stackings_in(self._spec, steps))
            self._still = [] if stands_still(self._spec, steps) else None
        elif not rows or rows != self._ring.rows:
            raise ValueError(
                f"This buffer holds {self._ring.rows} rows, but got a batch of {rows}. "
                "Give each batch size its own buffer."
            )

    def _flush(self) -> None:
        if self._intake.waiting:
            self._write(self._intake.take())

    def _write(self, block: Steps) -> None:
        if self._still is not None:
            self._choose_stackings_anew(self._still, block)
        self._sampler.note_written(*self._ring.write(block))

    def _choose_stackings_anew(self, still: list[Steps], block: Steps) -> None:
        """Blank frames fit any stacking. Once they change, this stores them again the right way."""
        if stands_still(self._spec, block):
            still.append(block)
            held = 2 * self._frame_bytes * sum(steps.step_type.size for steps in still)
            self._still = still if held < _MOST_STILL_BYTES else None
            return
        ring, sampler = self._build(self._ring.rows, stackings_in(self._spec, block))
        for steps in still:
            ring.write(steps)
        sampler.set_state(self._sampler.get_state())
        self._ring, self._sampler, self._still = ring, sampler, None

    def sample_transitions(
        self,
        count: int,
        *,
        n_steps: int = 1,
        gamma: float = 1.0,
        importance_exponent: float = 1.0,
        clip_rewards: bool = False,
        hindsight: Hindsight | None = None,
        generator: np.random.Generator | None = None,
    ) -> Sample:
        """Draws `[count]` transitions, each folded as by `to_n_step_transition`.

        One spans `n_steps`, or fewer where its episode or the row's data ends first. Either way a
        learner's target is `reward + gamma * discount * value(next observation)`.

        Args:
            clip_rewards: Whether each step's reward is clipped to ±1, before they are summed.
            hindsight: Gives some of the transitions another goal.
            generator: What to draw from, in place of the buffer's own stream.
        """
        count, n_steps = checked_count("count", count), checked_count("n_steps", n_steps)
        checked_number("gamma", gamma, 0, 1)
        with self._lock:
            generator = generator or self._generator
            starts, keys, weights = self._draw(count, 1, importance_exponent, generator)

            def read(revise: Revise | None) -> Transition:
                return self._ring.read(
                    starts, n_steps, gamma, _clipping(revise) if clip_rewards else revise
                )

            if hindsight is None:
                return Sample(read(None), keys, weights)
            hindsight.check_spec(self._spec.observation)
            return Sample(hindsight._read(self._ring, starts, generator, read), keys, weights)

    def sample_sequences(
        self, count: int, length: int, *, importance_exponent: float = 1.0
    ) -> Sample:
        """Draws `[count, length]` consecutive steps, by the priority of the first.

        Each sequence lies within one episode, so shorter episodes are never drawn.
        """
        count, length = checked_count("count", count), checked_count("length", length)
        with self._lock:
            starts, keys, weights = self._draw(count, length, importance_exponent, self._generator)
            indices = starts[:, None] + self._ring.rows * np.arange(length)
            return Sample(self._ring.read(indices), keys, weights)

    def _draw(
        self, count: int, length: int, exponent: float, generator: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        checked_number("importance_exponent", exponent, 0)
        self._flush()
        before = generator.bit_generator.state
        try:
            starts = self._sampler.draw(count, length, generator)
        except ValueError:
            generator.bit_generator.state = before
            raise
        return starts, self._ring.keys(starts), self._sampler.weights(starts, exponent)

    def update_priorities(self, keys: npt.ArrayLike, priorities: npt.ArrayLike) -> None:
        """Sets the priorities, finite and at least 0, of the steps with these keys.

        Keys of steps that were overwritten since are ignored. Of a repeated key, the last counts.
        A step of priority 0 is never drawn. With a `priority_exponent` of 0, nothing changes.
        """
        keys, priorities = np.asarray(keys), np.asarray(priorities, np.float64)
        if keys.shape != priorities.shape:
            raise ValueError(f"keys have shape {keys.shape}, but priorities {priorities.shape}.")
        if keys.size and keys.dtype.kind not in "iu":
            raise TypeError(f"keys must be the integers of a Sample, but are {keys.dtype}.")
        good = np.isfinite(priorities) & (priorities >= 0)
        if not good.all():
            raise ValueError(
                f"Priorities must be finite and at least 0, got {priorities[~good][0]}."
            )
        with self._lock:
            self._flush()
            if self._exponent and self._ring.steps:
                keys = keys.astype(np.int64).ravel()
                held = self._ring.holds(keys)
                self._sampler.update(keys[held] % self._ring.size, priorities.ravel()[held])

    def gather_all(self) -> Transition:
        """Every step, `[len(self), ...]`: row by row, oldest first."""
        with self._lock:
            self._flush()
            return self._ring.read(self._ring.in_order())

    def in_batches(self, size: int) -> Iterator[Transition]:
        """The steps of `gather_all`, at most `size` at a time. Add none until it ends."""
        with self._lock:
            self._flush()
            order = self._ring.in_order()
        for start in range(0, len(order), checked_count("size", size)):
            yield self._ring.read(order[start : start + size])

    def as_dataset(
        self,
        count: int,
        *,
        length: int | None = None,
        n_steps: int = 1,
        gamma: float = 1.0,
        importance_exponent: float = 1.0,
    ) -> "tf.data.Dataset":
        """Endless `Sample`s of tensors: sequences if `length` is given, or else transitions.

        Each is drawn when it is asked for, so the buffer may still be empty now.
        """
        count, n_steps = checked_count("count", count), checked_count("n_steps", n_steps)
        checked_number("gamma", gamma, 0, 1)
        checked_number("importance_exponent", importance_exponent, 0)
        if length is not None and n_steps != 1:
            raise ValueError("Give length for sequences or n_steps for transitions, not both.")
        from ._storage.dataset import endless_dataset

        def draw() -> Sample:
            if length is not None:
                return self.sample_sequences(count, length, importance_exponent=importance_exponent)
            return self.sample_transitions(
                count, n_steps=n_steps, gamma=gamma, importance_exponent=importance_exponent
            )

        outer = (count,) if length is None else (count, checked_count("length", length))
        blank = Ring(self._spec, capacity=1, rows=1).read(np.zeros(outer, np.int64))
        like = Sample(blank, np.zeros(count, np.int64), np.zeros(count, np.float32))
        return endless_dataset(draw, like)

    def get_state(self) -> Nest:
        """A copy of the frames in use, their priorities and the random stream."""
        with self._lock:
            self._flush()
            return {
                "capacity": np.int64(self._capacity),
                "priority_exponent": np.float64(self._exponent),
                "generator": randomness.get_generator_state(self._generator),
                "ring": self._ring.get_state(),
                "sampler": self._sampler.get_state(),
            }

    def set_state(self, state: Nest) -> None:
        """Continues exactly from the `get_state` of a buffer built with the same arguments."""
        for name, own in ("capacity", self._capacity), ("priority_exponent", self._exponent):
            if state[name] != own:
                raise ValueError(f"The saved {name} is {state[name]}, but this buffer's is {own}.")
        stackings = {
            i: Stacking(*x["stacking"]) for i, x in state["ring"].get("stacks", {}).items()
        }
        ring, sampler = self._build(len(state["ring"]["heads"]), stackings)
        ring.set_state(state["ring"])
        sampler.set_state(state.get("sampler"))
        with self._lock:
            randomness.set_generator_state(self._generator, state["generator"])
            self._ring, self._sampler, self._intake.waiting = ring, sampler, []
            self._still = None


def _clipping(revise: Revise | None) -> Revise:
    def clipped(samples: Array, steps: Array, reward: Nest, discount: Array) -> tuple[Nest, Array]:
        if revise:
            reward, discount = revise(samples, steps, reward, discount)
        return nest.map_structure(lambda x: np.clip(x, -1, 1), reward), discount

    return clipped
