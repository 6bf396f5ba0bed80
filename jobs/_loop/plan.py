"""When a job evaluates, logs and ends."""

import warnings
from typing import NamedTuple, Self

from ...agents.agent import Agent
from ..errors import JobError


class Plan(NamedTuple):
    """When things happen, in environment steps."""

    steps: int
    schedule_steps: int
    eval_interval: int
    log_interval: int

    @classmethod
    def of(cls, steps: int, **given: int | None) -> Self:
        """That of a new run."""
        usual = cls(steps, steps, -(-steps // 5), -(-steps // 100))
        return usual._replace(**{name: x for name, x in given.items() if x is not None})

    def continued(self, steps: int, schedule_steps: int | None, done: int, agent: Agent) -> Self:
        """That of a run that goes on from step `done`: this one, with what may change."""
        if steps < self.steps and steps <= done:
            raise JobError(f"The run is at step {done:,} already, so it cannot end at {steps:,}.")
        end = schedule_steps or self.schedule_steps
        anneals = getattr(agent, "anneals", None)  # An agent from elsewhere may not say.
        if steps > max(self.steps, end) and anneals is not False:
            rate = "the learning rate" if anneals else "an annealed learning rate"
            warnings.warn(
                f"Schedules still end at step {end:,}, and from there {rate} is 0. "
                "Bind drivetrain.train.schedule_steps to move their end.",
                stacklevel=2,
            )
        return self._replace(steps=steps, schedule_steps=end)

    def evaluates(self, before: int, now: int) -> bool:
        """Whether an evaluation follows the unroll that led from step `before` to `now`."""
        return now >= self.steps or now // self.eval_interval > before // self.eval_interval

    def logs(self, before: int, now: int) -> bool:
        """Likewise, a line of the log."""
        return now // self.log_interval > before // self.log_interval
