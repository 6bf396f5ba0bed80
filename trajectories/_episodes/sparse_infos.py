"""Joins and parts stacked infos, in which a bool `_key` tells which entries have `key`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...specs import Array, Nest, nest


def unstack_infos(infos: Nest, size: int) -> Array:
    """Turns infos of `[size, ...]` arrays into an object array `[size]` of single infos.

    Each has only the keys that its masks allow. A value without that axis goes to every entry.
    """
    return np.fromiter((row_info(infos, index, size) for index in range(size)), object, size)


def row_info(value: Nest, index: int, size: int) -> Any:
    """One entry of `unstack_infos`."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        masks = {f"_{key}" for key in value}
        return {
            key: row_info(column, index, size)
            for key, column in value.items()
            if key not in masks and row_info(value.get(f"_{key}", True), index, size)
        }
    if isinstance(value, np.ndarray) and value.shape[:1] == (size,):
        return value[index].copy() if value.ndim > 1 else value[index]
    return value[index] if isinstance(value, list | tuple) and len(value) == size else value


def concatenate_infos(parts: Sequence[Mapping[Any, Nest]], sizes: Sequence[int]) -> dict[Any, Nest]:
    """Joins dicts of `[size, ...]` arrays whose keys may differ.

    Where a part lacks a key the result holds 0, or `None` among objects, and its mask is False.
    Values that differ in shape become an object array.
    """
    filled = [dict(part) for part in parts]
    keys = dict.fromkeys(key for part in parts for key in part)
    masks = {f"_{key}" for key in keys}
    for key in keys:
        if key not in masks and (f"_{key}" in keys or any(key not in part for part in parts)):
            for part, size in zip(filled, sizes, strict=True):
                part.setdefault(f"_{key}", np.full(size, key in part))
    return {
        key: _join([part.get(key) for part in filled], sizes)
        for key in dict.fromkeys(key for part in filled for key in part)
    }


def _join(columns: list[Nest], sizes: Sequence[int]) -> Nest:
    """Concatenates one key's columns, of which the absent ones are `None`."""
    present = [column for column in columns if column is not None]
    if all(isinstance(column, Mapping) for column in present):
        return concatenate_infos([column or {} for column in columns], sizes)
    pairs = list(zip(columns, sizes, strict=True))
    if len({_layout(column) for column in present}) > 1:
        return np.concatenate([unstack_infos(column, size) for column, size in pairs])
    whole = [_blank(present[0], size) if column is None else column for column, size in pairs]
    return nest.map_structure(lambda *leaves: np.concatenate(leaves), *whole)


def _layout(column: Nest) -> tuple[Any, ...]:
    leaves = nest.flatten(column)
    return nest.structure(column), *((x.shape[1:], x.dtype.kind in "biuf") for x in leaves)


def _blank(like: Nest, size: int) -> Nest:
    def blank(leaf: Array) -> Array:
        shape = (size, *leaf.shape[1:])
        return np.full(shape, None) if leaf.dtype == object else np.zeros(shape, leaf.dtype)

    return nest.map_structure(blank, like)
