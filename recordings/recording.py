"""Reads the episodes that a `Recorder` wrote."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime import check_flags, checked_count, configurable
from ..specs import Nest, nest
from ..specs.array_spec import zeros_nest
from ..trajectories import Trajectory
from ..trajectories.episode_batch import EpisodeBatch
from ._format import tfrecord
from ._format.description import FILE_NAME, Description, Shard
from ._format.layout import Steps
from ._packed_rows import default_pool_rows, packed_dataset
from ._windows import window_dataset
from .errors import RecordingError

__all__ = ["Recording"]


@configurable
class Recording:
    """The episodes that a folder held when it was opened, in the order in which they ended.

    Each shard is checked before any of its episodes is given. One that is missing, truncated or
    damaged raises a `RecordingError` that names it.

    Args:
        directory: The recording's folder. A recorder may still be writing to it.
        named_tuples: Your own classes for the named tuples in the data. Without them, classes of
            the same names and fields are made; a recording never causes an import.
    """

    def __init__(
        self, directory: str | os.PathLike[str], *, named_tuples: Iterable[type] = ()
    ) -> None:
        self._directory = Path(directory).absolute()
        self._description = Description.read(self._directory, named_tuples)

    @property
    def version(self) -> int:
        """The version of the format in which it was written."""
        return self._description.version

    @property
    def environment(self) -> dict[str, str]:
        """If it came from Minari: `observation_space`, `action_space` and `env_spec`, as JSON."""
        return dict(self._description.environment or {})

    @property
    def data_spec(self) -> Trajectory:
        """The specs of one step."""
        return self._description.layout.data_spec

    @property
    def shards(self) -> tuple[Shard, ...]:
        """Each shard's `file`, `episodes`, `steps`, `bytes` and `crc32c`."""
        return self._description.shards

    @property
    def num_episodes(self) -> int:
        return self._description.num_episodes

    @property
    def num_steps(self) -> int:
        """The number of actions."""
        return self._description.num_steps

    def rlds_episodes(self, *, shards: Iterable[Shard] | None = None) -> Iterator[Steps]:
        """Each episode as it is stored, `[T + 1]`. Here and below, `shards` picks some shards."""
        for shard in self.shards if shards is None else shards:
            path = self._directory / shard.file
            try:
                yield from self._read(shard)
            except OSError as error:
                raise RecordingError(f"Cannot read {path}: {error.strerror}.") from error
            except ValueError as error:
                # The shard has matched its checksum, so it is as it was written.
                raise RecordingError(
                    f"{self._directory / FILE_NAME} disagrees with {shard.file}: {error}."
                ) from error

    def _read(self, shard: Shard) -> Iterator[Steps]:
        shard.check(self._directory)
        episodes = steps = 0
        with (self._directory / shard.file).open("rb") as file:
            while file.tell() < shard.bytes:
                episode = self._description.layout.decode(tfrecord.read_record(file))
                episodes, steps = episodes + 1, steps + episode.length
                yield episode
        if (episodes, steps) != (shard.episodes, shard.steps):
            raise ValueError(
                f"it lists {shard.episodes:,} episodes of {shard.steps:,} steps, and the shard "
                f"holds {episodes:,} of {steps:,}"
            )

    def episodes(self, *, shards: Iterable[Shard] | None = None) -> Iterator[EpisodeBatch]:
        """Each episode as a batch of one. Only one is in memory at a time."""
        for steps in self.rlds_episodes(shards=shards):
            final = nest.map_structure(lambda leaf: leaf[-1:], steps.observation)
            yield _batch([steps.length], nest.map_structure(lambda leaf: leaf[:-1], steps), final)

    def episode_batch(self, *, shards: Iterable[Shard] | None = None) -> EpisodeBatch:
        """All the episodes in one batch."""
        none = zeros_nest(self._description.layout.spec, (0,))
        parts = self.episodes(shards=shards)
        return EpisodeBatch.concatenate(_batch([], none, none.observation), *parts)

    def windows(
        self,
        length: int,
        *,
        batch_size: int,
        stride: int | None = None,
        shuffle_buffer: int = 0,
        seed: int | None = None,
    ) -> Any:
        """A `tf.data.Dataset` of `Window`s, `[B, T]`, none of which crosses an episode's end.

        Args:
            length: T. An episode's last window is padded with zeros and masked.
            batch_size: B; the last batch may be smaller.
            stride: The distance between the windows of an episode; by default `length`.
            shuffle_buffer: How many windows to shuffle among. If above 0, each pass also takes the
                shards in a new order.
            seed: Fixes the shuffling.
        """
        length = checked_count("length", length)
        batch_size = checked_count("batch_size", batch_size)
        stride = length if stride is None else checked_count("stride", stride)
        shuffle_buffer = checked_count("shuffle_buffer", shuffle_buffer, 0)
        shards = self._passes(np.random.default_rng(seed) if shuffle_buffer else None)
        dataset = window_dataset(
            lambda: self.rlds_episodes(shards=shards()), self.data_spec, length, stride
        )
        if shuffle_buffer:
            dataset = dataset.shuffle(shuffle_buffer, seed=seed)
        return dataset.batch(batch_size)

    def packed(
        self,
        length: int,
        *,
        batch_size: int,
        shuffle: bool = True,
        seed: int | None = None,
        pool_rows: int | None = None,
    ) -> Any:
        """A `tf.data.Dataset` of `PackedEpisodes`, `[B, T]`. Each pass gives every step once.

        Args:
            length: T. See `pack_episodes`.
            batch_size: B; the last batch may be smaller.
            shuffle: Whether each pass takes the shards, and each pool's rows, in a new order.
            seed: Fixes the shuffling.
            pool_rows: About how many rows are read, packed and shuffled together, which bounds
                the memory. By default 512, or as many as fill 128 MiB.
        """
        length = checked_count("length", length)
        batch_size = checked_count("batch_size", batch_size)
        check_flags(shuffle=shuffle)
        usual = default_pool_rows(self.data_spec, length)
        pool_rows = usual if pool_rows is None else checked_count("pool_rows", pool_rows)
        generator = np.random.default_rng(seed) if shuffle else None
        shards = self._passes(generator)
        return packed_dataset(
            lambda: self.episodes(shards=shards()), self.data_spec, length, pool_rows, generator
        ).batch(batch_size)

    def _passes(self, generator: np.random.Generator | None) -> Callable[[], Iterable[Shard]]:
        """What gives the shards for each pass of a dataset, shuffled if there is a `generator`."""
        shards = self.shards
        for shard in shards:
            shard.check_size(self._directory)
        if generator is None:
            return lambda: shards
        return lambda: [shards[index] for index in generator.permutation(len(shards))]


def _batch(lengths: list[int], steps: Steps, last_observations: Nest) -> EpisodeBatch:
    return EpisodeBatch(
        lengths=np.array(lengths, np.int64),
        observations=steps.observation,
        last_observations=last_observations,
        actions=steps.action,
        rewards=steps.reward,
        discounts=steps.discount,
        agent_infos=steps.policy_info,
    )
