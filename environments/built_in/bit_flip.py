"""A task whose goal is too rare to be found by chance, but easy to learn from hindsight."""

from typing import Any

import numpy as np

from ..._runtime import checked_count, configurable, randomness
from ...specs import Array, BoundedArraySpec, Nest
from ...trajectories import time_step as ts
from ._base import SeededEnvironment, checked_choice


@configurable
class BitFlip(SeededEnvironment):
    """Asks to turn a random row of bits into another, a flip at a time (Andrychowicz et al., 2017).

    Each step costs 1, except the one that reaches the goal, which terminates the episode. An
    episode is truncated after as many steps as there are `bits`.
    """

    def __init__(self, bits: int = 15, *, seed: int | None = None) -> None:
        super().__init__(seed)
        self.max_episode_steps = self._size = checked_count("bits", bits)
        self._bits, self._goal, self._time = np.zeros(bits, np.int8), np.ones(bits, np.int8), 0

    def observation_spec(self) -> Nest:
        keys = "achieved_goal", "desired_goal"
        return {key: BoundedArraySpec((self._size,), np.int8, 0, 1, key) for key in keys}

    def action_spec(self) -> Nest:
        return BoundedArraySpec((), np.int64, 0, self._size - 1, "bit")

    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Any:
        """Whether the bits are the goal's; for one row of them, or for a batch."""
        return np.all(achieved_goal == desired_goal, axis=-1)

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Any:
        """0 at the goal and otherwise −1; likewise."""
        return self.compute_terminated(achieved_goal, desired_goal, info) - np.float32(1)

    def _observe(self) -> Nest:
        return {"achieved_goal": self._bits.copy(), "desired_goal": self._goal.copy()}

    def _reset(self) -> ts.TimeStep:
        self._goal, self._time = self._bits, 0
        while np.array_equal(self._bits, self._goal):
            self._bits, self._goal = self._generator.integers(
                2, size=(2, self._size), dtype=np.int8
            )
        return ts.restart(self._observe())

    def _step(self, action: Nest) -> ts.TimeStep:
        self._bits[checked_choice("action", action, self._size)] ^= 1
        self._time += 1
        if self.get_info()["is_success"]:
            return ts.termination(self._observe(), 0.0)
        return (ts.truncation if self._time == self._size else ts.transition)(self._observe(), -1.0)

    def get_info(self) -> Nest:
        return {"is_success": self._bits.tobytes() == self._goal.tobytes()}

    def render(self, mode: str = "ansi") -> str:
        return " -> ".join("".join(map(str, row)) for row in (self._bits, self._goal))

    def get_state(self) -> Nest:
        generator = randomness.get_generator_state(self._generator)
        return self._bits, self._goal, np.int64(self._time), generator

    def set_state(self, state: Nest) -> None:
        self._bits, self._goal, self._time = np.array(state[0]), np.array(state[1]), int(state[2])
        randomness.set_generator_state(self._generator, state[3])
