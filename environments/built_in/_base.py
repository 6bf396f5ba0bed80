"""What the built-in environments share."""

from typing import Any

import numpy as np

from ..py_environment import PyEnvironment


class SeededEnvironment(PyEnvironment):
    """Draws all its randomness from `_generator`."""

    def __init__(self, seed: int | None) -> None:
        super().__init__()
        self.seed(seed)

    def seed(self, seed: int | None) -> None:
        self._generator = np.random.default_rng(seed)


def checked_choice(name: str, value: Any, count: int) -> int:
    """`value`, if it is a whole number from 0 to `count - 1`."""
    choice = np.asarray(value).tolist()
    if choice not in range(count):
        raise ValueError(f"{name} must be an integer from 0 to {count - 1}, got {choice!r}.")
    return int(choice)
