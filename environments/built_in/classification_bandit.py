"""A labelled data set as a task of one-step episodes."""

import os

import numpy as np
from numpy.typing import ArrayLike

from ..._runtime import checked_count, configurable, randomness
from ...specs import Array, ArraySpec, BoundedArraySpec, Nest
from ...trajectories import time_step as ts
from ._base import SeededEnvironment, checked_choice

_XOR = [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], [0, 1, 1, 0]


@configurable
class ClassificationBandit(SeededEnvironment):
    """Shows a random example and pays 1 for naming its class, so the mean return is the accuracy.

    Either array may be the path of a `.npy` file. Arrays are not copied and files are mapped, so
    the rows of a batch share them. With neither, the examples are the four cases of exclusive or.

    Args:
        features: `[N, ...]`, finite numbers. Floats are observed as float32.
        labels: `[N]`, integers from 0.
        num_classes: The number of actions; by default the largest label plus 1.
        seed: Fixes the examples, which are drawn with replacement.
    """

    def __init__(
        self,
        features: ArrayLike | os.PathLike[str] | None = None,
        labels: ArrayLike | os.PathLike[str] | None = None,
        *,
        num_classes: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        if features is None and labels is None:
            features, labels = _XOR
        self._features, self._labels = _load("features", features), _load("labels", labels)
        _check_labels(self._labels, len(self._features))
        needed = int(self._labels.max()) + 1
        self._num_classes = checked_count(
            "num_classes", needed if num_classes is None else num_classes, needed
        )
        self._dtype = np.float32 if self._features.dtype.kind == "f" else self._features.dtype.type
        self._example = 0

    def observation_spec(self) -> Nest:
        return ArraySpec(self._features.shape[1:], self._dtype, "features")

    def action_spec(self) -> Nest:
        return BoundedArraySpec((), np.int64, 0, self._num_classes - 1, "class")

    def _reset(self) -> ts.TimeStep:
        self._example = int(self._generator.integers(len(self._labels)))
        return ts.restart(self._observe())

    def _step(self, action: Nest) -> ts.TimeStep:
        answer = checked_choice("The action", action, self._num_classes)
        reward = float(answer == self._labels[self._example])
        return ts.termination(self._observe(), reward)

    def _observe(self) -> Array:
        return np.asarray(self._features[self._example], self._dtype)

    def get_info(self) -> Nest:
        """Under "example", the current row of the arrays."""
        return {"example": self._example}

    def render(self, mode: str = "ansi") -> str:
        index = self._example
        return f"example {index}, class {int(self._labels[index])}: {self._features[index]}"

    def get_state(self) -> Nest:
        return np.int64(self._example), randomness.get_generator_state(self._generator)

    def set_state(self, state: Nest) -> None:
        self._example = int(state[0])
        randomness.set_generator_state(self._generator, state[1])


def _load(name: str, source: ArrayLike | os.PathLike[str] | None) -> Array:
    """A non-empty array of finite numbers, from itself or from a file."""
    if source is None:
        raise ValueError(f"{name} is missing: give both features and labels.")
    try:
        if isinstance(source, str | os.PathLike):
            name = f"{name} ({source})"
            source = np.lib.format.open_memmap(source, "r")
        array = np.asarray(source)
    except ValueError as error:
        raise ValueError(f"{name} must be an array or a .npy file of numbers: {error}") from error
    if array.dtype.kind not in "biuf" or not array.ndim or not array.size:
        raise ValueError(
            f"{name} must hold numbers, one row for each example, got {array.dtype} {array.shape}."
        )
    if not np.isfinite([array.min(), array.max()]).all():
        raise ValueError(f"{name} is not finite in row {np.argwhere(~np.isfinite(array))[0, 0]}.")
    return array


def _check_labels(labels: Array, count: int) -> None:
    if labels.shape != (count,):
        raise ValueError(
            f"labels must have shape ({count},), a class for each example, got {labels.shape}."
        )
    if (wrong := np.flatnonzero((labels < 0) | (labels % 1 != 0))).size:
        row = wrong[0]
        raise ValueError(f"labels must be integers from 0, got {labels[row]} in row {row}.")
