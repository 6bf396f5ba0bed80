"""The counts and means that a training job logs, worked out from whole unrolls."""

import math

import numpy as np

from ...specs import nest
from ...specs.nest import Array, Nest
from ...trajectories.trajectory import Trajectory

_AVERAGED_EPISODES = 20


class EpisodeStatistics:
    """Follows each row's episodes across unrolls, with no Python work for each step.

    Attributes:
        env_steps: The steps so far, boundaries not counted.
    """

    def __init__(self, batch_size: int) -> None:
        self.env_steps = self._episodes = 0
        self._running = np.zeros((batch_size, 2))  # Each row's return and length so far.
        self._latest: Array = np.zeros((0, 2))

    def add(self, trajectory: Trajectory) -> None:
        """Takes in the `[B, T]` steps that follow those added before."""
        real = ~trajectory.is_boundary()
        steps = np.stack([summed(trajectory.reward, real.shape) * real, real], axis=-1)
        sums = np.concatenate([np.zeros_like(steps[:, :1]), steps], axis=1).cumsum(1, np.float64)
        # The time at which each step's episode started; -1 if that was before this window.
        starts = np.where(trajectory.is_first(), np.arange(real.shape[1]), -1)
        starts = np.maximum.accumulate(starts, axis=1)

        def totals(rows: Array, times: Array) -> Array:
            start = starts[rows, times]
            before = np.where(start[:, None] < 0, -self._running[rows], sums[rows, start])
            result: Array = sums[rows, times + 1] - before
            return result

        times, rows = np.nonzero(trajectory.is_last().T)
        self._latest = np.concatenate([self._latest, totals(rows, times)])[-_AVERAGED_EPISODES:]
        self._running = totals(np.arange(len(real)), np.full(len(real), real.shape[1] - 1))
        self._episodes += len(rows)
        self.env_steps += int(np.count_nonzero(real))

    def figures(self) -> dict[str, float]:
        """The counts, and the means over the latest episodes."""
        means = self._latest.mean(axis=0).tolist() if len(self._latest) else [math.nan] * 2
        counts = {"env_steps": self.env_steps, "episodes": self._episodes}
        return {**counts, "mean_return": means[0], "mean_length": means[1]}

    def get_state(self) -> Nest:
        return self.env_steps, self._episodes, self._running, self._latest

    def set_state(self, state: Nest) -> None:
        self.env_steps, self._episodes, self._running, self._latest = state


def summed(rewards: Nest, outer: tuple[int, ...] = ()) -> Nest:
    """Adds up the components of vector or nested rewards, keeping their `outer` axes."""
    return sum(np.reshape(leaf, (*outer, -1)).sum(axis=-1) for leaf in nest.flatten(rewards))
