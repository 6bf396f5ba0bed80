"""The steps of an episode in progress."""

from typing import Self

import numpy as np

from ...specs import Array

_Chunk = list[Array]
"""The leaves of some consecutive steps."""

_MAX_LOOSE = 256  # An array of one small step takes thirty times the memory of its data.


class StepPile:
    """Gathers chunks of steps, and merges them as it goes.

    Attributes:
        length: The steps so far.
    """

    def __init__(self) -> None:
        self.length = 0
        self._merged: list[_Chunk] = []
        self._loose: list[_Chunk] = []

    @classmethod
    def of(cls, chunk: _Chunk) -> Self:
        """A pile that starts with this chunk, which may hold no steps."""
        pile = cls()
        pile.add(chunk, len(chunk[0]) if chunk else 0)
        return pile

    def add(self, chunk: _Chunk, length: int) -> None:
        """Keeps a chunk of `length` steps, without copying it."""
        self.length += length
        self._loose.append(chunk)
        if len(self._loose) == _MAX_LOOSE:
            self._merged.append(_joined(self._loose))
            self._loose = []

    def joined(self) -> _Chunk:
        """All the steps, in new arrays."""
        return _joined(self._merged + self._loose)


def _joined(chunks: list[_Chunk]) -> _Chunk:
    return [np.concatenate(leaves) for leaves in zip(*chunks, strict=True)]
