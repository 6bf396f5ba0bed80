"""Reads a job's `data` into replay buffers that fit its agent."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...environments._recovery.checksums import checksum
from ...policies.action_masks import observation_with_mask
from ...recordings.recording import Recording
from ...replay_buffers.replay_buffer import ReplayBuffer
from ...specs import Array, ArraySpec, BoundedArraySpec, Nest, SpecError, nest
from ...specs.array_spec import is_continuous, num_bytes
from ...specs.conform import cast
from ...trajectories import TimeStep, Trajectory, Unroll
from ...trajectories.time_step import time_step_spec
from .._identity.stored_specs import StoredSpecs
from ..errors import JobError, blamed_on

_HELD_OUT_ONE_IN = 10
_BLOCK_BYTES = 2**21


class Dataset:
    """A recording. It is read a block at a time, so that memory holds it once.

    Attributes:
        specs: Its own, for a job without an environment.
        checksum: Of its contents, wherever it lies.
    """

    def __init__(self, folder: object) -> None:
        if not isinstance(folder, str | os.PathLike):
            advice = "To make one from arrays, see recordings.from_arrays."
            raise JobError(
                f"data must be a recording's folder, got {type(folder).__name__}. {advice}", "data"
            )
        if (inner := Path(folder, "recording")).is_dir():
            raise JobError(f"{folder} is a run. Its recording is {inner}.", "data")
        self._path, self._recording = Path(folder), Recording(folder, named_tuples=())
        if not self._recording.num_steps:
            raise JobError(f"The recording in {self._path} has no steps.", "data")
        spec = self._recording.data_spec
        self.specs = StoredSpecs(
            (tuple(time_step_spec(spec.observation, spec.reward)), spec.action)
        )
        self.checksum = checksum([shard[1:] for shard in self._recording.shards], {})

    def load(
        self, specs: StoredSpecs, *, holds_out: bool, adds_mask: bool
    ) -> tuple[ReplayBuffer, ReplayBuffer | None]:
        """The steps to train on, and with `holds_out` the others, in the dtypes of `specs`.

        Every tenth episode is held out, or of fewer the last; of a single one, its last tenth.

        Args:
            adds_mask: Whether the observations get an action mask that allows everything.
        """
        recording, (step_type, reward, discount, observation) = self._recording, specs.specs[0]
        spec = Trajectory(
            step_type, observation, specs.action_spec(), (), step_type, reward, discount
        )
        if holds_out and recording.num_steps < 2:
            raise JobError(f"The recording in {self._path} has too few steps to hold any out.")
        # Pages that are never written take no memory, so both buffers may have room for all.
        capacity = recording.num_steps + recording.num_episodes + 1
        with blamed_on(f"Cannot learn from {self._path}", "data"):
            buffers = [_Filling(spec, capacity) for _ in range(1 + holds_out)]
            for number, steps, is_held_out in self._pieces(holds_out):
                try:
                    buffers[is_held_out].add(_fitted(steps, spec, adds_mask))
                except SpecError as error:
                    cause = str(error).replace(" in row ", " at step ")
                    raise ValueError(f"in episode {number}, {cause}") from None
            kept = [buffer.finish() for buffer in buffers]
        return kept[0], kept[1] if holds_out else None

    def _pieces(self, holds_out: bool) -> Iterator[tuple[int, tuple[Trajectory, Nest], bool]]:
        """Each episode's number, its steps and next observations, and whether it is held out."""
        period = min(_HELD_OUT_ONE_IN, self._recording.num_episodes)
        for number, episode in enumerate(self._recording.rlds_episodes()):
            steps, reached = episode.to_trajectory()
            piece = steps._replace(policy_info=()), reached
            if holds_out and period == 1:
                cut = episode.length - max(1, episode.length // _HELD_OUT_ONE_IN)
                yield number, _sliced(piece, slice(cut)), False
                yield number, _sliced(piece, slice(cut, None)), True
            else:
                yield number, piece, holds_out and number % period == period - 1


def _sliced(steps: Nest, rows: slice) -> Nest:
    return nest.map_structure(lambda leaf: leaf[rows], steps)


def _fitted(piece: tuple[Trajectory, Nest], spec: Trajectory, adds_mask: bool) -> Nest:
    """The steps in the spec's dtypes. Actions and categories must be within their bounds."""
    steps, reached = piece

    def observation(value: Nest) -> Nest:
        if adds_mask:
            allowed = np.ones((len(steps.reward), *spec.observation["action_mask"].shape), bool)
            value = observation_with_mask(value, allowed, spec.observation)
        return _checked(value, spec.observation, "observation")

    action, reward = (
        _checked(getattr(steps, x), getattr(spec, x), x) for x in ("action", "reward")
    )
    seen = observation(steps.observation)
    return steps._replace(observation=seen, action=action, reward=reward), observation(reached)


def _checked(value: Nest, specs: Nest, name: str) -> Nest:
    def leaf(path: str, spec: ArraySpec, given: Nest) -> Array:
        array: Array = cast(given, spec.dtype, path, batched=True, finite=True)
        if isinstance(spec, BoundedArraySpec) and (name == "action" or not is_continuous(spec)):
            for place in map(tuple, np.argwhere((array < spec.minimum) | (array > spec.maximum))):
                raise SpecError(path, "a value within its bounds", str(array[place]), int(place[0]))
        return array

    leaves = zip(
        nest.named_leaves(specs, name), nest.structure(specs).flatten_up_to(value), strict=True
    )
    return nest.pack_as(specs, [leaf(*named, given) for named, given in leaves])


class _Filling:
    """Fills one row of a buffer, in blocks of about the same size whatever the episodes' are."""

    def __init__(self, spec: Trajectory, capacity: int) -> None:
        self._buffer = ReplayBuffer(spec, capacity, priority_exponent=0, seed=0)
        self._block = max(1, _BLOCK_BYTES // num_bytes(spec))
        self._waiting: list[Nest] = []
        self._count = 0

    def add(self, piece: Nest) -> None:
        for start in range(0, len(piece[0].reward), self._block):
            self._waiting.append(part := _sliced(piece, slice(start, start + self._block)))
            self._count += len(part[0].reward)
            if self._count >= self._block:
                self._write()

    def _write(self) -> None:
        steps, reached = nest.map_structure(lambda *x: np.concatenate(x)[None], *self._waiting)
        led_to = TimeStep(steps.next_step_type, steps.reward, steps.discount, reached)
        self._buffer.add_unroll(Unroll(steps, led_to, ()))
        self._waiting, self._count = [], 0

    def finish(self) -> ReplayBuffer:
        if self._waiting:
            self._write()
        return self._buffer
