"""An environment whose step waits, as for a simulator on another machine."""

import time
from typing import Any

import gymnasium
from gymnasium.envs.classic_control import PendulumEnv


class Waiting(PendulumEnv):
    """Pendulum, with a pause of `seconds` in each step."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds

    def step(self, action: Any) -> Any:
        time.sleep(self._seconds)
        return super().step(action)


gymnasium.register("Waiting-v0", Waiting, max_episode_steps=200)
