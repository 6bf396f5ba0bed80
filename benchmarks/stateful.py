"""An environment whose wrappers remember past episodes, and draw from the global generator."""

import collections
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward


class VisitBonus(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Pays a noisy bonus for seldom seen states."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self.visits: dict[tuple[float, ...], int] = collections.defaultdict(int)

    def step(self, action: Any) -> Any:
        observation, reward, *rest = self.env.step(action)
        cell = tuple(observation.round().tolist())
        self.visits[cell] += 1
        bonus = np.random.rand() / self.visits[cell]  # noqa: NPY002
        return observation, float(reward) + bonus, *rest


def pendulum() -> gymnasium.Env[Any, Any]:
    """Pendulum with the bonus, inside Gymnasium's two normalisers."""
    return NormalizeReward(NormalizeObservation(VisitBonus(gymnasium.make("Pendulum-v1"))))
