"""Nests: dicts, tuples, lists and named tuples, to any depth, with arrays or specs as leaves.

As in `tf.nest`, `None` is a leaf and `()` is an empty nest. Dicts are matched by key, whatever
their class or order. To line several nests up, flatten them all by one `Structure`.
"""

import collections
import functools
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import optree

__all__ = ["Array", "Leaf", "Nest", "flatten", "map_structure", "pack_as"]

Array: TypeAlias = npt.NDArray[Any]
Leaf: TypeAlias = Any
"""An array, a NumPy scalar, a tensor or a spec."""
Nest: TypeAlias = Any
"""A leaf, or a container of nests."""
Structure: TypeAlias = optree.PyTreeSpec


def structure(nest: Nest) -> Structure:
    """The containers of `nest`, with methods `flatten_up_to(nest)` and `unflatten(leaves)`."""
    return optree.tree_structure(nest, none_is_leaf=True)


def flatten(nest: Nest) -> list[Leaf]:
    """The leaves of `nest`."""
    return optree.tree_leaves(nest, none_is_leaf=True)


def pack_as(template: Nest, leaves: Iterable[Leaf]) -> Nest:
    """The inverse of `flatten(template)`, with other leaves."""
    return structure(template).unflatten(leaves)


def map_structure(function: Callable[..., Leaf], nest: Nest, *others: Nest) -> Nest:
    """Calls `function` on each leaf of `nest` and whatever stands at the same path in `others`."""
    return optree.tree_map(function, nest, *others, none_is_leaf=True)


def named_leaves(nest: Nest, name: str) -> list[tuple[str, Leaf]]:
    """The leaves of `nest` with their paths, such as `observation['arm'][0]`."""
    accessors, leaves, _ = optree.tree_flatten_with_accessor(nest, none_is_leaf=True)
    return [(accessor.codify(name), leaf) for accessor, leaf in zip(accessors, leaves, strict=True)]


@functools.cache
def named_tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    """A stand-in for the class of a stored named tuple: always the same, so that nests match."""
    return collections.namedtuple(name, fields, rename=True)


def stack(nests: Sequence[Nest], axis: int = 0) -> Nest:
    """Stacks like nests of arrays along a new axis."""
    return map_structure(lambda *leaves: np.stack(leaves, axis), *nests)


def equal(one: Nest, other: Nest) -> bool:
    """Whether two like nests of arrays hold the same values, NaN included."""
    return all(_same(a, b) for a, b in zip(flatten(one), flatten(other), strict=True))


def _same(one: Leaf, other: Leaf) -> bool:
    if isinstance(one, np.ndarray) and one.dtype == object:
        return all(map(_same, one.flat, other.flat))
    return np.array_equal(one, other, equal_nan=np.asarray(one).dtype.kind in "fc")


def copy(nest: Nest) -> Nest:
    """A copy that shares no memory with `nest`, in which eager tensors become arrays."""
    return map_structure(_copy_leaf, nest)


def _copy_leaf(leaf: Leaf) -> Leaf:
    if isinstance(leaf, np.ndarray):
        return leaf.copy()
    return np.array(leaf.numpy())[()] if hasattr(leaf, "numpy") else leaf


def rebuild(nest: Nest, build: Callable[[Any, list[Any]], Nest]) -> Nest:
    """Replaces each container, innermost first, with `build(container, its new items)`."""
    if isinstance(nest, Mapping):
        return build(nest, [(key, rebuild(item, build)) for key, item in nest.items()])
    return (
        build(nest, [rebuild(x, build) for x in nest]) if isinstance(nest, tuple | list) else nest
    )


def like(container: Any, items: Iterable[Any]) -> Nest:
    """A plain dict, `OrderedDict`, list, tuple or named tuple, whichever `container` is."""
    container = getattr(container, "__wrapped__", container)
    if isinstance(container, Mapping):
        return (OrderedDict if isinstance(container, OrderedDict) else dict)(items)
    return list(items) if isinstance(container, list) else getattr(container, "_make", tuple)(items)


def untracked(nest: Nest) -> Nest:
    """The same nest without the wrappers that a `tf.Module` puts around every container.

    They turn up in the specs and results of TF-Agents' policies, and would count as leaves.
    """
    return rebuild(nest, like)
