"""An agent's variables as plain arrays."""

import itertools
from collections.abc import Sequence

import keras
import numpy as np

from ..specs.nest import Array


def get_values(variables: Sequence[keras.Variable]) -> list[Array]:
    """A copy of each variable's value."""
    return [np.array(variable.numpy()) for variable in variables]


def set_values(variables: Sequence[keras.Variable], values: Sequence[Array]) -> None:
    """The inverse of `get_values`. If any value does not fit, none is assigned."""
    expected, got = ([tuple(x.shape) for x in group] for group in (variables, values))
    if got != expected:
        theirs, ours = next(
            pair for pair in itertools.zip_longest(got, expected) if pair[0] != pair[1]
        )
        raise ValueError(f"The state has a variable of shape {theirs} where the agent's is {ours}.")
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
