"""The counts and means that a training job logs, worked out from whole unrolls."""

import math

import numpy as np

from ...drivers.evaluation import Evaluation
from ...environments._recovery.scores import KEPT_EPISODES
from ...specs import Array, Nest, nest
from ...trajectories import Trajectory
from ...trajectories._episodes.totals import unroll_totals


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
        self._running, ended = unroll_totals(self._running, trajectory, steps)
        self._latest = np.concatenate([self._latest, ended])[-KEPT_EPISODES:]
        self._episodes += len(ended)
        self.env_steps += int(np.count_nonzero(real))

    def metrics(self) -> dict[str, float]:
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


def summary(evaluation: Evaluation) -> dict[str, float]:
    """The mean and standard deviation of the returns, and the mean length."""
    returns = summed(evaluation.returns, evaluation.lengths.shape).astype(np.float64)
    values = returns.mean(), returns.std(), evaluation.lengths.mean()
    return dict(zip(("mean_return", "std_return", "mean_length"), map(float, values), strict=True))
