"""Batching of info dicts whose keys vary from row to row."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...specs import Array, Leaf, Nest
from ...trajectories._episodes.sparse_infos import row_info


def stack_infos(infos: Sequence[Nest]) -> dict[Any, Any]:
    """Turns one info per row into one dict of `[B, ...]` arrays, as Gymnasium does.

    Beside each `key` stands `_key`, a bool `[B]` that tells which rows had it. The others hold 0,
    or `None` where the values are not numbers of one shape. Dicts within are stacked likewise. An
    info that is no dict stands under the key "info".
    """
    rows = [_as_dict(info) for info in infos]
    stacked: dict[Any, Any] = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        present = np.array([key in row for row in rows])
        values = [row[key] for row in rows if key in row]
        if all(isinstance(value, Mapping) for value in values):
            stacked[key] = stack_infos([row.get(key) for row in rows])
        else:
            stacked[key] = _scatter(values, present)
        stacked.setdefault(f"_{key}", present)
    return stacked


def _as_dict(info: Nest) -> Mapping[Any, Any]:
    if isinstance(info, Mapping):
        return info
    if info is None:
        return {}
    return dict(info._asdict()) if hasattr(info, "_asdict") else {"info": info}


def _scatter(values: list[Any], present: Array) -> Array:
    try:
        numbers = np.array(values)
    except ValueError:  # The shapes differ.
        numbers = np.array([None])
    if numbers.dtype.kind in "biuf":
        column = np.zeros((len(present), *numbers.shape[1:]), numbers.dtype)
        column[present] = numbers
        return column
    column = np.full(len(present), None, object)
    for row, value in zip(np.flatnonzero(present), values, strict=True):
        column[row] = copy_info(value)
    return column


def copy_info(info: Nest) -> Nest:
    """A deep copy, in which objects that cannot be copied, such as open files, are shared."""
    if type(info) is dict:
        return {key: copy_info(value) for key, value in info.items()}
    try:
        return copy.deepcopy(info)
    except (TypeError, copy.Error):
        return info


Outer = tuple[int, ...]


def as_mapping(info: Nest) -> Mapping[Any, Any]:
    """Any info as a dict, under the keys that a batch would give it."""
    return info if isinstance(info, (dict, Mapping)) else row_info(stack_infos([info]), 0, 1)


def entries(info: Mapping[Any, Any], outer: Outer) -> Iterator[tuple[Any, Any, Leaf]]:
    """Each key that is no mask, with its value and the bool mask of the rows that have it."""
    masks = {f"_{key}" for key in info}
    everywhere = np.ones(outer, bool)[()]
    for key, value in info.items():
        if key not in masks:
            yield key, value, np.asarray(info.get(f"_{key}", everywhere)) if outer else everywhere


def extended(info: Nest, additions: Mapping[str, Any], outer: Outer) -> dict[Any, Any]:
    """`info` with entries that every row has."""
    masks = {f"_{key}": np.ones(outer, bool) for key in additions} if outer else {}
    return {**as_mapping(info), **additions, **masks}
