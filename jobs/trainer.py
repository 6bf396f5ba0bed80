"""An agent with the driver that feeds it."""

import math

import numpy as np

from ..agents.agent import Agent
from ..drivers.py_driver import PyDriver
from ..environments.py_environment import PyEnvironment
from ..observers.py_metrics import AverageEpisodeLengthMetric, AverageReturnMetric
from ..specs import nest
from ..specs.nest import Nest
from ..trajectories.unroll import Unroll
from .job_observers import JobObservers

_AVERAGED_EPISODES = 20


class Trainer:
    """Collects an unroll and learns from it, one `advance` at a time.

    Attributes:
        env_steps: The steps so far, boundaries not counted.
    """

    def __init__(
        self,
        env: PyEnvironment,
        agent: Agent,
        observers: JobObservers,
        unroll_length: int,
        schedule_steps: int,
    ) -> None:
        self.env_steps = 0
        self._episodes = 0
        self._agent = agent
        self._unroll_length, self._schedule_steps = unroll_length, schedule_steps
        self._metrics = {
            "mean_return": AverageReturnMetric("AverageReturn", _AVERAGED_EPISODES, None),
            "mean_length": AverageEpisodeLengthMetric("AverageLength", _AVERAGED_EPISODES, None),
        }
        self._observers = observers
        on_trajectory, on_transition, on_info = observers.lists
        on_trajectory = [*self._metrics.values(), *on_trajectory]
        self._driver = PyDriver(
            env, agent.collect_policy, on_trajectory, on_transition, on_info, None, None, True
        )
        self._time_step = env.reset()
        self._policy_state: Nest = ()
        self._agent_figures: dict[str, float] = {}

    def advance(self) -> None:
        """Collects one unroll and trains on it."""
        unroll, self._time_step, self._policy_state = self._driver.unroll(
            self._time_step, self._policy_state, self._unroll_length
        )
        figures = self._agent.train(unroll, min(1.0, self.env_steps / self._schedule_steps))
        self._agent_figures = {name: float(value) for name, value in (figures or {}).items()}
        self.env_steps += int(np.count_nonzero(~unroll.trajectory.is_boundary()))
        self._episodes += int(np.count_nonzero(unroll.trajectory.is_last()))
        if not math.isfinite(loss := self._agent_figures.get("loss", 0.0)):
            cause = _non_finite_observation(unroll)
            raise FloatingPointError(f"The loss became {loss} by step {self.env_steps:,}.{cause}")

    def figures(self) -> dict[str, float]:
        """The counts, the means over the latest episodes, and the agent's latest figures."""
        means = {name: float(summed(metric.result())) for name, metric in self._metrics.items()}
        counts = {"env_steps": self.env_steps, "episodes": self._episodes}
        return {**counts, **means, **self._agent_figures, **self._observers.metrics(), **counts}


def _non_finite_observation(unroll: Unroll) -> str:
    for observation in (unroll.trajectory.observation, unroll.next_time_step.observation):
        for path, leaf in nest.named_leaves(observation, "observation"):
            if leaf.dtype.kind == "f" and (places := np.argwhere(~np.isfinite(leaf))).size:
                return f" The environment gave a non-finite {path} in row {places[0, 0]}."
    return ""


def summed(returns: Nest, outer: tuple[int, ...] = ()) -> Nest:
    """Adds up the components of vector or nested returns, keeping their `outer` axes."""
    return sum(np.reshape(leaf, (*outer, -1)).sum(axis=-1) for leaf in nest.flatten(returns))
