"""Finds an environment's action masks, wherever it keeps them."""

import functools
import math
import operator
from collections.abc import Callable, Mapping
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
    """Whether it, or the rows of a batch, define `action_masks()`."""
    if callable(getattr(env, "action_masks", None)):
        return getattr(env, "has_action_masks", True)  # Workers have to be asked.
    rows = getattr(env, "envs", ()) if getattr(env, "batched", False) else ()
    return any(map(has_mask_method, rows[:1]))


def from_method(env: Any, time_step: TimeStep) -> list[Nest | None]:
    """Each row's `action_masks()`. After a termination there may be no state to ask about."""
    over = np.ravel(time_step.is_last() & (time_step.discount == 0))
    if not hasattr(env, "action_masks"):
        pairs = zip(env.envs, over, strict=True)
        return [None if ended else row.action_masks() for row, ended in pairs]
    return [None] * len(over) if over.all() else _rows(env, env.action_masks())


def _from_info(env: Any, _: TimeStep) -> list[Nest | None]:
    info = as_mapping(env.get_info())
    if not env.batched:
        return [info.get(KEY)]
    own = {key: info[key] for key in (KEY, f"_{KEY}") if key in info}
    return [row_info(own, row, env.batch_size).get(KEY) for row in range(env.batch_size)]


def reader(env: PyEnvironment) -> Callable[[TimeStep], list[Nest | None]]:
    """Gives each row's mask for the current time step, as it is; `None` for a row without one.

    It reads the observation, or else `action_masks()`, or else the info.
    """
    if has_mask_key(env.observation_spec()):
        return functools.partial(_from_observation, env)
    return functools.partial(from_method if has_mask_method(env) else _from_info, env)


def _from_observation(env: Any, time_step: TimeStep) -> list[Nest | None]:
    return _rows(env, time_step.observation[KEY])


def _rows(env: Any, mask: Nest) -> list[Nest]:
    if not env.batched:
        return [mask]
    if isinstance(mask, list):
        return mask
    return [nest.map_structure(operator.itemgetter(row), mask) for row in range(env.batch_size)]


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
