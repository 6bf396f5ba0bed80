"""Packing episodes whose lengths are uniform from 1 to 200 into rows of 256, and what it gains.

Rates count real steps, never padding. Time that grew as n log n would make the ratio of the row
with ten times the episodes 1.25.
"""

import itertools
import runpy
from pathlib import Path
from typing import Any

from ..case import Case, Run

LONGEST, ROW, FEATURES = 200, 256, 2
EXAMPLE = Path(__file__).parents[2] / "examples/transformer_cloning/clone.py"


def episodes(count: int) -> Any:
    import numpy as np

    from drivetrain import EpisodeBatch

    rng = np.random.default_rng(0)
    lengths = rng.integers(1, LONGEST + 1, count)
    steps = lengths.sum()
    return EpisodeBatch(
        lengths=lengths,
        observations=rng.random((steps, FEATURES), np.float32),
        last_observations=rng.random((count, FEATURES), np.float32),
        actions=rng.integers(2, size=steps),
        rewards=rng.random(steps, np.float32),
        discounts=np.ones(steps, np.float32),
    )


PACK = Case(
    "pack",
    "pack_episodes, 10,000 episodes into rows of 256",
    "steps",
    size=10_000,
    is_contest=False,
)


@PACK.contender("Drivetrain, 10x the episodes", scale=10, at_most=1.25)
@PACK.contender("Drivetrain")
def pack(count: int) -> Run:
    from drivetrain import pack_episodes

    batch = episodes(count)

    def run() -> int:
        pack_episodes(batch.replace(), ROW)  # A new batch has nothing cached.
        return int(batch.num_steps)

    return run


TRAIN = Case(
    "pack_train",
    "A training step of the transformer example, on about 3,200 real steps",
    "steps",
    size=10_000,
    repeats=11,
    sample_seconds=1.0,
)


def training(rows_in_batch: int, *arrays: Any) -> Run:
    """Steps through shuffled batches of observations, actions, segment ids and positions."""
    import numpy as np
    import tensorflow as tf

    example = runpy.run_path(str(EXAMPLE))
    step = example["training_step"](example["transformer"](FEATURES, 2, ROW))
    order = np.random.default_rng(0).permutation(len(arrays[0]))
    picks = order[: len(order) // rows_in_batch * rows_in_batch].reshape(-1, rows_in_batch)
    batches = itertools.cycle([[tf.constant(x[rows]) for x in arrays] for rows in picks])

    def run() -> int:
        batch = next(batches)
        float(step(*batch))
        return int(np.count_nonzero(batch[2]))

    return run


@TRAIN.contender("Packed: 13 rows of 256")
def packed(count: int) -> Run:
    from drivetrain import pack_episodes

    steps, _, segment_ids, positions = pack_episodes(episodes(count), ROW)
    return training(13, steps.observation, steps.action, segment_ids, positions)


@TRAIN.contender("Padded: 32 rows of 200", at_least=1.7)
def padded(count: int) -> Run:
    import numpy as np

    batch = episodes(count)
    segment_ids = batch.valids.astype(np.int32)
    positions = segment_ids * np.arange(segment_ids.shape[1], dtype=np.int32)
    return training(32, *batch.pad((batch.observations, batch.actions)), segment_ids, positions)
