"""Firefighting on a graph, with one binary choice for each firefighter."""

from collections.abc import Sequence

import numpy as np

from ..._runtime import checked_count, checked_number, configurable, randomness
from ...specs import Array, BoundedArraySpec, Nest
from ...trajectories import time_step as ts
from ._base import SeededEnvironment


@configurable
class Firefighting(SeededEnvironment):
    """Houses are the N nodes of a graph, and each of its E edges has a firefighter.

    The action, `[E]`, sends each firefighter to the first (0) or second (1) house of their edge.
    The observation, `[N]`, is each house's level of fire. On a step, all at once:

    * Two or more firefighters put a fire out, and one lowers it by a level.
    * With none, a fire rises by a level with `growth_probability`, and each burning neighbour sets
      a house alight with `spread_probability`.

    The reward is minus the sum of the new levels. An episode starts from random levels, not all 0,
    and terminates when nothing burns.

    Args:
        edges: Pairs of houses, which are numbered from 0; by default a street of six.
        max_level: The level of the worst fire.
        growth_probability: See above.
        spread_probability: See above.
        max_steps: Where episodes are truncated.
        seed: Fixes the fires.
    """

    def __init__(
        self,
        edges: Sequence[Sequence[int]] = ((0, 1), (1, 2), (2, 3), (3, 4), (4, 5)),
        *,
        max_level: int = 3,
        growth_probability: float = 0.8,
        spread_probability: float = 0.8,
        max_steps: int = 50,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        self._edges = _parse_edges(edges)
        self._max_level = checked_count("max_level", max_level)
        self._growth = checked_number("growth_probability", growth_probability, 0, 1)
        self._spread = checked_number("spread_probability", spread_probability, 0, 1)
        self._max_steps = checked_count("max_steps", max_steps)
        # Each pair of neighbours, once in each direction, however many firefighters they share.
        self._sources, self._targets = np.unique([*self._edges, *self._edges[:, ::-1]], axis=0).T
        self._levels: Array = np.zeros(self._edges.max() + 1, np.int64)
        self._time = 0

    def observation_spec(self) -> Nest:
        return BoundedArraySpec(self._levels.shape, np.int64, 0, self._max_level, "fire_levels")

    def action_spec(self) -> Nest:
        return BoundedArraySpec((len(self._edges),), np.int8, 0, 1, "ends")

    def _reset(self) -> ts.TimeStep:
        self._levels, self._time = np.zeros_like(self._levels), 0
        while not self._levels.any():
            self._levels = self._generator.integers(self._max_level + 1, size=len(self._levels))
        return ts.restart(self._levels)

    def _step(self, action: Nest) -> ts.TimeStep:
        crews = self._crews(np.asarray(action))
        levels, burning = self._levels, self._levels > 0
        neighbours = np.bincount(self._targets, burning[self._sources], len(levels))
        probability = np.where(burning, self._growth, 1 - (1 - self._spread) ** neighbours)
        unattended = levels + (self._generator.random(len(levels)) < probability)
        levels = np.select([crews == 0, crews == 1], [unattended, levels - 1], 0)
        self._levels = levels.clip(0, self._max_level)
        self._time += 1

        reward = float(-self._levels.sum())
        if not self._levels.any():
            return ts.termination(self._levels, reward)
        if self._time == self._max_steps:
            return ts.truncation(self._levels, reward)
        return ts.transition(self._levels, reward)

    def _crews(self, ends: Array) -> Array:
        """The number of firefighters at each house, `[N]`."""
        if ends.shape != (len(self._edges),) or not ((ends == 0) | (ends == 1)).all():
            raise ValueError(
                f"The action must be {len(self._edges)} values of 0 or 1, got {ends.tolist()!r}."
            )
        houses = np.where(ends, self._edges[:, 1], self._edges[:, 0])
        return np.bincount(houses, minlength=len(self._levels))

    def render(self, mode: str = "ansi") -> str:
        """A line for each house, with a ^ for each level of fire."""
        bars = [("^" * level).ljust(self._max_level, ".") for level in self._levels]
        return "\n".join(f"{bar} house {house}" for house, bar in enumerate(bars))

    def get_state(self) -> Nest:
        return {
            "levels": self._levels.copy(),
            "time": np.int64(self._time),
            "generator": randomness.get_generator_state(self._generator),
        }

    def set_state(self, state: Nest) -> None:
        self._levels, self._time = np.array(state["levels"]), int(state["time"])
        randomness.set_generator_state(self._generator, state["generator"])


def _parse_edges(edges: Sequence[Sequence[int]]) -> Array:
    """The edges as `[E, 2]`."""
    pairs = np.array(edges, object)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not pairs.size:
        raise ValueError(f"edges must be one or more pairs of houses, got {edges!r}.")
    for index, pair in enumerate(pairs):
        first, second = (checked_count(f"A house in edges[{index}]", house, 0) for house in pair)
        if first == second:
            raise ValueError(f"edges[{index}] joins house {first} to itself.")
    for expected, house in enumerate(sorted(set(pairs.flat))):
        if house != expected:
            raise ValueError(f"No edge reaches house {expected}: number them from 0, without gaps.")
    return pairs.astype(np.int64)
