"""A wrapper that puts an environment's action mask where policies can see it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._runtime import configurable
from ...policies.action_masks import ADDED_MASK, mask_width
from ...specs import Array, ArraySpec, Leaf, SpecError, conforming
from ...trajectories import TimeStep
from .._core import masks
from .observations import _as_dict
from .row_wrapper import RowWrapper


@configurable
class ActionMaskWrapper(RowWrapper):
    """Adds "action_mask" to the observation, from `action_masks()` or the info's "action_mask".

    The observation becomes a dict, in which one that was none stands under "observation". The mask
    is bool, with an entry for each value of each element of the action: what `MaskFromKey` needs.
    Where FIRST or LAST has no mask, every action is allowed.
    """

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        spec = _as_dict(self._env.observation_spec())
        if masks.KEY in spec:
            raise ValueError(f"The observation has an {masks.KEY!r} already, so needs no wrapper.")
        self._width = mask_width(self.action_spec())
        name = masks.KEY if isinstance(self._env.observation_spec(), Mapping) else ADDED_MASK
        self._observation_spec = spec | {masks.KEY: ArraySpec((self._width,), bool, name)}
        self._read = masks.reader(self._env)

    def observation_spec(self) -> dict[str, Any]:
        return self._observation_spec

    @conforming
    def _observe(self, time_step: TimeStep, rows: Leaf) -> TimeStep:
        allowed = self._allowed(time_step, rows)
        return TimeStep(*time_step[:3], _as_dict(time_step.observation) | {masks.KEY: allowed})

    def _allowed(self, time_step: TimeStep, rows: Leaf) -> Array:
        found = self._read(time_step)
        for row, mask in enumerate(found):
            if mask is None and np.ravel(rows & time_step.is_mid())[row]:
                expected = f"action_masks() on the environment, or {masks.KEY!r} in its info"
                raise SpecError("action mask", expected, "neither", row if self._outer else None)
        return masks.stacked(found, self._width, self._outer)


class OfferedMaskWrapper(ActionMaskWrapper):
    """The one that a job adds on seeing a mask. A step without one allows every action."""

    def _allowed(self, time_step: TimeStep, rows: Leaf) -> Array:
        try:
            return masks.stacked(self._read(time_step), self._width, self._outer)
        except SpecError as error:
            advice = "To ignore the mask, give the agent use_action_mask=False."
            raise ValueError(f"{error} {advice}") from None
