"""Gymnasium's spaces as specs."""

import numpy as np
from gymnasium import Space, spaces

from ..specs.array_spec import BoundedArraySpec
from ..specs.nest import Nest


def spec_from_space(space: Space[Nest], name: str) -> Nest:
    """The specs of a space, in its own dtypes. `Dict` becomes a dict and `Tuple` a tuple.

    Raises:
        ValueError: If the space, or one inside it, has no fixed shape.
    """
    match space:
        case spaces.Dict():
            return {key: spec_from_space(sub, f"{name}[{key!r}]") for key, sub in space.items()}
        case spaces.Tuple():
            return tuple(spec_from_space(sub, f"{name}[{i}]") for i, sub in enumerate(space.spaces))
        case spaces.Box():
            low, high = space.low, space.high
        case spaces.Discrete():
            low, high = space.start, space.start + (space.n - 1)
        case spaces.MultiDiscrete():
            low, high = space.start, space.start + (space.nvec - 1)
        case spaces.MultiBinary():
            low, high = np.array(0), np.array(1)
        case _:
            raise ValueError(
                f"{name} is a {type(space).__name__} space, which has no fixed shape. Use Box, "
                "Discrete, MultiDiscrete or MultiBinary, nested in Dict or Tuple as needed."
            )
    return BoundedArraySpec(space.shape or (), np.dtype(space.dtype), low, high, name)
