"""All that a training job changes as it goes, and so all that a checkpoint holds."""

import math
import random
import time

import numpy as np

from ...agents.agent import Agent
from ...specs import Nest, as_array_specs
from ...specs._faults import ChoiceCheck, non_finite
from ...trajectories import Unroll
from ..experience_source import Source
from .cycle import join
from .episode_statistics import EpisodeStatistics
from .job_observers import JobObservers
from .unused_masks import warn_of_unused_mask


class Trainer:
    """Collects an unroll and learns from it, one `advance` at a time.

    Attributes:
        seconds: The time spent so far on building, compiling, collecting and learning.
    """

    def __init__(
        self, source: Source, agent: Agent, observers: JobObservers, length: int, seconds: float
    ) -> None:
        self.seconds = seconds
        self.source, self.agent, self._observers = source, agent, observers
        self._cycle = join(source, agent, observers.lists, length)
        self._statistics = EpisodeStatistics(source.env.batch_size or 1)
        self._agent_metrics: dict[str, float] = {}
        self._check_choices = ChoiceCheck(as_array_specs(source.env.time_step_spec().observation))
        # Replay may bring up a bad observation long after its unroll.
        self._replays, self._suspect = hasattr(agent, "replay"), ""
        warn_of_unused_mask(source.env, agent)

    @property
    def env_steps(self) -> int:
        """The steps so far, boundaries not counted."""
        return self._statistics.env_steps

    def advance(self, schedule_steps: int) -> None:
        """Collects one unroll and trains on it."""
        start = time.perf_counter()
        unroll, metrics = self._cycle(min(1.0, self.env_steps / schedule_steps))
        self._check_choices(unroll.trajectory.observation)
        self._check_choices(unroll.next_time_step.observation)
        if self._replays and not self._suspect:
            self._suspect = _non_finite_observation(unroll)
        self._agent_metrics = {name: float(value) for name, value in (metrics or {}).items()}
        self._statistics.add(unroll.trajectory)
        self.seconds += time.perf_counter() - start
        if not math.isfinite(loss := self._agent_metrics.get("loss", 0.0)):
            cause = self._suspect or _non_finite_observation(unroll)
            raise FloatingPointError(f"The loss became {loss} by step {self.env_steps:,}.{cause}")

    def metrics(self) -> dict[str, float]:
        """A line for the log. Where names clash, the job's own metrics win."""
        own = self._statistics.metrics() | {"train_seconds": self.seconds}
        return own | self._agent_metrics | self._observers.metrics() | own

    def get_state(self) -> Nest:
        """The state of every part, and of the global generators that users' code may draw from."""
        if hasattr(self.agent.collect_policy, "refresh"):
            self.agent.collect_policy.refresh()  # Refuses weights that are not finite.
        python_generator = random.getstate()
        return {
            "agent": self.agent.get_state(),
            "collector": self.source.get_state(),
            "observers": self._observers.get_state(),
            "statistics": self._statistics.get_state(),
            "seconds": self.seconds,
            "numpy_generator": np.random.get_state(),  # noqa: NPY002
            "python_generator": (np.array(python_generator[1]), python_generator[2]),
        }

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""
        self.agent.set_state(state["agent"])
        self.source.set_state(state["collector"])
        self._observers.set_state(state["observers"])
        self._statistics.set_state(state["statistics"])
        self.seconds += state["seconds"]
        np.random.set_state(state["numpy_generator"])  # noqa: NPY002
        words, spare = state["python_generator"]
        random.setstate((random.Random.VERSION, tuple(words.tolist()), spare))


def _non_finite_observation(unroll: Unroll) -> str:
    for observation in (unroll.trajectory.observation, unroll.next_time_step.observation):
        if fault := non_finite(observation, True):
            return f" The environment gave a non-finite {fault.path} in row {fault.row}."
    return ""
