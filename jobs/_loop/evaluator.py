"""Scores a job's policy, in environments that training never steps."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from ..._runtime.randomness import OwnGlobalGenerators
from ...drivers.evaluation import Evaluation, play_episodes
from ...environments._recovery.figures import EpisodeFigures, figure_metrics
from ...environments._recovery.job_rows import Statistics
from ...environments._recovery.single_row import SameEnvironmentError
from ...environments._workers.apart import call_apart
from ...environments.py_environment import PyEnvironment
from ...policies.py_policy import PyPolicy
from .._identity.stored_specs import StoredSpecs
from ..errors import suggestion
from . import assembly
from .config import JobConfig
from .environment_names import Maker
from .episode_statistics import summary
from .job_batches import Wrapper, load_batch, load_in_workers, load_one, require_seeded


@dataclasses.dataclass
class Evaluator:
    """Builds new environments each time, so that only the policy differs, even after a resume.

    If this process cannot hold another environment, evaluation uses a single one in a worker.
    Without `max_episode_steps`, an environment that has no time limit gets the default cap.

    Attributes:
        seen_keys: The keys of infos that are known to appear, as `EpisodeFigures.seen` has them.
    """

    name: Maker
    wrappers: Sequence[Wrapper]
    num_workers: int
    rows: int
    seed: int
    max_episode_steps: int | None
    info_keys: Mapping[str, str]
    seen_keys: set[str] = dataclasses.field(default_factory=set)
    _needs_worker: bool = False
    _has_own_limit: bool = False

    @classmethod
    def of(cls, config: JobConfig, wrappers: Sequence[Wrapper], seed: int) -> Self:
        """The evaluator of a job. Its first row gets `seed`."""
        rows, limit = min(config.num_envs, config.eval_episodes), config.eval_max_episode_steps
        return cls(
            name=config.env if config.eval_env is None else config.eval_env,
            wrappers=wrappers,
            num_workers=config.num_workers,
            rows=rows,
            seed=seed,
            max_episode_steps=limit,
            info_keys=config.info_keys,
        )

    def load(self, statistics: Statistics) -> PyEnvironment:
        """The batch, with its time limit."""
        env = require_seeded(self._batch(statistics), self.seed)
        if self.max_episode_steps is None and not self._has_own_limit:
            self.max_episode_steps = (
                call_apart(self._cap) if self._needs_worker else assembly.cap_for(env)
            )
            self._has_own_limit = self.max_episode_steps is None
        return assembly.with_time_limit(env, self.max_episode_steps)

    def _cap(self) -> int | None:
        with load_one(self.name, self.wrappers, self.seed, Statistics()) as env:
            return assembly.cap_for(env)

    def _batch(self, statistics: Statistics) -> PyEnvironment:
        load_in_one_worker = functools.partial(
            load_in_workers,
            self.name,
            self.wrappers,
            num_workers=1,
            scope="eval",
            rows=1,
            seed=self.seed,
            statistics=statistics,
        )
        if self._needs_worker:
            return load_in_one_worker()
        try:
            return load_batch(
                self.name,
                self.wrappers,
                num_workers=self.num_workers,
                scope="eval",
                rows=self.rows,
                seed=self.seed,
                statistics=statistics,
            )
        except Exception as error:
            if isinstance(error.__cause__, SameEnvironmentError):
                raise
            try:
                env = load_in_one_worker()
            except Exception:
                raise error from error.__cause__
        self._needs_worker = True
        return env

    def check(self, specs: StoredSpecs) -> None:
        """Builds the batch before training starts, and raises unless it has training's `specs`."""
        with OwnGlobalGenerators(self.seed), self.load(Statistics()) as env:
            specs.require_in(env, "The environment of evaluation")

    def with_fresh_episodes(self, rows: int) -> Self:
        """A copy that plays other episodes. `rows` must be at least this evaluator's rows."""
        return dataclasses.replace(self, seed=self.seed + rows)

    def score(self, policy: PyPolicy, episodes: int, statistics: Statistics) -> dict[str, float]:
        """The metrics for the log. The global generators stay as training left them."""
        with OwnGlobalGenerators(self.seed), self.load(statistics) as env:
            _, metrics = self.play(env, policy, episodes)
        return {f"eval_{name}": value for name, value in metrics.items()}

    def play(
        self, env: PyEnvironment, policy: PyPolicy, episodes: int
    ) -> tuple[Evaluation, dict[str, float]]:
        """Episodes of a loaded `env`; their `summary`, figures, and how many the cap truncated."""
        watch = EpisodeFigures(env.batch_size or 1, self.info_keys)
        evaluation, truncated, figures = play_episodes(env, policy, episodes, watch)
        self.seen_keys |= watch.seen
        capped = truncated & (evaluation.lengths == self.max_episode_steps)
        metrics = summary(evaluation) | {"capped_episodes": int(np.count_nonzero(capped))}
        return evaluation, metrics | figure_metrics(self.info_keys, figures, self.seen_keys)


def missing_key(key: str, seen: set[str]) -> str:
    """Says that no info had this key, and which the infos had."""
    known = ", ".join(map(repr, sorted(seen))) or "no keys"
    return f"No info had the key {key!r}.{suggestion(key, seen)} The infos had {known}."
