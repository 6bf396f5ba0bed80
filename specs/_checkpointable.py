"""Lets `tf.train.Checkpoint` save what `get_state` gives, without importing TensorFlow for that."""

import base64
import json
import sys
from typing import Any, Self

import numpy as np

from .nest import Nest

_SEQUENCES = {"list": list, "tuple": tuple}
_MAX_LISTED = 64
# What TF-Agents' agents, policies, buffers and metrics keep their variables under.
_TF_AGENTS_NAMES = {
    *("_optimizer", "_critic_optimizer", "_wrapped_policy", "_greedy_policy", "_actor_network"),
    *("_q_network", "_data_table", "_storage", "_np_state", "_head", "_start_index"),
    *("_return_accumulator", "_length_accumulator"),
}


class RefusesForeignCheckpoints:
    """For a trackable. TensorFlow would skip what TF-Agents' namesake saved, and say nothing."""

    def _lookup_dependency(self, name: str, children: Any = None) -> Any:
        """A restore passes `children`, and the assignment of an attribute does not."""
        found = super()._lookup_dependency(name, children)  # type: ignore[misc]
        if found is None and children is not None and name in _TF_AGENTS_NAMES:
            raise ValueError(
                f"TF-Agents wrote this checkpoint, and {type(self).__name__} cannot read its "
                f"{name!r}. Restore it into TF-Agents' own class, or start in another folder."
            )
        return found


class _Placeholder:
    """Stands where TensorFlow's `PythonState` goes."""


class _TrackableOnceLoaded(_Placeholder):
    """Becomes a `PythonState` with the first instance that is made after TensorFlow is imported."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        train = getattr(sys.modules.get("tensorflow"), "train", None)
        if train is not None and _TrackableOnceLoaded.__bases__ == (_Placeholder,):
            _TrackableOnceLoaded.__bases__ = (train.experimental.PythonState,)
        return super().__new__(cls)


class Checkpointable(RefusesForeignCheckpoints, _TrackableOnceLoaded):
    """For a class with `get_state` and `set_state`. A named tuple comes back as a plain tuple."""

    def serialize(self: Any) -> str:
        """What `tf.train.Checkpoint` saves."""
        return json.dumps(_encode(self.get_state()))

    def deserialize(self: Any, string_value: str | bytes) -> None:
        """Continues from a result of `serialize`."""
        self.set_state(_decode(*json.loads(string_value)))


def _encode(value: Nest) -> tuple[str, Any]:
    if value is None:
        return "none", None
    if isinstance(value, dict):
        return "dict", [(key, _encode(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return "list" if isinstance(value, list) else "tuple", [*map(_encode, value)]
    array = np.asarray(value)
    if array.dtype.kind == "O" or (array.size <= _MAX_LISTED and array.dtype.kind in "biuf"):
        return array.dtype.name, (array.tolist(), array.shape)
    return array.dtype.str, (base64.b64encode(array.tobytes()).decode(), array.shape)


def _decode(kind: str, content: Any) -> Nest:
    if kind == "none":
        return None
    if kind == "dict":
        return {key: _decode(*item) for key, item in content}
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](_decode(*item) for item in content)
    values, shape = content
    if kind[0] in "<>|":
        values = np.frombuffer(base64.b64decode(values), kind)
    return np.array(values, kind).reshape(shape)
