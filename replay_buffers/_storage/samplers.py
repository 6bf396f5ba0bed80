"""Chooses where in a ring samples start."""

import numpy as np
from numpy.random import Generator

from ...specs import Array, Nest
from .ring import Ring
from .sum_tree import SumTree

_ROUNDS = 4


class UniformSampler:
    """Gives every valid start the same probability.

    It proposes frames and rejects those that are no valid start, which leaves the distribution
    over the others exact. If valid starts prove rare, it lists them all and draws from the list.
    """

    def __init__(self, ring: Ring) -> None:
        self._ring = ring

    def draw(self, count: int, length: int, generator: Generator) -> Array:
        """`[count]` independent indices, at each of which `length` steps in a row begin."""
        ring = self._ring
        if not ring.steps:
            raise ValueError("The replay buffer is empty: add a step before sampling.")
        found = np.empty(0, np.int64)
        for attempt in range(_ROUNDS):
            proposed = self._propose((count - len(found) + 16) << attempt, generator)
            found = np.concatenate([found, ring.starts(proposed, length)])
            if len(found) >= count:
                return found[:count]
        starts = ring.starts(np.arange(ring.filled), length)
        if not len(starts):
            raise ValueError(
                f"None of the buffer's {ring.steps:,} steps begins {length} in a row within one "
                "episode. Collect more, or sample shorter sequences."
            )
        return self._choose(starts, count, generator)

    def _propose(self, wanted: int, generator: Generator) -> Array:
        filled = self._ring.filled
        return generator.integers(filled, size=wanted * 33 * filled // (32 * self._ring.steps))

    def _choose(self, starts: Array, count: int, generator: Generator) -> Array:
        return generator.choice(starts, count)

    def weights(self, indices: Array, importance_exponent: float) -> Array:
        """What corrects for having drawn `indices` by this rule and not uniformly."""
        return np.ones(len(indices), np.float32)

    def note_written(self, frames: Array, steps: Array) -> None:
        """Takes the result of `Ring.write`."""

    def update(self, indices: Array, priorities: Array) -> None:
        """Takes new priorities for the steps at `indices`."""

    def get_state(self) -> Nest:
        return {}

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`, once the ring has."""


class PrioritizedSampler(UniformSampler):
    """Proportional prioritisation (Schaul et al., 2016). With mass m = priority ** exponent,

        P(i) = m[i] / Σ m        weight(i) = (min m / m[i]) ** importance_exponent

    where the minimum is over masses above 0. A new step gets the greatest mass so far, at least 1.
    """

    def __init__(self, ring: Ring, exponent: float) -> None:
        super().__init__(ring)
        self._exponent = exponent
        self._tree = SumTree(ring.size)
        self._greatest = 1.0

    def _propose(self, wanted: int, generator: Generator) -> Array:
        return self._tree.find(generator.random(wanted))

    def _choose(self, starts: Array, count: int, generator: Generator) -> Array:
        masses = self._tree.masses[starts]
        if not masses.any():
            raise ValueError("Everything that could be sampled has priority 0.")
        return generator.choice(starts, count, p=masses / masses.sum())

    def weights(self, indices: Array, importance_exponent: float) -> Array:
        ratios: Array = self._tree.least() / self._tree.masses.take(indices)
        return (ratios**importance_exponent).astype(np.float32)

    def note_written(self, frames: Array, steps: Array) -> None:
        self._tree.set(frames, 0.0)
        self._tree.set(steps, self._greatest)

    def update(self, indices: Array, priorities: Array) -> None:
        with np.errstate(over="ignore"):
            masses = priorities**self._exponent
        greatest = float(masses.max(initial=self._greatest))
        if greatest * self._ring.size == np.inf:
            raise ValueError(f"A priority of {priorities.max()} is too large to be summed.")
        self._greatest = greatest
        self._tree.set(indices, masses)

    def get_state(self) -> Nest:
        masses = self._tree.masses[: self._ring.filled].copy()
        return {"masses": masses, "greatest": np.float64(self._greatest)}

    def set_state(self, state: Nest) -> None:
        self._tree.set(np.arange(self._ring.filled), state["masses"])
        self._greatest = float(state["greatest"])
