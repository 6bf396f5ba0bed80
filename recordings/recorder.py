"""An observer that writes episodes to disk."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from .._runtime import Closeable, checked_count, checked_number, configurable
from .._runtime.read_only import read_only
from ..specs import Array, ArraySpec, Nest, as_array_specs, conformer, nest
from ..specs.array_spec import num_bytes
from ..specs.conform import Conformer
from ..trajectories import Trajectory, Transition
from ..trajectories.episode_cutter import Episode, EpisodeCutter
from ._format import features, tfrecord
from ._format.description import Description, Shard, shard_name
from ._format.layout import Layout, Steps
from ._format.shard_writer import SHARD_BYTES, ShardWriter
from .errors import RecordingError

__all__ = ["Recorder"]

_MAX_STEPS = 120_000  # Above Atari's 108,000 frames, the longest time limit in common use.


@read_only
@configurable
class Recorder(Closeable):
    """A transition observer that writes episodes, single or batched, as they end.

    An episode that `env.reset()` abandons, or that is in progress at `close`, is written as
    truncated. One whose start it did not see begins with the first step that it saw. It takes the
    folder on first use, and refuses one that holds a recording, unless that first use is
    `set_state` with a state of the same recording.

    Args:
        directory: The recording's folder, which is made if need be.
        data_spec: The policy's `trajectory_spec`.
        shard_bytes: The size that a shard stays within, unless it holds only one episode.
        flush_steps: Ended episodes are made safe whenever they hold this many steps; 1 does so
            after every episode.
        max_episode_steps: A longer episode is written in pieces of this length, each as a
            truncated episode. By default that happens, with a warning, at 120,000 steps or at
            the 2 GiB that a record holds.
        drop_partial: Whether to leave out the episodes whose start or end it did not see.
    """

    observes = "transitions"

    def __init__(
        self,
        directory: str | os.PathLike[str],
        data_spec: Trajectory,
        *,
        shard_bytes: int = SHARD_BYTES,
        flush_steps: int = 10_000,
        max_episode_steps: int | None = None,
        drop_partial: bool = False,
    ) -> None:
        checked_number("shard_bytes", shard_bytes, 1, np.inf)
        self._directory = Path(directory).absolute()
        self._layout = Layout.of(data_spec)
        self._flush_steps = checked_number("flush_steps", flush_steps, 1, np.inf)
        self._unflushed = 0
        self._writer = ShardWriter(self._directory, self._layout, shard_bytes)
        self._started = False
        self._before_close: Description | None = None
        self._warns = max_episode_steps is None
        wanted = (
            _MAX_STEPS if self._warns else checked_count("max_episode_steps", max_episode_steps)
        )
        self._max_steps = min(wanted, _steps_in_a_record(self._layout))
        self._cutter = EpisodeCutter(max_length=self._max_steps, keep_partial=not drop_partial)

        # The cutter gets the leaves of every field but the three flags; the discount comes last.
        self._specs = {n: as_array_specs(getattr(data_spec, n)) for n in Steps._fields[:5]}
        self._step_features = dict(list(self._layout.features.items())[:-3])
        # A saved observation is followed by one flag, by which its record's steps are counted.
        items, observed = list(self._layout.features.items()), nest.flatten(data_spec.observation)
        self._reached_features = dict([*items[: len(observed)], items[-1]])
        self._conformers: dict[tuple[int, ...], list[Conformer]] = {}

    def __call__(self, transition: Transition) -> None:
        if len(transition) != len(Transition._fields):
            raise TypeError(f"Expected a Transition, got a {type(transition).__name__}.")
        self._start()
        if not self._writer.is_open:
            raise RecordingError(f"The recorder of {self._directory} is closed, or has failed.")
        before, policy_step, after = transition
        values = before.observation, policy_step.action, policy_step.info
        values_after = after.reward, after.discount, after.observation
        pairs = zip(self._conformers_for(before.step_type), values + values_after, strict=True)
        *step, reached = (conform(value) for conform, value in pairs)
        ended = self._cutter.add(before.step_type, after.step_type, _leaves(step), _leaves(reached))
        self._write_all(ended)
        if self._warns and any(len(episode.steps[-1]) >= self._max_steps for episode in ended):
            self._warns = False
            warnings.warn(
                f"An episode has reached {self._max_steps:,} steps, so it is written in truncated "
                "pieces of that length. For an endless task, set "
                "drivetrain.Recorder.max_episode_steps to the length of a piece.",
                stacklevel=2,
            )

    def _write_all(self, episodes: Iterable[Episode]) -> None:
        refusals = []
        for episode in episodes:
            try:
                self._write(episode)
            except ValueError as error:  # The other rows' episodes are still written.
                refusals.append(f"Cannot record the episode of row {episode.row}: {error}.")
        if self._unflushed >= self._flush_steps:
            self.flush()
        if refusals:
            raise RecordingError(refusals[0])

    def _conformers_for(self, step_type: Array) -> list[Conformer]:
        outer = np.shape(step_type)
        if outer not in self._conformers:
            if len(outer) > 1:
                raise ValueError(f"step_type must be [] or [B], but has shape {list(outer)}.")
            self._conformers[outer] = [
                conformer(self._specs[name], name, batch_size=outer[0] if outer else None)
                for name in (*self._specs, "observation")
            ]
        return self._conformers[outer]

    def _write(self, episode: Episode) -> None:
        length, final = len(episode.steps[-1]), _leaves(episode.last_observation)
        pairs = zip(episode.steps[: len(final)], final, strict=True)
        observations = [np.concatenate([seen, np.asarray(last)[None]]) for seen, last in pairs]
        self._writer.append(self._layout.encode(observations, episode.steps[len(final) :]), length)
        self._unflushed += length

    def _start(self) -> None:
        if not self._started:
            self._started = True
            self._writer.create()

    @property
    def num_episodes(self) -> int:
        """How many episodes would survive a crash now. `flush` brings it up to date."""
        return self._writer.committed.num_episodes

    def flush(self) -> None:
        """Makes every episode that has ended safe, and visible to readers."""
        if self._writer.is_open:
            self._writer.commit()
        self._unflushed = 0

    def metrics(self) -> dict[str, int]:
        """Flushes, and gives the episodes and steps that a `close` now would leave on disk.

        The bytes are those written so far, without the episodes in progress.
        """
        self.flush()
        written = self._writer.committed
        lengths = self._cutter.lengths_in_progress() if self._writer.is_open else []
        return {
            "recorded_episodes": written.num_episodes + len(lengths),
            "recorded_steps": written.num_steps + sum(lengths),
            "recorded_bytes": sum(shard.bytes for shard in written.shards),
        }

    def close(self) -> None:
        """Writes the episodes in progress as truncated, flushes, and lets go of the folder.

        After a failure or a `close` it does nothing.
        """
        self._start()
        if not self._writer.is_open:
            return
        self.flush()
        self._before_close = self._writer.committed
        try:
            self._write_all(self._cutter.in_progress())
        finally:
            self.flush()
            self._writer.release()

    def get_state(self) -> Nest:
        """Flushes, and gives how far the recording goes and the episodes in progress.

        Episodes that `close` truncated still count as in progress, so that they can be continued.
        """
        self._start()
        self.flush()
        written, unfinished = self._before_close or self._writer.committed, self._cutter.get_state()
        unfinished["steps"] = [_packed(self._step_features, x) for x in unfinished["steps"]]
        unfinished["reached"] = {
            row: _packed(self._reached_features, [*seen, np.zeros(1, bool)])
            for row, seen in unfinished.get("reached", {}).items()
        }
        return {
            "id": np.frombuffer(bytes.fromhex(written.id), np.uint8),
            "shards": np.array([shard[1:] for shard in written.shards], np.int64).reshape(-1, 4),
            "unfinished": unfinished,
        }

    def set_state(self, state: Nest) -> None:
        """Cuts the recording back to a result of `get_state`, and continues from there."""
        self._started = True
        counts = enumerate(np.asarray(state["shards"]).tolist())
        shards = [Shard(shard_name(index), *numbers) for index, numbers in counts]
        self._writer.resume(bytes(state["id"]).hex(), shards)
        unfinished = dict(state["unfinished"])
        unfinished["steps"] = [_unpacked(self._step_features, x) for x in unfinished["steps"]]
        unfinished["reached"] = {
            row: _unpacked(self._reached_features, record)[:-1]
            for row, record in unfinished.get("reached", {}).items()
        }
        self._cutter.set_state(unfinished)
        self._unflushed, self._before_close = 0, None


def _packed(specs: dict[str, ArraySpec], leaves: list[Array]) -> Array:
    """Steps as the bytes of a record, since a checkpoint cannot hold every dtype."""
    return np.frombuffer(features.encode(specs, leaves), np.uint8)


def _unpacked(specs: dict[str, ArraySpec], record: Array) -> list[Array]:
    """The inverse of `_packed`. The last feature is a scalar, whose size tells the steps."""
    return features.decode(specs, bytes(record), list(specs)[-1])


def _steps_in_a_record(layout: Layout) -> int:
    """How many actions fit. Strings can take more room than their spec says."""
    size = num_bytes(layout.features)
    return max(1, (tfrecord.MAX_EXAMPLE_BYTES - 8 * len(layout.features)) // size - 1)


def _leaves(values: Nest) -> list[Array]:
    """Bare strings become object arrays, since NumPy's own would drop trailing zero bytes."""
    return [np.array(x, object) if type(x) in (str, bytes) else x for x in nest.flatten(values)]
