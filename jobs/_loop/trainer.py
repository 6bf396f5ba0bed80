"""All that a training job changes as it goes, and so all that a checkpoint holds."""

import abc
import math
import random
import time
from collections.abc import Callable, Mapping
from typing import cast

import numpy as np

from ..._runtime import tf_randomness
from ...agents._parts import replay_part
from ...agents.agent import Agent
from ...environments._recovery.figures import figure_metrics, latest_figures
from ...environments._recovery.job_rows import Statistics, latest_returns
from ...specs import Nest, as_array_specs
from ...specs._faults import ChoiceCheck, non_finite
from ...trajectories import Unroll
from ..errors import JobError
from ..experience_source import BatchWithInfos, ExperienceSource
from .cycle import join
from .episode_statistics import EpisodeStatistics
from .job_observers import JobObservers
from .overlap import Overlap
from .plan import Plan
from .stopwatch import Stopwatch


class BaseTrainer(abc.ABC):
    """What a job advances, and the state that it has with or without environments.

    Attributes:
        seconds: The time spent so far on building, compiling, collecting and learning.
        stopwatch: The time spent on collecting, learning and waiting.
        seen_keys: The keys that the infos had by the latest `metrics`.
    """

    def __init__(self, agent: Agent, observers: JobObservers, seconds: float) -> None:
        self.agent, self.observers, self.seconds = agent, observers, seconds
        self.stopwatch, self.seen_keys = Stopwatch(), set[str]()
        self._agent_metrics: dict[str, float] = {}

    @property
    @abc.abstractmethod
    def env_steps(self) -> int:
        """The steps so far, as `train`'s `steps` counts them."""

    @abc.abstractmethod
    def advance(self, plan: Plan, *, pause: bool) -> None:
        """Trains a little further. With `pause`, it leaves a state that can be saved."""

    @abc.abstractmethod
    def metrics(self) -> dict[str, float]:
        """A line for the log. Where names clash, the job's own metrics win."""

    @property
    def is_ahead(self) -> bool:
        """Whether the next unroll has been collected already. There is no state to save then."""
        return False

    @property
    def inexact_because(self) -> list[str]:
        """Why training itself may not repeat."""
        return []

    def statistics(self) -> Statistics:
        """What the wrappers that are part of the policy have learned."""
        return Statistics()

    def _finish_advance(
        self, metrics: Mapping[str, float], start: float, suspect: Callable[[], str]
    ) -> None:
        self._agent_metrics = {name: float(value) for name, value in (metrics or {}).items()}
        self.seconds += time.perf_counter() - start
        if not math.isfinite(loss := self._agent_metrics.get("loss", 0.0)):
            raise FloatingPointError(
                f"The loss became {loss} by step {self.env_steps:,}.{suspect()}"
            )

    def get_state(self) -> Nest:
        """The states of the agent, and of the global generators that users draw from."""
        if hasattr(self.agent.collect_policy, "refresh"):
            self.agent.collect_policy.refresh()  # Refuses weights that are not finite.
        python_generator = random.getstate()
        return {
            "agent": self.agent.get_state(),
            "seconds": self.seconds,
            "stopwatch": self.stopwatch.seconds,
            "numpy_generator": np.random.get_state(),  # noqa: NPY002
            "python_generator": (np.array(python_generator[1]), python_generator[2]),
            "tf_generators": tf_randomness.get_state(),
        }

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""
        replay_part.restore(self.agent, state["agent"])
        self._restore_collecting(state)
        self.seconds += state["seconds"]
        self.stopwatch.seconds |= state["stopwatch"]
        np.random.set_state(state["numpy_generator"])  # noqa: NPY002
        words, spare = state["python_generator"]
        random.setstate((random.Random.VERSION, tuple(words.tolist()), spare))
        tf_randomness.set_state(state["tf_generators"])

    def _restore_collecting(self, state: Nest) -> None:
        """Called after the agent is restored, and before the global generators are."""


class Trainer(BaseTrainer):
    """Collects an unroll and learns from it, one `advance` at a time.

    Args:
        overlap_with: Turns overlap on. It builds another agent like `agent`, if one is needed.
    """

    def __init__(
        self,
        source: ExperienceSource,
        agent: Agent,
        observers: JobObservers,
        length: int,
        seconds: float,
        info_keys: Mapping[str, str],
        overlap_with: Callable[[], Agent] | None = None,
    ) -> None:
        super().__init__(agent, observers, seconds)
        start, self.source, self._info_keys = time.perf_counter(), source, info_keys
        self._infos: BatchWithInfos | None = None
        if hasattr(source.env, "watch_infos"):
            self._infos = cast(BatchWithInfos, source.env)
            self._infos.watch_infos(info_keys)
        elif info_keys:
            name = type(source).__name__
            raise JobError(f"info_keys needs infos, and this {name} has none.", "info_keys")
        self._overlap: Overlap | None = None
        if overlap_with is None:
            self._cycle = join(source, agent, observers.lists, length, self.stopwatch)
        else:
            lists = observers.lists
            self._overlap = Overlap(source, agent, overlap_with, lists, length, self.stopwatch)
        self._observed: tuple[dict[str, float], dict[str, float]] | None = None
        self._keeps_scores = latest_returns(source.get_state()) is not None
        self._episodes = EpisodeStatistics(source.env.batch_size or 1)
        self._check_choices = ChoiceCheck(as_array_specs(source.env.time_step_spec().observation))
        # Replay may bring up a bad observation long after its unroll.
        self._replays, self._suspect = (
            replay_part.has_replay_key(replay_part.state_without_replay(agent)),
            "",
        )
        self.seconds += time.perf_counter() - start

    @property
    def env_steps(self) -> int:
        """The steps so far, boundaries not counted."""
        return self._episodes.env_steps

    @property
    def is_ahead(self) -> bool:
        return self._overlap is not None and self._overlap.is_ahead

    def advance(self, plan: Plan, *, pause: bool) -> None:
        """Trains on one more unroll.

        It collects no unroll in advance if `pause` is set or an evaluation is due.
        """
        start, before = time.perf_counter(), self.env_steps
        progress = min(1.0, before / plan.schedule_steps)
        if self._overlap is None:
            unroll, metrics = self._cycle(progress)
            self._episodes.add(unroll.trajectory)
        else:
            unroll = self._overlap.take()
            self._episodes.add(unroll.trajectory)
            go_ahead = not (pause or plan.evaluates(before, self.env_steps))
            logs_ahead = go_ahead and plan.logs(before, self.env_steps)
            self._observed = self._observe() if logs_ahead else None
            metrics = self._overlap.train(unroll, progress, go_ahead=go_ahead)
        self._check_choices(unroll.trajectory.observation)
        self._check_choices(unroll.next_time_step.observation)
        if self._replays and not self._suspect:
            self._suspect = _non_finite_observation(unroll)
        self._finish_advance(
            metrics, start, lambda: self._suspect or _non_finite_observation(unroll)
        )

    def metrics(self) -> dict[str, float]:
        own = self._episodes.metrics() | {"train_seconds": self.seconds}
        own |= self.stopwatch.metrics() if self._overlap else {}
        observed, score = self._observed or self._observe()
        return own | self._agent_metrics | observed | own | score

    def _observe(self) -> tuple[dict[str, float], dict[str, float]]:
        """The observers' metrics, and the scores that the unrolls do not show."""
        scores: dict[str, float] = {}
        if self._infos is not None:
            figures, self.seen_keys = latest_figures(self._infos.episode_figures())
            scores |= figure_metrics(self._info_keys, figures, self.seen_keys)
        returns = latest_returns(self.source.get_state()) if self._keeps_scores else None
        if returns is not None:
            scores["mean_return"] = float(returns.mean()) if len(returns) else math.nan
        return self.observers.metrics(), scores

    @property
    def inexact_because(self) -> list[str]:
        return self._overlap.inexact_because if self._overlap else []

    def statistics(self) -> Statistics:
        return Statistics.found_in(self.source.get_state())

    def get_state(self) -> Nest:
        state = super().get_state() | (
            {"held": self._overlap.held.get_held()} if self._overlap else {}
        )
        return state | {
            "collector": self.source.get_state(),
            "episodes": self._episodes.get_state(),
        }

    def _restore_collecting(self, state: Nest) -> None:
        if self._overlap and "held" in state:
            self._overlap.held.set_held(state["held"])
        elif self._overlap:  # The run began without overlap.
            self._overlap.held.catch_up()
        self.source.set_state(state["collector"])
        self._episodes.set_state(state["episodes"])


def _non_finite_observation(unroll: Unroll) -> str:
    for observation in (unroll.trajectory.observation, unroll.next_time_step.observation):
        if fault := non_finite(observation, True):
            return f" The environment gave a non-finite {fault.path} in row {fault.row}."
    return ""
