"""Simulators as users write them, in the units of their trades, each with a sensible rule.

It needs only Gymnasium and NumPy, since the peers' interpreters import it too.
"""

import math
from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


class Task(gymnasium.Env[Any, Any]):
    """A task with one continuous action, or with evenly spaced `levels` of it.

    Args:
        discrete: Whether the action picks one of the levels.
        scale: Multiplies all quantities in the observation, their bounds, and the reward.
    """

    levels: NDArray[np.float64]
    length: int

    def __init__(self, discrete: bool = False, scale: float = 1.0) -> None:
        self._discrete, self._scale = discrete, scale
        self.observation_space = self.space(lambda *high: _box(np.array(high) * scale))
        low, high = np.float32(self.levels[[0]]), np.float32(self.levels[[-1]])
        self.action_space = spaces.Discrete(len(self.levels)) if discrete else spaces.Box(low, high)

    def space(self, box: Callable[..., spaces.Box]) -> spaces.Space[Any]:
        """The observation's space. `box` takes the maxima of quantities that start at 0."""
        raise NotImplementedError

    def begin(self) -> None:
        """Draws the state at the start of an episode."""
        raise NotImplementedError

    def advance(self, action: float) -> float:
        """Moves the state on by one step, and returns the reward."""
        raise NotImplementedError

    def observe(self, floats: Callable[..., Floats]) -> Any:
        """The observation. `floats` takes its quantities."""
        raise NotImplementedError

    def rule(self) -> float:
        """What a practitioner would do now."""
        raise NotImplementedError

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.time = 0
        self.begin()
        return self.observe(self._floats), {}

    def step(self, action: Any) -> Step:
        reward = self.advance(self.levels[int(action)] if self._discrete else float(action[0]))
        self.time += 1
        return self.observe(self._floats), reward * self._scale, False, self.time >= self.length, {}

    def _floats(self, *values: float) -> Floats:
        return (np.array(values) * self._scale).astype(np.float32)


def _box(high: NDArray[np.float64]) -> spaces.Box:
    return spaces.Box(np.zeros(len(high), np.float32), high.astype(np.float32))


class Inventory(Task):
    """A shop orders goods, which come after two days, at a price that swings. Rewards are money."""

    levels, length = np.linspace(0, 1000, 11), 60

    def __init__(self, discrete: bool = False, scale: float = 1.0) -> None:
        super().__init__(discrete, scale)
        generator, day = np.random.default_rng(0), np.arange(2000)
        self._prices = 100 + 15 * np.sin(math.tau * day / 20) + generator.normal(0, 4, 2000)
        demand = 200 + 60 * np.sin(math.tau * day / 7) + generator.normal(0, 30, 2000)
        self._demand = np.maximum(demand, 0)

    def space(self, box: Callable[..., spaces.Box]) -> spaces.Space[Any]:
        weekday = spaces.Discrete(7)
        return spaces.Dict(price=box(300), stock=box(2000), pipeline=box(1000), weekday=weekday)

    def begin(self) -> None:
        self._day, self._stock, self._ordered = int(self.np_random.integers(1900)), 500.0, 200.0

    def advance(self, action: float) -> float:
        demand, cost = self._demand[self._day], self._prices[self._day] * action
        stock = min(2000.0, self._stock + self._ordered)
        sold = min(demand, stock)
        self._day, self._stock, self._ordered = self._day + 1, stock - sold, action
        return float(130 * sold - cost - 1.5 * self._stock - 20 * (demand - sold))

    def observe(self, floats: Callable[..., Floats]) -> Any:
        price, weekday = floats(self._prices[self._day]), self._day % 7
        stock, pipeline = floats(self._stock), floats(self._ordered)
        return {"price": price, "stock": stock, "pipeline": pipeline, "weekday": weekday}

    def rule(self) -> float:
        """Orders up to a base stock."""
        return 480 - self._stock - self._ordered


class Heating(Task):
    """Heats a house by the hour, in watts and kelvins. Rewards are costs of a few cents, in euros.

    Power costs three times as much in the evening, and nobody minds the cold at night.
    """

    levels, length = np.linspace(0, 8000, 9), 72

    def space(self, box: Callable[..., spaces.Box]) -> spaces.Space[Any]:
        return spaces.Dict(kelvins=box(400, 400), hour=spaces.Discrete(24))

    def begin(self) -> None:
        self._inside = self.np_random.uniform(289, 295)
        self._weather = self.np_random.uniform(271, 283)

    def _outside(self) -> float:
        return self._weather - 4 * math.cos(math.tau * (self.time - 3) / 24)

    def advance(self, action: float) -> float:
        hour = self.time % 24
        self._inside += (action - 180 * (self._inside - self._outside())) / 3000
        self._weather += self.np_random.normal(0, 0.3)
        cost = action / 1000 * (0.03 if 17 <= hour < 21 else 0.01)
        return -cost - 0.03 * max(0.0, abs(self._inside - 294) - 1) * (7 <= hour < 23)

    def observe(self, floats: Callable[..., Floats]) -> Any:
        return {"kelvins": floats(self._inside, self._outside()), "hour": self.time % 24}

    def rule(self) -> float:
        """A proportional thermostat that makes up for the losses, and aims at 20.5 °C."""
        return 180 * (self._inside - self._outside()) + 1500 * (293.65 - self._inside)


class Servers(Task):
    """Rents servers, which take a step to start, for a load in requests. Rewards are dollars."""

    levels, length = np.linspace(0, 120, 13), 96

    def space(self, box: Callable[..., spaces.Box]) -> spaces.Space[Any]:
        return box(1e6, 1e6, 1e6, 120)

    def begin(self) -> None:
        self._phase, self._queue, self._running = self.np_random.uniform(0, 24), 0.0, 50.0
        self._load = self._draw_load(-1)
        self._load, self._load_before = self._draw_load(0), self._load

    def _draw_load(self, time: int) -> float:
        expected = 250_000 + 170_000 * math.sin(math.tau * (time + self._phase) / 24)
        return expected * float(self.np_random.lognormal(0, 0.04))

    def advance(self, action: float) -> float:
        waiting = max(0.0, self._queue + self._load - 5000 * self._running)
        cost = 0.4 * self._running + 3e-4 * waiting
        self._queue, self._running = min(waiting, 1e6), action
        self._load, self._load_before = self._draw_load(self.time + 1), self._load
        return -cost

    def observe(self, floats: Callable[..., Floats]) -> Any:
        return floats(self._load, self._load_before, self._queue, self._running)

    def rule(self) -> float:
        """Target tracking: enough servers for the present load at 80% of their capacity."""
        return self._load / 5000 / 0.8
