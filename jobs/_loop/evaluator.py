"""Scores a job's policy, in environments that training never steps."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from ..._runtime.randomness import OwnGlobalGenerators
from ...drivers.evaluation import Evaluation, evaluate
from ...environments._games.agent_rows import agent_rows_in
from ...environments._recovery.job_rows import Statistics
from ...environments._recovery.single_row import SameEnvironmentError
from ...environments.py_environment import PyEnvironment
from ...policies.py_policy import PyPolicy
from . import assembly
from .config import JobConfig
from .environment_names import Maker
from .episode_statistics import summary
from .job_batches import Wrapper, load_batch, load_in_workers


@dataclasses.dataclass
class Evaluator:
    """Builds new environments each time, so that only the policy differs, even after a resume.

    Where they cannot be built beside each other or beside training's, one runs in a worker.
    """

    name: Maker
    wrappers: Sequence[Wrapper]
    num_workers: int
    rows: int
    seed: int
    max_episode_steps: int
    _stands_apart: bool = False

    @classmethod
    def of(cls, config: JobConfig, seed: int) -> Self:
        """That of a job, whose first row gets `seed`."""
        rows, limit = min(config.num_envs, config.eval_episodes), config.eval_max_episode_steps
        return cls(config.env, config.env_wrappers, config.num_workers, rows, seed, limit)

    def load(self, statistics: Statistics) -> PyEnvironment:
        """The batch, with its time limit."""
        return assembly.with_time_limit(self._batch(statistics), self.max_episode_steps)

    def _batch(self, statistics: Statistics) -> PyEnvironment:
        name, wrappers, seed = self.name, self.wrappers, self.seed
        if self._stands_apart:
            return load_in_workers(name, wrappers, 1, "eval", 1, seed, statistics)
        try:
            return load_batch(name, wrappers, self.num_workers, "eval", self.rows, seed, statistics)
        except Exception as error:
            if isinstance(error.__cause__, SameEnvironmentError):
                raise
            try:
                env = load_in_workers(name, wrappers, 1, "eval", 1, seed, statistics)
            except Exception:
                raise error from error.__cause__
        self._stands_apart = True
        return env

    def check(self) -> None:
        """Shows a mistake in the settings before training does any work."""
        with OwnGlobalGenerators(self.seed):
            self.load(Statistics()).close()

    def score(self, policy: PyPolicy, episodes: int, statistics: Statistics) -> dict[str, float]:
        """The metrics for the log. The global generators stay as training left them."""
        with OwnGlobalGenerators(self.seed), self.load(statistics) as env:
            metrics = self.metrics(env, evaluate(env, policy, episodes))
        return {f"eval_{name}": value for name, value in metrics.items()}

    def metrics(self, env: PyEnvironment, evaluation: Evaluation) -> dict[str, float]:
        """A `summary` of the episodes of a loaded `env`, and how many reached its time limit."""
        is_limited = env.can_reset_rows or agent_rows_in(env) is not None
        capped = (evaluation.lengths == self.max_episode_steps) & is_limited
        return summary(evaluation) | {"capped_episodes": int(np.count_nonzero(capped))}
