"""Finds an environment's action masks, wherever it keeps them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...specs import Array, Nest, SpecError, nest
from ...trajectories import TimeStep
from ...trajectories._episodes.sparse_infos import row_info
from ..py_environment import PyEnvironment
from .infos import as_mapping

KEY = "action_mask"


def has_mask_key(value: Nest) -> bool:
    """Whether an observation, its spec or an info holds a mask under the usual key."""
    return isinstance(value, Mapping) and KEY in value


def has_mask_method(env: Any) -> bool:
    """Whether it, or the first row of a batch in this process, defines `action_masks()`."""
    return _has_method(env) or any(map(_has_method, _rows(env)[:1]))


def _has_method(env: Any) -> bool:
    return callable(getattr(env, "action_masks", None))


def _rows(env: Any) -> list[Any]:
    return list(getattr(env, "envs", ())) if getattr(env, "batched", False) else []


class MaskReader:
    """Reads masks from the observation, or else from `action_masks()`, or else from the info."""

    def __init__(self, env: PyEnvironment) -> None:
        self._env, self._size = env, env.batch_size if env.batched else None
        self._has_method = _has_method(env)
        self._rows = _rows(env) if has_mask_method(env) else []

    def __call__(self, time_step: TimeStep) -> list[Nest | None]:
        """Each row's mask for the current time step, as given; `None` for a row without one."""
        if has_mask_key(time_step.observation):
            return self._split(time_step.observation[KEY])
        if self._has_method or self._rows:
            # After a termination there may be no state to ask about, and nothing needs the mask.
            over = np.ravel(time_step.is_last() & (time_step.discount == 0))
            if not self._has_method:
                pairs = zip(self._rows, over, strict=True)
                return [None if ended else row.action_masks() for row, ended in pairs]
            env: Any = self._env
            return [None] * len(over) if over.all() else self._split(env.action_masks())
        info = as_mapping(self._env.get_info())
        if self._size is None:
            return [info.get(KEY)]
        own = {key: info[key] for key in (KEY, f"_{KEY}") if key in info}
        return [row_info(own, row, self._size).get(KEY) for row in range(self._size)]

    def _split(self, mask: Nest) -> list[Nest]:
        if self._size is None:
            return [mask]
        if isinstance(mask, list):
            return mask
        return [nest.map_structure(lambda x, i=row: x[i], mask) for row in range(self._size)]


def entries(mask: Nest) -> Array:
    """One row's mask as a flat bool array. A nest's parts are joined in turn."""
    if isinstance(mask, np.ndarray) and mask.dtype != object:
        return mask.ravel().astype(bool)
    parts = list(mask) if isinstance(mask, np.ndarray) else mask
    return np.concatenate([np.ravel(part) for part in nest.flatten(parts)]).astype(bool)


def stacked(masks: list[Nest | None], width: int, outer: tuple[int, ...]) -> Array:
    """bool `outer + [width]`. A row without a mask allows everything."""
    table = np.ones((math.prod(outer), width), bool)
    for row, mask in enumerate(masks):
        if mask is not None:
            flat = entries(mask)
            if flat.size != width:
                expected = f"{width} entries, one for each value of each element of the action"
                raise SpecError("action mask", expected, str(flat.size), row if outer else None)
            table[row] = flat
    return table.reshape(*outer, width)
