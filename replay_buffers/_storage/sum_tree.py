"""Draws indices in proportion to their masses, thousands at a time."""

import numpy as np

from ...specs import Array

BYTES_PER_LEAF = 32
_MOST_ROOTS = 2048


class SumTree:
    """Binary trees, side by side, of the sums and the least positive values of `size` masses.

    Each level costs a few NumPy calls, so the top ones give way to one cumulative sum over the
    roots. Parents are recomputed from their children when next needed, never adjusted by a
    difference, so rounding errors do not pile up and the leaves are the whole state.

    Attributes:
        masses: The leaves, `[size]` or a little longer. Change them through `set`.
    """

    def __init__(self, size: int) -> None:
        depth = (size // _MOST_ROOTS).bit_length()
        roots = (size >> depth) + 1
        self._sums = [np.zeros(roots << height) for height in range(depth, -1, -1)]
        self._least = [np.full(len(level), np.inf) for level in self._sums]
        self.masses = self._sums[0]
        self._changed: list[Array] = []
        self._backlog = 0

    def set(self, indices: Array, masses: Array | float) -> None:
        """Changes the masses at `indices`, `[N]`."""
        self.masses[indices] = masses
        self._changed.append(indices)
        self._backlog += len(indices) + 1
        if self._backlog > 4 * _MOST_ROOTS:
            self._settle()

    def _settle(self) -> None:
        if not self._changed:
            return
        nodes = np.concatenate(self._changed)
        self._changed, self._backlog = [], 0
        masses = self.masses.take(nodes)
        self._least[0][nodes] = np.where(masses > 0, masses, np.inf)
        for level in range(1, len(self._sums)):
            sums, least = self._sums[level - 1], self._least[level - 1]
            sibling, parents = nodes ^ 1, nodes >> 1
            self._sums[level][parents] = sums.take(nodes) + sums.take(sibling)
            self._least[level][parents] = np.minimum(least.take(nodes), least.take(sibling))
            nodes = parents

    def least(self) -> float:
        """The least mass above 0; infinite if there is none."""
        self._settle()
        return float(self._least[-1].min())

    def find(self, shares: Array) -> Array:
        """The index at each share, in [0, 1), of the total mass.

        The result may be shorter: where rounding leads to a leaf of no mass, it is left out.
        """
        self._settle()
        edges = np.concatenate([[0.0], np.cumsum(self._sums[-1])])
        rest = shares * edges[-1]
        nodes = edges[1:-1].searchsorted(rest, side="right")
        rest -= edges.take(nodes)
        for sums in self._sums[-2::-1]:
            nodes <<= 1
            left = sums.take(nodes)
            goes_right = rest >= left
            rest -= left * goes_right
            nodes += goes_right
        found: Array = nodes[self.masses.take(nodes) > 0]
        return found
