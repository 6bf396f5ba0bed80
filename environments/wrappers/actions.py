"""Wrappers that change an action on its way in."""

import abc
import math
from typing import Any

import numpy as np
import numpy.typing as npt

from ..._runtime import configurable
from ...specs import BoundedArraySpec, Leaf, Nest, array_spec, conforming, nest
from ...specs.conform import cast
from ...trajectories import TimeStep
from ._flat_spec import flat_spec
from .row_wrapper import RowWrapper


class ActionWrapper(RowWrapper):
    """Checks each action against `_action_spec`, and passes on `_convert` of it."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._inner_spec = self._action_spec = super().action_spec()

    @abc.abstractmethod
    def _convert(self, action: Nest) -> Nest:
        """The inner environment's action. Leaves keep their outer shape."""

    def action_spec(self) -> Nest:
        return self._action_spec

    @conforming
    def _move(self, action: Nest, rows: Leaf) -> TimeStep:
        return super()._move(self._convert(self._conform_action(action)), rows)


@configurable
class ActionClipWrapper(ActionWrapper):
    """Clips actions to the bounds of their spec. `handle_auto_reset` makes no difference."""

    def __init__(self, env: Any, handle_auto_reset: bool = True) -> None:
        super().__init__(env)

    def _convert(self, action: Nest) -> Nest:
        return nest.map_structure(_clip, self._inner_spec, action)


@configurable
class ActionRescaleWrapper(ActionWrapper):
    """Takes float actions between `minimum` and `maximum`, and stretches them to the inner bounds.

    Actions beyond the range are clipped. Integer actions pass unchanged.
    """

    def __init__(self, env: Any, minimum: float = -1.0, maximum: float = 1.0) -> None:
        if not -math.inf < minimum < maximum < math.inf:
            raise ValueError(f"Expected finite minimum < maximum, got {minimum} and {maximum}.")
        super().__init__(env)
        self._minimum, self._maximum = minimum, maximum
        leaves = nest.named_leaves(self._inner_spec, "action")
        if not any(array_spec.is_continuous(spec) for _, spec in leaves):
            raise ValueError(f"There is no float action to rescale in {self._inner_spec}.")
        self._action_spec = nest.pack_as(self._inner_spec, [self._spec(*leaf) for leaf in leaves])

    def _spec(self, path: str, spec: Leaf) -> Leaf:
        if not array_spec.is_continuous(spec):
            return spec
        require_finite_bounds(path, spec, "rescaled")
        return spec.replace(minimum=self._minimum, maximum=self._maximum)

    def _convert(self, action: Nest) -> Nest:
        return nest.map_structure(self._stretch, self._inner_spec, action)

    def _stretch(self, spec: Leaf, value: Leaf) -> Leaf:
        if not array_spec.is_continuous(spec):
            return value
        share = (value.astype(np.float64) - self._minimum) / (self._maximum - self._minimum)
        share = np.clip(share, 0, 1)
        return _clip(spec, ((1 - share) * spec.minimum + share * spec.maximum).astype(spec.dtype))


@configurable
class FlattenActionWrapper(ActionWrapper):
    """Takes one vector in place of a nest of actions.

    Args:
        env: The inner environment.
        flat_dtype: The vector's dtype, needed if the actions differ in theirs. Floats that stand
            for integers are rounded.
        handle_auto_reset: Makes no difference.
    """

    def __init__(
        self, env: Any, flat_dtype: npt.DTypeLike | None = None, handle_auto_reset: bool = True
    ) -> None:
        super().__init__(env)
        self._specs = nest.flatten(self._inner_spec)
        dtypes = sorted({spec.dtype.name for spec in self._specs})
        if flat_dtype is None and len(dtypes) > 1:
            raise ValueError(f"The actions have the dtypes {dtypes}: choose a flat_dtype.")
        self._action_spec = flat_spec(self._specs, flat_dtype, "FlattenedActionSpec")
        self._cuts = np.cumsum([math.prod(spec.shape) for spec in self._specs[:-1]], dtype=int)

    def _convert(self, action: Nest) -> Nest:
        leaves = []
        for spec, piece in zip(self._specs, np.split(action, self._cuts, -1), strict=True):
            needs_rounding = array_spec.is_discrete(spec) and piece.dtype.kind == "f"
            value = np.rint(piece) if needs_rounding else piece
            value = value.reshape(self._outer + spec.shape)
            leaves.append(cast(value, spec.dtype, "action", batched=self.batched))
        return nest.pack_as(self._inner_spec, leaves)


def require_finite_bounds(path: str, spec: Leaf, purpose: str) -> BoundedArraySpec:
    """The spec, unless it is of floats and any bound is missing or infinite."""
    bounded = BoundedArraySpec.from_spec(spec)
    lowest, highest = array_spec.dtype_limits(spec.dtype)
    is_open = np.any(bounded.minimum == lowest) or np.any(bounded.maximum == highest)
    if is_open and array_spec.is_continuous(spec):
        raise ValueError(f"{path} needs finite bounds to be {purpose}, and has {spec}.")
    return bounded


def _clip(spec: Leaf, value: Leaf) -> Leaf:
    return np.clip(value, spec.minimum, spec.maximum) if array_spec.is_bounded(spec) else value
