"""When a job evaluates, logs and ends."""

import warnings
from typing import NamedTuple, Self

from ...agents.agent import Agent, ScheduledAgent
from ..errors import JobError
from .config import JobConfig


class Plan(NamedTuple):
    """When things happen, in environment steps."""

    steps: int
    schedule_steps: int
    eval_interval: int
    log_interval: int

    @classmethod
    def of(cls, config: JobConfig) -> Self:
        """That of a new run."""
        steps = config.steps
        return cls(
            steps=steps,
            schedule_steps=config.schedule_steps or steps,
            eval_interval=config.eval_interval or -(-steps // 5),
            log_interval=config.log_interval or -(-steps // 100),
        )

    def continued(self, steps: int, schedule_steps: int | None, done: int, agent: Agent) -> Self:
        """The plan for resuming at step `done`. Only `steps` and `schedule_steps` may change."""
        if steps < self.steps and steps <= done:
            raise JobError(f"The run is at step {done:,} already, so it cannot end at {steps:,}.")
        end = schedule_steps or self.schedule_steps
        if steps > max(self.steps, end):
            _require_learning(agent, end)
        return self._replace(steps=steps, schedule_steps=end)

    def evaluates(self, before: int, now: int) -> bool:
        """Whether an evaluation follows the unroll that led from step `before` to `now`."""
        return now >= self.steps or now // self.eval_interval > before // self.eval_interval

    def logs(self, before: int, now: int) -> bool:
        """Likewise, a line of the log."""
        return now // self.log_interval > before // self.log_interval


def _require_learning(agent: Agent, end: int) -> None:
    """Refuses steps beyond the `end` of the schedules at a rate of 0, and warns of a low one."""
    advice = "Bind drivetrain.train.schedule_steps to move their end."
    rate = agent.schedules.get("learning_rate") if isinstance(agent, ScheduledAgent) else None
    if rate is None:
        text = f"The agent's progress stays at 1 from step {end:,}, where its schedules end."
        warnings.warn(f"{text} {advice}", stacklevel=3)
    elif rate(1.0) <= 1e-9 * rate(0.0) != 0:
        raise JobError(
            f"The schedules end at step {end:,}, and from there the learning rate is 0, so more "
            f"steps would move no weight. {advice}",
            "schedule_steps",
        )
    elif rate(1.0) < rate(0.0):
        text = f"From step {end:,} the learning rate stays at {rate(1.0):.2g}, where schedules end."
        warnings.warn(f"{text} {advice}", stacklevel=3)
