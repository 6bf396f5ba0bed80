"""An agent's variables as plain arrays."""

from collections.abc import Sequence

import keras
import numpy as np

from ...specs import Array


def get_values(variables: Sequence[keras.Variable]) -> list[Array]:
    """A copy of each variable's value."""
    return [np.array(variable.numpy()) for variable in variables]


def check_values(variables: Sequence[keras.Variable], values: Sequence[Array], source: str) -> None:
    """Refuses values that do not fit the variables. `source` names them in the message."""
    if len(values) != len(variables):
        raise ValueError(f"{source} has {len(values)} variables, and the agent {len(variables)}.")
    for variable, value in zip(variables, values, strict=True):
        if value.shape != tuple(variable.shape):
            raise ValueError(
                f"{source} has a variable of shape {value.shape} "
                f"where the agent's is {tuple(variable.shape)}."
            )


def set_values(variables: Sequence[keras.Variable], values: Sequence[Array]) -> None:
    """The inverse of `get_values`. If any value does not fit, none is assigned."""
    check_values(variables, values, "The state")
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
