"""Episodes as packed rows, a pool at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..specs import ArraySpec, Nest, nest
from ..trajectories import Trajectory
from ..trajectories.episode_batch import EpisodeBatch
from ..trajectories.packing import PackedEpisodes, pack_episodes
from ._datasets import for_tensorflow, row_dataset

_POOL_ROWS, _POOL_BYTES = 512, 128 * 2**20
_BLOCK_ROWS = 16  # `tf.data` copies what it is handed, so it gets a pool in small parts.


def default_pool_rows(data_spec: Trajectory, length: int) -> int:
    """Enough for little padding, unless steps are large."""
    leaves = nest.flatten((data_spec, data_spec.observation))
    row_bytes = length * sum(int(np.prod(x.shape)) * x.dtype.itemsize for x in leaves)
    return max(1, min(_POOL_ROWS, _POOL_BYTES // row_bytes))


def packed_dataset(
    episodes: Callable[[], Iterable[EpisodeBatch]],
    data_spec: Trajectory,
    length: int,
    pool_rows: int,
    generator: np.random.Generator | None,
) -> Any:
    """A `tf.data.Dataset` of single `PackedEpisodes` rows. A `generator` shuffles each pool."""

    def blocks() -> Iterator[Nest]:
        for pool in _pools(episodes(), pool_rows * length):
            if generator is not None:  # Or else the same episodes would always share a row.
                pool[:] = [pool[index] for index in generator.permutation(len(pool))]
            rows = pack_episodes(EpisodeBatch.concatenate(*pool), length)
            pool.clear()
            count = len(rows.segment_ids)
            order = np.arange(count) if generator is None else generator.permutation(count)
            for some in np.split(order, range(_BLOCK_ROWS, count, _BLOCK_ROWS)):
                yield nest.map_structure(lambda leaf: for_tensorflow(leaf[some]), rows)  # noqa: B023
            del rows

    number = ArraySpec((), np.int32)
    spec = PackedEpisodes(data_spec, data_spec.observation, number, number)
    return row_dataset(blocks, spec, length)


def _pools(episodes: Iterable[EpisodeBatch], most_steps: int) -> Iterator[list[EpisodeBatch]]:
    """Each has at most so many steps, or one episode."""
    pool: list[EpisodeBatch] = []
    steps = 0
    for episode in episodes:
        if pool and steps + episode.num_steps > most_steps:
            yield pool
            pool, steps = [], 0
        pool.append(episode)
        steps += episode.num_steps
    if pool:
        yield pool
