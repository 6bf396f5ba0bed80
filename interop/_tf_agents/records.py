"""Converts records and specs between their classes here and in TF-Agents."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...specs import ArraySpec, BoundedArraySpec, Leaf, Nest, as_array_specs, nest
from ...trajectories import PolicyStep, TimeStep, Trajectory, Transition
from .loader import tf, tf_agents

_THEIR_RECORDS: dict[type, type] = {
    record: getattr(tf_agents.trajectories, record.__name__)
    for record in (TimeStep, PolicyStep, Trajectory, Transition)
}
_OUR_RECORDS = {theirs: ours for ours, theirs in _THEIR_RECORDS.items()}


def to_tf_agents(value: Nest, *, tensors: bool = False) -> Nest:
    """The same nest with TF-Agents' record and spec classes.

    Args:
        value: Any nest of records, specs and arrays. Arrays are not copied.
        tensors: Whether to give tensors and tensor specs, as its agents and networks want.
    """
    return _rebuild(value, _THEIR_RECORDS, _their_tensor if tensors else _their_leaf)


def from_tf_agents(value: Nest) -> Nest:
    """The same nest with our records and specs. Eager tensors become arrays."""
    return _rebuild(value, _OUR_RECORDS, _our_leaf)


def _rebuild(value: Nest, records: Mapping[type, type], convert: Callable[[Leaf], Leaf]) -> Nest:
    def build(old: Any, items: list[Any]) -> Nest:
        return records[type(old)](*items) if type(old) in records else nest.like(old, items)

    return nest.map_structure(convert, nest.rebuild(value, build))


def _their_leaf(leaf: Leaf) -> Leaf:
    if isinstance(leaf, BoundedArraySpec):
        bounds = leaf.minimum, leaf.maximum
        return tf_agents.specs.BoundedArraySpec(leaf.shape, leaf.dtype, *bounds, leaf.name)
    if isinstance(leaf, ArraySpec):
        return tf_agents.specs.ArraySpec(leaf.shape, leaf.dtype, leaf.name)
    return leaf


def _their_tensor(leaf: Leaf) -> Leaf:
    leaf = _their_leaf(leaf)
    if isinstance(leaf, tf_agents.specs.ArraySpec | tf.TensorSpec):
        return tf_agents.specs.from_spec(leaf)
    return None if leaf is None else tf.convert_to_tensor(leaf)


def _our_leaf(leaf: Leaf) -> Leaf:
    if isinstance(leaf, tf_agents.specs.ArraySpec | tf.TensorSpec):
        return as_array_specs(leaf)
    return np.asarray(leaf.numpy())[()] if hasattr(leaf, "numpy") else leaf
