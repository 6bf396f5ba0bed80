"""Trains an agent on its data alone, for the loop that also runs a `Trainer`."""

import time
from typing import Any

from ...replay_buffers.replay_buffer import ReplayBuffer
from ...specs import Nest
from .._loop.job_observers import JobObservers
from .._loop.plan import Plan
from .._loop.trainer import BaseTrainer


class OfflineTrainer(BaseTrainer):
    """Its `env_steps` count gradient steps.

    Args:
        length: The most gradient steps in one `advance`.
    """

    def __init__(self, agent: Any, observers: JobObservers, length: int, seconds: float) -> None:
        super().__init__(agent, observers, seconds)
        self._train = self.stopwatch.timed("learn", agent.train_offline)
        self._length, self._steps = length, 0

    @property
    def env_steps(self) -> int:
        return self._steps

    def advance(self, plan: Plan, *, pause: bool) -> None:
        start, count = time.perf_counter(), min(self._length, plan.steps - self._steps)
        metrics = self._train(count, min(1.0, self._steps / plan.schedule_steps))
        self._steps += count
        self._finish_advance(metrics, start, lambda: "")

    def metrics(self) -> dict[str, float]:
        own = {"env_steps": self._steps, "train_seconds": self.seconds}
        return own | self._agent_metrics | own

    def get_state(self) -> Nest:
        return super().get_state() | {"collector": {}}

    def set_state(self, state: Nest) -> None:
        super().set_state(state)
        self._steps = state["env_steps"]


class HeldOutLosses:
    """Stands in for an `Evaluator` in a job that has no environment."""

    def __init__(self, agent: Any, data: ReplayBuffer) -> None:
        self._agent, self._data, self.seen_keys = agent, data, set[str]()

    def score(self, *unused: object) -> dict[str, float]:
        """The agent's present losses, by their names in the log."""
        losses = self._agent.held_out_losses(self._data)
        return {f"eval_{name}": float(value) for name, value in losses.items()}
