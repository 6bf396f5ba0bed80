"""Gymnasium's spaces as specs, and specs as spaces."""

from collections.abc import Mapping

import numpy as np
from gymnasium import Space, spaces

from ...specs import ArraySpec, BoundedArraySpec, Nest
from ...specs.array_spec import dtype_limits, is_continuous

_KINDS = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary
_MAX_CHOICES = 2**31 - 1  # A wider range stands for any integer, not for a choice.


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
    spec = BoundedArraySpec(space.shape or (), np.dtype(space.dtype), low, high, name)
    spec.space = next(kind.__name__ for kind in _KINDS if isinstance(space, kind))
    return spec


def space_from_spec(spec: Nest, name: str, *, is_action: bool = False) -> Space[Nest]:
    """The space of a nest of specs. Dicts become `Dict`; tuples and lists become `Tuple`.

    A bounded integer scalar is `Discrete`. A bounded integer array is `MultiDiscrete` as an action,
    and a `Box` otherwise, as images are.
    """
    if isinstance(spec, ArraySpec):
        return _leaf_space(spec, name, is_action)
    if isinstance(spec, Mapping):
        return spaces.Dict(
            {k: space_from_spec(s, f"{name}[{k!r}]", is_action=is_action) for k, s in spec.items()}
        )
    return spaces.Tuple(
        space_from_spec(sub, f"{name}[{i}]", is_action=is_action) for i, sub in enumerate(spec)
    )


def _leaf_space(spec: ArraySpec, name: str, is_action: bool) -> Space[Nest]:
    if spec.dtype.kind not in "biuf":
        raise ValueError(f"{name} has the dtype {spec.dtype}, which no fixed-shape space holds.")
    bounded = BoundedArraySpec.from_spec(spec)
    low, high = (np.full(spec.shape, bound) for bound in (bounded.minimum, bounded.maximum))
    if is_continuous(spec):
        lowest, highest = dtype_limits(spec.dtype)
        low[low == lowest], high[high == highest] = -np.inf, np.inf
    elif spec.dtype.kind == "b":
        return spaces.Box(0, 1, spec.shape, spec.dtype.type)
    elif np.all(high.astype(float) - low < _MAX_CHOICES) and isinstance(spec, BoundedArraySpec):
        start = low.astype(np.int64)
        choices = high.astype(np.int64) - start + 1
        if not spec.shape:
            return spaces.Discrete(int(choices), start=int(start))
        if is_action:
            return spaces.MultiDiscrete(choices, start=start)
    return spaces.Box(low, high, spec.shape, spec.dtype.type)
