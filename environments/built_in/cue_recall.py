"""A task that only a recurrent policy can solve."""

import numpy as np

from ..._runtime import checked_count, configurable, randomness
from ...specs import BoundedArraySpec, Nest
from ...trajectories import time_step as ts
from ._base import SeededEnvironment


@configurable
class CueRecall(SeededEnvironment):
    """Shows a cue on the first step, and asks for it `delay` steps later.

    The observation is the cue, −1 or 1 on the first step and 0 after, and a flag that is 1 when the
    answer is due. The right answer (action 0 for −1, and 1 for 1) pays 1 and the wrong one 0, so
    the mean return is the share of right answers. Earlier actions have no effect.
    """

    def __init__(self, delay: int = 8, *, seed: int | None = None) -> None:
        super().__init__(seed)
        self._delay = checked_count("delay", delay)
        self._cue = self._time = 0

    def observation_spec(self) -> Nest:
        return BoundedArraySpec((2,), np.float32, -1, 1, "cue_and_flag")

    def action_spec(self) -> Nest:
        return BoundedArraySpec((), np.int64, 0, 1, "answer")

    def _reset(self) -> ts.TimeStep:
        self._cue, self._time = int(self._generator.integers(2)), 0
        return ts.restart(np.array([2 * self._cue - 1, 0], np.float32))

    def _step(self, action: Nest) -> ts.TimeStep:
        self._time += 1
        observation = np.array([0, self._time == self._delay], np.float32)
        if self._time > self._delay:
            return ts.termination(observation, float(action == self._cue))
        return ts.transition(observation, 0.0)

    def render(self, mode: str = "ansi") -> str:
        return f"cue {2 * self._cue - 1:+d}, step {self._time} of {self._delay + 1}"

    def get_state(self) -> Nest:
        return np.array([self._cue, self._time]), randomness.get_generator_state(self._generator)

    def set_state(self, state: Nest) -> None:
        self._cue, self._time = map(int, state[0])
        randomness.set_generator_state(self._generator, state[1])
