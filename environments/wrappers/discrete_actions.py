"""Wrappers that take discrete actions in another form. `handle_auto_reset` makes no difference."""

from typing import Any

import numpy as np
import numpy.typing as npt

from ..._runtime import configurable
from ...specs import BoundedArraySpec, Leaf, Nest, SpecError, array_spec, nest
from .actions import ActionWrapper, require_finite_bounds
from .observations import MAX_ONE_HOT_WIDTH


@configurable
class ActionDiscretizeWrapper(ActionWrapper):
    """Takes an int32 for each element, which picks among evenly spaced values from bound to bound.

    Args:
        env: Its action is one bounded array, alone or in a nest. Shape `(1,)` becomes a scalar.
        num_actions: How many values there are: one number, or one for each element.
    """

    def __init__(
        self, env: Any, num_actions: npt.ArrayLike, handle_auto_reset: bool = True
    ) -> None:
        super().__init__(env)
        specs = nest.flatten(self._inner_spec)
        if len(specs) != 1:
            raise ValueError(f"Only a single action spec can be discretized, got {specs}.")
        spec = self._leaf_spec = require_finite_bounds("action", specs[0], "discretized")
        try:
            counts = np.broadcast_to(num_actions, spec.shape)
        except ValueError:
            raise ValueError(f"num_actions {num_actions!r} does not fit {spec}.") from None
        if counts.dtype.kind not in "iuf" or np.any((counts < 2) | (counts % 1 != 0)):
            raise ValueError(f"num_actions must be whole, at least size 2, got {num_actions!r}.")
        self._last = counts - 1
        highest = self._last.flat[0] if len(np.unique(counts)) == 1 else self._last
        shape = () if spec.shape == (1,) else spec.shape
        self._action_spec = BoundedArraySpec(shape, np.int32, 0, highest, spec.name)

    def _convert(self, action: Nest) -> Nest:
        spec = self._leaf_spec
        index = np.reshape(action, self._outer + spec.shape)
        if np.any((index < 0) | (index > self._last)):
            raise SpecError("action", f"a value within {self._action_spec}", str(action))
        low, high = spec.minimum.astype(float), spec.maximum.astype(float)
        value = np.clip(low + index * ((high - low) / self._last), low, high)
        value = np.rint(value) if array_spec.is_discrete(spec) else value
        return nest.pack_as(self._inner_spec, [value.astype(spec.dtype)])


@configurable
class ActionOffsetWrapper(ActionWrapper):
    """Takes a bounded integer action counted from 0, whatever the inner minimum is."""

    def __init__(self, env: Any, handle_auto_reset: bool = True) -> None:
        super().__init__(env)
        spec = self._inner_spec
        needs = "ActionOffsetWrapper only works with {} action specs, got {}."
        if not nest.structure(spec).is_leaf():
            raise ValueError(needs.format("single-array", spec))
        if not array_spec.is_bounded(spec):
            raise ValueError(needs.format("bounded", spec))
        if spec.dtype.kind not in "iu":
            raise ValueError(needs.format("discrete", spec))
        span = spec.maximum.astype(object) - spec.minimum.astype(object)
        dtype = spec.dtype if np.all(span <= np.iinfo(spec.dtype).max) else np.int64
        self._action_spec = BoundedArraySpec(spec.shape, dtype, 0, np.array(span).tolist())

    def _convert(self, action: Nest) -> Nest:
        return (action + self._inner_spec.minimum).astype(self._inner_spec.dtype)


@configurable
class OneHotActionWrapper(ActionWrapper):
    """Takes each integer as a one-hot vector, on a new last axis. Other actions pass unchanged.

    Where elements differ in their number of values, the axis fits the widest.
    """

    def __init__(self, env: Any, handle_auto_reset: bool = True) -> None:
        super().__init__(env)
        self._action_spec = nest.map_structure(_one_hot_spec, self._inner_spec)

    def _convert(self, action: Nest) -> Nest:
        return nest.map_structure(_from_one_hot, self._inner_spec, action)


def _one_hot_spec(spec: Leaf) -> Leaf:
    if spec.dtype.kind not in "iu":
        return spec
    bounded = BoundedArraySpec.from_spec(spec)
    width = np.max(bounded.maximum.astype(float) - bounded.minimum) + 1
    if width > MAX_ONE_HOT_WIDTH:
        raise ValueError(f"A one-hot action needs at most {MAX_ONE_HOT_WIDTH} values: {spec}.")
    return BoundedArraySpec((*spec.shape, int(width)), spec.dtype, 0, 1, "one_hot_action_spec")


def _from_one_hot(spec: Leaf, value: Leaf) -> Leaf:
    if spec.dtype.kind not in "iu":
        return value
    bounded: Leaf = spec if array_spec.is_bounded(spec) else BoundedArraySpec.from_spec(spec)
    exists = np.arange(value.shape[-1]) < bounded.num_values[..., None]
    return (bounded.minimum + np.where(exists, value, -np.inf).argmax(-1)).astype(spec.dtype)
