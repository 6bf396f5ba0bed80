"""Containers that TensorFlow has wrapped."""

from collections import OrderedDict
from collections.abc import Mapping

from .nest import Nest


def untracked(value: Nest) -> Nest:
    """The same nest in plain containers.

    A `tf.Module` wraps every list, dict and tuple that it is given, to track what they hold. The
    wrappers turn up in the specs and results of TF-Agents' policies, and would count as leaves.
    """
    if not isinstance(value, tuple | list | Mapping):
        return value
    value = getattr(value, "__wrapped__", value)
    if isinstance(value, Mapping):
        pairs = {key: untracked(item) for key, item in value.items()}
        return OrderedDict(pairs) if isinstance(value, OrderedDict) else pairs
    items = [untracked(item) for item in value]
    return items if isinstance(value, list) else getattr(type(value), "_make", tuple)(items)
