"""Reading and extending infos, of one environment or in the layout of `stack_infos`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..specs.nest import Leaf, Nest
from ..trajectories.sparse_infos import row_info
from .infos import stack_infos

Outer = tuple[int, ...]


def as_mapping(info: Nest) -> Mapping[Any, Any]:
    """Any info as a dict, under the keys that a batch would give it."""
    return info if isinstance(info, Mapping) else row_info(stack_infos([info]), 0, 1)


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
