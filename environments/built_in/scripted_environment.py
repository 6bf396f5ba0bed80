"""An environment for tests, whose step types are spelled out in advance."""

import re
from collections.abc import Sequence

import numpy as np

from ..._runtime import checked_number, configurable
from ...specs import BoundedArraySpec, Nest
from ...trajectories import time_step as ts
from ..py_environment import PyEnvironment


@configurable
class ScriptedEnvironment(PyEnvironment):
    """Plays a script over and over, whatever the actions. The observation is the place in it.

    A reset in mid-episode skips to the script's next episode.

    Args:
        script: Whole episodes, a letter for each time step: "f" is FIRST, "m" MID, "l" a LAST that
            terminates, and "t" a LAST that is truncated. Case and spaces are ignored.
        rewards: One for each letter, and 0 for every "f". By default each action pays 1.
        seed: Has no effect, since nothing is random.
    """

    def __init__(
        self,
        script: str = "fmml",
        *,
        rewards: Sequence[float] | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        self._script = _parse_script(script)
        if rewards is None:
            rewards = [float(letter != "f") for letter in self._script]
        self._rewards = _parse_rewards(rewards, self._script)
        self._place = self._next_start = 0
        self.seed(seed)

    def observation_spec(self) -> Nest:
        return BoundedArraySpec((), np.int64, 0, len(self._script) - 1, "place")

    def action_spec(self) -> Nest:
        return BoundedArraySpec((), np.int64, 0, 1, "ignored")

    def _reset(self) -> ts.TimeStep:
        self._place = self._next_start
        self._next_start = max(self._script.find("f", self._place + 1), 0)
        return ts.restart(np.int64(self._place))

    def _step(self, action: Nest) -> ts.TimeStep:
        self._place += 1
        observation, reward = np.int64(self._place), self._rewards[self._place]
        match self._script[self._place]:
            case "l":
                return ts.termination(observation, reward)
            case "t":
                return ts.truncation(observation, reward)
        return ts.transition(observation, reward)

    def render(self, mode: str = "ansi") -> str:
        """The script, with the current letter in brackets."""
        script, place = self._script, self._place
        return f"{script[:place]}[{script[place]}]{script[place + 1 :]}"

    def seed(self, seed: int | None) -> None:
        """Makes the next episode the script's first."""
        self._next_start = 0

    def get_state(self) -> Nest:
        return np.array([self._place, self._next_start])

    def set_state(self, state: Nest) -> None:
        self._place, self._next_start = map(int, state)


def _parse_script(script: str) -> str:
    letters = "".join(script.lower().split()) if isinstance(script, str) else ""
    if not letters:
        raise ValueError(f"script must be a string such as 'fmml', got {script!r}.")
    for episode in filter(None, re.split("(?=f)", letters)):
        if not re.fullmatch("fm*[lt]", episode):
            raise ValueError(
                f"script has the episode {episode!r}. Each must be 'f', any number of 'm', then "
                "'l' (terminated) or 't' (truncated)."
            )
    return letters


def _parse_rewards(rewards: Sequence[float], script: str) -> list[float]:
    if np.ndim(rewards) != 1 or len(rewards) != len(script):
        raise ValueError(f"rewards must be {len(script)} numbers, one a letter, got {rewards!r}.")
    for place, (letter, reward) in enumerate(zip(script, rewards, strict=True)):
        if checked_number(f"rewards[{place}]", reward) and letter == "f":
            raise ValueError(f"rewards[{place}] must be 0, since that step is FIRST, got {reward}.")
    return list(map(float, rewards))
